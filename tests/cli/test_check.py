import csv
import dataclasses
import io
import json
import os
import re
import sys

import pytest

from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from tests.fakes import (
    CONTEXT,
    REFUSAL,
    ROUTE,
    SCENE,
    LeftIsWrong,
    NewWords,
    claims,
    read_rows,
    run,
    write_rows,
)

TRUE, FALSE = "The ferry leaves at nine.", "The ferry leaves at noon."


@pytest.fixture
def file(tmp_path):
    return write_rows(tmp_path / "in.jsonl", [*claims(TRUE, id="a", system="x"), *claims(FALSE, system="y")])


def test_the_view_shows_flagged_words_evidence_and_a_count(monkeypatch, capsys, file):
    assert run(monkeypatch, NewWords(), "check", file, "--group-by", "System") == 0
    shown = capsys.readouterr().out
    assert f"ok  0.10  row 0 (id a)\n  {TRUE}\n" in shown
    assert f"HALLUCINATED  0.55  row 1\n  {FALSE}\n    flagged: noon (0.90)\n    evidence: {TRUE}\n" in shown
    assert "1 of 2 scored rows flagged" in shown
    assert re.search(r"y +1 +1 +100.0%", shown)


def test_a_terminal_gets_colour_and_a_bar_but_no_markup_from_the_text(monkeypatch, capsys, tmp_path):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    rows = claims("[/bold] \x1b]0;x\x07 :smile: at noon.", id="[red]\x1b[5m")
    run(monkeypatch, NewWords(), "check", write_rows(tmp_path / "in.jsonl", rows))
    shown = capsys.readouterr().err
    assert "\x1b[1;4;31mnoon\x1b[0m" in shown
    assert "Checking" in shown
    assert not any(code in shown for code in ("\x1b]", "\x07", "\x1b[5m"))
    assert re.search(r"\[red\].*\n.*\[/bold\].*:smile:", re.sub(r"\x1b\[[\d;]*m", "", shown))


def test_neighbouring_words_are_shown_as_one_phrase(monkeypatch, capsys, tmp_path):
    file = write_rows(tmp_path / "in.jsonl", claims("Tickets cost twenty-two euros, sadly. Nobody leaves."))
    run(monkeypatch, NewWords(), "check", file)
    assert "flagged: twenty-two euros (0.90), sadly (0.90)\n" in capsys.readouterr().out
    run(monkeypatch, NewWords(), "check", file, "--output", tmp_path / "out.csv")
    (row,) = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert row["flagged_words"] == "twenty-two euros | sadly | Nobody"
    assert len(json.loads(row["words"])) == 5


def test_saliency_is_not_shown_as_an_error(monkeypatch, capsys, file):
    run(monkeypatch, NewWords(saliency=True), "check", file)
    shown = capsys.readouterr().out
    assert "the model looks at: leaves, ferry" in shown
    assert "flagged: " not in shown


def test_navigation_rows(monkeypatch, capsys, tmp_path):
    rows = [
        {**ROUTE, "instruction": "Turn left here.", "spans": [[5, 9]]},
        {**ROUTE, "instructions": ["", 3]},
    ]
    assert run(monkeypatch, LeftIsWrong(), "check", write_rows(tmp_path / "in.jsonl", rows), *SCENE) == 1
    shown = capsys.readouterr().out
    assert "flagged: left (other, 0.90; replace with right / <b>back</b>)" in shown
    assert "NOT SCORED  row 1, item 1" in shown


def test_one_case(monkeypatch, capsys, tmp_path):
    (tmp_path / "context.txt").write_text(CONTEXT, encoding="utf-16")
    for flags in (
        ["--context", CONTEXT],
        ["--context-file", tmp_path / "context.txt", "--encoding", "utf-16"],
    ):
        assert run(monkeypatch, NewWords(), "check", "--claim", TRUE, *flags) == 0
        assert f"evidence: {TRUE}" in capsys.readouterr().out


