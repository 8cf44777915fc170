"""Finds a table's header, even under a title, and names the cells of the rows below it."""

import enum
import textwrap
from collections.abc import Iterable, Sequence

from hallu_jax.errors import HalluError
from hallu_jax.io.record import MAX_COLUMNS, Parsed, plain_name

Columns = Sequence[Sequence[str]]  # The fields that are needed, each as its accepted names, ours first.

ROWS_SEARCHED = 100  # How far down a header may be.
_NAMES_LISTED = 5


class Fit(enum.IntEnum):
    """Grades how well a row serves as the header.

    A title such as "Outputs" must not win over our own names.
    """

    NONE = 0
    OTHER_NAMES = 1
    OURS = 2


def is_blank(cells: Iterable[str]) -> bool:
    return not any(cell.strip() for cell in cells)


def missing_columns(names: Iterable[str], columns: Columns) -> list[Sequence[str]]:
    present = {plain_name(name) for name in names}
    return [accepted for accepted in columns if present.isdisjoint(map(plain_name, accepted))]


def header_fit(cells: Sequence[str], columns: Columns) -> Fit:
    if is_blank(cells) or missing_columns(cells, columns):
        return Fit.NONE
    return Fit.OTHER_NAMES if columns and missing_columns(cells, [columns[0][:1]]) else Fit.OURS


def no_header(candidates: Iterable[Sequence[str]], columns: Columns) -> HalluError:
    """Returns the error for a missing column, worded for the row that looks most like the header."""
    names = max(candidates, key=lambda cells: (-len(missing_columns(cells, columns)), len(cells)), default=[])
    missing = [each if len(each) <= _NAMES_LISTED else each[:1] for each in missing_columns(names, columns)]
    lacking = " and ".join(f"no {'/'.join(accepted)} column" for accepted in missing)
    found = textwrap.shorten(", ".join(repr(name[:30]) for name in names), 200) or "nothing"
    return HalluError(f"it has {lacking or 'no header'} (found {found}){_flag_hint(names, columns)}")


def _flag_hint(names: Sequence[str], columns: Columns) -> str:
    fields = [accepted[0] for accepted in missing_columns(names, columns)]
    present = set(map(plain_name, names))
    if "claim" in fields and {"scan", "path"} <= present:
        return "; instructions need a navigation --model with --connectivity and --observations"
    if "scan" in fields and "claim" in present:
        return "; claims take no --connectivity or --observations"
    flags = [f"--{field}-column" for field in fields if field in ("claim", "context", "label", "instruction")]
    return f"; name yours with {' and '.join(flags)}" if flags else ""


class Header:
    """Holds a table's column names, made distinct."""

    def __init__(self, cells: Sequence[str], columns: Columns) -> None:
        if len(cells) > MAX_COLUMNS:
            raise HalluError(f"it has {len(cells):,} columns, and the limit is {MAX_COLUMNS:,}")
        self._cells = [cell.strip() for cell in cells]
        plain = [plain_name(cell) for cell in cells]
        needed = [next(n for n in map(plain_name, accepted) if n in plain) for accepted in columns]
        if repeated := [name for name in needed if plain.count(name) > 1]:
            raise HalluError(f"it has more than one '{repeated[0]}' column; rename the others")
        self._fewest_cells = max((plain.index(name) + 1 for name in needed), default=0)
        first = {name: place for place, name in reversed([*enumerate(plain)])}
        self._names = [
            f"{cell or 'column'}_{place + 1}" if not cell or first[plain[place]] < place else cell
            for place, cell in enumerate(self._cells)
        ]

    def __len__(self) -> int:
        return len(self._cells)

    def holds_data(self, cells: Sequence[str]) -> bool:
        """Returns False for a blank row, and for the header again, as in files joined end to end."""
        return not is_blank(cells) and [cell.strip() for cell in cells] != self._cells

    def parse(self, cells: Sequence[str], line: int) -> Parsed:
        if len(cells) < self._fewest_cells or not is_blank(cells[len(self) :]):
            return Parsed({}, f"line {line} has {len(cells)} cells, but the header has {len(self)}")
        padded = [*cells, *[""] * (len(self) - len(cells))]
        named = zip(self._names, self._cells, padded, strict=False)
        return Parsed({name: cell for name, heading, cell in named if heading or cell})
