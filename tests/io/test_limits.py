"""Rows that are too large, too deep or unreadable cost only themselves."""

import gzip
import json
import time
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest

from hallu_jax.errors import HalluError
from hallu_jax.io import binary_tables, delimited, rows
from hallu_jax.io.record import MAX_COLUMNS, spelled_value
from tests.fakes import NewWords, claims, read_rows, run, write_rows

COLUMNS = (("claim",), ("context",))
LIMIT = 10_000


@pytest.fixture
def small_limit(monkeypatch):
    for module in (binary_tables, delimited, rows):
        monkeypatch.setattr(module, "MAX_ROW_CHARACTERS", LIMIT)


def read(path):
    return list(rows.read_records(path, columns=COLUMNS))


@pytest.mark.parametrize(
    ("name", "template", "piece", "place"),
    [
        ("a.csv", "claim,context\na,b\nx,%s\nc,d\ne\n", "word ", "line 3 "),
        ("a.csv", 'claim,context\na,b\nx,"%s"\nc,d\ne\n', 'a, ""b"" ', "line 3 "),
        ("a.csv", 'claim,context\na,b\nx,"%s"\nc,d\ne\n', "not,a row\n", "line 3 (to 200003) "),
        ("a.jsonl", '{"claim": "a"}\n{"context": "%s"}\n{"claim": "c"}\ne\n', "word ", "line 2 "),
        ("a.json", '{"claim": "a"}\n{"context": "%s"}\n{"claim": "c"}\ne\n', "word ", "line 2 "),
    ],
    ids=range(5),
)
def test_a_long_row_is_refused_without_being_held(small_limit, tmp_path, name, template, piece, place):
    text = template % (piece * 200_000)
    path = tmp_path / f"{name}.gz"
    path.write_bytes(gzip.compress(text.encode(), 1))
    tracemalloc.start()
    first, long, third, broken = read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (first.get("claim"), third.get("claim")) == ("a", "c")
    assert long.error.startswith(f"{place}is longer than the limit")
    assert broken.error.startswith(f"line {text.count(chr(10))} ")
    assert peak < len(text) * 0.7


def test_an_unclosed_quote_cannot_hide_the_rest_of_a_large_file(small_limit, tmp_path):
    (tmp_path / "a.csv").write_text('claim,context\n"a,b\n' + "c,d\n" * LIMIT)
    with pytest.raises(HalluError, match="line 2 has a quote that is never closed"):
        read(tmp_path / "a.csv")


def test_a_long_text_file_is_refused(small_limit, tmp_path):
    (tmp_path / "a.txt").write_text("line\n" * LIMIT)
    with pytest.raises(HalluError, match="longer than the limit"):
        rows.read_text(tmp_path / "a.txt")


def test_parquet_values_that_are_too_long_or_out_of_range(small_limit, tmp_path):
    seen = pyarrow.array([0, 2**62, 0], pyarrow.timestamp("us"))
    table = pyarrow.table({"claim": ["a", "b", "c"], "context": ["x", "y", "z" * 2 * LIMIT], "seen": seen})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    first, late, long = read(tmp_path / "a.parquet")
    assert (first.get("seen").year, first.warnings) == (1970, ())
    assert (late.fields, late.error) == ({"claim": "b", "context": "y", "seen": None}, None)
    assert "'seen' cannot be read" in late.warnings[0]
    assert "longer than the limit" in long.error


def test_a_deep_cell_costs_its_own_row(monkeypatch, tmp_path):
    deep = "[" * 600 + "]" * 600
    file = write_rows(tmp_path / "in.jsonl", [*claims("A.", id="deep", meta=json.loads(deep)), *claims("B.")])
    assert run(monkeypatch, NewWords(), "check", file, "--output", tmp_path / "out.jsonl") == 1
    bad, good = read_rows(tmp_path / "out.jsonl")
    assert (bad["id"], good["status"]) == ("deep", "ok")
    assert "'meta' is nested deeper" in bad["error"]
    assert spelled_value(deep) == deep

    loop = []
    loop += [loop, loop]
    assert [r.status for r in NewWords().check([*claims("A.", meta=loop), *claims("B.")])] == ["error", "ok"]


def test_wide_tables_take_linear_time_up_to_the_limit(monkeypatch, tmp_path):
    def write(count):
        names = ",".join(f"c{n}" for n in range(count))
        (tmp_path / "in.csv").write_text(f"claim,context,{names}\nIt rains.,It rains.{',x' * count}\n")

    write(40_000)
    start = time.process_time()
    assert run(monkeypatch, NewWords(), "check", tmp_path / "in.csv", "--output", tmp_path / "out.csv") == 0
    assert time.process_time() - start < 8  # A search of the header for each column takes half a minute.
    write(MAX_COLUMNS)
    with pytest.raises(HalluError, match="100,002 columns, and the limit"):
        read(tmp_path / "in.csv")
