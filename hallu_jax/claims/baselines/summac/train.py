"""Trains SummaC-Conv's convolution. The inference model is fixed, so it reads each row once."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hallu_jax.claims.baselines.summac.detector import (
    SummacSettings,
    read_columns,
    summac_folder,
    write_fitted,
)
from hallu_jax.claims.detector import UNFITTED, PreparedCase
from hallu_jax.claims.labels import Label
from hallu_jax.claims.nli.model import NliModel
from hallu_jax.claims.rows import COLUMNS, Case, read_case
from hallu_jax.claims.train import ClaimTask, LabelledRows
from hallu_jax.errors import HalluError, RowError
from hallu_jax.evaluation.thresholds import NoSeparation, check_separation, fit_threshold
from hallu_jax.inference.model import scoring_precision
from hallu_jax.io.model_folder import Threshold, save_model_folder
from hallu_jax.io.model_names import pretrained
from hallu_jax.io.record import Record
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.summac import SummacConfig, SummacConv, histograms_of
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.task import Example, Examples

EXAMPLES_VERSION = 1
CHUNK_ROWS = 64


class SummacTask(ClaimTask):
    """Minimises the cross-entropy of a claim's score, which is the mean of its sentences' scores."""

    # FactCC's training claims are balanced and its real ones are not, which the loss would count as error.
    best_metric, best_mode = "roc_auc", "max"

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        if config.model.bins < 2:
            raise HalluError(f"model.bins must be at least 2, not {config.model.bins}")
        self.network = SummacConv(SummacConfig(config.model.bins), self.dtype)
        self._component = pretrained(config.model.nli)
        self._nli = NliModel(self._component, SummacSettings.supported_label)

    def examples(self, source: str) -> Examples:
        rows = self.labelled_rows(source, (*COLUMNS, ("label", "spans")))
        return cached_examples(
            key=[
                "summac_conv",
                EXAMPLES_VERSION,
                rows.source.identity,
                self._component,
                rows.hallucinated_label,
            ],
            generate=lambda: self._read(rows),
            length_of=lambda example: len(example["entailment"]),
        )

    def _read(self, rows: LabelledRows) -> Iterator[Example]:
        for chunk in rows.chunks(_prepare, CHUNK_ROWS):
            read = read_columns(self._nli, [case for _, case, _ in chunk])
            for (row, _, hallucinated), columns in zip(chunk, read, strict=True):
                if isinstance(columns, RowError):
                    raise HalluError(f"{rows.source.name}, row {row} (from 0): {columns}")
                yield {"entailment": np.stack([each.entailment for each in columns]), "label": hallucinated}

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        histograms = [histograms_of(example["entailment"], self.config.model.bins) for example in examples]
        return {
            "histograms": np.stack([np.pad(each, ((0, length - len(each)), (0, 0))) for each in histograms]),
            "label": np.array([example["label"] for example in examples], np.float32),
        }

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        logits, labels = self.network.run(params, batch), batch["label"]
        real = batch["histograms"].any(axis=-1)
        of_label = jax.nn.log_sigmoid(logits * (2 * labels[:, None] - 1))
        losses = jnp.log(real.sum(axis=1)) - jax.nn.logsumexp(of_label, axis=1, where=real)
        scores = jax.nn.sigmoid(logits).mean(axis=1, where=real)
        return self.weighted(losses, labels), {"score": scores, "label": labels}

    def export(self, params: Params, path: Path) -> None:
        threshold = self._threshold(params)
        save_model_folder(summac_folder(params, self._component, threshold), path, replace=True)
        write_fitted(params, self.config.model.nli, threshold, path)

    def _threshold(self, params: Params) -> Threshold:
        splits = [self.examples(source) for source in self.config.data.dev]
        examples = [split[index] for split in splits for index in range(len(split))]
        if len({example["label"] for example in examples}) < 2:
            return UNFITTED
        batch = self.collate(examples, max(len(example["entailment"]) for example in examples))
        with scoring_precision():
            _, outputs = self.loss(params, batch, None)
        value = fit_threshold(labels=outputs["label"], scores=outputs["score"], metric="balanced_accuracy")
        try:
            check_separation(value, labels=outputs["label"], scores=outputs["score"])
        except NoSeparation as error:
            return Threshold(UNFITTED.value, f"not fitted: {error}")
        return Threshold(value, f"fitted for balanced accuracy on {len(examples)} development claims")


def _prepare(record: Record, label: Label) -> tuple[int, Case, bool] | None:
    prepared = PreparedCase(read_case(record), whole=False)
    if prepared.has_claim and prepared.has_context:
        return record.row, prepared.case, label.hallucinated
    return None
