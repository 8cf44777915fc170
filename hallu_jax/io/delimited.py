"""Reads rows from CSV and TSV."""

import contextlib
import csv
import itertools
from collections import deque
from collections.abc import Iterator

from hallu_jax.errors import HalluError
from hallu_jax.io.header import ROWS_SEARCHED, Columns, Fit, Header, header_fit, no_header
from hallu_jax.io.record import MAX_ROW_CHARACTERS, TOO_LONG, Parsed

_DELIMITERS = ",\t;|"
LARGEST_CELL = 2**31 - 1  # The csv module's default, 128 KB, is less than a book.


class _RowTooLongError(HalluError):
    """Stops the csv module before it has buffered the row, at four bytes a character."""


def delimited_rows(lines: Iterator[str], columns: Columns) -> Iterator[Parsed]:
    csv.field_size_limit(LARGEST_CELL)
    number, delimiter, head = _find_header(lines, columns)
    source = _Lines(itertools.chain(head, lines), number)
    # Spaces after the header's delimiters mean a hand-typed file, where quotes may follow a space.
    spaced = f"{delimiter} " in head[0]
    header = Header(next(csv.reader(source, delimiter=delimiter, skipinitialspace=spaced)), columns)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while True:
        number, warnings = source.start_row(), []
        try:
            cells = next(reader)
        except StopIteration:
            return
        except _RowTooLongError:
            last = source.skip_row()
            yield Parsed({}, f"line {number}{f' (to {last})' * (last > number)} {TOO_LONG}")
            continue
        except csv.Error:
            # An unclosed quote swallows the lines after it, so those are read again.
            cells = source.keep_first_line().rstrip("\r\n").split(delimiter)
            if delimiter != "\t" or len(cells) != len(header):  # In plain TSV a quote is only text.
                yield Parsed({}, f"line {number} has a misplaced or unclosed quote")
                continue
        # A quote that starts one cell and another that ends a later one join the rows between them.
        if source.each_line_has(len(header), delimiter):
            if delimiter != "\t":
                joined = f"lines {number} to {number + len(source.row) - 1}"
                warnings.append(f"quotes join {joined} into one row, though each could be a row of its own")
            elif len(cells) == len(header):
                advice = "has a quote that may join several rows; save the file as CSV"
                yield Parsed({}, f"line {number} {advice}")
                continue
            else:
                cells = source.keep_first_line().rstrip("\r\n").split(delimiter)
        if header.holds_data(cells):
            yield header.parse(cells, number)._replace(warnings=tuple(warnings))


class _Lines:
    """Iterates over numbered lines, and can put those of the current row back."""

    def __init__(self, lines: Iterator[str], number: int) -> None:
        self.row: list[str] = []
        self._lines = lines
        self._number, self._characters = number, 0
        self._put_back: deque[str] = deque()

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        self.row.append(self._next_line())
        self._characters += len(self.row[-1])
        if self._characters > MAX_ROW_CHARACTERS:
            raise _RowTooLongError(f"line {self._number} {TOO_LONG}")
        return self.row[-1]

    def start_row(self) -> int:
        self._number += len(self.row)
        self.row, self._characters = [], 0
        return self._number

    def each_line_has(self, count: int, delimiter: str) -> bool:
        """Returns whether the row spans several lines, each of which would pass for a whole row."""
        rows = (line.split(delimiter) for line in self.row if line.strip("\r\n"))
        return len(self.row) > 1 and all(len(cells) == count > 1 and cells[0].strip() for cells in rows)

    def keep_first_line(self) -> str:
        self._put_back.extendleft(reversed(self.row[1:]))
        del self.row[1:]
        return self.row[0]

    def skip_row(self) -> int:
        """Drops the rest of the row, up to a line end outside quotes, and returns its last line's number."""
        line, quotes = self.row[-1], sum(each.count('"') for each in self.row)
        last = self._number + len(self.row) - 1
        with contextlib.suppress(StopIteration):
            while not (ended := line.endswith(("\n", "\r"))) or quotes % 2:
                line = self._next_line()
                last, quotes = last + ended, quotes + line.count('"')
        if quotes % 2 and last > self._number:  # Rows, not a cell: one error row must not hide them.
            raise HalluError(f"line {self._number} has a quote that is never closed")
        self._number, self.row = last + 1, []
        return last

    def _next_line(self) -> str:
        return self._put_back.popleft() if self._put_back else next(self._lines)


def _find_header(lines: Iterator[str], columns: Columns) -> tuple[int, str, list[str]]:
    """Returns the header's line number, its delimiter, and the lines that were read from it on."""
    read: list[str] = []
    seen: list[list[str]] = []
    best, number, delimiter = Fit.NONE, 0, ","
    for line in itertools.islice(lines, ROWS_SEARCHED):
        read.append(line)
        if len(line) > MAX_ROW_CHARACTERS:
            break
        splits = {d: next(csv.reader([line], delimiter=d, skipinitialspace=True), []) for d in _DELIMITERS}
        for candidate, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            if (fit := header_fit(cells, columns)) > best and line.strip(_DELIMITERS + " \r\n"):
                best, number, delimiter = fit, len(read), candidate
        if best is Fit.OURS:
            break
        seen.extend(splits.values())
    if best:
        return number, delimiter, read[number - 1 :]
    if len(read[-1]) > MAX_ROW_CHARACTERS:
        raise HalluError(f"line {len(read)} {TOO_LONG}")
    # Below the first lines, prose split at its commas would pass for the widest header.
    raise no_header([cells for cells in seen if max(map(len, cells), default=0) <= 40] or seen, columns)
