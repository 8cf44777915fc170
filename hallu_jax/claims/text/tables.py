"""Writes a Markdown, CSV or TSV table as a sentence for each row, which names each cell's column."""

import re
from collections.abc import Iterator, Sequence

from hallu_jax.claims.text.rewriting import Bounds, Edit, Piece

_LINE = re.compile(r"[^\r\n]+")
_RULE = re.compile(r"(?=.*-)(?=.*[|+])[\s|:+-]+")
_CELLS = {
    "|": re.compile(r"(?:\\.|[^|])*+"),
    **{mark: re.compile(rf' *"(?:[^"]|"")*+" *(?={mark}|$)|[^{mark}]*') for mark in "\t,;"},
}
_COLUMN_NAME = re.compile(r"(?=.*[^\W\d_])[^:]{1,40}(?<![.!?])|(?:19|20)\d\d")
_COLUMN_NAME_WORDS = 5
_REPEATED_CHARACTERS = 200


def table_edits(text: str, start: int, end: int) -> Iterator[Edit]:
    """Yields edits for the tables in `text[start:end]`."""
    lines = [match.span() for match in _LINE.finditer(text, start, end)]
    first = 0
    while first < len(lines) - 1:
        header, rows, last = _table_at(text, lines, first)
        if rows:
            pieces = [Piece("\n\n")] if first else []
            for row in rows:
                pieces += [*row_pieces(header, [[Piece(text[a:b], a, b)] for a, b in row]), Piece("\n\n")]
            yield Edit(lines[first][0], lines[last][1], pieces if last < len(lines) - 1 else pieces[:-1])
            first = last
        first += 1


def cell_bounds(text: str, start: int, end: int, delimiter: str) -> list[Bounds]:
    """Returns the bounds of the cells in a line, without the space and the quotes around each."""
    cells = []
    while start <= end and (cell := _CELLS[delimiter].match(text, start, end)):
        content = cell[0].strip()
        at = start + cell[0].find(content)
        quoted = delimiter != "|" and len(content) > 1 and content[0] == content[-1] == '"'
        cells.append((at + quoted, at + len(content) - quoted))
        start = cell.end() + 1
    if delimiter == "|":  # Bars at the ends of a line are its frame.
        return cells[cells[0][0] == cells[0][1] : len(cells) - (cells[-1][0] == cells[-1][1])]
    return cells


def row_pieces(header: Sequence[str], cells: Sequence[Sequence[Piece]]) -> list[Piece]:
    pieces: list[Piece] = []
    for column, cell in enumerate(cells):
        if any(piece.text for piece in cell):
            name = header[column].strip() if column < len(header) else ""
            pieces += [Piece(("; " if pieces else "") + (f"{name}: " if name else "")), *cell]
    return as_sentence(pieces)


def as_sentence(pieces: list[Piece]) -> list[Piece]:
    return pieces if not pieces or pieces[-1].text.endswith((".", "!", "?")) else [*pieces, Piece(".")]


def _table_at(text: str, lines: list[Bounds], first: int) -> tuple[list[str], list[list[Bounds]], int]:
    """Returns the header, the rows and the last line's number of a table that starts at line `first`."""
    line = text[slice(*lines[first])]
    is_ruled = "|" in line and _RULE.fullmatch(text, *lines[first + 1]) is not None
    for delimiter in "|" if is_ruled else (mark for mark in _CELLS if mark in line):
        header = [text[a:b] for a, b in cell_bounds(text, *lines[first], delimiter)]
        # Lines of prose may have as many commas as each other, so a table must show more than that.
        is_tight = f"{delimiter} " not in line
        can_repeat = all(len(name) <= _REPEATED_CHARACTERS for name in header)  # Each goes into every row.
        if not (can_repeat if is_ruled else _are_column_names(header) and (is_tight or first == 0)):
            continue
        rows, last = [], first + is_ruled
        while last + 1 < len(lines) and text[lines[last][1] : lines[last + 1][0]] in ("\n", "\r\n"):
            cells = cell_bounds(text, *lines[last + 1], delimiter)
            if delimiter not in text[slice(*lines[last + 1])] or (not is_ruled and len(cells) != len(header)):
                break
            rows.append(cells)
            last += 1
        is_all = first == 0 and last == len(lines) - 1 and len(header) > 2
        if is_ruled or (len(rows) > 1 and (is_tight or is_all)) or (is_tight and is_all):
            return [name.replace("_", " ").strip("* ") for name in header], rows, last
    return [], [], first


def _are_column_names(cells: Sequence[str]) -> bool:
    named = cells if cells and cells[0] else cells[1:]  # pandas leaves its index's column unnamed.
    return len(named) > 1 and all(
        _COLUMN_NAME.fullmatch(cell) and len(cell.split()) <= _COLUMN_NAME_WORDS for cell in named
    )
