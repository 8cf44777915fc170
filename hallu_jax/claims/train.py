"""Holds what the tasks of claim models share: labelled rows, metrics and the encoder to start from."""

import dataclasses
import itertools
import logging
import string
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from tokenizers import BertWordPieceTokenizer, Tokenizer

from hallu_jax.claims.detector import UNFITTED
from hallu_jax.claims.labels import Label, read_label
from hallu_jax.claims.rows import COLUMNS
from hallu_jax.errors import HalluError, RowError
from hallu_jax.evaluation.metrics import all_metrics
from hallu_jax.io.header import Columns
from hallu_jax.io.model_folder import Component
from hallu_jax.io.model_names import pretrained
from hallu_jax.io.record import Record
from hallu_jax.models.base import Network, Params
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.text import TextConfig
from hallu_jax.training.sources import Source, open_source
from hallu_jax.training.task import Task

CLASSES = ("faithful", "hallucinated")
TINY_WORDS = 5000

Row = TypeVar("Row")

logger = logging.getLogger(__name__)


class LabelledRows:
    """Reads a source's labelled rows, once, and reports those that were left out."""

    def __init__(self, source: Source, hallucinated_label: str | None, skip_bad_rows: bool | None) -> None:
        self.source, self.hallucinated_label = source, hallucinated_label
        self.skip_bad_rows = skip_bad_rows  # None for a config that has no such key.
        self._read, self._skipped, self._reasons = Counter[str](), Counter[str](), Counter[str]()

    def chunks(self, prepare: Callable[[Record, Label], Row | None], size: int) -> Iterator[list[Row]]:
        """Yields the prepared rows in lists. `prepare` returns None for a row that no model would read."""
        rows = self._rows(prepare)
        while chunk := list(itertools.islice(rows, size)):
            yield chunk
        self._report()

    def refuse(self, row: int, class_name: str, error: RowError, reason: str = "") -> None:
        """Stops the run at a bad row, or, if the config says so, leaves it out for `reason` or its error."""
        if not self.skip_bad_rows:
            advice = (
                ""
                if self.skip_bad_rows is None
                else "; --config.data.skip_bad_rows=true leaves such rows out"
            )
            raise HalluError(f"{self.source.name}, row {row} (from 0): {error}{advice}") from error
        self._skip(class_name, reason or str(error))

    def _rows(self, prepare: Callable[[Record, Label], Row | None]) -> Iterator[Row]:
        for record in self.source:
            class_name = "unlabelled"
            try:
                label = self._label(record)
                class_name = CLASSES[label.hallucinated]
                if (row := prepare(record, label)) is None:
                    self._skip(class_name, "it asserts nothing or has no context, so no model would read it")
                else:
                    yield row
            except RowError as error:
                self.refuse(record.row, class_name, error)
            self._read[class_name] += 1

    def _label(self, record: Record) -> Label:
        if record.error:
            raise RowError(record.error)
        try:
            return read_label(record, self.hallucinated_label)
        except HalluError as error:
            message = str(error).replace("--hallucinated-label", "--config.data.hallucinated_label")
            raise type(error)(message) from error

    def _skip(self, class_name: str, reason: str) -> None:
        self._skipped[class_name] += 1
        self._reasons[reason] += 1

    def _report(self) -> None:
        name, skipped, kept = self.source.name, self._skipped, self._read - self._skipped
        if skipped:
            shares = ", ".join(f"{n} of {self._read[each]} {each}" for each, n in sorted(skipped.items()))
            reasons = "; ".join(f"{count}: {reason}" for reason, count in self._reasons.most_common(8))
            logger.warning("%s: left out %d rows: %s (%s).", name, skipped.total(), shares, reasons)
        if not kept:
            raise HalluError(f"{name} has no usable rows")
        if len(kept) == 1:  # With a misspelt data.hallucinated_label, every label is read as faithful.
            logger.warning("%s: every row is %s; check its labels and data.hallucinated_label.", name, *kept)


class ClaimTask(Task):
    """Trains on claims labelled faithful or hallucinated. `loss` returns each `score` and `label`."""

    classes = CLASSES
    export_needs_data = False

    def labelled_rows(self, source: str, columns: Columns = COLUMNS) -> LabelledRows:
        data = self.config.data
        # In a prepared data set, 1 is always a hallucination.
        label = (data.hallucinated_label or None) if Path(source).expanduser().is_file() else "1"
        return LabelledRows(open_source(source, data.dir, columns=columns), label, data.get("skip_bad_rows"))

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        labels, scores = ([output[name] for output in outputs] for name in ("label", "score"))
        metrics = all_metrics(labels=labels, scores=scores, threshold=UNFITTED.value)
        return {name: metrics[name] for name in ("balanced_accuracy", "roc_auc")}


def starting_point(name: str) -> Component:
    """Returns a network with a text encoder under `encoder`. No name gives a tiny one, with no weights."""
    return with_text_encoder(pretrained(name), name) if name else _tiny()


def with_text_encoder(component: Component, name: str) -> Component:
    """Returns the network of the model `name`, having checked that a claim model can start from it."""
    if component.architecture not in ("text", "saliency", "gaze_classifier", "span_classifier"):
        raise HalluError(
            f"{name} holds a model of architecture '{component.architecture}', not a text encoder"
        )
    if component.tokenizer is None:
        raise HalluError(f"{name} has no tokenizer; convert it again with --tokenizer")
    return component


def encoder_for_training(
    encoder: EncoderConfig, *, layers: int, dropout: float, attention_dropout: float | None = None
) -> EncoderConfig:
    """Returns the encoder's config with this dropout and its first `layers` layers; 0 keeps them all."""
    if not 0 <= layers <= encoder.layers:
        raise HalluError(f"cannot keep {layers} layers of an encoder that has {encoder.layers}; 0 keeps all")
    return dataclasses.replace(encoder, layers=layers or encoder.layers).with_dropout(
        dropout, attention_dropout
    )


def subtrees(params: Params, *names: str) -> Params:
    return {name: params[name] for name in names if name in params}


def used_by(network: Network, params: Params) -> Params:
    """Returns the parameters without the layers and heads that the network does not have."""
    wanted = flatten_dict(network.param_shapes())
    return unflatten_dict({path: array for path, array in flatten_dict(params).items() if path in wanted})


def _tiny() -> Component:
    from wordfreq import top_n_list

    letters = string.ascii_lowercase + string.digits
    pieces = dict.fromkeys(
        [
            *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
            *letters,
            *(f"##{letter}" for letter in letters),
            *string.punctuation,
            *filter(str.isalpha, top_n_list("en", TINY_WORDS, wordlist="small")),
        ]
    )
    tokenizer = BertWordPieceTokenizer({piece: index for index, piece in enumerate(pieces)})
    block = BlockConfig(width=32, heads=2, mlp_width=64)
    config = TextConfig(encoder=EncoderConfig(vocab_size=len(pieces), layers=1, block=block))
    return Component("text", config, {}, Tokenizer.from_str(tokenizer.to_str()))
