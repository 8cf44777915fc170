import csv
import datetime
import gzip
import io
import json
import os
import sys

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.errors import HalluError
from hallu_jax.io.binary_tables import shown_number
from hallu_jax.io.rows import read_records, read_text

COLUMNS = (("claim",), ("context", "text"))
ROWS = [
    {"id": "007", "claim": "NA", "context": 'Café, "bar";\nsecond line'},
    {"id": "null", "claim": "It rains.", "context": "x" * 200_000},
]


def table(rows=ROWS, *, delimiter=",", newline="\n", header=None):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline)
    writer.writerows([header or rows[0], *(row.values() for row in rows)])
    return text.getvalue()


def read(tmp_path, name, content, **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_records(path, **{"columns": COLUMNS, **options}))


def fields(records):
    assert [(record.row, record.error) for record in records] == [(n, None) for n in range(len(records))]
    return [{name.lower(): value for name, value in record.fields.items()} for record in records]


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
FORMS = {
    "plain.csv": table(),
    "bom_crlf.CSV": "\ufeff" + table(newline="\r\n"),
    "semicolons.csv": "sep=;\n" + table(delimiter=";"),
    "tabs.tsv": table(delimiter="\t"),
    "tabs.txt": table(delimiter="\t"),
    "header.csv": table(header=["ID", " Claim ", "CONTEXT "]),
    "title.csv": '"Claims, March",,\n\n' + table() + ",,\n \n",
    "joined.csv": "\ufeff" + table(ROWS[:1]) + "\ufeff" + table(ROWS[1:]),
    "packed.csv.gz": gzip.compress(table().encode()),
    "plain.jsonl": "\ufeff\n" + LINES.replace("}\n", "}\r\n\r\n"),
    "lines.json": LINES,
    "no_extension": LINES,
    "list.json": json.dumps(ROWS, indent=2),
    "list.jsonl": json.dumps(ROWS),
    "wrapped.json": json.dumps({"data": ROWS}),
    "by_id.json": json.dumps({row["id"]: {k: v for k, v in row.items() if k != "id"} for row in ROWS}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_rows(tmp_path, name):
    assert fields(read(tmp_path, name, FORMS[name])) == ROWS


@pytest.mark.parametrize("indent", [None, 2])
def test_a_single_object_is_one_row(tmp_path, indent):
    assert fields(read(tmp_path, "one.json", json.dumps(ROWS[0], indent=indent))) == ROWS[:1]


_CELL = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"))


@given(st.lists(st.tuples(_CELL, _CELL), min_size=1), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(tmp_path_factory, cells, delimiter):
    rows = [{"id": str(n), "claim": claim, "context": context} for n, (claim, context) in enumerate(cells)]
    content = table(rows, delimiter=delimiter, newline="\r\n")
    assert fields(read(tmp_path_factory.mktemp("any"), "a.csv", content)) == rows


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert fields(list(read_records(tmp_path / "a.parquet", columns=COLUMNS))) == ROWS


def test_excel_finds_the_sheet_and_the_header(tmp_path):
    data = [["Results"], [], [" Claim", "Context", "ID"], ["NA", "a\nb", "007"], [], [42, "c"]]
    assert fields(read(tmp_path, "a.xlsx", workbook(notes=[["Read me"]], data=data))) == [
        {"claim": "NA", "context": "a\nb", "id": "007"},
        {"claim": "42", "context": "c", "id": ""},
    ]


def test_two_fitting_sheets_need_a_choice(tmp_path):
    content = workbook(dev=[["claim", "text"], ["a", "b"]], test=[["claim", "text"], ["c", "d"]])
    with pytest.raises(HalluError, match="--sheet"):
        read(tmp_path, "a.xlsx", content)
    assert fields(read(tmp_path, "a.xlsx", content, sheet="test")) == [{"claim": "c", "text": "d"}]


@pytest.mark.parametrize("content", [LINES, table()], ids=["json", "csv"])
def test_standard_input(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert fields(list(read_records("-", columns=COLUMNS))) == ROWS


@pytest.mark.parametrize("kind", ["excel", "parquet"])
def test_a_binary_table_through_a_pipe(monkeypatch, kind):
    row, content = {"claim": "NA", "context": "007"}, io.BytesIO()
    if kind == "excel":
        workbook = openpyxl.Workbook()
        workbook.active.append([*row])
        workbook.active.append([*row.values()])
        workbook.save(content)
    else:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), content)
    reading, writing = os.pipe()
    os.write(writing, content.getvalue())
    os.close(writing)
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert fields(list(read_records("-", columns=COLUMNS))) == [row]


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", table(ROWS * 5)), ("a.json", LINES * 5)], ids=["csv", "json"]
)
def test_rows_stream(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode() + b"\xff")
    records = read_records(tmp_path / name, columns=COLUMNS, encoding="utf-8")
    assert next(records).fields == ROWS[0]
    with pytest.raises(HalluError, match="not utf-8"):
        list(records)


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.jsonl", '{"claim": "a"}\n\n{"claim": \n{"claim": "c"}\n', 3),
        ("a.jsonl", '{"claim": "a"}\n[1]\n{"claim": "c"}', 2),
        ("a.jsonl", '{"claim": "a"}\n' + "[" * 100_000 + '\n{"claim": "c"}', 2),
        ("a.csv", 'claim,text\na,"two\nlines"\nb,too,many\nc,d\n', 4),
        ("a.csv", "claim,text\na,b\nshort\nc,d\n", 3),
        ("a.csv", 'claim,text\na,b\n"unclosed,b\nc,d\n', 3),
        ("a.csv", 'claim,text\na,b\n"unclosed,b\nc,"d"\n', 3),
    ],
    ids=range(7),
)
def test_a_malformed_line_is_an_error_row_and_the_rest_are_read(tmp_path, name, content, line):
    first, bad, last = read(tmp_path, name, content)
    assert (first.get("claim"), last.get("claim"), last.row) == ("a", "c", 2)
    assert bad.error.startswith(f"line {line} ")