def test_output_rows_are_those_of_the_python_interface(monkeypatch, capsys, file, tmp_path):
    run(monkeypatch, NewWords(), "check", file, "--output", tmp_path / "out.jsonl", "--threshold", "0.6")
    expected = [result.to_dict() for result in NewWords().check(read_rows(file), threshold=0.6)]
    assert read_rows(tmp_path / "out.jsonl") == expected
    assert capsys.readouterr().out == ""

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.read_bytes())))
    run(monkeypatch, NewWords(), "check", "-", "--output", "-", "--threshold", "0.6")
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == expected


def test_a_pipe_without_the_group_column_gets_a_warning(monkeypatch, capsys, file):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.read_bytes())))
    assert run(monkeypatch, NewWords(), "check", "-", "--group-by", "model") == 0
    assert "no row has a value in the --group-by column 'model'" in capsys.readouterr().err


def test_output_is_strict_json_on_one_line_a_row(monkeypatch, tmp_path):
    file = write_rows(tmp_path / "in.jsonl", claims(TRUE, extra=[float("nan"), "\ud800\u2028\x85"]))
    run(monkeypatch, NewWords(), "check", file, "--output", tmp_path / "out.jsonl")
    assert read_rows(tmp_path / "out.jsonl")[0]["input"]["extra"] == [None, "\ud800\u2028\x85"]


def test_csv_output_holds_no_formula(monkeypatch, tmp_path):
    rows = [*claims("=1+1", id="@a", note="+x", n=-2), *claims("-b", id="\tc", late="=y")]
    run(
        monkeypatch,
        NewWords(),
        "check",
        write_rows(tmp_path / "in.jsonl", rows),
        "--output",
        tmp_path / "o.csv",
    )
    first, second = csv.DictReader(io.StringIO((tmp_path / "o.csv").read_text()))
    assert [first[name] for name in ("id", "input.claim", "input.note", "input.n")] == [
        "'@a",
        "'=1+1",
        "'+x",
        "-2",
    ]
    assert [second[name] for name in ("id", "input.claim", "input")] == ["'\tc", "'-b", '{"late": "=y"}']


def test_bad_rows_are_never_clean_and_the_rest_are_scored(monkeypatch, capsys, file):
    file.write_text('{"claim": \n' + json.dumps(claims(" ")[0]) + "\n" + file.read_text())
    assert run(monkeypatch, NewWords(), "check", file) == 1
    shown = capsys.readouterr().out
    assert "NOT SCORED  row 0: line 1 is not valid JSON" in shown
    assert "NOT SCORED  row 1: the claim is empty" in shown
    assert re.search("1 of 2 scored rows flagged.*2 not scored", shown)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "either FILE"),
        ("--claim x", "either FILE"),
        ("in.jsonl --claim x --context y", "either FILE"),
        ("in.jsonl --context y", "either FILE"),
        ("--claim x --context-file absent.txt", "No such file"),
        ("absent.csv", "No such file"),
        (".", "directory"),
        ("empty.csv", "no rows"),
        ("late.jsonl", "--encoding"),
        ("other.jsonl", "--claim-column"),
        ("walks.csv", "instructions need a navigation --model"),
        ("in.jsonl --connectivity . --observations .", "claims take no --connectivity"),
        ("in.jsonl --id-column key", "no key column"),
        ("in.jsonl --group-by model", "no model column"),
        ("in.jsonl --group-by Context", "holds the context"),
        ("in.jsonl --resume", "needs the --output"),
        ("in.jsonl --output in.jsonl", "overwrite the input"),
        ("in.jsonl --output link.jsonl", "overwrite the input"),
        ("in.jsonl --output out.txt", ".jsonl"),
        ("in.jsonl --output absent/out.csv", "no folder"),
        ("in.jsonl --report in.jsonl", ".html"),
    ],
)
def test_faults_are_found_before_the_model_loads(monkeypatch, capsys, file, arguments, cause):
    monkeypatch.chdir(file.parent)
    (file.parent / "empty.csv").write_text("claim,context\n")
    (file.parent / "walks.csv").write_text("instruction,scan,path\n")
    (file.parent / "late.jsonl").write_bytes(file.read_bytes() * 200 + b"\xe9")
    (file.parent / "link.jsonl").symlink_to(file)
    write_rows(file.parent / "other.jsonl", [{"summary": "a", "text": "b"}])
    assert run(monkeypatch, None, "check", *arguments.split()) == 2
    [message] = capsys.readouterr().err.splitlines()
    assert cause in message


