"""One short training run in the example building, and what its model folder then does."""

import json

import jax
import numpy as np
import pytest

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError, RunError
from hallu_jax.io.model_folder import Component, save_model_folder
from hallu_jax.io.rows import read_records
from hallu_jax.models.airbert import FULL_SIZE, LOCATION_SIZE
from hallu_jax.navigation.airbert import train as starting_point
from hallu_jax.navigation.synthesis.pair_rows import read_correct
from hallu_jax.navigation.tagger.detector import TaggerDetector
from hallu_jax.navigation.tagger.train import TaggerTask, with_row_odds
from hallu_jax.training.config import load_config
from hallu_jax.training.loop import train
from hallu_jax.training.step import lower_step
from tests.navigation.followers import tiny_follower
from tests.navigation.scenes import BUILDING, CAPTIONS, CONNECTIVITY, ROUTE

pytestmark = pytest.mark.slow

TRUE = ROUTE | {"instruction": "Walk to the fridge and turn right. Stop at the couch."}
WRONG = ROUTE | {"instruction": "Walk to the fridge and turn left. Stop at the couch."}
TINY = {
    **{"num_steps": 150, "batch_size": 16, "num_devices": 1, "data.buckets": 1, "data.copies": 2},
    **{
        "data.train": BUILDING / "train.json",
        "data.connectivity": CONNECTIVITY,
        "data.observations": CAPTIONS,
    },
    **{"data.labels": BUILDING / "dev.json", "data.blend_labels": BUILDING / "dev.json"},
    **{"inputs.caption_encoder": "", "inputs.nouns": "bed,couch,desk,fridge,lamp,piano,sink,table"},
    **{f"model.{part}.width": 16 for part in ("text", "vision", "co", "aligner")},
    **{"model.text.layers": 0, "model.text.mlp_width": 16, "model.vision.mlp_width": 16},
    **{"model.co.schedule": "0:0", "model.aligner.view_width": 8, "model.vocab_size": 200},
}


