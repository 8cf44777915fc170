"""Makes the tagger's training examples: correct instructions with the fluent mistakes of a speaker model."""

import dataclasses
import itertools
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hallu_jax.errors import RowError
from hallu_jax.models.tagger import KEEP, REMOVE, REPLACE
from hallu_jax.navigation.candidates import DIRECTIONS, MIRRORED, Candidate, find_all_candidates, normal_form
from hallu_jax.navigation.synthesis.corruptions import CLAUSE_WORDS
from hallu_jax.navigation.synthesis.pair_rows import CorrectInstruction
from hallu_jax.navigation.tagger.inputs import CLOSERS, OPENERS, SIDES, TaggerEncoder, clause_numbers
from hallu_jax.results import Span, WordType

# Both follow, roughly, the errors in HEAR's development instructions.
MISTAKE_COUNTS = {0: 0.15, 1: 0.4, 2: 0.3, 3: 0.15}
MISTAKE_KINDS = {"direction": 0.25, "landmark": 0.25, "repeat": 0.2, "extra": 0.3}
_ALTERNATIVES = DIRECTIONS | {"to": ("past",), "towards": ("past", "away from"), "into": ("past", "out of")}
_ATTEMPTS = 8

MAX_CORRECTIONS = max(MISTAKE_COUNTS)


@dataclass(frozen=True)
class Phrase:
    """A word, a listed phrase or a mark of punctuation, in lower case."""

    text: str
    type: WordType | None = None
    edit: int = KEEP  # What would put it right.
    original: str = ""  # What it replaced.

    @property
    def is_landmark(self) -> bool:
        return self.type in ("room", "object")


@dataclass(frozen=True)
class Variant:
    """A copy of an instruction, as it was and with mistakes."""

    source: CorrectInstruction
    mirrored: bool  # Whether it describes the path's mirror image.
    correct: list[Phrase]
    mistaken: list[Phrase]


def make_variants(
    instructions: Sequence[CorrectInstruction], copies: int, *, seed: int, nouns: Sequence[str] | None
) -> Iterator[Variant]:
    """Yields `copies` of each instruction, every other one mirrored."""
    found = find_all_candidates([each.text for each in instructions], nouns)
    pieces = [_pieces(each.text, candidates) for each, candidates in zip(instructions, found, strict=True)]
    mistakes = _Mistakes(instructions, pieces, random.Random(seed))
    for copy, (source, correct) in itertools.product(range(copies), zip(instructions, pieces, strict=True)):
        versions = [correct, mistakes.make(source, correct)]
        yield Variant(source, bool(copy % 2), *(map(_mirror, versions) if copy % 2 else versions))


class _Mistakes:
    """Draws mistakes from what people wrote. A method for each of `MISTAKE_KINDS` tries to make one."""

    def __init__(
        self, sources: Sequence[CorrectInstruction], pieces: Sequence[list[Phrase]], rng: random.Random
    ) -> None:
        self._rng = rng
        self._said: dict[tuple[str, ...], set[str]] = defaultdict(set)  # Of each path, by anyone.
        # Repeats stay in these lists, so that a draw is as likely as the text alone would make it.
        self._landmarks: dict[tuple[str, ...], list[Phrase]] = defaultdict(list)
        self._clauses: dict[str, list[list[Phrase]]] = defaultdict(list)
        for source, text in zip(sources, pieces, strict=True):
            self._said[source.route.path].update(_stem(piece) for piece in text)
            self._clauses[source.route.scan] += [clause for _, clause in _short_clauses(text)]
            for index, piece in enumerate(text):
                if piece.is_landmark:
                    for place in ((), (source.route.scan,)):
                        self._landmarks[(*place, *_preceding_words(text, index))].append(piece)

    def make(self, source: CorrectInstruction, correct: list[Phrase]) -> list[Phrase]:
        rng, text = self._rng, correct
        (count,) = rng.choices(list(MISTAKE_COUNTS), list(MISTAKE_COUNTS.values()))
        for kind in rng.choices(list(MISTAKE_KINDS), list(MISTAKE_KINDS.values()), k=count):
            attempts = (getattr(self, f"_{kind}")(source, text) for _ in range(_ATTEMPTS))
            text = next(filter(None, attempts), text)
        return text

    def _direction(self, source: CorrectInstruction, text: list[Phrase]) -> list[Phrase] | None:
        places = [i for i, piece in enumerate(text) if piece.edit == KEEP and piece.text in _ALTERNATIVES]
        if not places:
            return None
        index = self._rng.choice(places)
        alternative = self._rng.choice(_ALTERNATIVES[text[index].text])
        # "To the left" has no alternative, and what another person wrote of this path may well be true.
        plausible = text[index].text != "to" or (index and text[index - 1].text in ("walk", "go"))
        if alternative == text[index].text or not plausible:
            return None
        if alternative not in SIDES and alternative in self._said[source.route.path]:
            return None
        return _replaced(text, index, Phrase(alternative, "direction"))

    def _landmark(self, source: CorrectInstruction, text: list[Phrase]) -> list[Phrase] | None:
        """Swaps a landmark for one that people write after the same words, half the time in this building."""
        places = [i for i, piece in enumerate(text) if piece.edit == KEEP and piece.is_landmark]
        if not places:
            return None
        index, place = self._rng.choice(places), self._rng.choice([(), (source.route.scan,)])
        options = self._landmarks.get((*place, *_preceding_words(text, index)))
        if not options or _stem(other := self._rng.choice(options)) in self._said[source.route.path]:
            return None
        return _replaced(text, index, other)

    def _repeat(self, source: CorrectInstruction, text: list[Phrase]) -> list[Phrase] | None:
        if not (clauses := list(_short_clauses(text))):
            return None
        end, clause = self._rng.choice(clauses)
        return self._inserted(text, clause, [place for place in _clause_ends(text) if place >= end][:3])

    def _extra(self, source: CorrectInstruction, text: list[Phrase]) -> list[Phrase] | None:
        """Inserts a clause from another path through the building, unless it may be true of this one."""
        if not (clauses := self._clauses[source.route.scan]):
            return None
        clause, said = self._rng.choice(clauses), self._said[source.route.path]
        is_turn = any(piece.text in SIDES for piece in clause) and not any(p.is_landmark for p in clause)
        is_new = any(piece.is_landmark and _stem(piece) not in said for piece in clause)
        if not (is_turn or is_new) or clause[0].text in ("stop", "wait"):
            return None
        return self._inserted(text, clause, _clause_ends(text)[:-1])

    def _inserted(self, text: list[Phrase], clause: list[Phrase], places: list[int]) -> list[Phrase] | None:
        if not places:
            return None
        place = self._rng.choice(places)
        joint = Phrase(self._rng.choice(["and", "."]))
        return [*text[:place], joint, *(Phrase(p.text, p.type, REMOVE) for p in clause), *text[place:]]


