"""Finds the unsupported words of a flagged sentence, by logistic regression on their features."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from wordfreq import zipf_frequency

from hallu_jax.claims.detector import suspects
from hallu_jax.claims.nli.model import TOKEN_FEATURES, TokenFeatures, premise_text
from hallu_jax.claims.text.lexical import absent_stems, match_key, word_spans
from hallu_jax.evaluation.logistic import Logistic
from hallu_jax.results import Span, Word

_NEIGHBOURS = np.array([1, 1, 0, 1, 1])
_COMMON_ZIPF, _RARE_ZIPF = 6, 2  # Once in a thousand words, and once in ten million.


@dataclass(frozen=True)
class SentenceWords:
    """Holds the words of a sentence, with the inputs of `WordModel`."""

    spans: list[Span]  # Their offsets index the whole claim.
    features: dict[str, Float[np.ndarray, "words"]]


@dataclass(frozen=True)
class WordModel(Logistic):
    """Predicts the probability that a word of a flagged sentence is wrong."""

    threshold: float

    def flagged_words(self, sentence: SentenceWords) -> tuple[Word, ...]:
        scores = self.probability(sentence.features).tolist()
        return suspects(dict(zip(sentence.spans, scores, strict=True)), self.threshold)


def sentence_words(
    statement: Span, evidence: str, context_stems: Set[str], tokens: Sequence[TokenFeatures]
) -> SentenceWords | None:
    """Returns the words' features, from the statement's `tokens` under each premise and the widest one."""
    spans = [
        Span(statement.start + word.start, statement.start + word.end, word.text)
        for word in word_spans(statement.text)
    ]
    if not (spans and tokens):  # A part of a long sentence may be all punctuation, or unreadable.
        return None
    as_read = word_spans(premise_text([statement]))  # The same words, with single spaces between them.
    pooled = np.mean([_pooled_by_word(as_read, each) for each in tokens], axis=0)
    return SentenceWords(spans, _features([span.text for span in spans], pooled, evidence, context_stems))


def _features(
    texts: Sequence[str], pooled: Float[np.ndarray, "words features"], evidence: str, context_stems: Set[str]
) -> dict[str, Float[np.ndarray, "words"]]:
    attention, mismatch, contradiction = pooled.T
    known = {match_key(word.text) for word in word_spans(evidence)}
    unmatched = np.array([match_key(text) not in known for text in texts])
    absent = unmatched * np.array([bool(absent_stems(text, context_stems)) for text in texts], dtype=float)
    rarity = np.interp([zipf_frequency(text, "en") for text in texts], (_RARE_ZIPF, _COMMON_ZIPF), (1, 0))
    # The network points at the one change in a near-copy. In a free summary, absent words say more.
    novelty = unmatched.mean()
    closeness = (1 - novelty) ** 2
    return {
        "attention": attention * closeness,
        "mismatch": mismatch,
        "contradiction": (contradiction - contradiction.mean()) * closeness,  # All tokens share the verdict.
        "absent": absent * novelty,
        "absent_rare": absent * rarity,
        "absent_nearby": _around(absent) / np.maximum(_around(np.ones(len(texts))), 1) * novelty,
        "novelty": np.full(len(texts), novelty),
    }


def _pooled_by_word(spans: Sequence[Span], tokens: TokenFeatures) -> Float[np.ndarray, "words features"]:
    """Returns the highest among each word's tokens. A tokenizer may drop a word's characters altogether."""
    starts, ends = tokens.offsets.T
    pieces = (tokens.values[(starts < span.end) & (span.start < ends)] for span in spans)
    dropped = np.zeros(len(TOKEN_FEATURES))
    return np.array([values.max(axis=0) if len(values) else dropped for values in pieces])


def _around(values: Float[np.ndarray, "words"]) -> Float[np.ndarray, "words"]:
    return np.convolve(np.pad(values, len(_NEIGHBOURS) // 2), _NEIGHBOURS, "valid")
