import json
import shutil

import jax
import numpy as np
import optax
import pytest

from hallu_jax.api import convert_model
from hallu_jax.errors import HalluError
from hallu_jax.evaluating import evaluate
from hallu_jax.io.model_folder import ModelFolder, Threshold, load_model_folder, save_model_folder
from hallu_jax.navigation.airbert.detector import AirbertDetector
from hallu_jax.navigation.airbert.train import AirbertTask
from hallu_jax.navigation.training import task as navigation_task
from hallu_jax.training.config import load_config
from hallu_jax.training.loop import train
from tests.navigation.scenes import (
    AIRBERT_TINY,
    CAPTIONS,
    CONNECTIVITY,
    PATH,
    ROUTE,
    region_record,
    write_captions,
    write_store,
)
from tests.tiny import randomised, tiny_component

pytestmark = pytest.mark.slow

TEXTS = ["Turn [unused0] right [unused1] at the fridge.", "Turn [unused0] left [unused1] at the fridge."]
ITEM = ROUTE | {"generated_instrs": TEXTS, "labels": [1, 0]}


@pytest.fixture
def make_task(tmp_path):
    def make(items=(ITEM,), **settings):
        file = tmp_path / "pairs.json"
        file.write_text(json.dumps({f"{index}_0": item for index, item in enumerate(items)}))
        settings = {"data.train": file, "data.labels": ""} | settings
        return AirbertTask(
            load_config("navigation_smoke", [f"--config.{k}={v}" for k, v in settings.items()])
        )

    return make


def whole_batch(task):
    examples = task.examples(*task.config.data.train)
    return task.collate([examples[index] for index in range(len(examples))], int(examples.lengths.max()))


def test_the_losses_are_the_papers(make_task):
    scores = np.random.default_rng(0).normal(0, 3, (5, 2)).astype(np.float32)
    contrastive = optax.softmax_cross_entropy_with_integer_labels(scores, np.zeros(5, int))
    likelihood = optax.sigmoid_binary_cross_entropy(scores, np.array([1, 0])).mean(axis=1)
    np.testing.assert_allclose(make_task(loss="contrastive").pair_loss(scores), contrastive, atol=1e-6)
    np.testing.assert_allclose(make_task(loss="likelihood").pair_loss(scores), likelihood, atol=1e-6)
    np.testing.assert_allclose(make_task(loss="both").pair_loss(scores), contrastive + likelihood, atol=1e-6)


def test_a_subclass_can_add_a_term_to_the_loss(make_task):
    class Penalised(AirbertTask):
        def pair_loss(self, scores):
            return super().pair_loss(scores) + (scores**2).sum(axis=1)

    task = make_task()
    params, batch = randomised(task.network.param_shapes()), whole_batch(task)
    (plain, outputs), (penalised, _) = (
        jax.jit(each.loss)(params, batch, None) for each in (task, Penalised(task.config))
    )
    np.testing.assert_allclose(penalised - plain, (outputs["scores"] ** 2).sum(axis=1), rtol=1e-4)


def test_the_auc_pools_scores_that_the_pair_accuracy_does_not(make_task):
    metrics = make_task().metrics([{"scores": np.array([11.0, 10.0])}, {"scores": np.array([1.0, 0.0])}])
    assert metrics == {"roc_auc": 0.75, "pair_accuracy": 1.0}


def test_the_exported_detector_scores_as_training_did(make_task, tmp_path):
    items = [ITEM, ITEM | {"path": PATH[:2], "labels": [0, 1]}]
    task = make_task(items)
    params = task.pretrained_params()
    _, outputs = jax.jit(task.loss)(params, whole_batch(task), None)
    task.export(params, tmp_path / "model")

    folder = load_model_folder(tmp_path / "model")
    results = AirbertDetector(folder, connectivity=CONNECTIVITY, observations=CAPTIONS).check(
        items, batch_size=4
    )
    in_file_order = np.asarray(outputs["scores"]).ravel()[[0, 1, 3, 2]]
    np.testing.assert_allclose(
        [each.p_hallucinated for each in results], 1 / (1 + np.exp(in_file_order)), atol=1e-5
    )
    assert folder.threshold == Threshold(0.5, "not fitted: trained without data.labels or data.dev")


def test_without_labels_the_threshold_is_fitted_on_the_development_pairs(make_task, tmp_path):
    """Of a pair and its inverse, the model orders one rightly, and only that one gives a threshold."""
    thresholds = {}
    for labels in ([1, 0], [0, 1]):
        items = [ITEM | {"labels": labels}]
        task = make_task(items, **{"data.dev": tmp_path / "pairs.json"})
        task.export(task.pretrained_params(), tmp_path / "model")
        folder = load_model_folder(tmp_path / "model")
        detector = AirbertDetector(folder, connectivity=CONNECTIVITY, observations=CAPTIONS)
        evaluation = evaluate(detector, items)
        thresholds[evaluation.overall.metrics["roc_auc"].value] = folder.threshold, evaluation
    (fitted, evaluation), (unfitted, _) = thresholds[1], thresholds[0]
    assert fitted.origin == "fitted for balanced accuracy on 2 words of development pairs"
    assert evaluation.overall.metrics["balanced_accuracy"].value == 1
    assert "THESE ARE THE SCORED ROWS" in evaluation.threshold_origin
    assert unfitted.value == 0.5
    assert unfitted.origin.startswith("not fitted: the scores do not separate the labels")