def _pieces(text: str, candidates: Sequence[Candidate]) -> list[Phrase]:
    def plain(start: int, end: int) -> list[Phrase]:
        return [Phrase(word) for word in re.findall(r"\w+|[^\w\s]", text[start:end].lower())]

    pieces, done = [], 0
    for candidate in candidates:
        pieces += [*plain(done, candidate.start), Phrase(normal_form(candidate.text), candidate.type)]
        done = candidate.end
    return pieces + plain(done, len(text))


def _clause_places(text: Sequence[Phrase]) -> Iterator[list[int]]:
    numbers = clause_numbers([piece.text for piece in text])
    words = (i for i, piece in enumerate(text) if piece.text not in OPENERS and piece.text not in CLOSERS)
    return (list(places) for _, places in itertools.groupby(words, numbers.__getitem__))


def _clause_ends(text: Sequence[Phrase]) -> list[int]:
    return [places[-1] + 1 for places in _clause_places(text)]


def _short_clauses(text: Sequence[Phrase]) -> Iterator[tuple[int, list[Phrase]]]:
    for places in _clause_places(text):
        clause = [text[place] for place in places]
        if len(clause) in CLAUSE_WORDS and any(piece.type for piece in clause):
            yield places[-1] + 1, clause


def _preceding_words(text: Sequence[Phrase], index: int) -> tuple[str, ...]:
    return tuple(piece.text for piece in text[max(index - 2, 0) : index])


def _stem(piece: Phrase) -> str:
    """Returns a crude stem, so that "stairs" meets "staircase" and "hall" meets "hallway"."""
    return piece.text.rstrip("s")[:4] if piece.is_landmark else piece.text


def _replaced(text: list[Phrase], index: int, other: Phrase) -> list[Phrase]:
    return [*text[:index], Phrase(other.text, other.type, REPLACE, text[index].text), *text[index + 1 :]]


def _mirror(text: list[Phrase]) -> list[Phrase]:
    return [
        dataclasses.replace(
            p, text=MIRRORED.get(p.text, p.text), original=MIRRORED.get(p.original, p.original)
        )
        for p in text
    ]


def encode_variant(variant: Variant, encoder: TaggerEncoder) -> dict[str, Any]:
    correct_ids, pieces = encoder.encode(_joined(variant.correct)), variant.mistaken
    try:
        text = encoder.tokenize(_joined(pieces))
    except RowError:  # Only the added clauses made it too long.
        pieces = variant.correct
        text = encoder.tokenize(_joined(pieces))
    edits, asked, originals, start = np.full(len(text.ids), KEEP, np.int32), [], [], 0
    for piece in pieces:
        if piece.edit != KEEP:
            tokens = text.overlapping(Span(start, start + len(piece.text), piece.text))
            edits[tokens] = piece.edit
            if piece.edit == REPLACE and len(tokens):
                asked.append(tokens[0])
                originals.append(piece.original)
        start += len(piece.text) + 1
    return {
        "ids": text.ids,
        "clauses": text.clauses,
        "repetition": text.repetition,
        "correct_ids": correct_ids,
        "mirrored": variant.mirrored,
        "edits": edits,
        "asked": np.array(asked, np.int32),
        "answers": np.array([*map(encoder.first_token, originals)], np.int32),
        "originals": originals,
    }


def _joined(pieces: Sequence[Phrase]) -> str:
    return " ".join(piece.text for piece in pieces)
