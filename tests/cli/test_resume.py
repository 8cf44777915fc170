import pytest

from hallu_jax.errors import RunError
from tests.fakes import CONTEXT, ROUTE, SCENE, LeftIsWrong, NewWords, claims, read_rows, run, write_rows

TEXTS = ["The ferry leaves at noon.", "", "=Café\nopens.", "'-Tickets cost five.", "The harbour.", "A bus."]
ROWS = [{"id": n, "claim": text, "context": CONTEXT, "tags": [n]} for n, text in enumerate(TEXTS)]


@pytest.fixture
def file(tmp_path):
    return write_rows(tmp_path / "in.jsonl", ROWS)


@pytest.fixture(params=["out.jsonl", "out.csv"])
def output(request, tmp_path):
    return tmp_path / request.param


def test_an_interrupted_run_carries_on(monkeypatch, capsys, file, output):
    run(monkeypatch, NewWords(), "check", file, "--output", output)
    whole, count = output.read_bytes(), capsys.readouterr().err
    output.unlink()

    assert run(monkeypatch, NewWords(fail_after=3), "check", file, "--output", output) == 130
    assert "--resume" in capsys.readouterr().err
    detector = NewWords()
    assert run(monkeypatch, detector, "check", file, "--output", output, "--resume") == 1
    assert detector.seen == TEXTS[4:]  # The last kept row, to know the model, and the rest.
    assert (output.read_bytes(), capsys.readouterr().err) == (whole, count)


def test_a_file_cut_anywhere_is_completed(monkeypatch, file, output):
    run(monkeypatch, NewWords(), "check", file, "--output", output)
    whole = output.read_bytes()
    awkward = [whole.index("é".encode()) + n for n in (1, 3, 4)]
    for size in [*range(0, len(whole), 97), *awkward, len(whole) - 1, len(whole)]:
        output.write_bytes(whole[:size])
        assert run(monkeypatch, NewWords(), "check", file, "--output", output, "--resume") == 1
        assert output.read_bytes() == whole, size


def test_a_record_cut_between_its_items(monkeypatch, tmp_path, output):
    marked = [f"Turn [unused0] {side} [unused1]." for side in ("left", "right", "around")]
    file = write_rows(tmp_path / "in.jsonl", [{**ROUTE, "generated_instrs": marked}] * 2)
    run(monkeypatch, LeftIsWrong(), "check", file, "--output", output, *SCENE)
    lines = output.read_bytes().splitlines(keepends=True)
    for kept in range(len(lines)):
        output.write_bytes(b"".join(lines[:kept]))
        assert run(monkeypatch, LeftIsWrong(), "check", file, "--output", output, "--resume", *SCENE) == 0
        assert output.read_bytes() == b"".join(lines)


def test_a_resumed_report_covers_the_whole_file(monkeypatch, file, output, tmp_path):
    command = ["check", file, "--output", output, "--group-by", "tags", "--report", tmp_path / "a.html"]
    run(monkeypatch, NewWords(), *command)
    whole = (tmp_path / "a.html").read_text()
    output.write_bytes(output.read_bytes()[:-50])
    run(monkeypatch, NewWords(), *command, "--resume")
    assert (tmp_path / "a.html").read_text() == whole


def test_a_failed_run_leaves_the_earlier_output(monkeypatch, file, tmp_path):
    output = tmp_path / "out.jsonl"
    output.write_text("earlier")
    assert run(monkeypatch, NewWords(fail_after=1, failure=RunError), "check", file, "--output", output) == 1
    assert output.read_text() == "earlier"
    assert len(read_rows(tmp_path / "out.jsonl.partial")) == 1

    run(monkeypatch, NewWords(), "check", file, "--output", output, "--resume")
    assert [row["row"] for row in read_rows(output)] == [0, 1, 2, 3, 4, 5]
    assert not (tmp_path / "out.jsonl.partial").exists()


def test_a_run_that_scores_nothing_leaves_the_earlier_output(monkeypatch, tmp_path, output):
    output.write_text("earlier")
    file = write_rows(tmp_path / "in.jsonl", claims(""))
    assert run(monkeypatch, NewWords(), "check", file, "--output", output) == 1
    assert output.read_text() == "earlier"


@pytest.mark.parametrize(
    ("rows", "scale", "flags"),
    [
        (ROWS, 0.9, []),
        (ROWS, 1, ["--threshold", "0.3"]),
        (ROWS[:3], 1, []),
        (ROWS[::-1], 1, []),
        ([ROWS[0] | {"claim": TEXTS[0] + " Or not."}, *ROWS[1:]], 1, []),
        ([ROWS[0] | {"context": "Something else."}, *ROWS[1:]], 1, []),
        ([ROWS[0], ROWS[1] | {"claim": "Mended."}, *ROWS[2:]], 1, []),
    ],
)
def test_another_model_threshold_or_input_is_refused(monkeypatch, capsys, file, output, rows, scale, flags):
    run(monkeypatch, NewWords(), "check", file, "--output", output)
    before = output.read_bytes()
    write_rows(file, rows)
    assert run(monkeypatch, NewWords(scale=scale), "check", file, "--output", output, "--resume", *flags) == 2
    assert "cannot resume" in capsys.readouterr().err
    assert output.read_bytes() == before


@pytest.mark.parametrize("content", ["my,own\nnotes,here\n", '{"claim": "mine"}\n', "one unfinished line"])
def test_an_unrelated_file_is_not_resumed(monkeypatch, file, output, content):
    output.write_text(content)
    assert run(monkeypatch, NewWords(), "check", file, "--output", output, "--resume") == 2
    assert output.read_text() == content
