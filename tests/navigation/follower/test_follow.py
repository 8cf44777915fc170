"""One short training run in the example building, and the commands that use its follower."""

import csv
import json

import pytest

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import save_model_folder
from hallu_jax.io.rows import read_records
from hallu_jax.navigation.follower.train import FollowerTask
from hallu_jax.navigation.synthesis.pair_rows import ROUTE_COLUMNS, read_correct
from hallu_jax.training.datasets import open_split
from hallu_jax.training.loop import train
from tests.fakes import write_rows
from tests.navigation.followers import cottage_follower_config, tiny_follower
from tests.navigation.scenes import BUILDING
from tests.navigation.speakers import SCENE, SCENE_FLAGS
from tests.test_stored_formats import STORED

pytestmark = pytest.mark.slow

START = {"scan": "cottage", "path": ["kitchen_table"], "heading": 0.0}
TO_FRIDGE, TO_COUCH = (["kitchen_table", end] for end in ("kitchen_fridge", "lounge_couch"))
LEFT = START | {"path": TO_FRIDGE, "instruction": "Turn left and walk to the fridge."}
RIGHT = START | {"path": TO_COUCH, "instruction": "Turn right and walk to the couch."}
MISLEADING = LEFT | {"instruction": RIGHT["instruction"]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    config = cottage_follower_config()
    return train(FollowerTask(config), config, tmp_path_factory.mktemp("follower"))


@pytest.fixture
def follow(model, tmp_path):
    def follow(rows, *flags, status=0):
        file, output = write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
        command = ["follow", file, "--model", model, *SCENE_FLAGS, "--output", output, *flags]
        assert main([*map(str, command)]) == status
        return [json.loads(line) for line in output.read_text().splitlines()]

    return follow


def test_it_goes_where_it_is_told_whatever_the_path_says(follow, capsys):
    rows = follow([LEFT, RIGHT, MISLEADING, LEFT | START])
    assert [row["walks"][0]["trajectory"][:2] for row in rows] == [TO_FRIDGE, TO_COUCH, TO_COUCH, TO_FRIDGE]
    assert [row["follower_success"] for row in rows] == [1, 1, 0, None]
    printed = capsys.readouterr().out
    assert "66.7" in printed
    assert "Random walker" in printed


def test_the_rows_that_were_followed_are_training_data(follow, tmp_path):
    unscored = [START, LEFT | {"instruction": "left," * 600}, RIGHT | {"path": RIGHT["path"][:1]}]
    follow([LEFT, MISLEADING, *unscored], status=1)
    records = read_records(tmp_path / "out.jsonl", columns=ROUTE_COLUMNS)
    assert [each.text for each in read_correct(records, "out.jsonl")] == [LEFT["instruction"]]


def test_an_ensemble_gives_a_walk_each_and_their_share(follow, tmp_path):
    save_model_folder(tiny_follower(), tmp_path / "random")
    rows = follow([LEFT, RIGHT, MISLEADING], "--model", tmp_path / "random")
    assert {len(row["walks"]) for row in rows} == {2}
    for row in rows:
        assert row["follower_success"] == sum(walk["success"] for walk in row["walks"]) / 2


def test_bad_rows_say_why_and_spoil_no_other(follow):
    rows = [LEFT | {"path": ["nowhere"]}, LEFT | {"instruction": "left," * 600}, START, RIGHT]
    lost, long, silent, good = follow(rows, status=1)
    assert "nowhere" in lost["error"]
    assert "limit is 512" in long["error"]
    assert "instruction" in silent["error"]
    assert good["follower_success"] == 1


def test_a_walk_that_is_cut_short_says_so(follow, capsys):
    row = START | {
        "path": ["kitchen_stove"],
        "instruction": "Walk to the fridge and turn right. Stop at the couch.",
    }
    (walk,) = follow([row], "--max-moves", 1)[0]["walks"]
    assert (walk["trajectory"], walk["stopped"]) == (["kitchen_stove", "kitchen_fridge"], False)
    assert "ended by --max-moves" in capsys.readouterr().err


def test_a_table_in_and_out(model, tmp_path):
    file, output = tmp_path / "in.csv", tmp_path / "out.csv"
    file.write_text(
        f"Walks\n\nScan;Path;Heading;Instruction\ncottage;{' '.join(TO_COUCH)};0;=1 Turn right.\n"
    )
    assert main(["follow", str(file), "--model", str(model), *SCENE_FLAGS, "--output", str(output)]) == 0
    (row,) = csv.DictReader(output.read_text(encoding="utf-8-sig").splitlines())
    assert row["instruction"] == "'=1 Turn right."


def test_reranking_keeps_the_sample_that_is_followed_best(model, follow, tmp_path):
    file, output = write_rows(tmp_path / "paths.jsonl", [LEFT, RIGHT]), tmp_path / "written.jsonl"

    def describe(*flags):
        command = ["describe", file, "--model", STORED / "model-v1-speaker", *SCENE_FLAGS, "--output", output]
        assert main([*map(str, [*command, "--samples", 6, "--max-length", 8, *flags])]) == 0
        return [json.loads(line) for line in output.read_text().splitlines()]

    fidelity = [row["walks"][0]["ndtw"] for row in follow(describe())]
    assert len(set(fidelity[:6])) > 1
    kept = describe("--rerank", model)
    assert [row["walks"][0]["ndtw"] for row in kept] == [max(fidelity[:6]), max(fidelity[6:])]


def test_a_follower_and_a_detector_are_not_taken_for_each_other(model, capsys):
    with pytest.raises(HalluError, match="hallu-jax follow"):
        hallu_jax.load(model, **SCENE)
    detector = str(STORED / "model-v1-airbert")
    assert main(["follow", str(BUILDING / "check.jsonl"), "--model", detector, *SCENE_FLAGS]) == 2
    assert "not a follower" in capsys.readouterr().err


def test_training_goes_on_from_a_follower(model):
    task = FollowerTask(cottage_follower_config(init_from=model, **{"model.width": 64}))
    assert task.network.config.width == 16
    assert task.pretrained_params()["reader"]["words"]["embedding"].shape[1] == 16


def test_whole_buildings_are_held_out(tmp_path, monkeypatch):
    monkeypatch.setenv("HALLU_JAX_CACHE", str(tmp_path / "cache"))
    file = write_rows(
        tmp_path / "all.jsonl", [row | {"scan": scan} for scan in "abc" for row in (LEFT, RIGHT)]
    )
    assert main(["prepare", "r2r_buildings", "--source", str(file), "--set", "held_out=1"]) == 0
    kept, held = (
        [row["scan"] for row in open_split(f"r2r_buildings:{name}")] for name in ("train", "held_out")
    )
    assert (len(kept), len(held), set(kept) & set(held)) == (4, 2, set())
    assert main(["prepare", "r2r_buildings", "--source", str(file), "--set", "held_out=3"]) == 2
