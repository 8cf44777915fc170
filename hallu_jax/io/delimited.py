"""CSV and TSV."""

import csv
import itertools
from collections import deque
from collections.abc import Iterator

from hallu_jax.io.header import ROWS_SEARCHED, Columns, Header, Parsed, is_header, no_header

_DELIMITERS = ",\t;|"
LARGEST_CELL = 2**31 - 1  # The csv module's default, 128 KB, is less than a book.


def delimited_rows(lines: Iterator[str], columns: Columns) -> Iterator[Parsed]:
    csv.field_size_limit(LARGEST_CELL)
    number, line, delimiter = _find_header(lines, columns)
    source = _Lines(itertools.chain([line], lines), number)
    # Spaces after the header's delimiters mean a hand-typed file, where quotes may follow a space.
    spaced = f"{delimiter} " in line
    header = Header(next(csv.reader(source, delimiter=delimiter, skipinitialspace=spaced)), columns)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while True:
        number = source.start_row()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            # An unclosed quote swallows the lines after it, so those are read again.
            cells = source.keep_first_line().rstrip("\r\n").split(delimiter)
            if delimiter != "\t" or len(cells) != len(header):  # In plain TSV a quote is only text.
                yield {}, f"line {number} has a misplaced or unclosed quote"
                continue
        if delimiter == "\t" and source.each_line_has(len(header), delimiter):
            # In plain TSV, a quote that starts one cell and another that ends a later one join rows.
            if len(cells) == len(header):
                yield {}, f"line {number} has a quote that may join several rows; save the file as CSV"
                continue
            cells = source.keep_first_line().rstrip("\r\n").split(delimiter)
        if header.holds_data(cells):
            yield header.parse(cells, number)


def _find_header(lines: Iterator[str], columns: Columns) -> tuple[int, str, str]:
    """The header's line number and text, and the delimiter that splits it."""
    seen: list[list[str]] = []
    for number, line in enumerate(itertools.islice(lines, ROWS_SEARCHED), start=1):
        splits = {d: next(csv.reader([line], delimiter=d, skipinitialspace=True), []) for d in _DELIMITERS}
        for delimiter, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            if is_header(cells, columns) and line.strip(_DELIMITERS + " \r\n"):
                return number, line, delimiter
        seen.extend(splits.values())
    # Below the first lines, prose split at its commas would pass for the widest header.
    raise no_header([cells for cells in seen if max(map(len, cells), default=0) <= 40] or seen, columns)


class _Lines:
    """Numbered lines, of which those of the current row can be put back."""

    def __init__(self, lines: Iterator[str], number: int) -> None:
        self._lines = lines
        self._number = number
        self._row: list[str] = []
        self._put_back: deque[str] = deque()

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        self._row.append(self._put_back.popleft() if self._put_back else next(self._lines))
        return self._row[-1]

    def start_row(self) -> int:
        self._number += len(self._row)
        self._row = []
        return self._number

    def each_line_has(self, count: int, delimiter: str) -> bool:
        """Whether the row spans several lines, each of which would pass for a whole row."""
        lines = (line.split(delimiter) for line in self._row)
        return len(self._row) > 1 and all(len(cells) == count > 1 and cells[0].strip() for cells in lines)

    def keep_first_line(self) -> str:
        self._put_back.extendleft(reversed(self._row[1:]))
        del self._row[1:]
        return self._row[0]
