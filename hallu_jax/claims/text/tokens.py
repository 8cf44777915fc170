"""Aligns tokens with words, and computes each token's overlap mark and word features."""

import functools
import math
import re
from collections.abc import Hashable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from hallu_jax.claims.text.lexical import match_key, word_spans
from hallu_jax.claims.text.values import mentions
from hallu_jax.inference.tokens import TextTokenizer
from hallu_jax.models.span_classifier import WORD_FEATURE_SCALE
from hallu_jax.results import Span

# How much of a word's surroundings the other text repeats. 1 to 4 are those of `models.gaze.overlap_marks`.
ABSENT, TRIGRAM, OUTSIDE_WINDOW, PUNCTUATION = 0, 5, 6, 7
OVERLAP_KINDS = 8
NO_WORD = -1
_COMMONEST_ZIPF = 8.0

Indices = Int[np.ndarray, "tokens"]


class Ngrams(NamedTuple):
    """Holds the word 1- to 3-grams of a part of a text, and the first and last word of each of its values."""

    ngrams: Set[tuple[str, ...]]
    values: dict[Hashable, set[tuple[str, str]]]


@dataclass(frozen=True)
class Tokenized:
    """Holds a text without special tokens. A token's place is the offset of its last character."""

    text: str
    ids: Int[np.ndarray, "T"]
    places: Int[np.ndarray, "T"]
    line_starts: Bool[np.ndarray, "T"]  # Tokenizers drop line breaks, which part records and list items.
    words: list[Span]
    keys: list[str]  # Each word's `match_key`.
    word_of_token: Int[np.ndarray, "T"]

    @classmethod
    def of(cls, text: str, tokenizer: TextTokenizer) -> Self:
        (encoding,) = tokenizer.encode([text])
        own = np.array([sequence is not None for sequence in encoding.sequence_ids], bool)
        offsets = np.array(encoding.offsets, np.int64).reshape(-1, 2)[own]
        places, words = np.maximum(offsets[:, 1] - 1, 0), word_spans(text)
        lines = np.searchsorted([match.start() for match in re.finditer("\n", text)], places)
        bounds = np.array([(word.start, word.end) for word in words])
        return cls(
            text=text,
            ids=np.array(encoding.ids, np.int32)[own],
            places=places,
            line_starts=np.diff(lines, prepend=-1) > 0,
            words=words,
            keys=[match_key(word.text) for word in words],
            word_of_token=word_of_piece(offsets, np.ones(len(offsets), bool), bounds),
        )

    def within(self, span: Span) -> Indices:
        return np.arange(*np.searchsorted(self.places, [span.start, span.end]))

    def words_of(self, tokens: Indices) -> Int[np.ndarray, "words"]:
        owners = self.word_of_token[tokens]
        return np.unique(owners[owners != NO_WORD])

    def known(self, tokens: Indices) -> Ngrams:
        words = self.words_of(tokens)
        keys = [self.keys[word] for word in words]
        ngrams = {gram for n in (1, 2, 3) for gram in zip(*(keys[i:] for i in range(n)), strict=False)}
        values: dict[Hashable, set[tuple[str, str]]] = {}
        for value, first, end in self._values_among(words):
            values.setdefault(value, set()).add((keys[first], keys[end - 1]))
        return Ngrams(ngrams, values)

    def overlap(
        self, tokens: Indices, known: Ngrams, unread: Set[str] = frozenset()
    ) -> UInt8[np.ndarray, "tokens"]:
        """Returns each token's mark against the other text. `unread` has its words outside the window.

        A value that the other text spells differently is marked as if it were one word, and the same.
        """
        words, ngrams = self.words_of(tokens), known.ngrams
        keys = ["", *(self.keys[word] for word in words), ""]
        marks = np.array([*(_mark(keys[i : i + 3], ngrams, unread) for i in range(len(words))), PUNCTUATION])
        for value, first, end in self._values_among(words):
            if value in known.values and np.isin(marks[first:end], (ABSENT, OUTSIDE_WINDOW)).any():
                marks[first:end] = max(
                    1 + ((keys[first], opening) in ngrams) + 2 * ((closing, keys[end + 1]) in ngrams)
                    for opening, closing in known.values[value]
                )
        owners = self.word_of_token[tokens]
        return marks[np.where(owners == NO_WORD, -1, np.searchsorted(words, owners))].astype(np.uint8)

    def _values_among(self, words: Int[np.ndarray, "words"]) -> Iterator[tuple[Hashable, int, int]]:
        """Yields each value that lies wholly within these words, with its bounds among them."""
        values, bounds = self._values
        places = np.searchsorted(words, bounds)
        for index in np.flatnonzero((np.diff(places) == np.diff(bounds)) & (np.diff(bounds) > 0)):
            yield values[index], places[index, 0], places[index, 1]

    @functools.cached_property
    def _values(self) -> tuple[list[Hashable], Int[np.ndarray, "values 2"]]:
        found = mentions(self.text)
        firsts = np.searchsorted([word.end for word in self.words], [each.start for each in found], "right")
        ends = np.searchsorted([word.start for word in self.words], [each.end for each in found])
        return [each.value for each in found], np.stack([firsts, ends], axis=1)

    def word_features(self) -> UInt8[np.ndarray, "T F"]:
        words = list(re.finditer(r"\S+|\Z", self.text))
        owners = np.searchsorted([word.end() for word in words], self.places, side="right")
        return word_features([word[0] for word in words])[owners]


