"""Finds the words of an instruction to score: directions, rooms and other nouns.

The word lists are those of Zhao et al. (2023), appendix A.2.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hallu_jax.inference.spacy_model import TAGGER, load_english
from hallu_jax.navigation.rows import blank_markers
from hallu_jax.results import Span, WordType

# Table 4. A direction is corrupted into another word of its group.
DIRECTION_GROUPS = (
    ("left", "right"),
    ("front", "back"),
    ("forward", "backward"),
    ("towards", "away from"),
    ("through", "past"),
    ("leftmost", "rightmost"),
    ("bottom", "middle", "top"),
    ("up", "down"),
    ("above", "under"),
    ("enter", "exit"),
    ("into", "out of"),
    ("inside", "outside"),
    ("first", "second", "third"),
)
DIRECTIONS = {word: group for group in DIRECTION_GROUPS for word in group}
MIRRORED = {"left": "right", "right": "left", "leftmost": "rightmost", "rightmost": "leftmost"}

ROOMS = (
    "attic", "balcony", "bar", "basement", "bathroom", "bedroom", "classroom", "closet", "conference room",
    "conservatory", "deck", "dining room", "driveway", "entryway", "exercise room", "family room", "floor",
    "foyer", "gallery", "game room", "garage", "greenhouse", "guest room", "gym", "hallway", "home theater",
    "junk", "kitchen", "laundry room", "library", "living room", "lobby", "lounge", "meditation room",
    "meeting room", "mudroom", "music room", "office", "other room", "outdoor areas", "pantry", "playroom",
    "porch", "recreation room", "sauna", "spa", "staircase", "stairs", "storage room", "study", "sunroom",
    "terrace", "toilet", "tool room", "tv room", "utility room", "workout room", "yoga studio",
)  # fmt: skip

# The paper's annotators, and HEAR's, also labelled these, alone or in phrases such as "stop by".
_MOVEMENT_WORDS = frozenset(
    "across ahead along around at away behind beside between by go in near next on out over "  # noqa: SIM905
    "stop straight to toward turn wait walk".split()
)
# They label one word at a time, so "living room" can arrive as "living" and as "room".
_ROOM_WORDS = frozenset({"dining", "laundry", "living", "room"})
# Function words, and the verbs and adverbs of giving directions. Any word that is not here may be a noun.
_NOT_NOUNS = _MOVEMENT_WORDS | frozenset(
    "a about after again all an and are as be before both but come continue d directly each either face "  # noqa: SIM905
    "facing follow for from get going has have here if immediately is it its just keep leave ll make move "
    "of off once onto or pass proceed re reach s see should slightly so t take than that the then there "
    "these this those till turning until ve walking when where which while will with you your".split()
)


def mirror_text(text: str) -> str:
    """Returns the instruction for a path's mirror image."""
    return re.sub(r"\w+", lambda word: MIRRORED.get(word[0].lower(), word[0]), text)


@dataclass(frozen=True)
class Candidate(Span):
    """A word or listed phrase that is worth scoring."""

    type: WordType


def find_candidates(instruction: str, nouns: Sequence[str] | None = None) -> list[Candidate]:
    """Returns the candidates in order. None overlap, and a listed phrase such as "out of" is one candidate.

    `nouns` is a fixed list of words or phrases to use instead of spaCy's tagger.
    """
    return find_all_candidates([instruction], nouns)[0]


def find_all_candidates(
    instructions: Sequence[str], nouns: Sequence[str] | None = None
) -> list[list[Candidate]]:
    """Runs `find_candidates` on many instructions, which spaCy tags faster together."""
    if nouns is None:
        found = _tagged_nouns(instructions)
    else:
        found = [_phrase_offsets(text, tuple(nouns)) for text in instructions]
    return [_with_listed_words(text, offsets) for text, offsets in zip(instructions, found, strict=True)]


def find_words_to_score(instructions: Sequence[str], nouns: Sequence[str] | None) -> list[list[Candidate]]:
    """Returns the candidates to score when checking, so that no noun passes for being missing from `nouns`.

    A list says which words are nouns but not which are not, so any other word that could be one is added.
    """
    if nouns is None:
        return find_all_candidates(instructions)
    found = []
    for text, listed in zip(instructions, find_all_candidates(instructions, nouns), strict=True):
        taken = {position for each in listed for position in range(each.start, each.end)}
        others = [
            Candidate(*word.span(), word[0], word_type(word[0]))
            for word in re.finditer(r"\w+", blank_markers(text))
            if word.start() not in taken
            and any(map(str.isalpha, word[0]))
            and word[0].casefold() not in _NOT_NOUNS
        ]
        found.append(sorted(listed + others, key=lambda each: each.start))
    return found


def word_type(text: str) -> WordType:
    """Returns the type of a word or phrase that is known to be a candidate, such as a labelled one."""
    phrase = normal_form(text)
    if phrase in ROOMS or phrase in _ROOM_WORDS:
        return "room"
    words = phrase.split()
    if phrase in DIRECTIONS or any(word in DIRECTIONS or word in _MOVEMENT_WORDS for word in words):
        return "direction"
    return "room" if words and (words[-1] in ROOMS or words[-1] in _ROOM_WORDS) else "object"


def normal_form(text: str) -> str:
    """Returns a word or phrase as the lists spell it."""
    return " ".join(text.casefold().split())


def _with_listed_words(text: str, nouns: Iterable[tuple[int, int]]) -> list[Candidate]:
    """Adds the listed directions and rooms to the nouns whatever their tag, as spaCy misreads imperatives."""
    listed = _phrase_offsets(text, (*DIRECTIONS, *ROOMS))
    taken = {position for start, end in listed for position in range(start, end)}
    offsets = listed + [(start, end) for start, end in nouns if taken.isdisjoint(range(start, end))]
    return [
        Candidate(start, end, text[start:end], word_type(text[start:end])) for start, end in sorted(offsets)
    ]


def _tagged_nouns(instructions: Sequence[str]) -> list[list[tuple[int, int]]]:
    return [
        [
            (token.idx, token.idx + len(token))
            for token in document
            if token.pos_ in ("NOUN", "PROPN") and _can_be_noun(token.text, token.pos_)
        ]
        for document in load_english(*TAGGER).pipe(instructions)
    ]


def _can_be_noun(word: str, tag: str) -> bool:
    """Rules out stray symbols, and capitalised commands ("Walk", "Stop") that were taken for names."""
    return any(map(str.isalpha, word)) and not (tag == "PROPN" and word.casefold() in _MOVEMENT_WORDS)


def _phrase_offsets(text: str, phrases: tuple[str, ...]) -> list[tuple[int, int]]:
    return [match.span() for match in _phrase_pattern(phrases).finditer(text) if match.group()]


@functools.lru_cache(maxsize=8)
def _phrase_pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = sorted(phrases, key=len, reverse=True)
    options = "|".join(r"\s+".join(map(re.escape, phrase.split())) for phrase in longest_first)
    return re.compile(rf"\b(?:{options})\b", re.IGNORECASE)
