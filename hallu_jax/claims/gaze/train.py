"""Trains a classifier of (evidence, claim) pairs: the gaze paper's second phase, or plain fine-tuning."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, get_args

import jax
import numpy as np
import optax
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hallu_jax.claims.detector import UNFITTED, PreparedCase
from hallu_jax.claims.gaze.detector import (
    CLASSIFIER,
    KIND,
    PairFinder,
    Window,
    WindowEncoder,
    classifier_parts,
)
from hallu_jax.claims.gaze.train_saliency import checked_length, saliency_start
from hallu_jax.claims.labels import Label
from hallu_jax.claims.rows import COLUMNS as ROW_COLUMNS
from hallu_jax.claims.rows import Case, claim_text, read_case
from hallu_jax.claims.train import (
    CLASSES,
    ClaimTask,
    LabelledRows,
    encoder_for_training,
    starting_point,
    subtrees,
    used_by,
)
from hallu_jax.errors import HalluError, RowError
from hallu_jax.inference.batching import pad_batch
from hallu_jax.io.hub import is_hub_name
from hallu_jax.io.model_folder import Component, ModelFolder, save_model_folder
from hallu_jax.io.record import Record, is_missing, spelled_value
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.gaze import ClassifierConfig, GazeClassifier, Head, SaliencyConfig
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.task import Example, Examples

EXAMPLES_VERSION = 2
EVIDENCE = "evidence"
COLUMNS = (ROW_COLUMNS[0], (EVIDENCE, *ROW_COLUMNS[1]), ("label", "spans"))
CHUNK_ROWS = 512

logger = logging.getLogger(__name__)


class ClassifierTask(ClaimTask):
    """Minimises the binary cross-entropy of "hallucinated". The saliency module, if any, learns too."""

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        model = config.model
        _check_choices(model)
        self._start = starting_point(config.init_from)
        encoder = encoder_for_training(self._start.config.encoder, layers=model.layers, **self.dropout_rates)
        saliency, self._saliency_params = self._saliency() if model.saliency else (None, {})
        network_config = ClassifierConfig(
            encoder=encoder,
            saliency=saliency,
            head=model.head,
            max_length=checked_length(model.max_length, encoder, saliency.encoder if saliency else encoder),
            mark_overlap=model.mark_overlap,
        )
        self.network = self.new_network(GazeClassifier, network_config)
        self._settings, self._selectors = classifier_parts(model.evidence, split_claims=model.split_claims)

    def _saliency(self) -> tuple[SaliencyConfig, Params]:
        model, start = self.config.model, self._start
        if model.saliency_from:
            on_hub = "/" in model.saliency_from and is_hub_name(model.saliency_from)
            if not (Path(model.saliency_from).expanduser().exists() or on_hub):
                raise HalluError(
                    f"model.saliency_from: there is nothing at {model.saliency_from}; "
                    "train a saliency config first, and give its WORKDIR/model"
                )
            start = starting_point(model.saliency_from)
            if _vocabulary(start) != _vocabulary(self._start):
                raise HalluError(
                    "model.saliency_from and init_from have different vocabularies, "
                    "but both encoders read the same tokens"
                )
        return saliency_start(start, layers=model.saliency_layers, **self.dropout_rates)

    def pretrained_params(self) -> Params:
        before, now = self._start.config, self.network.config
        kept = ["encoder", "pooler"]
        if isinstance(before, ClassifierConfig):
            kept.append("overlap")
            if before.head == now.head and (now.head != "flat" or before.max_length == now.max_length):
                kept.append("classifier")
        return used_by(
            self.network, {**subtrees(self._start.params, *kept), "saliency": self._saliency_params}
        )

    def examples(self, source: str) -> Examples:
        rows = self.labelled_rows(source, COLUMNS)
        if Path(source).expanduser().is_file() and any(record.name_of("spans") for record in rows.source):
            logger.warning(
                "%s has `spans`, but this config learns only whether a whole row is hallucinated; "
                "the config answers_finetune learns from spans.",
                source,
            )
        tokenizer, max_length = self._start.tokenizer, self.network.config.max_length
        finder, encoder = PairFinder(self._settings, self._selectors), WindowEncoder(tokenizer, max_length)
        key = ["claim_classifier", EXAMPLES_VERSION, rows.source.identity, tokenizer, max_length]
        return cached_examples(
            key=[*key, asdict(self._settings), self._selectors, rows.hallucinated_label, rows.skip_bad_rows],
            generate=lambda: _examples(rows, finder, encoder),
            length_of=lambda example: len(example["input_ids"]),
        )

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        config = self.network.config
        length = config.max_length if config.head == "flat" else length
        tokens = [{name: example[name] for name in ("input_ids", "token_type_ids")} for example in examples]
        labels = np.array([example["label"] for example in examples], np.float32)
        return {**pad_batch(tokens, len(examples), length, config.encoder.pad_id), "label": labels}

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        logit = self.network.run(params, batch, dropout_key, logit_only=True).logit
        loss = self.weighted(optax.sigmoid_binary_cross_entropy(logit, batch["label"]), batch["label"])
        return loss, {"score": jax.nn.sigmoid(logit), "label": batch["label"]}

    def export(self, params: Params, path: Path) -> None:
        components = {
            CLASSIFIER: Component.of(self.network, params, self._start.tokenizer),
            **self._selectors,
        }
        folder = ModelFolder(KIND, components, asdict(self._settings), UNFITTED)
        save_model_folder(folder, path, replace=True)


def _check_choices(model: ConfigDict) -> None:
    if model.head not in get_args(Head):
        raise HalluError(f"model.head must be one of {', '.join(get_args(Head))}, not '{model.head}'")
    if model.saliency and model.head == "first_token":
        raise HalluError("model.head=first_token makes no use of saliency; choose pooled or flat")
    if model.saliency_from and not model.saliency:
        raise HalluError("model.saliency_from has no effect without model.saliency=true")


def _vocabulary(component: Component) -> dict[str, int]:
    return component.tokenizer.get_vocab() if component.tokenizer else {}


class _Row(NamedTuple):
    """Holds a usable row of the source."""

    number: int
    case: Case  # As `check` gives it to the classifier.
    has_evidence: bool  # The case's context is then the row's own evidence.
    label: int


def _examples(rows: LabelledRows, finder: PairFinder, encoder: WindowEncoder) -> Iterator[Example]:
    """Yields one example for each row, with the evidence of all its sentences joined."""
    kept = windowed = 0
    for chunk in rows.chunks(_prepare, CHUNK_ROWS):
        found = iter(finder.find([row.case for row in chunk if not row.has_evidence]))
        for row in chunk:
            texts = [row.case.context] if row.has_evidence else [pair.evidence.text for pair in next(found)]
            try:
                windows = encoder.pair(" ".join(dict.fromkeys(texts)), row.case.claim)
            except RowError as error:
                rows.refuse(
                    row.number, CLASSES[row.label], error, "the claim is too long for model.max_length"
                )
                continue
            kept, windowed = kept + 1, windowed + (len(windows) > 1)
            yield {**max(windows, key=_shared_pieces).tokens, "label": row.label}
    if windowed:
        logger.warning(
            "%s: %d of %d pairs exceed model.max_length; each keeps the window of its evidence "
            "that has most of the claim.",
            *(rows.source.name, windowed, kept),
        )


def _prepare(record: Record, label: Label) -> _Row | None:
    given = _with_evidence(record)
    prepared = PreparedCase(given or read_case(record), whole=False)
    if prepared.has_claim and prepared.has_context:
        return _Row(record.row, prepared.case, given is not None, int(label.hallucinated))
    return None


def _with_evidence(record: Record) -> Case | None:
    evidence = record.get(EVIDENCE)
    sentences = spelled_value(evidence)
    if isinstance(sentences, list) and all(isinstance(sentence, str) for sentence in sentences):
        evidence = " ".join(sentences)
    if is_missing(evidence):
        return None
    try:
        return read_case(Record(record.row, {"claim": claim_text(record), "context": evidence}))
    except RowError as error:
        raise RowError(str(error).replace("the context", "the evidence")) from error


def _shared_pieces(window: Window) -> int:
    return int(np.isin(window.input_ids[window.in_second], window.input_ids[window.in_first]).sum())
