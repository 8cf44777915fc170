"""Word overlap between a statement and passages."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Float
from spacy.lang.en.stop_words import STOP_WORDS

WORD = re.compile(r"[^\W_]+")


def words(text: str) -> list[str]:
    """Lower case, without punctuation."""
    return WORD.findall(text.casefold())


def is_content(word: str) -> bool:
    return word not in STOP_WORDS


def terms(text: str) -> set[str]:
    """The content words and all pairs of neighbouring words."""
    tokens = words(text)
    return {*filter(is_content, tokens), *map(" ".join, pairwise(tokens))}


def is_verbatim(claim: str, context: str) -> bool:
    """Whether the claim occurs in the context, ignoring case and punctuation."""
    return f" {' '.join(words(claim))} " in f" {' '.join(words(context))} "


class TermIndex:
    """No term is weighted by its rarity, so a passage's score does not depend on the other passages."""

    def __init__(self, passages: Sequence[str]) -> None:
        self._size = len(passages)
        self._postings: dict[str, list[int]] = defaultdict(list)
        for index, passage in enumerate(passages):
            for term in terms(passage):
                self._postings[term].append(index)

    def count(self, wanted: Collection[str]) -> Float[np.ndarray, "passages"]:
        """How many of the wanted terms each passage has."""
        counts = np.zeros(self._size)
        for term in wanted:
            counts[self._postings.get(term, [])] += 1
        return counts