@pytest.mark.parametrize("start", ['{"claim": "a', "{", "[1, 2]", "[oops", "oops"])
def test_a_malformed_first_line_of_json_lines(tmp_path, start):
    bad, *rest = read(tmp_path, "a.jsonl", f"{start}\n{LINES}")
    assert bad.error.startswith("line 1 ")
    assert [record.fields for record in rest] == ROWS


def test_quotes_in_plain_tsv_are_text(tmp_path):
    records = read(tmp_path, "a.tsv", 'claim\ttext\n"No," he said\tb\n')
    assert fields(records) == [{"claim": '"No," he said', "text": "b"}]


@pytest.mark.parametrize(
    ("name", "delimiter", "encoding", "text"),
    [
        ("a.csv", ",", "cp1252", "“Café” costs €5 ± ½…"),
        ("a.txt", "\t", "utf-16", "東京 costs €5"),
        ("a.csv", ",", "utf-8", "✓ ✓ ## ✓ → €9"),  # Statistical detectors take it for cp1252.
        ("a.csv", ",", "utf-8", "한국어 텍스트 한\n" * 9000),
    ],
    ids=range(4),
)
def test_text_as_excel_saves_it(tmp_path, caplog, name, delimiter, encoding, text):
    rows = [{"claim": "a", "context": "b" * 100_000}, {"claim": text, "context": text}]
    content = table(rows, delimiter=delimiter, newline="\r\n").encode(encoding)
    assert fields(read(tmp_path, name, content)) == rows
    warned = [f"read as {encoding};" in each and "--encoding" in each for each in caplog.messages]
    assert warned == ([] if encoding == "utf-8" else [True])
    assert read_text(tmp_path / name) == content.decode(encoding)


def test_damaged_utf8_is_not_read_in_silence(tmp_path, caplog):
    read(tmp_path, "a.csv", "claim,context\n€5 at the café,".encode() + b"\xe9\n")
    assert "not valid UTF-8 and is read as cp1252" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [("a.csv", table(), "utf-16-le"), ("a.jsonl", LINES, "utf-16")],
    ids=range(2),
)
def test_another_encoding_must_be_named(tmp_path, name, content, encoding):
    with pytest.raises(HalluError, match="--encoding"):
        read(tmp_path, name, content.encode(encoding))
    assert fields(read(tmp_path, name, content.encode(encoding), encoding=encoding)) == ROWS


