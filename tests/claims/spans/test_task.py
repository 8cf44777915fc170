from dataclasses import replace

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import hallu_jax
from hallu_jax.benchmark.sweep import count_flops
from hallu_jax.claims.gaze.train_saliency import WordSaliencyTask
from hallu_jax.claims.spans.examples import INSIDE_SPAN, OUTSIDE_SPANS, UNKNOWN
from hallu_jax.claims.spans.train import CloseReaderTask
from hallu_jax.claims.text.tokens import word_features
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold, save_model_folder
from hallu_jax.training.adapters import AdaptedTask
from hallu_jax.training.config import load_config
from hallu_jax.training.hosts import accumulation_steps, choose_devices
from hallu_jax.training.loop import train
from hallu_jax.training.step import Step
from tests.claims.spans.networks import tiny_folder
from tests.tiny import randomised, tiny_component, tiny_tokenizer

pytestmark = pytest.mark.slow

NOUNS = ("ferry", "bridge", "river", "museum")
ROW = {"claim": "The ferry leaves at nine.", "context": "The ferry leaves at noon."}


def tokens_marked(example, target):
    return tiny_tokenizer().decode(example["input_ids"][example["targets"] == target].tolist())


def test_spans_and_labels_mix_in_one_file(build, write):
    rows = [
        ROW | {"spans": [[20, 24]]},
        ROW | {"claim": "1. The **ferry** leaves at nine.[1]", "spans": [[9, 14]], "label": "hallucinated"},
        ROW | {"label": "hallucinated"},
        ROW | {"label": "supported"},
        ROW | {"spans": []},
    ]
    examples = build().examples(write(rows))
    whole = "the ferry leaves at nine."
    assert [tokens_marked(examples[i], INSIDE_SPAN) for i in range(5)] == ["nine", "ferry", "", "", ""]
    assert [tokens_marked(examples[i], UNKNOWN) for i in range(5)] == ["", "", whole, "", ""]
    assert [tokens_marked(examples[i], OUTSIDE_SPANS) for i in (3, 4)] == [whole, whole]


def test_spans_that_cover_no_token_still_say_that_the_row_is_hallucinated(build, write):
    rows = [ROW | {"spans": [span]} for span in ([3, 4], [20, 22])]
    rows.append(ROW | {"claim": f"<think>Noon?</think>{ROW['claim']}", "spans": [[7, 11]]})
    examples, whole = build().examples(write(rows)), "the ferry leaves at nine."
    assert [tokens_marked(examples[i], UNKNOWN) for i in range(3)] == [whole, whole, ""]


def test_a_long_answer_is_trained_on_whole(build, write):
    claim = "The ferry leaves at noon. " * 30 + "The museum is closed."
    examples = build().examples(write([ROW | {"claim": claim, "spans": [[len(claim) - 7, len(claim)]]}]))
    windows = [examples[i] for i in range(len(examples))]
    assert sum((window["targets"] > 0).sum() for window in windows) >= 30 * 6 + 5
    assert "".join(tokens_marked(window, INSIDE_SPAN) for window in windows) == "closed."


def test_bad_rows_stop_the_run_or_are_counted_by_label(build, write, caplog):
    path = write([ROW | {"label": "supported"}, ROW | {"label": "incorrect", "context": " "}])
    with pytest.raises(HalluError, match=r"row 1 .*the context is empty"):
        build().examples(path)
    assert len(build("data.skip_bad_rows=true").examples(path)) == 1
    assert "1 of 1 hallucinated (1: the context is empty)" in caplog.text


def test_spans_and_asides_index_the_answer_with_its_think_block(build, write):
    claim = "<think>Noon?</think> A museum! The ferry leaves at nine."
    rows = [ROW | {"claim": claim, "spans": [[51, 55]], "asides": [[21, 30]]}, ROW | {"spans": []}]
    labelled, other = (build().examples(write(rows))[index] for index in (0, 1))
    assert tokens_marked(labelled, INSIDE_SPAN) == "nine"
    assert tokens_marked(labelled | {"targets": labelled["asides"]}, INSIDE_SPAN) == "a museum!"
    assert set(other["asides"]) == {0, UNKNOWN}


