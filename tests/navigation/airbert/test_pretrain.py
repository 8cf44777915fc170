import jax
import numpy as np
import pytest
import scipy.special

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import load_model_folder
from hallu_jax.models.airbert import LOCATION_SIZE, STEP, Airbert
from hallu_jax.navigation.airbert.pretrain import PretrainingTask, shuffled
from hallu_jax.navigation.airbert.train import AirbertTask
from hallu_jax.navigation.graph import Buildings
from hallu_jax.navigation.inputs.regions import EncodedRegions
from hallu_jax.navigation.training.task import route_of
from hallu_jax.training.config import load_config
from hallu_jax.training.loop import train
from hallu_jax.training.optimizer import overlaid
from tests.navigation.scenes import (
    AIRBERT_TINY,
    BUILDING,
    CAPTIONS,
    CONNECTIVITY,
    encoded,
    region_record,
    write_store,
)
from tests.tiny import randomised
from tests.training.toy import logged

pytestmark = pytest.mark.slow

TINY = {
    **dict.fromkeys(("data.train", "data.dev"), BUILDING / "train.json"),
    **{"data.connectivity": CONNECTIVITY, "data.observations": CAPTIONS, "inputs.caption_encoder": ""},
    **{"model.text.layers": 1, "model.vision.layers": 0, "model.co.schedule": "1:0", "model.vocab_size": 256},
    **{f"model.{part}.width": 32 for part in ("text", "vision", "co")},
    **{"data.copies": 2, "data.buckets": 1, "num_devices": 1, "batch_size": 8},
}


def flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


def make_task(**settings):
    return PretrainingTask(load_config("navigation_pretraining_cpu", flags(TINY | settings)))


def first_examples(task, count=64):
    examples = task.examples(*task.config.data.train)
    chosen = [examples[index] for index in range(count)]
    return chosen, task.collate(chosen, int(examples.lengths.max()))


def write_regions(folder, classes, total=1):
    rng = np.random.default_rng(0)
    records = {
        name: region_record(name, width=2048)
        | {"cls_prob": encoded(total * rng.dirichlet(np.ones(classes), 3))}
        for name in Buildings(CONNECTIVITY).graph("cottage")
    }
    return write_store(folder / "regions", records)


def test_the_own_path_comes_first_and_the_others_differ():
    task = make_task()
    examples, batch = first_examples(task)
    assert batch["region_features"].shape[:2] == (64, 4)
    for example, features, mask in zip(examples, batch["region_features"], batch["region_mask"], strict=True):
        own = task.paths.encode(route_of(example)).features
        same = [np.array_equal(each[real], own) for each, real in zip(features, mask, strict=True)]
        assert same == [True, False, False, False]


def test_a_shuffle_moves_whole_steps_and_leaves_the_motion():
    steps = np.array([0, 1, 1, 2, 2, 2])
    locations = np.tile(np.arange(6.0)[:, None], LOCATION_SIZE + 1)
    locations[:, STEP], locations[:, -1] = steps, 10 * steps
    moved = shuffled(EncodedRegions([np.arange(6.0)[:, None]], locations), [2, 0, 1])
    assert moved.features[:, 0].tolist() == moved.locations[:, 0].tolist() == [3, 4, 5, 0, 1, 2]
    assert moved.locations[:, STEP].tolist() == [0, 0, 0, 1, 2, 2]
    assert moved.locations[:, -1].tolist() == [0, 0, 0, 10, 20, 20]


@pytest.mark.parametrize("motion", [False, True])
@pytest.mark.parametrize("directions", [1, 4])
def test_the_geometry_does_not_betray_a_shuffle(directions, motion):
    _, batch = first_examples(make_task(**{"inputs.directions": directions, "model.motion": motion}))
    own, *_, other = batch["region_locations"].swapaxes(0, 1)
    np.testing.assert_allclose(other, own, atol=1e-5)


def test_class_scores_become_distributions(tmp_path):
    task = make_task(**{"data.observations": write_regions(tmp_path, 5, total=0.6), "inputs.directions": 0})
    totals = first_examples(task, 2)[1]["classes"].sum(axis=-1)
    assert set(totals.round(4).ravel().tolist()) == {0, 1}


def test_a_pretrained_layer_on_the_features_is_not_whitened_away(tmp_path):
    seen = {"data.observations": write_regions(tmp_path, 11), "model.whiten_features": True}
    task = make_task(init_from=AIRBERT_TINY, **seen)
    given, used = (
        each["region_embeddings"]["features"] for each in (task.start.params, task.pretrained_params())
    )
    np.testing.assert_array_equal(used["kernel"], given["kernel"])


