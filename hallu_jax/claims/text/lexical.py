"""Measures the word overlap between a statement and passages."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence, Set
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from hallu_jax.results import Span

WORD = re.compile(r"[^\W_]+")
# A word as a reader sees it: "12,000", "9:30" and "isn't" are one each, and an accent stays with its letter.
_LETTERS = r"[^\W_](?:[^\W_]|[\u0300-\u036f])*"
_WHOLE_WORD = re.compile(rf"{_LETTERS}(?:(?:['\u2019]|(?<=\d)[.,:](?=\d)){_LETTERS})*")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_SPELLED = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}


def words(text: str) -> list[str]:
    """Returns the words in lower case, without punctuation."""
    return WORD.findall(text.casefold())


def word_spans(text: str) -> list[Span]:
    return [Span(match.start(), match.end(), match[0]) for match in _WHOLE_WORD.finditer(text)]


def is_content(word: str) -> bool:
    return word not in _stop_words()


@cache
def _stop_words() -> set[str]:
    from spacy.lang.en.stop_words import STOP_WORDS  # spaCy is slow to import.

    return STOP_WORDS


def stem(word: str) -> str:
    """Returns a word's first five letters, which joins most inflections and needs no model."""
    return word[:5] if word.isalpha() else word


def absent_stems(text: str, known: Set[str]) -> set[str]:
    """Returns the stems of the text's content words that are not among the known ones."""
    return {stem(word) for word in words(text) if is_content(word)} - known


def match_key(word: str) -> str:
    """Returns one spelling for a whole word's inflections and possessive, and for a number's forms."""
    plain = word.casefold().replace("\u2019", "'").removesuffix("'s").replace(",", "")
    return stem(_SPELLED.get(plain, plain))


def absent_words(claim: str, context: str) -> list[Span]:
    """Returns the claim's content words that the context lacks in any inflection."""
    known = {match_key(word.text) for word in word_spans(context)}
    content = (word for word in word_spans(claim) if is_content(word.text.casefold()))
    return [word for word in content if match_key(word.text) not in known]


def terms(text: str) -> set[str]:
    """Returns the content words and all pairs of neighbouring words."""
    tokens = words(text)
    return {*filter(is_content, tokens), *map(" ".join, pairwise(tokens))}


def is_verbatim(claim: str, context: str) -> bool:
    """Returns whether the claim occurs in the context, ignoring case and punctuation."""
    return f" {' '.join(words(claim))} " in f" {' '.join(words(context))} "


def is_abridgement(claim: str, source: str) -> bool:
    """Returns whether the claim is `source` with some words, or none, left out."""
    remaining = iter(words(source))
    return all(word in remaining for word in words(claim))


def has_absent_number(claim: str, source: str) -> bool:
    """Returns whether the claim has a number that `source` lacks. "12,000" is "12000", and "three" is "3"."""
    known = {*re.findall(r"\d+", source), *re.findall(r"\d+", source.replace(",", ""))}
    known |= {_SPELLED[word] for word in words(source) if word in _SPELLED}
    return any(
        number.replace(",", "") not in known and not known.issuperset(number.split(","))
        for number in re.findall(r"\d+(?:,\d{3})*", claim)
    )


def restore_case(claim: str, source: str) -> str:
    """Gives an all lower-case claim the capitals that its words have in `source`. Offsets are kept."""
    if not claim.islower() or source.islower():
        return claim
    spellings: dict[str, str] = {}
    for word in WORD.findall(source):
        # A capital may only mark the start of a sentence, so a lower-case use wins.
        if word.islower() or (is_content(word.lower()) and word.lower() not in spellings):
            spellings[word.lower()] = word
    cased = WORD.sub(lambda match: spellings.get(match[0], match[0]), claim)
    cased = cased[0].upper() + cased[1:]
    return cased if len(cased) == len(claim) else claim


class TermIndex:
    """Indexes passages by term. Rarity is not weighted, so a passage's score ignores the others."""

    def __init__(self, passages: Sequence[str]) -> None:
        self._size = len(passages)
        self._postings: dict[str, list[int]] = defaultdict(list)
        for index, passage in enumerate(passages):
            for term in terms(passage):
                self._postings[term].append(index)

    @cached_property
    def stems(self) -> set[str]:
        """Returns the stems of the content words of all passages."""
        return {stem(term) for term in self._postings if " " not in term}

    @cached_property
    def _inflections(self) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for word in (term for term in self._postings if " " not in term):
            groups[stem(word.removesuffix("s"))].append(word)
        return groups

    def count_inflections(self, text: str) -> Float[np.ndarray, "passages"]:
        """Returns how many other forms of the text's content words each passage has."""
        own = set(filter(is_content, words(text)))
        forms = {form for word in own for form in self._inflections.get(stem(word.removesuffix("s")), [])}
        return self.count(forms - own)

    def count(self, wanted: Collection[str]) -> Float[np.ndarray, "passages"]:
        """Returns how many of the wanted terms each passage has."""
        counts = np.zeros(self._size)
        for term in wanted:
            counts[self._postings.get(term, [])] += 1
        return counts
