"""An instruction with mistakes as the arrays that training stores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hallu_jax.errors import RowError
from hallu_jax.models.tagger import KEEP, REPLACE
from hallu_jax.navigation.one_pass.inputs import InstructionReader, Reading
from hallu_jax.navigation.one_pass.mistakes import MISTAKE_COUNTS, Piece, Variant
from hallu_jax.results import Span
from hallu_jax.training.task import Example

MOST_CORRECTIONS = max(MISTAKE_COUNTS)


def encode_variant(variant: Variant, reader: InstructionReader) -> dict[str, Any]:
    correct_ids, pieces = reader.encode(_written(variant.correct)), variant.mistaken
    try:
        reading = reader.read(_written(pieces))
    except RowError:  # Only the added clauses made it too long.
        pieces = variant.correct
        reading = reader.read(_written(pieces))
    edits, asked, originals, start = np.full(len(reading.ids), KEEP, np.int32), [], [], 0
    for piece in pieces:
        if piece.edit != KEEP:
            tokens = reading.overlapping(Span(start, start + len(piece.text), piece.text))
            edits[tokens] = piece.edit
            if piece.edit == REPLACE and len(tokens):
                asked.append(tokens[0])
                originals.append(piece.original)
        start += len(piece.text) + 1
    return {
        "ids": reading.ids,
        "clauses": reading.clauses,
        "repetition": reading.repetition,
        "correct_ids": correct_ids,
        "mirrored": variant.mirrored,
        "edits": edits,
        "asked": np.array(asked, np.int32),
        "answers": np.array([*map(reader.first_token, originals)], np.int32),
        "originals": originals,
    }


def reading_of(example: Example) -> Reading:
    return Reading(example["ids"], np.empty((0, 2), int), example["clauses"], example["repetition"])


def _written(pieces: Sequence[Piece]) -> str:
    return " ".join(piece.text for piece in pieces)
