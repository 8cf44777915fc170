"""Changes a text while keeping the offsets of what each part came from."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

Bounds = tuple[int, int]


class Piece(NamedTuple):
    """Holds text that stands for `source[start:end]`. If that is empty, the text is an insertion."""

    text: str
    start: int = 0
    end: int = 0


class Edit(NamedTuple):
    """Holds what takes the place of `source[start:end]`."""

    start: int
    end: int
    replacement: str | Sequence[Piece] = ""


class Rewritten:
    """Holds a text after edits. Of two edits that overlap, the one that starts first is made."""

    def __init__(self, source: str, edits: Iterable[Edit] = ()) -> None:
        self._source, self._pieces = source, apply_edits(source, edits, 0, len(source))
        self._starts = [0, *accumulate(len(piece.text) for piece in self._pieces)]
        self.text = "".join(piece.text for piece in self._pieces)

    def to_source(self, start: int, end: int) -> Bounds | None:
        """Returns the offsets in the text before these edits, or None for what was only inserted."""
        found = []
        last = min(bisect_left(self._starts, end), len(self._pieces))
        for index in range(bisect_right(self._starts, start) - 1, last):
            piece = self._pieces[index]
            if self._is_copy(piece):
                shift = piece.start - self._starts[index]
                found.append((max(start + shift, piece.start), min(end + shift, piece.end)))
            elif piece.start < piece.end:
                found.append((piece.start, piece.end))
        return (found[0][0], found[-1][1]) if found else None

    def _is_copy(self, piece: Piece) -> bool:
        return len(piece.text) == piece.end - piece.start and self._source.startswith(piece.text, piece.start)


def apply_edits(source: str, edits: Iterable[Edit], start: int, end: int) -> list[Piece]:
    """Returns `source[start:end]` after the edits, which lie within it."""
    pieces = []
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.start < edit.end, -edit.end)):
        if edit.start >= start:
            pieces.append(Piece(source[start : edit.start], start, edit.start))
            new = edit.replacement
            pieces += [Piece(new, edit.start, edit.end)] if isinstance(new, str) else new
            start = edit.end
    pieces.append(Piece(source[start:end], start, end))
    return [piece for piece in pieces if piece.text]