def test_redirected_input_is_not_overwritten(monkeypatch, capsys, file):
    with file.open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert run(monkeypatch, None, "check", "-", "--output", file) == 2
    assert "overwrite the input" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flag",
    ["--threshold=1.5", "--threshold=nan", "--batch-size=0", "--fail-above=5", "--shard=2/2", "--shard=1"],
)
def test_numbers_out_of_range(flag):
    with pytest.raises(SystemExit, match="2"):
        main(["check", "in.jsonl", flag])


def test_named_columns_with_a_built_in_model(tmp_path):
    (tmp_path / "in.csv").write_text(f"Summary;Source;Key\n{TRUE};{CONTEXT};007\n{FALSE};{CONTEXT};NA\n")
    flags = ["--claim-column=summary", "--context-column=source", "--id-column=key", "--model=verbatim"]
    assert main(["check", str(tmp_path / "in.csv"), "--output", str(tmp_path / "out.jsonl"), *flags]) == 0
    verdicts = [(row["id"], row["hallucinated"]) for row in read_rows(tmp_path / "out.jsonl")]
    assert verdicts == [("007", False), ("NA", True)]


@pytest.mark.parametrize(
    ("texts", "rate", "status"),
    [
        ([TRUE, FALSE], 0.5, 0),
        ([TRUE, FALSE], 0.49, 3),
        ([FALSE, ""], 0, 3),
        ([TRUE, ""], 0, 1),
        ([""], 0, 1),
    ],
)
def test_a_gate_on_the_share_flagged(monkeypatch, tmp_path, texts, rate, status):
    file, output = write_rows(tmp_path / "in.jsonl", claims(*texts)), tmp_path / "out.jsonl"
    assert run(monkeypatch, NewWords(), "check", file, "--fail-above", rate, "--output", output) == status
    assert len(read_rows(output)) == len(texts)


def test_shards_add_up_to_the_whole_file(monkeypatch, capsys, tmp_path):
    file = write_rows(tmp_path / "in.jsonl", claims(*(f"Ferry {n}." for n in range(5))))

    def check(shard, *flags):
        output = tmp_path / "out.jsonl"
        status = run(monkeypatch, NewWords(), "check", file, "--shard", shard, "--output", output, *flags)
        return status, read_rows(output)

    _, whole = check("0/1")
    assert [check(f"{index}/3") for index in range(3)] == [(0, whole[index::3]) for index in range(3)]
    assert check("2/3", "--resume") == (0, whole[2::3])
    assert check("1/3", "--resume") == (2, whole[2::3])
    assert check("7/8", "--report", tmp_path / "a.html", "--group-by", "claim") == (0, [])


def test_a_gate_does_not_pass_on_no_rows(monkeypatch, capsys, file):
    assert run(monkeypatch, NewWords(), "check", file, "--shard", "7/8", "--fail-above", 1) == 1
    assert "No row was scored" in capsys.readouterr().err


def test_a_flagged_abstention_counts_against_the_gate(monkeypatch, capsys, file):
    class Abstaining(NewWords):
        def score(self, *arguments):
            return [dataclasses.replace(result, abstained=True) for result in super().score(*arguments)]

    assert run(monkeypatch, Abstaining(), "check", file, "--fail-above", 0) == 3
    shown = capsys.readouterr().out
    assert f"HALLUCINATED  0.55  row 1  abstained\n  {FALSE}\n    flagged: noon" in shown
    assert re.search("1 of 2 scored rows flagged.*; 2 abstained", shown)