def tiny_run(changes):
    return load_config(
        "navigation_cpu", [f"--config.{key}={value}" for key, value in (TINY | changes).items()]
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    save_model_folder(tiny_follower(), follower := tmp_path_factory.mktemp("follower"))
    (blend := tmp_path_factory.mktemp("labels") / "blend.json").symlink_to(BUILDING / "dev.json")
    config = tiny_run({"data.blend_followers": follower, "data.blend_labels": blend})
    return train(TaggerTask(config), config, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def detector(model):
    return hallu_jax.load(model, connectivity=CONNECTIVITY, observations=CAPTIONS)


def scores(result):
    return [word.p_hallucinated for word in result.words]


def test_a_wrong_turn_is_flagged_with_its_correction(detector):
    true, wrong = detector.check([TRUE, WRONG])
    assert (true.hallucinated, wrong.hallucinated) == (False, True)
    (flagged,) = (word for word in wrong.words if word.hallucinated)
    assert (flagged.text, flagged.kind, flagged.suggestions[0]) == ("left", "replace", "right")
    assert len(set(flagged.suggestions)) == len(flagged.suggestions) <= 3
    assert all("kind" not in word and "suggestions" not in word for word in true.to_dict()["words"])


def test_spans_and_markers_get_the_score_of_the_same_candidate(detector):
    marked = WRONG | {"instruction": WRONG["instruction"].replace("left", "[unused0] left [unused1]")}
    plain, spans, markers = detector.check([WRONG, WRONG | {"spans": [[28, 32], [23, 32]]}, marked])
    assert [scores(spans)[0], markers.p_hallucinated] == pytest.approx([scores(plain)[1]] * 2, abs=1e-5)
    assert (
        detector.check([WRONG | {"spans": [[23, 32]]}], threshold=0)[0].words[0].suggestions[0]
        == "turn right"
    )


def test_a_rows_score_does_not_grow_with_its_length(detector):
    assert detector.row_score([0.2]) == pytest.approx(0.2)
    assert detector.row_score([0.05, 0.05, 0.5]) == pytest.approx(3 / 7)
    assert detector.row_score([0.05, 0.05, 0.5] * 5) == pytest.approx(3 / 7)


def test_no_row_scores_above_its_worst_word(detector):
    assert detector.row_score([0.1, 0.1, 0.4]) == 0.4


def test_the_row_odds_keep_false_alarms_down(detector):
    scene = {"connectivity": CONNECTIVITY, "observations": CAPTIONS}
    correct = read_correct(read_records(BUILDING / "train.json"), "train")
    rows = [{"instruction": each.text, **vars(each.route)} for each in correct[:200]]
    # A row of one word has that word's score, whatever the odds.
    kept = [result.row for result in detector.check(rows) if len(result.words) > 1][:60]
    correct, rows = [correct[row] for row in kept], [rows[row] for row in kept]
    strict = TaggerDetector(detector.folder, **scene)
    strict.threshold = 0.01
    assert sum(result.hallucinated for result in strict.check(rows)) > 30
    eased = TaggerDetector(with_row_odds(strict, correct), **scene)
    assert 0 < sum(result.hallucinated for result in eased.check(rows, threshold=0.01)) <= 9


def test_export_fits_the_threshold_on_both_files_and_the_odds_on_the_development_rows(detector, tmp_path):
    assert detector.folder.threshold.origin.endswith("of dev.json and blend.json")
    (dev := tmp_path / "dev.jsonl").write_text(json.dumps(WRONG))  # Taken as correct, so the odds must fall.
    task = TaggerTask(tiny_run({"data.dev": dev}))
    task.export(detector.folder.component("tagger").params, tmp_path / "model")
    settings = json.loads((tmp_path / "model/manifest.json").read_text())["settings"]
    assert settings["row_odds"] != detector.settings.row_odds == 3


def test_the_followers_are_stored_and_weighed(detector):
    assert list(detector.folder.components) == ["tagger", "follower_0"]
    assert detector.settings.weights["without_clause"] != 0


def test_followers_need_labels_and_must_be_followers(model):
    with pytest.raises(HalluError, match=r"needs data\.blend_labels"):
        TaggerTask(tiny_run({"data.blend_followers": model, "data.blend_labels": ""})).examples("")
    with pytest.raises(HalluError, match="not a follower"):
        TaggerTask(tiny_run({"data.blend_followers": model})).examples("")


def test_padding_changes_nothing(detector, monkeypatch):
    (tight,) = detector.check([WRONG])
    monkeypatch.setattr("hallu_jax.navigation.inputs.instructions.bucket", lambda length: length + 7)
    monkeypatch.setattr("hallu_jax.navigation.tagger.detector._STEP_BUCKET", len(ROUTE["path"]))
    assert scores(detector.check([WRONG])[0]) == pytest.approx(scores(tight), abs=1e-5)


def test_rows_that_cannot_be_scored_say_why_and_spoil_no_other(detector):
    rows = [
        TRUE | {"instruction": "left," * 300},
        TRUE | {"instruction": "Go \u200b left.", "spans": [[3, 4]]},
        TRUE | {"path": ["nowhere"]},
        TRUE | {"path": ROUTE["path"][:1]},
    ]
    long, empty, lost, standing = detector.check(rows)
    assert "limit is 512" in long.error
    assert "nothing that the model can read" in empty.error
    assert "nowhere" in lost.error
    assert standing.status == "ok"


def test_a_full_device_is_explained(detector, monkeypatch):
    def exhausted(batch):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    monkeypatch.setattr(detector, "_run", exhausted)
    with pytest.raises(RunError, match="smaller batch size"):
        detector.check([TRUE])


def test_the_terminal_shows_the_advice(model, tmp_path, capsys):
    (tmp_path / "in.jsonl").write_text(json.dumps(WRONG))
    scene = ["--connectivity", str(CONNECTIVITY), "--observations", str(CAPTIONS)]
    assert main(["check", str(tmp_path / "in.jsonl"), "--model", str(model), *scene]) == 0
    assert "replace with right" in capsys.readouterr().out


def test_a_training_file_with_a_comma_in_its_name_is_copied_like_any_other(tmp_path):
    file = tmp_path / "first, second.json"
    file.write_text(json.dumps([TRUE]))
    assert len(TaggerTask(tiny_run({"data.train": file})).examples(str(file))) == TINY["data.copies"]


def test_no_result_depends_on_which_examples_were_opened_before(tmp_path):
    (tmp_path / "train.json").write_text(json.dumps([TRUE | {"path": ROUTE["path"][:2]}]))
    (tmp_path / "dev.json").write_text(json.dumps([TRUE]))
    config = tiny_run({f"data.{name}": tmp_path / f"{name}.json" for name in ("train", "dev")})

    def start(*opened):
        task = TaggerTask(config)
        for source in opened:
            task.examples(source)
        return task.pretrained_params(), task.collate([task.examples(*config.data.train)[0]], 32)

    fresh = start()
    assert fresh[0]["aligner"]["projection"]["kernel"].any()
    jax.tree.map(np.testing.assert_array_equal, fresh, start(*config.data.train, *config.data.dev))


def test_a_file_with_no_instruction_is_refused(tmp_path):
    (tmp_path / "empty.json").write_text("[]")
    config = tiny_run({"data.dev": tmp_path / "empty.json"})
    with pytest.raises(HalluError, match="no examples"):
        train(TaggerTask(config), config, tmp_path / "run")


def test_the_full_size_step_lowers(monkeypatch):
    monkeypatch.setattr(starting_point, "pretrained", lambda _: Component("airbert", FULL_SIZE, {}))
    config = load_config("navigation_one_pass")
    task = TaggerTask(config)
    model, ids, asked = task.network.config.airbert, np.zeros((1, 60), np.int32), np.zeros((1, 3), np.int32)
    batch = {
        **dict.fromkeys(("input_ids", "correct_ids", "clauses", "edits"), ids),
        **{"text_mask": ids > 0, "correct_mask": ids > 0, "repetition": np.zeros((1, 60, 3), np.float32)},
        **{"asked": asked, "answers": asked, "asked_mask": asked > 0, "step_mask": np.ones((1, 8), bool)},
        "region_features": np.zeros((1, 808, model.feature_size), np.float32),
        "region_locations": np.zeros((1, 808, LOCATION_SIZE + model.motion_size), np.float32),
        "region_mask": np.ones((1, 808), bool),
    }
    state, metrics = lower_step(task, config, batch).out_info
    assert metrics["loss"].shape == ()
    assert state.params["airbert"]["layer_11"]["mlp_in"]["kernel"].shape == (768, 3072)


def test_evaluate_knows_the_rows_of_the_threshold_and_of_the_blend(model, tmp_path, capsys):
    scene = [f"--connectivity={CONNECTIVITY}", f"--observations={CAPTIONS}"]
    dev, other = BUILDING / "dev.json", tmp_path / "other.jsonl"
    rows = [record.fields for record in read_records(dev)]
    other.write_text("".join(json.dumps(row) + "\n" for row in rows[1:]))
    assert main(["evaluate", str(dev), f"--model={model}", *scene]) == 0
    assert "warning: the threshold and blend of" in capsys.readouterr().err
    assert main(["calibrate", str(other), f"--model={model}", f"--save={tmp_path / 'new'}", *scene]) == 0
    assert main(["evaluate", str(dev), f"--model={tmp_path / 'new'}", *scene]) == 0
    assert "warning: the blend of" in capsys.readouterr().err


def test_without_labels_the_threshold_is_fitted_on_pairs_made_from_the_development_data(detector, tmp_path):
    task = TaggerTask(tiny_run({"data.labels": "", "data.blend_labels": "", "data.dev": TINY["data.train"]}))
    task.export(detector.folder.components["tagger"].params, tmp_path / "model")
    fitted = hallu_jax.load(tmp_path / "model", connectivity=CONNECTIVITY, observations=CAPTIONS)
    assert fitted.folder.threshold.origin.endswith("1,000 words of development pairs")
    true, wrong = fitted.check([TRUE, WRONG])
    assert [
        word.hallucinated for each in (true, wrong) for word in each.words if word.type == "direction"
    ] == [
        False,
        True,
    ]
