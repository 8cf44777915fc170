"""Encodes whole instructions and paths as the arrays that the tagger reads."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from hallu_jax.errors import RowError
from hallu_jax.models.airbert import BOX, LOCATION_SIZE, NEXT_ORIENTATION, ORIENTATION, STEP
from hallu_jax.navigation.inputs.instructions import NOTHING_TO_READ, InstructionEncoder, pad_rows
from hallu_jax.navigation.inputs.paths import mirror_motion
from hallu_jax.navigation.inputs.regions import EncodedRegions, RegionEncoder
from hallu_jax.navigation.rows import blank_markers
from hallu_jax.results import Span

OPENERS, CLOSERS = frozenset({"and", "then"}), frozenset(".,;!?")
SIDES = frozenset({"left", "right"})
_LONGEST_RUN = 8


@dataclass(frozen=True)
class TaggerText:
    """An instruction's tokens from [CLS] to [SEP], each with its place, clause and marks of repetition."""

    ids: Int[np.ndarray, "T"]
    offsets: Int[np.ndarray, "T 2"]
    clauses: Int[np.ndarray, "T"]
    repetition: Float[np.ndarray, "T 3"]

    def overlapping(self, span: Span) -> Int[np.ndarray, "tokens"]:
        return np.flatnonzero((self.offsets[:, 0] < span.end) & (self.offsets[:, 1] > span.start))

    def tokens_of(self, span: Span) -> Int[np.ndarray, "tokens"]:
        if not len(tokens := self.overlapping(span)):
            raise RowError(NOTHING_TO_READ)
        return tokens


class TaggerEncoder(InstructionEncoder):
    """Tokenises a whole instruction, passing over any markers."""

    def tokenize(self, text: str) -> TaggerText:
        encoded = self._tokenizer.encode(blank_markers(text), add_special_tokens=False)
        ids = np.array([self._ids["[CLS]"], *encoded.ids, self._ids["[SEP]"]], np.int32)
        self.check_length(len(ids))
        clauses = clause_numbers(encoded.tokens)
        columns = [_repeated_runs(ids[1:-1]), *_repeated_clauses(encoded.tokens, clauses)]
        return TaggerText(
            ids=ids,
            offsets=np.array([(0, 0), *encoded.offsets, (0, 0)]),
            clauses=np.array([0, *clauses, max(clauses, default=0) + 1], np.int32),
            repetition=np.pad(np.array(columns, np.float32).T, ((1, 1), (0, 0))),
        )

    def first_token(self, phrase: str) -> int:
        return int(self.encode(phrase)[1])


def clause_numbers(words: Sequence[str]) -> list[int]:
    """Numbers each word's clause from 1. A clause opens at "and" or "then", or after punctuation."""
    numbers, previous = [0], "."
    for word in words:
        opens = previous in CLOSERS or (word in OPENERS and previous not in OPENERS)
        numbers.append(numbers[-1] + opens)
        previous = word
    return numbers[1:]


def _repeated_runs(ids: Int[np.ndarray, "T"]) -> Float[np.ndarray, "T"]:
    """Returns the longest run through each token that also came earlier, as a share of `_LONGEST_RUN`."""
    runs, tokens = np.zeros(len(ids)), ids.tolist()
    for length in range(1, _LONGEST_RUN + 1):
        first_seen: dict[tuple[int, ...], int] = {}
        for start in range(len(tokens) - length + 1):
            if first_seen.setdefault(tuple(tokens[start : start + length]), start) < start:
                runs[start : start + length] = length
        if length not in runs:
            break
    return runs / _LONGEST_RUN


def _repeated_clauses(words: Sequence[str], numbers: Sequence[int]) -> tuple[list[bool], list[bool]]:
    """Marks repeated clauses without "left" or "right", and apart from them those with: turns do repeat."""
    clauses: dict[int, list[str]] = {number: [] for number in numbers}
    for word, number in zip(words, numbers, strict=True):
        if word not in OPENERS and word not in CLOSERS:
            clauses[number].append(word)
    first_seen: dict[tuple[str, ...], int] = {}
    repeats = {n for n, clause in clauses.items() if first_seen.setdefault(tuple(clause), n) < n}
    turns = {number for number in repeats if SIDES.intersection(clauses[number])}
    return [n in repeats and n not in turns for n in numbers], [n in turns for n in numbers]


def pad_texts(texts: Sequence[Mapping[str, Any]], length: int) -> dict[str, np.ndarray]:
    """Pads the fields of each `TaggerText`, or the same fields of training examples, into a batch."""
    ids, mask = pad_rows([text["ids"] for text in texts], length)
    clauses, repetition = (
        pad_rows([t[name] for t in texts], length)[0] for name in ("clauses", "repetition")
    )
    return {
        "input_ids": ids,
        "text_mask": mask,
        "clauses": np.where(mask, clauses, -1),
        "repetition": repetition,
    }


def pad_paths(paths: Sequence[EncodedRegions], regions: int, steps: int) -> dict[str, np.ndarray]:
    counts = np.array([[step_count(path)] for path in paths])
    return RegionEncoder.pad(paths, regions) | {"step_mask": np.arange(steps) < counts}


def step_count(path: EncodedRegions) -> int:
    return int(path.locations[-1, STEP]) + 1


def mirrored(path: EncodedRegions) -> EncodedRegions:
    """Returns the same path through the building's mirror image."""
    locations = path.locations.copy()
    locations[:, [ORIENTATION.start, NEXT_ORIENTATION.start]] *= -1
    left, right = BOX.start, BOX.start + 2
    locations[:, [left, right]] = 1 - locations[:, [right, left]]
    locations[:, LOCATION_SIZE:] = mirror_motion(locations[:, LOCATION_SIZE:])
    return dataclasses.replace(path, locations=locations)