def _mark(trigram: Sequence[str], ngrams: Set[tuple[str, ...]], unread: Set[str]) -> int:
    before, word, after = trigram
    if (word,) not in ngrams:
        return OUTSIDE_WINDOW if word in unread else ABSENT
    if (before, word, after) in ngrams:
        return TRIGRAM
    return 1 + ((before, word) in ngrams) + 2 * ((word, after) in ngrams)


def word_of_piece(
    offsets: Int[np.ndarray, "T 2"], wanted: Bool[np.ndarray, "T"], words: Int[np.ndarray, "words 2"]
) -> Int[np.ndarray, "T"]:
    """Returns the word of each wanted token's last character, since its first may be a space."""
    if not len(words):
        return np.full(len(offsets), NO_WORD)
    last = offsets[:, 1] - 1
    index = np.searchsorted(words[:, 0], last, side="right") - 1
    return np.where(wanted & (index >= 0) & (last < words[index, 1]), index, NO_WORD)


def mean_by_word(
    values: Float[np.ndarray, "T"], owners: Int[np.ndarray, "T"], count: int
) -> Float[np.ndarray, "words"]:
    """Returns the mean over each word's tokens, or 0 for a word that the tokenizer erases."""
    owned = owners != NO_WORD
    pieces = np.bincount(owners[owned], minlength=count)
    return np.bincount(owners[owned], values[owned], minlength=count) / np.maximum(pieces, 1)


def word_features(words: Sequence[str]) -> UInt8[np.ndarray, "words F"]:
    """Returns what predicts each word's reading time: its length and rarity, and its neighbours'.

    Words are split at white space, as in eye-tracking corpora, and keep their punctuation.
    """
    own = np.array([_own_features(word) for word in words]).reshape(-1, 6)
    neighbours = np.pad(own[:, :2], ((1, 1), (0, 0)))
    features = np.hstack([own, neighbours[:-2], neighbours[2:]])
    return np.clip(np.round(features * WORD_FEATURE_SCALE), 0, 255).astype(np.uint8)


@functools.lru_cache(maxsize=100_000)
def _own_features(word: str) -> tuple[float, ...]:
    from wordfreq import zipf_frequency

    rarity = (_COMMONEST_ZIPF - zipf_frequency(word[:100], "en")) / 4
    has_digit = any(map(str.isdigit, word))
    length = len(word)
    return math.log1p(length) / 2, rarity, length / 10, word[:1].isupper(), has_digit, not word[-1:].isalnum()
