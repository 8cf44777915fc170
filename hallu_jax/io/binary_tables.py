"""Excel and Parquet. Their libraries are imported on use, as most files need neither."""

import datetime
import itertools
import warnings
from collections.abc import Iterator
from typing import IO, Any

from hallu_jax.errors import HalluError
from hallu_jax.io.header import ROWS_SEARCHED, Columns, Header, header_fit, no_header
from hallu_jax.io.limits import MAX_ROW_CHARACTERS, TOO_LONG
from hallu_jax.io.number_formats import shown_number, shown_time
from hallu_jax.io.record import Parsed


def parquet_rows(stream: IO[bytes], columns: Columns) -> Iterator[Parsed]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(stream)
        if not header_fit(table.schema_arrow.names, columns):
            raise no_header([table.schema_arrow.names], columns)
        for batch in table.iter_batches(batch_size=256):
            for parsed in _batch_rows(batch):
                if parsed.error or any(value not in (None, "") for value in parsed.fields.values()):
                    yield parsed
    except pyarrow.ArrowException as error:
        raise HalluError(f"it is not a sound Parquet file ({str(error).splitlines()[0]})") from error


def _batch_rows(batch: Any) -> Iterator[Parsed]:
    """Cell by cell, so that a value that Python cannot hold, such as the year 10000, costs no other."""
    columns = list(zip(batch.schema.names, batch.columns, strict=True))
    may_be_long = batch.nbytes > MAX_ROW_CHARACTERS
    for row in range(len(batch)):
        if may_be_long and batch.slice(row, 1).nbytes > MAX_ROW_CHARACTERS:
            yield Parsed({}, f"it {TOO_LONG}")
            continue
        fields, unread = {}, []
        for name, column in columns:
            try:
                fields[name] = column[row].as_py()
            except (OverflowError, ValueError):
                fields[name] = None
                unread.append(f"the value in the column '{name}' cannot be read, and is taken as empty")
        yield Parsed(fields, warnings=tuple(unread))


def excel_rows(stream: IO[bytes], columns: Columns, sheet: str | None) -> Iterator[Parsed]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # About features that are not read.
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        chosen, titles = _find_header(workbook, columns, sheet)
        rows = itertools.islice(enumerate(_cells(chosen), start=1), titles, None)
        header = Header(next(rows)[1], columns)
        for number, cells in rows:
            # A sheet's columns cannot shift, so a short row or a note in the margin is no fault.
            cells = (cells + [""] * len(header))[: len(header)]
            if header.holds_data(cells):
                yield header.parse(cells, number)
    except HalluError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile and the XML parser raise.
        raise HalluError(f"it is not a sound Excel workbook ({error})") from error


def _find_header(workbook: Any, columns: Columns, name: str | None) -> tuple[Any, int]:
    """The sheet that has the columns, and the number of rows above its header."""
    sheets = [sheet for sheet in workbook.worksheets if name in (None, sheet.title)]
    if not sheets:
        raise HalluError(f"it has no sheet {name!r}, only {workbook.sheetnames}")
    heads = {sheet.title: list(itertools.islice(_cells(sheet), ROWS_SEARCHED)) for sheet in sheets}
    fits = {title: [header_fit(cells, columns) for cells in head] for title, head in heads.items()}
    if not (best := max(itertools.chain(*fits.values()), default=None)):
        raise no_header(itertools.chain(*heads.values()), columns)
    fitting = [title for title in fits if best in fits[title]]
    if len(fitting) > 1:
        raise HalluError(f"the sheets {fitting} could each be meant; choose one with --sheet")
    return workbook[fitting[0]], fits[fitting[0]].index(best)


def _cells(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut rows off.
    for cells in sheet.iter_rows():
        yield [*map(_as_shown, cells)]


def _as_shown(cell: Any) -> str:
    """Returns a cell's text. A date is in ISO form, since what it shows depends on the reader's country."""
    from openpyxl.utils.escape import unescape

    if isinstance(value := cell.value, str):
        return unescape(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, datetime.time):
        return shown_time(value, cell.number_format)
    if type(value) in (int, float):
        return shown_number(value, cell.number_format)
    return "" if value is None else str(value)