SHOWN = [
    (0.25, "0%", "25%"),
    (0.0725, "0.0%", "7.3%"),
    (1200, '"$"#,##0', "$1,200"),
    (-999.999, "$#,##0.00", "-$1,000.00"),
    (-1200.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$(1,200.50)"),
    (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "0"),
    (1234567.5, "#,##0.00\\ [$€-40C]", "1,234,567.50 €"),
    (-3, "0;[Red]0", "-3"),
    (2134, "00000", "02134"),
    (21341234, "00000\\-0000", "02134-1234"),
    (1.005, "0.00", "1.01"),
    (2.5, '0.0# "kg; net"', "2.5 kg; net"),
    (12_400_000, '0.0,,"M"', "12.4M"),
    (0.1234567, "General", "0.1234567"),
    (12345, "0.00E+00", "12345"),
    (1.5, "# ?/?", "1.5"),
    (3, ";;;", "3"),
    (datetime.time(21, 30), "h:mm AM/PM", "9:30 PM"),
    (datetime.time(9, 30, 5), "hh:mm:ss", "09:30:05"),
    (datetime.datetime(2025, 3, 4), "mm-dd-yy", "2025-03-04"),
]


def test_excel_cells_are_read_as_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["claim", "context"])
    for row, (value, code, _) in enumerate(SHOWN, 2):
        book.active.cell(row, 1, value).number_format = code
    book.save(tmp_path / "a.xlsx")
    records = read_records(tmp_path / "a.xlsx", columns=COLUMNS)
    assert [record.get("claim") for record in records] == [shown for *_, shown in SHOWN]


@given(st.floats(allow_nan=False, allow_infinity=False), st.text('0#?,.%;"\\_*[]$- k'))
def test_no_number_format_costs_a_workbook(number, code):
    assert isinstance(shown_number(number, code), str)


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        (
            "a.csv",
            "Title\nsummary,text\na,b\n",
            {},
            "no claim column .found 'summary', 'text'.*--claim-column",
        ),
        ("a.csv", "claim,Claim,text\na,b,c\n", {}, "more than one 'claim'"),
        ("a.csv", "claim,text\n", {"encoding": "klingon"}, "not a known text encoding"),
        ("a.json", '[\n{"claim": "a"},\n{"claim"\n', {}, "line 4"),
        ("a.xlsx", "claim,text\n", {}, "not a sound Excel"),
        ("a.parquet", "claim,text\n", {}, "not a sound Parquet"),
        ("a.csv.gz", gzip.compress(b"claim,text\n")[:-9], {}, "ended"),
        ("a.xls", "", {}, "save it as"),
    ],
    ids=range(8),
)
def test_refusals_name_the_file_and_the_cause(tmp_path, name, content, options, cause):
    with pytest.raises(HalluError, match=f"{name}.*{cause}"):
        read(tmp_path, name, content, **options)


def test_a_chosen_column_displaces_one_with_our_name(tmp_path):
    records = read(
        tmp_path, "a.csv", "claim,Text,source\na,b,c\n", rename={"claim": "text", "context": "Source"}
    )
    assert fields(records) == [{"original_claim": "a", "claim": "b", "context": "c"}]


def test_plain_text_keeps_its_line_endings(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    assert read_text(tmp_path / "a.txt") == "one\r\ntwo"


def test_quotes_in_plain_tsv_never_hide_a_row(tmp_path):
    def records(text):
        (tmp_path / "rows.tsv").write_text(f"claim\tcontext\n{text}\n")
        return list(read_records(tmp_path / "rows.tsv", columns=[("claim",), ("context",)]))

    assert [record.get("claim") for record in records('"Stop\tx\ntall\t60"')] == ['"Stop', "tall"]
    (ambiguous,) = records('a\t"Stop\ntall\t60"')
    assert "may join several rows" in ambiguous.error
    (indented,) = records('a\t"One.\n\tTwo."')
    assert indented.get("context") == "One.\n\tTwo."


def test_quotes_that_join_rows_of_a_csv_get_a_warning(tmp_path):
    text = 'id,claim,context\n1,"At noon.,At nine.\n\n2,Free.,One pound.\n3,It is 12",It is 12 inches.\n'
    joined, sound = read(tmp_path, "a.csv", text + '4,"Two\nlines, or so.",Red.\n')
    assert (len(joined.warnings), sound.warnings) == (1, ())
    assert "quotes join lines 2 to 5" in joined.warnings[0]


def test_a_sheet_with_our_columns_wins_over_one_with_other_names(tmp_path):
    content = workbook(raw=[["answer", "text"], ["a", "b"]], clean=[["claim", "text"], ["c", "d"]])
    records = read(tmp_path, "a.xlsx", content, columns=(("claim", "answer"), ("text",)))
    assert fields(records) == [{"claim": "c", "text": "d"}]


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1252", "café"), ("mac-roman", "café"), ("shift-jis", "、\n")]
)
def test_a_guess_outside_excels_encodings_is_refused(tmp_path, encoding, text):
    with pytest.raises(HalluError, match="--encoding"):
        read(tmp_path, "a.csv", f"claim,context\ra,{text}\r".encode(encoding))
