"""Predicts each word's saliency, by aligning the words that readers fixate with a model's tokens."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from hallu_jax.claims.gaze.detector import Window, WindowEncoder
from hallu_jax.claims.text.tokens import NO_WORD, mean_by_word, word_features, word_of_piece
from hallu_jax.errors import HalluError
from hallu_jax.inference.batching import run_bucketed
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import Component
from hallu_jax.models.gaze import SaliencyConfig
from hallu_jax.models.span_classifier import WordSaliencyConfig


def word_saliency(
    model: Model, texts: Sequence[Sequence[str]], claim_words: Sequence[int] | None = None
) -> list[Float[np.ndarray, "words"]]:
    """Returns each word's saliency, from a saliency model or a classifier that has one.

    `claim_words` says how many of each text's first words are a claim about the rest.
    """
    model = _saliency_module(model)
    if isinstance(model.config, WordSaliencyConfig):  # It reads one word at a time, so all fit in one call.
        features = np.concatenate([word_features(words) for words in texts])
        saliency = np.asarray(model({"word_features": features[None]}).saliency[0])
        return np.split(saliency, np.cumsum([len(words) for words in texts])[:-1])
    config = model.config.encoder
    encoder = WindowEncoder(model.tokenizer, config.max_length)
    aligned = [
        align(encoder, words, count)
        for words, count in zip(texts, claim_words or [0] * len(texts), strict=True)
    ]
    outputs = iter(
        run_bucketed(
            model.compiled(lambda output: output.saliency),
            [window.tokens for windows in aligned for window, _ in windows],
            pad_id=config.pad_id,
            max_length=config.max_length,
        )
    )
    saliencies = []
    for words, windows in zip(texts, aligned, strict=True):
        values = np.concatenate([next(outputs)[: len(owners)] for _, owners in windows])
        saliencies.append(mean_by_word(values, np.concatenate([owners for _, owners in windows]), len(words)))
    return saliencies


def align(
    encoder: WindowEncoder, words: Sequence[str], claim_words: int = 0
) -> list[tuple[Window, Int[np.ndarray, "T"]]]:
    """Windows over the words, each with the index of the word that every piece belongs to."""
    claim, rest = words[:claim_words], words[claim_words:]
    windows = encoder.pair(" ".join(rest), " ".join(claim)) if claim_words else encoder.text(" ".join(rest))
    rest_spans, claim_spans = _joined_spans(rest), _joined_spans(claim)
    aligned = []
    for window in windows:
        of_rest = word_of_piece(window.offsets, window.in_first, rest_spans)
        of_claim = word_of_piece(window.offsets, window.in_second, claim_spans)
        aligned.append((window, np.where(of_rest == NO_WORD, of_claim, of_rest + claim_words)))
    return aligned


def _joined_spans(words: Sequence[str]) -> Int[np.ndarray, "words 2"]:
    lengths = np.array([len(word) for word in words], np.int64)
    ends = np.cumsum(lengths + 1) - 1
    return np.stack([ends - lengths, ends], axis=1)


def _saliency_module(model: Model) -> Model:
    if isinstance(model.config, SaliencyConfig | WordSaliencyConfig):
        return model
    if config := getattr(model.config, "saliency", None):
        architecture = "saliency" if isinstance(config, SaliencyConfig) else "word_saliency"
        return Model(Component(architecture, config, model.params["saliency"], model.tokenizer))
    raise HalluError("the model has no saliency module; `hallu-jax train saliency_cpu` trains one")
