"""Files as evaluation tools write them, and tables in memory."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hallu_jax.errors import HalluError
from tests.fakes import CONTEXT, NewWords, claims, read_rows, run, write_rows

EXPORTS = Path(__file__).parents[1] / "fixtures" / "exports"
TRUE, FALSE = "The ferry leaves at nine.", "The ferry leaves at noon."


class Recording(NewWords):
    def score(self, records, threshold, batch_size):
        results = list(super().score(records, threshold, batch_size))
        self.results = [*getattr(self, "results", []), *results]
        return results


def results_of(monkeypatch, file, *flags):
    detector = Recording()
    assert run(monkeypatch, detector, "check", file, *flags) == 0
    return detector.results


@pytest.mark.parametrize("name", sorted(path.name for path in EXPORTS.iterdir()))
def test_exports_are_read_without_flags(monkeypatch, name):
    rows = read_rows(EXPORTS / "ragas_v2.jsonl")
    results = results_of(monkeypatch, EXPORTS / name)
    assert [(r.question, r.text) for r in results] == [(row["user_input"], row["response"]) for row in rows]
    passages = rows[0]["retrieved_contexts"]
    expected = ["Answer from:\n" + "\n\n".join(passages)] if name == "chat.jsonl" else passages
    if name == "langsmith.jsonl":
        expected = [f'{passage}\n{{"source": "faq.md"}}' for passage in passages]
    assert all(list(result.passages) == expected for result in results)


@pytest.mark.parametrize("name", ["chat.jsonl", "langsmith.jsonl"])
def test_a_json_file_that_holds_one_nested_row(monkeypatch, tmp_path, name):
    row = read_rows(EXPORTS / name)[0]
    row.pop("id", None)
    (tmp_path / "one.json").write_text(json.dumps(row, indent=1))
    (result,) = results_of(monkeypatch, tmp_path / "one.json")
    assert result.text == "The Team plan costs $30 per month."


def test_rows_beside_other_fields_as_in_a_deepeval_test_run(monkeypatch, capsys, tmp_path):
    cases = [
        {"input": "When?", "actualOutput": text, "retrievalContext": [CONTEXT]} for text in (TRUE, FALSE)
    ]
    test_run = {"testCases": cases, "conversationalTestCases": [], "metricsScores": [{"metric": "Bias"}]}
    file = tmp_path / "run.json"
    for document in (test_run, {"testRunData": test_run}):
        file.write_text(json.dumps(document))
        assert [(r.text, r.hallucinated) for r in results_of(monkeypatch, file)] == [
            (TRUE, False),
            (FALSE, True),
        ]

    file.write_text(json.dumps({"train": cases, "test": cases}))
    assert run(monkeypatch, None, "check", file) == 2
    assert "rows under each of train, test" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_nested_columns_by_dotted_name(monkeypatch, capsys, tmp_path, suffix):
    row = {
        "request": {"Prompt": "When?", "sources": [CONTEXT]},
        "choices": [{"message": {"content": FALSE}}],
        "meta.data": {"model": "small"},
    }
    frame, file = pd.DataFrame([row]), tmp_path / f"in{suffix}"
    write = {
        ".jsonl": lambda path: write_rows(path, [row]),
        ".csv": frame.to_csv,
        ".parquet": frame.to_parquet,
    }
    write[suffix](file)
    flags = [
        "--claim-column=choices.0.message.content",
        "--context-column=request.sources",
        "--question-column=request.prompt",
    ]
    (result,) = results_of(monkeypatch, file, *flags, "--group-by=meta.data.model")
    assert (result.text, result.passages, result.question) == (FALSE, (CONTEXT,), "When?")
    assert CONTEXT not in str(result.input)
    assert "\nsmall " in capsys.readouterr().out

    assert run(monkeypatch, None, "check", file, *flags, "--question-column=request.query") == 2
    assert "no request.query column" in capsys.readouterr().err


def test_a_chosen_context_wins_over_a_tools_own(monkeypatch, tmp_path):
    row = {"input": "When?", "actual_output": TRUE, "retrieval_context": ["Other."], "gold": CONTEXT}
    (result,) = results_of(monkeypatch, write_rows(tmp_path / "in.jsonl", [row]), "--context-column=gold")
    assert result.context == CONTEXT


def test_a_title_that_is_a_tools_column_name_is_not_the_header(monkeypatch, tmp_path):
    (tmp_path / "in.csv").write_text(f"Outputs,\nclaim,context\n{TRUE},{CONTEXT}\n")
    assert [result.text for result in results_of(monkeypatch, tmp_path / "in.csv")] == [TRUE]


def test_a_data_frame_is_checked_as_its_rows():
    rows = [
        {"id": 1, "claim": TRUE, "context": [CONTEXT], "question": "When?"},
        {"id": 2, "claim": 9, "context": ["At 9."], "question": None},
        {"id": 3, "claim": None, "context": [CONTEXT], "question": None},
    ]
    frame = pd.DataFrame([row | {"context": np.array(row["context"])} for row in rows], index=[7, 7, 5])
    expected = [result.to_dict() for result in NewWords().check(rows)]
    assert [result.to_dict() for result in NewWords().check(frame)] == expected
    assert [row["status"] for row in expected] == ["ok", "ok", "error"]
    with pytest.raises(HalluError, match="more than one 'claim'"):
        NewWords().check(frame.rename(columns={"question": "claim"}))


def test_whole_numbers_stay_whole_beside_an_empty_cell():
    frame = pd.DataFrame({"claim": [42, None], "context": "It is 42."})
    assert [result.text for result in NewWords().check(frame)] == ["42", ""]


@pytest.mark.parametrize("rows", [pa.table({"claim": [TRUE], "context": [CONTEXT]}), Path("in.csv")])
def test_what_is_not_rows_is_refused(rows):
    with pytest.raises(HalluError, match="check takes"):
        NewWords().check(rows)


def test_fields_whose_names_are_not_text_are_written(tmp_path):
    NewWords().check([{**claims(TRUE)[0], 0: {(1, 2): 3}}], output=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["input.0"].tolist() == ['{"(1, 2)": 3}']


class Dataset:
    """Like a Hugging Face data set in the pandas format, which yields a DataFrame for each row."""

    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return (pd.DataFrame([row]) for row in self.rows)

    def with_format(self, name):
        return self if name else self.rows


class DatasetDict(dict):
    with_format = Dataset.with_format


def test_a_hugging_face_data_set_is_checked_as_its_rows():
    rows = claims(TRUE, FALSE)
    assert NewWords().check(Dataset(rows)) == NewWords().check(rows)
    with pytest.raises(HalluError, match="choose from test"):
        NewWords().check(DatasetDict(test=Dataset(rows)))
