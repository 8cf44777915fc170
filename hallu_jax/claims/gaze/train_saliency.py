"""Trains a saliency model to predict how long readers look at each word: the gaze paper's first phase."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict
from scipy.stats import spearmanr

from hallu_jax.claims.gaze.detector import WindowEncoder
from hallu_jax.claims.gaze.saliency import align
from hallu_jax.claims.text.tokens import NO_WORD, word_features
from hallu_jax.claims.train import encoder_for_training, starting_point, subtrees, used_by
from hallu_jax.errors import HalluError, RowError
from hallu_jax.inference.batching import pad_batch
from hallu_jax.io.model_folder import Component, ModelFolder, save_model_folder
from hallu_jax.io.record import Record
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.gaze import MIN_LENGTH, SaliencyConfig, SaliencyModel
from hallu_jax.models.span_classifier import WordSaliency, WordSaliencyConfig
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.sources import Source, open_source
from hallu_jax.training.task import Example, Examples, Task

EXAMPLES_VERSION = 1


class SaliencyTask(Task):
    """Minimises the squared error between each token's saliency and its word's scaled reading time.

    A word's pieces share its weight, so every measured word of a text counts the same.
    """

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        start = starting_point(config.init_from)
        saliency, self._start_params = saliency_start(start, layers=config.model.layers, **self.dropout_rates)
        self.network = self.new_network(SaliencyModel, saliency)
        self._tokenizer = start.tokenizer
        self._max_length = checked_length(config.model.max_length, saliency.encoder)

    def pretrained_params(self) -> Params:
        return used_by(self.network, self._start_params)

    def examples(self, source: str) -> Examples:
        texts = open_source(source, self.config.data.dir)
        return cached_examples(
            key=["saliency", EXAMPLES_VERSION, texts.identity, self._tokenizer, self._max_length],
            generate=lambda: _examples(texts, WindowEncoder(self._tokenizer, self._max_length)),
            length_of=lambda example: len(example["input_ids"]),
        )

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        tokens = [dict(example) for example in examples]
        return pad_batch(tokens, len(examples), length, self.network.config.encoder.pad_id)

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        saliency = self.network.run(params, batch, dropout_key).saliency
        errors = batch["weight"] * jnp.square(saliency - batch["target"])
        outputs = {"saliency": saliency, **{name: batch[name] for name in ("target", "weight", "word")}}
        return errors.sum(axis=1) / batch["weight"].sum(axis=1), outputs

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        return _rank_correlation(outputs, _by_word)

    def export(self, params: Params, path: Path) -> None:
        component = Component.of(self.network, params, self._tokenizer)
        save_model_folder(ModelFolder("saliency", {"saliency": component}), path, replace=True)


class WordSaliencyTask(Task):
    """Trains the wide reader's saliency module, by squared error on each word's scaled reading time."""

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.network = WordSaliency(WordSaliencyConfig(width=config.model.width))

    def examples(self, source: str) -> Examples:
        texts = open_source(source, self.config.data.dir)

        def generate() -> Iterator[Example]:
            for record in texts:
                try:
                    words, durations, measured, _ = read_gaze_row(record)
                except RowError as error:
                    raise HalluError(f"{texts.name}, row {record.row} (from 0): {error}") from error
                if measured.any():
                    target = np.where(measured, durations, 0)
                    yield {"word_features": word_features(words), "target": target, "measured": measured}

        key = ["word_saliency", EXAMPLES_VERSION, texts.identity]
        return cached_examples(key, generate, lambda example: len(example["target"]))

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        def padded(x: np.ndarray) -> np.ndarray:
            return np.pad(x, [(0, length - len(x)), *[(0, 0)] * (x.ndim - 1)])

        return {name: np.stack([padded(example[name]) for example in examples]) for name in examples[0]}

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        saliency = self.network.run(params, batch, dropout_key).saliency
        errors = jnp.square(saliency - batch["target"]).mean(axis=1, where=batch["measured"])
        return errors, {"saliency": saliency, "target": batch["target"], "measured": batch["measured"]}

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        return _rank_correlation(outputs, lambda output, name: output[name][output["measured"]])

    def export(self, params: Params, path: Path) -> None:
        component = Component.of(self.network, params)
        save_model_folder(ModelFolder("word_saliency", {"saliency": component}), path, replace=True)


def _examples(texts: Source, encoder: WindowEncoder) -> Iterator[Example]:
    for record in texts:
        try:
            words, durations, measured, claim_words = read_gaze_row(record)
            windows = align(encoder, words, claim_words)
        except RowError as error:
            raise HalluError(f"{texts.name}, row {record.row} (from 0): {error}") from error
        for window, owners in windows:
            counted = (owners != NO_WORD) & measured[owners]
            if counted.any():
                pieces = np.bincount(owners[counted], minlength=len(words))[owners]
                yield {
                    **window.tokens,
                    "word": owners.astype(np.int32),
                    "target": np.where(counted, durations[owners], 0).astype(np.float32),
                    "weight": (counted / np.maximum(pieces, 1)).astype(np.float32),
                }


def read_gaze_row(record: Record) -> tuple[list[str], np.ndarray, np.ndarray, int]:
    if record.error:
        raise RowError(record.error)
    words, measured = record.get("words"), record.get("measured")
    if not (isinstance(words, list) and words and all(isinstance(word, str) for word in words)):
        raise RowError("gaze data needs a list of `words`; `hallu-jax prepare` reads the published corpora")
    try:
        durations = np.asarray(record.get("durations"), np.float32)
        measured = np.asarray([True] * len(words) if measured is None else measured, bool)
        claim_words = int(record.get("claim_words") or 0)
    except (TypeError, ValueError) as error:
        raise RowError("`durations`, `measured` and `claim_words` must hold numbers") from error
    if durations.shape != (len(words),) or measured.shape != (len(words),):
        raise RowError("`durations` and `measured` need one value for each word")
    if not ((durations >= 0) & (durations <= 1))[measured].all():
        raise RowError("`durations` must be scaled from 0 to 1")
    if not 0 <= claim_words <= len(words):
        raise RowError(f"`claim_words` must be from 0 to {len(words)}")
    return words, durations, measured, claim_words


def _rank_correlation(
    outputs: Sequence[Mapping[str, np.ndarray]],
    by_word: Callable[[Mapping[str, np.ndarray], str], np.ndarray],
) -> dict[str, float]:
    both = (np.concatenate([by_word(output, name) for output in outputs]) for name in ("saliency", "target"))
    return {"spearman": float(spearmanr(*both).statistic)}


def _by_word(output: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    counted = output["weight"] > 0
    _, words = np.unique(output["word"][counted], return_inverse=True)
    return np.bincount(words, (output["weight"] * output[name])[counted])


def saliency_start(
    start: Component, *, layers: int, dropout: float, attention_dropout: float | None = None
) -> tuple[SaliencyConfig, Params]:
    """Returns the network's own saliency module if it has one, else a new one on a copy of its encoder."""
    if start.architecture == "saliency":
        config, params = start.config, start.params
    elif start.architecture == "gaze_classifier" and start.config.saliency:
        config, params = start.config.saliency, start.params.get("saliency", {})
    else:
        config, params = SaliencyConfig(encoder=start.config.encoder), subtrees(start.params, "encoder")
    encoder = encoder_for_training(
        config.encoder, layers=layers, dropout=dropout, attention_dropout=attention_dropout
    )
    return dataclasses.replace(config, encoder=encoder), params


def checked_length(max_length: int, *encoders: EncoderConfig) -> int:
    """Returns `max_length`, or less if an encoder has fewer positions."""
    if max_length < MIN_LENGTH:
        raise HalluError(f"model.max_length must be at least {MIN_LENGTH}, not {max_length}")
    return min(max_length, *(encoder.max_length for encoder in encoders))
