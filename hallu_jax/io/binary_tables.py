"""Reads Parquet files, and Excel cells as they are shown by the format codes of ECMA-376 (part 1, 18.8.31).

Both libraries are imported on use, as most files need neither.
"""

import datetime
import decimal
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import IO, Any

from hallu_jax.errors import HalluError
from hallu_jax.io.header import ROWS_SEARCHED, Columns, Header, header_fit, no_header
from hallu_jax.io.record import MAX_ROW_CHARACTERS, TOO_LONG, Parsed

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.DOTALL)
_DIGITS = ("0", "#", "?")
# Conditions, scientific notation, fractions, "General" and text.
_NOT_APPLIED = re.compile(r"\[[<>=].*|[Ee/@]")
_ROUNDING = decimal.Context(prec=400, rounding=decimal.ROUND_HALF_UP)  # Room for the largest float.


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
    """Yields the rows cell by cell.

    A value that Python cannot hold, such as the year 10000, then costs no other.
    """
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
    """Returns the sheet that has the columns, and the number of rows above its header."""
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


def shown_number(number: float, code: str) -> str:
    """Returns the number as the format `code` shows it, or as it is stored if the code is of another kind."""
    sections: list[list[str]] = [[]]  # For positive numbers, negative ones, zero and text.
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    section = 1 if number < 0 and len(sections) > 1 else 2 if number == 0 and len(sections) > 2 else 0
    tokens = sections[section]
    places = [place for place, token in enumerate(tokens) if token in _DIGITS]
    # An accountant's dash for zero would read as no value.
    if (
        not places
        or any(map(_NOT_APPLIED.fullmatch, [*sections[0], *tokens]))
        or (section == 2 and "0" not in tokens)
    ):
        return f"{number:.15g}" if isinstance(number, float) else str(number)
    point = tokens.index(".") if "." in tokens else len(tokens)
    whole, fraction = [p for p in places if p < point], [p for p in places if p > point]
    commas = [place for place, token in enumerate(tokens) if token == ","]
    is_grouped = any(whole[0] < comma < whole[-1] for comma in commas) if whole else False
    thousands = len([*itertools.takewhile(",".__eq__, tokens[places[-1] + 1 :])])

    # A spreadsheet keeps 15 digits, so 1.005 rounds up though the nearest float lies below it.
    value = decimal.Decimal(f"{abs(number):.15g}").scaleb(2 * tokens.count("%") - 3 * thousands)
    value = value.quantize(decimal.Decimal(1).scaleb(-len(fraction)), context=_ROUNDING)
    before, _, after = f"{value:f}".partition(".")
    before = before.lstrip("0").zfill(sum(tokens[place] == "0" for place in whole))
    after = after.rstrip("0").ljust(sum(tokens[place] == "0" for place in fraction), "0")

    shown = [*map(_literal, tokens)]
    for place, digit in zip(fraction, after, strict=False):
        shown[place] = digit
    if is_grouped:
        shown[whole[0]] = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", before)
    else:  # From the right, between any literals, as in a telephone number. The first takes what is left.
        for place in reversed(whole[1:]):
            before, shown[place] = before[:-1], before[-1:]
        first = whole[0] if whole else point
        shown[first] = before + shown[first]
    sign = "-" if number < 0 and section == 0 and value else ""
    text = "".join(shown).strip()
    # A format may show a loss only by its colour, which a text has not.
    return ("-" if section == 1 and not re.search(r"[-(\u2212]", text) else sign) + text


def shown_time(time: datetime.time, code: str) -> str:
    """Returns a time of day with the clock, and the seconds, that the format `code` shows."""
    code = re.sub(r"\[.*?\]", "", code).lower()
    hour, half = (
        (time.hour % 12 or 12, " PM" if time.hour > 11 else " AM") if "am/pm" in code else (time.hour, "")
    )
    seconds = f":{time.second:02}" if "s" in code else ""
    return f"{hour:0{2 if 'hh' in code else 1}}:{time.minute:02}{seconds}{half}"


def _literal(token: str) -> str:
    if token.startswith("["):  # A currency with its locale, or a colour.
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    if token in (*_DIGITS, ",") or token[0] in "_*":  # The last two only pad the cell.
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')
