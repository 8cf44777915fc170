"""`hallu-jax reproduce`, on a table of its own that downloads, prepares, trains and scores for real."""

import json
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.experiments import catalogue, figures, plan
from hallu_jax.experiments.figures import ResultTable
from hallu_jax.experiments.inputs import Published
from hallu_jax.experiments.plan import Experiment, Prepared, Training
from hallu_jax.inference import spacy_model
from hallu_jax.io.rows import read_records
from tests.claims.datasets.made_up import write_csv
from tests.experiments import made_up

STORED = Path(__file__).parents[1] / "fixtures/stored/reproduction-v1"
ROWS = Published("claims/train.csv", "the page", "ours")
SETTINGS = {"task": "tests.training.toy:ToyTask", "data.train": "8", "data.dev": ""}
RUN = Training("tiny", "claims_smoke", (Prepared("factcc", (ROWS,)),), SETTINGS)
TINY = ["--config.num_steps=2", "--config.num_devices=1", "--config.batch_size=2"]


def toy(size):
    def tabulate(workspace):
        detector, records = hallu_jax.load("verbatim"), list(read_records(workspace.path(ROWS)))
        outcomes = figures.claim_outcomes(detector, records, workspace.scores)
        return [ResultTable("Toy", ["Model", "Rows", "Paper"], [["Ours", len(outcomes), 0.5]])]

    return Experiment(summary="A toy.", cost="seconds", needs=[RUN], tabulate=tabulate, uses_spacy=False)


@pytest.fixture
def reproduce(tmp_path, server, monkeypatch, capsys):
    monkeypatch.setitem(catalogue.TABLES, "toy", f"{__name__}:toy")
    rows = [[claim, text, "INCORRECT" if wrong else "CORRECT"] for claim, text, wrong in made_up.claims("a")]
    write_csv(*made_up.places(server.folder, ROWS), "claim text label", rows)

    def reproduce(*arguments, status=0):
        assert main(["reproduce", *arguments, f"--data={tmp_path}/data", f"--runs={tmp_path}/runs"]) == status
        return capsys.readouterr()

    return reproduce


def test_it_carries_on_where_it_stopped_and_skips_what_is_done(reproduce, server, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    folder = tmp_path / "runs/cpu/toy"
    with monkeypatch.context() as patch:
        patch.setattr(plan, "train", interrupt)
        assert "Preparing factcc" in reproduce("toy", *TINY, status=130).err
    printed = reproduce("toy", *TINY)
    assert ("Preparing" in printed.err, "Training tiny" in printed.err) == (False, True)
    assert "| Ours | 3 | 0.5 |" in printed.out
    assert printed.out.strip() == (folder / "results.md").read_text().strip()
    results = json.loads((folder / "results.json").read_text())
    assert results["tables"][0]["rows"] == [{"Model": "Ours", "Rows": 3, "Paper": 0.5}]
    assert results.keys() >= json.loads((STORED / "results.json").read_text()).keys()

    assert "toy is done" in reproduce("toy", *TINY, "--config.log_every=1").err
    (folder / "results.json").unlink()
    again = reproduce("toy", *TINY)
    assert (again.out, "Training" in again.err, "Scored" in again.err) == (printed.out, False, False)
    assert server.asked == [ROWS.path]

    assert f"delete them: {folder / 'tiny'}" in reproduce("toy", status=2).err
    with FileLock(folder / ".lock"):
        assert "another run is using" in reproduce("toy", *TINY, status=2).err
    with (tmp_path / "data" / ROWS.path).open("a") as file:
        file.write("It left.,It left.,CORRECT\n")
    assert "other inputs or settings" in reproduce("toy", *TINY, status=2).err
    (folder / "steps.json").write_text("{")
    assert "steps.json is damaged" in reproduce("toy", *TINY, status=2).err


def test_the_files_of_version_1_are_still_understood(reproduce, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "runs/cpu/toy")
    (folder / "results.json").unlink()
    shutil.copytree(STORED.parent / "model-v1-verbatim", folder / "tiny/model")
    printed = reproduce("toy", *TINY)
    assert "Training" not in printed.err
    (scores,) = (STORED / "scores").iterdir()
    assert [outcome.score for outcome in figures.stored_outcomes(scores)] == [0, 1, 1]
    assert (
        figures.read_stored(STORED / "results.json")["tables"]
        == json.loads((folder / "results.json").read_text())["tables"]
    )


def test_all_that_is_missing_is_reported_before_any_work(reproduce, server, tmp_path, monkeypatch):
    monkeypatch.setattr(spacy_model, "is_installed", lambda: False)
    (tmp_path / "data/navigation/connectivity").mkdir(parents=True)
    message = reproduce("toy", "navigation-table-1", "one-pass", "--size=paper", status=2).err
    for expected in (
        "11 input(s) are missing",
        f"{tmp_path}/data/navigation/connectivity\n",
        "airbert-r2rRSA.bin",
        "t5_test75",
        "MP_TOS.pdf",
        "spacy download",
        f"{ROWS.path} from the page",
    ):
        assert expected in message
    assert (server.asked, (tmp_path / "runs").exists()) == ([], False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table-9"], "'table-9' is not a table; there are: gaze-table-2"),
        (["toy", "--config.num_step=2"], "the nearest is 'num_steps'"),
        (["toy", "--config.num_steps=many"], "must be a whole number"),
        (["one-pass", "--config.seed=4"], "'seed' is not a config key that these tables leave open"),
        (["toy", "--seeds"], "unknown argument '--seeds'"),
        (["--config.seed=1"], "name the tables"),
    ],
)
def test_a_bad_argument_starts_nothing(reproduce, server, arguments, message):
    assert message in reproduce(*arguments, status=2).err
    assert server.asked == []


@pytest.mark.parametrize("size", catalogue.SIZES)
def test_without_a_table_it_lists_them(reproduce, server, size):
    listed = reproduce(f"--size={size}").out
    assert all(f"\n{name}: " in listed for name in catalogue.TABLES)
    assert listed.count("  cost ") == len(catalogue.TABLES)
    assert server.asked == []


def test_scoring_resumes_after_its_last_whole_part(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "PART_ROWS", 2)
    rows = [{"claim": c, "context": d, "spans": [[0, 3]] * wrong} for c, d, wrong in made_up.claims("a")]
    records = list(read_records(made_up.write_lines(tmp_path / "rows.jsonl", rows)))
    detector, judged = hallu_jax.load("word-count"), []
    whole = detector.score_labelled(records).outcomes
    figures.claim_outcomes(detector, records[:2], tmp_path / "scores")
    judge = detector.score_labelled
    monkeypatch.setattr(detector, "score_labelled", lambda part: judged.extend(part) or judge(part))
    assert figures.claim_outcomes(detector, records, tmp_path / "scores") == whole
    assert judged == records[2:]
