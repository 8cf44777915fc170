"""Excel and Parquet. Their libraries are imported on use, as most files need neither."""

import datetime
import itertools
import warnings
from collections.abc import Iterator
from typing import IO, Any

from hallu_jax.errors import HalluError
from hallu_jax.io.header import ROWS_SEARCHED, Columns, Header, Parsed, is_header, no_header


def parquet_rows(stream: IO[bytes], columns: Columns) -> Iterator[Parsed]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(stream)
        if not is_header(table.schema_arrow.names, columns):
            raise no_header([table.schema_arrow.names], columns)
        for batch in table.iter_batches(batch_size=256):
            for fields in batch.to_pylist():
                if any(value not in (None, "") for value in fields.values()):
                    yield fields, None
    except pyarrow.ArrowException as error:
        raise HalluError(f"it is not a sound Parquet file ({str(error).splitlines()[0]})") from error


def excel_rows(stream: IO[bytes], columns: Columns, sheet: str | None) -> Iterator[Parsed]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        rows = enumerate(_cells(_choose_sheet(workbook, columns, sheet)), start=1)
        header = Header(next(cells for _, cells in rows if is_header(cells, columns)), columns)
        for number, cells in rows:
            # A sheet's columns cannot shift, so a short row or a note in the margin is no fault.
            cells = (cells + [""] * len(header))[: len(header)]
            if header.holds_data(cells):
                yield header.parse(cells, number)
    except HalluError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile and the XML parser raise.
        raise HalluError(f"it is not a sound Excel workbook ({error})") from error


def _choose_sheet(workbook: Any, columns: Columns, name: str | None) -> Any:
    sheets = [sheet for sheet in workbook.worksheets if name in (None, sheet.title)]
    if not sheets:
        raise HalluError(f"it has no sheet {name!r}, only {workbook.sheetnames}")
    heads = {sheet.title: list(itertools.islice(_cells(sheet), ROWS_SEARCHED)) for sheet in sheets}
    fitting = [title for title, head in heads.items() if any(is_header(cells, columns) for cells in head)]
    if not fitting:
        raise no_header(itertools.chain(*heads.values()), columns)
    if len(fitting) > 1:
        raise HalluError(f"the sheets {fitting} could each be meant; choose one with --sheet")
    return workbook[fitting[0]]


def _cells(sheet: Any) -> Iterator[list[str]]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut rows off.
    for values in sheet.iter_rows(values_only=True):
        yield [unescape(value) if isinstance(value, str) else _as_typed(value) for value in values]


def _as_typed(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