def test_a_tuned_detector_keeps_its_close_reader_and_fits_or_keeps_its_threshold(
    build, write, monkeypatch, tmp_path
):
    layer = {"intercept": 0.1, "weights": {"wide": 0.5, "close_per_sentence": 1.0}}
    rows = [ROW | {"claim": f"The {noun} leaves."} for noun in NOUNS]

    def tuned(threshold, *settings):
        start = replace(tiny_folder(layer=layer), threshold=Threshold(threshold, "made up"))
        monkeypatch.setattr("hallu_jax.claims.spans.train.named_model", lambda _: start)
        task = build(*settings)
        task.export(task.pretrained_params(), tmp_path / "model")
        return hallu_jax.load(tmp_path / "model")

    detector = tuned(0.001)
    assert (detector.threshold, detector.folder.settings["layer"]) == (0.001, layer)
    assert list(detector.folder.components) == ["classifier", "close_reader"]
    scores = [result.p_hallucinated for result in detector.check(rows)]
    low, high = sorted(scores)[1:3]
    labelled = [
        row | {"label": "supported" if s <= low else "hallucinated"}
        for row, s in zip(rows, scores, strict=True)
    ]
    dev = f"data.dev={write(labelled)}"
    assert tuned(0.001, dev).threshold == pytest.approx((low + high) / 2)
    assert tuned(as_good := 0.9 * low + 0.1 * high, dev).threshold == as_good
    assert tuned(0.001, f"data.dev={write([ROW | {'label': 'supported'}])}").threshold == 0.001


def test_the_close_reader_learns_from_sentences_with_its_own_head(write, tmp_path):
    start = tiny_component("deberta", labels=("contradiction", "entailment", "neutral"), layers=2)
    save_model_folder(ModelFolder("encoder", {"encoder": start}), tmp_path / "start")
    rows = [
        ROW | {"claim": "The ferry leaves. The museum is closed.", "spans": [[22, 28]]},
        ROW | {"claim": "The ferry leaves.", "label": "supported"},
        ROW | {"claim": "The ferry leaves.", "label": "supported"},
        ROW | {"claim": "The river closed. The bridge opened.", "label": "hallucinated"},  # Which is wrong?
        ROW | {"claim": "The river closed. The bridge opened.", "spans": [[17, 18]]},
    ]
    settings = [f"init_from={tmp_path / 'start'}", f"data.train={write(rows)}", "data.dev=", "num_steps=300"]
    settings += ["model.frozen_layers=0", "adapter_rank=2", "batch_size=2", "checkpoint_every=300"]
    settings += ["num_devices=1", "optimizer.learning_rate=0.02"]
    config = load_config("answers_close_reader", [f"--config.{each}" for each in settings])
    task = CloseReaderTask(config)
    examples = task.examples(write(rows))
    pairs = [examples[index] for index in range(len(examples))]
    assert [(tiny_tokenizer().decode(each["input_ids"][8:].tolist()), each["label"]) for each in pairs] == [
        ("the museum is closed.", 1),
        ("the ferry leaves.", 0),
    ]
    model = hallu_jax.load_model(train(task, config, tmp_path / "run"))
    wrong, right = jax.nn.softmax(model(task.collate(pairs, 16)).logits)[:, 1]
    assert wrong < 0.2 < 0.8 < right


def close_task(tmp_path, *settings):
    start = tiny_component("deberta", labels=("entailment", "other"), layers=2)
    save_model_folder(ModelFolder("encoder", {"encoder": start}), tmp_path / "start")
    settings = [f"init_from={tmp_path / 'start'}", "model.frozen_layers=1", *settings]
    return CloseReaderTask(load_config("answers_close_reader", [f"--config.{each}" for each in settings]))


def test_a_faithful_row_gives_its_most_suspicious_sentence_and_a_repeat_gives_the_others(write, tmp_path):
    claim = "The ferry leaves. The ferry. A bridge opened a river. A ferry leaves."
    rows = [{"claim": claim, "context": "The ferry leaves.", "label": "supported"}] * 2
    examples = close_task(tmp_path).examples(write(rows))
    sentences = [tiny_tokenizer().decode(examples[i]["input_ids"][6:].tolist()) for i in range(len(examples))]
    assert (sentences[0], len(set(sentences))) == ("a bridge opened a river.", 4)


def test_adapters_kept_apart_give_the_gradients_of_merged_ones_for_less(write, tmp_path):
    inner = close_task(tmp_path)
    task = AdaptedTask(inner, 2, set())
    params = randomised(task.network.param_shapes())
    batch = task.collate([task.examples(write([ROW | {"label": "supported"}]))[0]] * 8, 32)
    found = []
    for inner.keeps_adapters_apart in (False, True):
        gradient = jax.grad(lambda each: task.loss(params | {"adapters": each}, batch, None)[0].sum())
        found.append((jax.jit(gradient)(params["adapters"]), count_flops(gradient, params["adapters"])))
    (merged, more), (apart, fewer) = found
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-6), apart, merged)
    assert fewer < more