def test_paths_beyond_the_memory_budget_are_read_again(make_task, monkeypatch):
    kept = whole_batch(make_task())
    monkeypatch.setattr(navigation_task, "MEMORY_BYTES", 0)
    jax.tree.map(np.testing.assert_array_equal, whole_batch(make_task()), kept)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scan": "castle"}, "unknown building 'castle'"),
        ({"path": [PATH[0], "moat"]}, "unknown viewpoint 'moat'"),
        ({"path": [PATH[0], PATH[3]]}, "no edge between"),
        ({"heading": None}, "no heading"),
        ({"generated_instrs": [TEXTS[0], "go " * 600 + TEXTS[1]]}, "limit is 512"),
    ],
)
def test_a_bad_row_stops_the_run_before_it_starts(make_task, change, message):
    with pytest.raises(HalluError, match=f"row 1: .*{message}"):
        whole_batch(make_task([ITEM, ITEM | change]))


def test_observations_are_checked_even_when_the_examples_are_cached(make_task, tmp_path):
    whole_batch(make_task())
    write_captions(tmp_path / "captions", lambda captions: captions.pop(PATH[2]))
    with pytest.raises(HalluError, match=f"no captions for viewpoint '{PATH[2]}'"):
        whole_batch(make_task(**{"data.observations": tmp_path / "captions"}))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"scan": "castle"}, "unknown building"), ({"labeled_instr": "Go up (1)"}, "needs both")],
)
def test_the_labels_are_checked_before_training(make_task, tmp_path, change, message):
    row = ROUTE | {"original_instr": "Go up", "labeled_instr": "Go (0) up (1)"} | change
    (tmp_path / "labels.json").write_text(json.dumps([row]))
    with pytest.raises(HalluError, match=message):
        whole_batch(make_task(**{"data.labels": tmp_path / "labels.json"}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "hinge"}, "loss must be"),
        ({"model.co.schedule": "1-1"}, "looks like"),
        ({"model.co.schedule": "5:0"}, "do not fit together"),
        ({"model.vocab_size": 20}, "needs more than"),
        ({"data.connectivity": ""}, "--config.data.connectivity"),
        ({"data.observations": ""}, "--config.data.observations"),
        ({"inputs.max_regions": 0}, "max_regions"),
    ],
)
def test_bad_settings_are_explained(make_task, settings, message):
    with pytest.raises(HalluError, match=message):
        whole_batch(make_task(**settings))


def test_a_run_resumes_after_its_scene_has_moved_but_not_after_it_has_changed(make_task, tmp_path):
    def run(scene, steps):
        places = {"data.connectivity": scene / "connectivity", "data.observations": scene / "captions"}
        task = make_task(
            num_steps=steps, batch_size=1, num_devices=1, **{"optimizer.schedule_steps": 2} | places
        )
        train(task, task.config, tmp_path / "run")

    run(shutil.copytree(CAPTIONS.parent, tmp_path / "first"), 1)
    moved = (tmp_path / "first").rename(tmp_path / "second")
    run(moved, 2)
    assert sorted(each.name for each in (tmp_path / "run" / "checkpoints").iterdir()) == ["1", "2"]

    write_captions(moved / "captions", lambda captions: captions[PATH[1]].reverse())
    with pytest.raises(HalluError, match=r"cannot resume.*data\.observations"):
        run(moved, 3)
    write_captions(moved / "captions")
    graph = moved / "connectivity" / "cottage_connectivity.json"
    nodes = json.loads(graph.read_text())
    next(node for node in nodes if node["image_id"] == PATH[1])["pose"][3] += 0.5
    graph.write_text(json.dumps(nodes))
    with pytest.raises(HalluError, match=r"cannot resume.*data\.connectivity"):
        run(moved, 3)


def test_feature_files_are_known_by_their_content(make_task, tmp_path):
    def digest(name, count):
        store = write_store(tmp_path / name, {each: region_record(each, count) for each in PATH})
        return make_task(**{"data.observations": store}).data_digests()["data.observations"]

    assert digest("first", 3) == digest("second", 3) != digest("third", 2)


def assert_fits(params, task):
    wanted = dict(jax.tree.leaves_with_path(task.network.param_shapes()))
    assert all(wanted[path].shape == leaf.shape for path, leaf in jax.tree.leaves_with_path(params))


def test_an_airbert_brings_its_architecture_and_all_weights_that_fit(make_task, tmp_path):
    folder = convert_model(AIRBERT_TINY).folder
    save_model_folder(folder, tmp_path / "airbert")
    (source,) = folder.components.values()
    task = make_task(init_from=tmp_path / "airbert")
    params = task.pretrained_params()
    assert task.network.config.schedule == source.config.schedule
    assert_fits(params, task)
    # The captions are narrower than its region features, so only that kernel and bias are new.
    assert source.params.keys() - params.keys() == {"word_head", "region_head"}
    assert len(jax.tree.leaves(params)) == len(jax.tree.leaves([source.params[name] for name in params])) - 2
    assert jax.eval_shape(task.loss, task.network.param_shapes(), whole_batch(task), None)[0].shape == (1,)


def test_a_bert_fills_the_text_stream(make_task, tmp_path):
    for family in ("bert", "mpnet"):
        save_model_folder(ModelFolder("text", {"text": tiny_component(family, layers=2)}), tmp_path / family)
    task = make_task(init_from=tmp_path / "bert")
    encoder = tiny_component(layers=2).params["encoder"]
    expected = {name: encoder[name] for name in ("embeddings", "layer_0")}
    jax.tree.map(np.testing.assert_array_equal, task.pretrained_params(), expected)
    assert_fits(expected, task)
    with pytest.raises(HalluError, match="has only 2"):
        make_task(init_from=tmp_path / "bert", **{"model.text.layers": 3})
    with pytest.raises(HalluError, match="an Airbert or a BERT"):
        make_task(init_from=tmp_path / "mpnet")