def test_competing_columns_stop_the_command_until_each_is_chosen(monkeypatch, capsys, tmp_path):
    row = {"answer": TRUE, "output": FALSE, "context": FALSE, "contexts": [CONTEXT]}
    command = ["check", write_rows(tmp_path / "in.jsonl", [row | {"output": TRUE, "contexts": None}, row])]
    assert run(monkeypatch, None, *command) == 2
    assert "'answer' and 'output' could each be the claim" in capsys.readouterr().err
    command += ["--claim-column=output", "--fail-above=0"]
    assert run(monkeypatch, None, *command) == 2
    assert "'context' and 'contexts' could each be the context" in capsys.readouterr().err
    assert run(monkeypatch, NewWords(), *command, "--context-column=contexts", "--shard=1/2") == 3
    assert run(monkeypatch, NewWords(), *command, "--context-column=context", "--shard=1/2") == 0


@pytest.mark.parametrize(("flag", "name"), [("--output", "out.jsonl"), ("--report", "out.html")])
def test_a_second_run_cannot_write_the_same_output(monkeypatch, capsys, file, tmp_path, flag, name):
    (tmp_path / f"link_{name}").symlink_to(tmp_path / name)
    statuses = []

    class Overlapped(NewWords):
        def assess(self, cases, batch_size):
            statuses.append(run(monkeypatch, None, "check", file, flag, tmp_path / f"link_{name}"))
            return super().assess(cases, batch_size)

    assert run(monkeypatch, Overlapped(), "check", file, flag, tmp_path / name) == 0
    assert set(statuses) == {2}
    assert "another run is writing" in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"in.jsonl", name, f"link_{name}"}
    assert run(monkeypatch, NewWords(), "check", file, flag, tmp_path / name) == 0


def test_python_callers_lock_their_output_too(tmp_path):
    def rows():
        with pytest.raises(HalluError, match="another run is writing"):
            NewWords().check(claims(FALSE), output=tmp_path / "out.jsonl")
        yield from claims(TRUE)

    NewWords().check(rows(), output=tmp_path / "out.jsonl")
    assert [row["input"]["claim"] for row in read_rows(tmp_path / "out.jsonl")] == [TRUE]


def test_abstentions_and_warnings_are_counted(monkeypatch, capsys, tmp_path):
    rows = [f"{text},{CONTEXT},a" for text in (FALSE, REFUSAL, f'"{TRUE}', f'{FALSE}"')]
    (tmp_path / "in.csv").write_text("\n".join(["claim,context,system", *rows]))
    command = ["check", tmp_path / "in.csv", "--group-by", "system", "--fail-above", "0.6"]
    assert run(monkeypatch, NewWords(), *command) == 3
    shown = capsys.readouterr().out
    assert f"row 1  abstained\n  {REFUSAL}" in shown
    assert re.search(r"of 3 scored .*; 1 abstained; 0 not scored\.\nwarning: row 2: quotes", shown)
    assert "    warning: quotes join lines 4 to 5" in shown
    assert re.search(r"Abstained\n.*\n *a +3 .* 0 +1", shown)

    for flags in ([], ["--resume"]):
        run(monkeypatch, NewWords(), *command, "--output", tmp_path / "out.csv", *flags)
        assert "abstained; 0 not scored.\nwarning: row 2: quotes" in capsys.readouterr().err
    written = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text())))
    assert [row["abstained"] for row in written] == ["false", "true", "false"]
    assert [bool(row["warnings"]) for row in written] == [False, False, True]


@pytest.mark.parametrize("flags", [[], ["--output", "-"]])
def test_a_closed_pipe_is_not_an_unscored_row(monkeypatch, capsys, file, flags):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert run(monkeypatch, NewWords(), "check", file, *flags) == 141
    assert capsys.readouterr().err == ""


def test_evaluate_also_counts_abstentions_and_warnings(monkeypatch, capsys, tmp_path):
    rows = [*claims(TRUE, REFUSAL, label="supported"), *claims(FALSE, label="hallucinated", spans="many")]
    assert run(monkeypatch, NewWords(), "evaluate", write_rows(tmp_path / "in.jsonl", rows)) == 0
    assert re.search(r"Abstentions: 1\b.*\nRows with a warning: 1 \(row 2: .*spans", capsys.readouterr().out)