def test_stored_states_stand_in_for_the_frozen_layers(build, write):
    path, losses = write([ROW | {"spans": [[20, 24]]}]), []
    for cached in (False, True):
        task = build("model.frozen_layers=1", f"data.cache_frozen_states={cached}")
        params = randomised(task.network.param_shapes()) | task.pretrained_params()
        batch = task.collate([task.examples(path)[0]], 24)
        assert ("frozen_states" in batch) == cached
        losses.append(jax.jit(task.loss)(params, batch, None)[0])
    np.testing.assert_allclose(*losses, rtol=2e-3)
    frozen = {path.split("/")[1] for path in Step(task, task.config).frozen}
    assert frozen == {"embeddings", "relative", "relative_norm", "layer_0"}


def test_a_tuned_classifier_starts_as_the_one_that_it_came_from(build, write, monkeypatch):
    first = build("model.frozen_layers=1")
    params = randomised(first.network.param_shapes())
    start = Component.of(first.network, params, tiny_tokenizer())
    monkeypatch.setattr(
        "hallu_jax.claims.spans.train.named_model", lambda _: ModelFolder("encoder", {"classifier": start})
    )
    tuned, batch = build(), first.collate([first.examples(write([ROW | {"spans": []}]))[0]], 24)
    expected = jax.jit(first.loss)(params, batch, None)[0]
    np.testing.assert_allclose(jax.jit(tuned.loss)(tuned.pretrained_params(), batch, None)[0], expected)
    assert tuned.frozen == first.frozen


def test_adapters_learn_which_word_is_wrong(build, write, tmp_path):
    def row(said, known):
        claim, spans = f"The {said} is closed.", [[4, 4 + len(said)]] * (said != known)
        return {"claim": claim, "context": f"The {known} is closed.", "spans": spans}

    rows = [row(said, known) for said in NOUNS for known in NOUNS]
    settings = ("adapter_rank=2", "num_steps=400", "checkpoint_every=400", "dropout=0", "data.buckets=1")
    task = build(f"data.train={write(rows)}", "optimizer.learning_rate=0.003", *settings)
    folder = train(task, task.config, tmp_path / "run")
    results = hallu_jax.load(folder).check(rows)
    assert [[[word.start, word.end] for word in each.words] for each in results] == [r["spans"] for r in rows]
    before, after = map(flatten_dict, (task.pretrained_params(), hallu_jax.load_model(folder).params))
    changes = {
        path[2:]: after[path] - before[path] for path in before if path[1] in ("layer_0", "embeddings")
    }
    assert np.linalg.matrix_rank(changes["mlp_in", "kernel"], tol=1e-4) == 2
    assert not changes["words", "embedding"].any()


def test_the_saliency_module_learns_reading_times_and_starts_the_classifiers(build, write, tmp_path):
    words = ["a", "museum", "of", "extraordinary", "ferries"]
    path = write([{"words": words, "durations": [0.1, 0.5, 0.2, 0.9, 0.7]}])
    settings = [f"data.train={path}", "data.dev=", "num_steps=150", "batch_size=1", "num_devices=1"]
    config = load_config("answers_saliency", [f"--config.{each}" for each in settings])
    folder = train(WordSaliencyTask(config), config, tmp_path / "run")
    model = hallu_jax.load_model(folder)
    assert model({"word_features": word_features(words)[None]}).saliency[0].argsort().tolist() == [
        0,
        2,
        1,
        4,
        3,
    ]
    started = build(f"model.saliency_from={folder}").pretrained_params()["saliency"]
    jax.tree.map(np.testing.assert_array_equal, started, model.params)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.max_length=8", "at least 32"),
        ("model.frozen_layers=2", "from 0 to 1"),
        ("model.saliency_from=nowhere", "answers_saliency"),
        ("model.word_threshold=2", "from 0 to 1"),
        ("data.cache_frozen_states=true", "needs model.frozen_layers"),
        ("adapter_rank=64", "large enough"),
    ],
)
def test_impossible_settings_are_named(build, setting, message):
    with pytest.raises(HalluError, match=message):
        task = build(setting)
        Step(task, task.config)


@pytest.mark.parametrize(("devices", "parts"), [(1, 8), (4, 2), (8, 1)])
def test_tuning_takes_one_window_at_a_time_on_each_device(devices, parts):
    config = load_config("answers_finetune", [f"--config.num_devices={devices}"])
    assert accumulation_steps(config, len(choose_devices(config))) == parts