def test_masking_has_the_authors_shares():
    task = make_task()
    batch = jax.tree.map(lambda x: np.repeat(x, 50, axis=0), first_examples(task, 32)[1])
    before, mask = batch["input_ids"], batch["text_mask"]
    ids, chosen = map(np.asarray, task._mask_words(before, mask, jax.random.key(0)))
    is_word = mask & ~np.isin(before, [task.tokenizer.token_to_id(each) for each in ("[CLS]", "[SEP]")])
    assert not chosen[~is_word].any()
    assert (ids == before)[~chosen].all()
    hidden = ids == task.tokenizer.token_to_id("[UNK]")
    shares = [chosen[is_word].mean(), hidden[chosen].mean(), (ids == before)[chosen].mean()]
    assert shares == pytest.approx([0.15, 0.8, 0.1], abs=0.02)

    features, chosen = map(np.asarray, task._mask_regions(batch, jax.random.key(0)))
    is_region = batch["region_mask"] & (np.arange(chosen.shape[-1]) % 2 == 1)  # After each step's [IMG].
    assert not chosen[~is_region].any()
    assert (features == batch["region_features"])[~chosen].all()
    assert [chosen[is_region].mean(), features.any(axis=-1)[chosen].mean()] == pytest.approx(
        [0.15, 0.1], abs=0.02
    )


def test_the_authors_checkpoint_keeps_its_heads_and_predicts_the_detectors_classes(tmp_path, monkeypatch):
    settings = {"init_from": AIRBERT_TINY, "inputs.directions": 0, "inputs.max_regions": 3}
    task = make_task(**settings, **{"data.observations": write_regions(tmp_path, 11)}, masked_regions=1)
    params = task.pretrained_params()
    assert jax.tree.map(np.shape, params) == jax.tree.map(np.shape, task.network.param_shapes())

    outputs, run = [], Airbert.run
    monkeypatch.setattr(Airbert, "run", lambda *a, **k: outputs.append(run(*a, **k)) or outputs[0])
    (example, _), batch = first_examples(task, 2)
    (loss, parts), output = jax.jit(lambda *given: (task.loss(*given, None), outputs[0]))(params, batch)
    classes = np.stack([task.scene.observations.classes("cottage", each)[:2] for each in example["path"]])
    logits = np.asarray(output.region_logits[0, : 3 * len(classes)]).reshape(-1, 3, 11)[:, 1:]
    divergence = scipy.special.rel_entr(classes, scipy.special.softmax(logits, axis=-1)).sum(axis=-1).mean()
    ranking = -scipy.special.log_softmax(np.asarray(output.logit[:4]))[0]
    assert [parts["regions"][0], parts["ranking"][0]] == pytest.approx([divergence, ranking], abs=1e-4)
    assert loss == pytest.approx(parts["words"] + parts["regions"] + parts["ranking"])


def test_a_head_for_other_classes_starts_anew(tmp_path, caplog):
    seen = {"data.observations": write_regions(tmp_path, 5), "inputs.directions": 0}
    task = make_task(init_from=AIRBERT_TINY, **seen)
    assert task.network.config.region_targets == 5
    assert {"word_head", "region_head"} & task.pretrained_params().keys() == {"word_head"}
    assert "predicts 11 numbers" in caplog.text


def test_without_other_paths_nothing_is_ranked():
    task = make_task(**{"data.wrong_paths": 0, "data.shuffled_paths": 0})
    params = overlaid(randomised(task.network.param_shapes()), task.pretrained_params())
    loss, batch = jax.jit(task.loss), first_examples(task, 8)[1]
    _, parts = loss(params, batch, None)
    assert (parts["ranking_loss"], parts["words_loss"] > 0, parts["regions_loss"] > 0) == (0, True, True)
    assert "ranked_first" not in parts
    _, unseen = loss(params, batch | {"region_features": 0 * batch["region_features"]}, None)
    assert unseen["regions_loss"] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"masked_words": 15}, "shares from 0 to 1"),
        ({"data.wrong_paths": -1}, "cannot be negative"),
        (
            dict.fromkeys(("masked_words", "masked_regions", "data.wrong_paths", "data.shuffled_paths"), 0),
            "nothing to",
        ),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(HalluError, match=message):
        make_task(**settings)


def test_every_loss_falls_and_the_detector_starts_from_the_result(tmp_path):
    task = make_task(num_steps=450, log_every=25)
    model = train(task, task.config, tmp_path / "run")
    for name in ("words_loss", "regions_loss", "ranking_loss"):
        (dev,) = logged(tmp_path / "run", f"dev_{name}").values()
        assert dev < logged(tmp_path / "run", name)[25]
    assert logged(tmp_path / "run", "dev_ranked_first")[450] > 0.35  # Chance is 0.25.

    detector = AirbertTask(load_config("navigation_smoke", flags({"init_from": model})))
    stored, start = load_model_folder(model).component("airbert").params, detector.pretrained_params()
    assert stored.keys() - start.keys() == {"word_head", "region_head"}
    assert jax.tree.map(np.shape, start) == jax.tree.map(np.shape, detector.network.param_shapes())
    assert detector.tokenizer.get_vocab() == task.tokenizer.get_vocab()
