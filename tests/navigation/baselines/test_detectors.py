import json

import jax
import numpy as np
import pytest
from scipy.special import expit

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.navigation.baselines.detectors import text_features
from hallu_jax.navigation.baselines.train import EncoderDecoderTask
from hallu_jax.navigation.rows import Instruction
from hallu_jax.results import Span
from tests.navigation.scenes import PATH, ROUTE
from tests.navigation.speakers import SCENE, SCENE_FLAGS, cottage_config
from tests.tiny import randomised


def repeating(path, nouns):
    """A file in which the second mention of each noun is the hallucination."""
    rows = []
    for noun in nouns:
        text = f"Pass the {noun}. Pass the {noun}. Stop at the door."
        spans = [[at, at + len(noun)] for at in (text.find(noun), text.rfind(noun))]
        spans.append([len(text) - 5, len(text) - 1])
        rows.append(ROUTE | {"instruction": text, "spans": spans, "labels": [0, 1, 0]})
    path.write_text(json.dumps(rows))
    return str(path)


def test_the_text_features_ignore_markers():
    text = "Go to the room. Go to the [unused0] room [unused1] and left."
    spans = (Span(10, 14, "room"), Span(36, 40, "room"), Span(55, 59, "left"))
    expected = [[0.3, 0, 10, 0, 1, 0], [0.7, 1, 10, 0, 1, 0], [0.9, 0, 10, 1, 0, 0]]
    np.testing.assert_allclose(text_features(Instruction(text, None, spans)), expected)


def test_path_blind_is_fitted_on_dev_and_a_saved_one_keeps_its_weights(tmp_path, capsys):
    dev, test = repeating(tmp_path / "dev.json", ["bed", "rug"]), repeating(tmp_path / "test.json", ["lamp"])
    flags = [*SCENE_FLAGS, "--hallucinated-label=1"]
    assert main(["evaluate", test, "--model=path-blind", *flags]) == 2
    assert "must first be fitted" in capsys.readouterr().err

    output = tmp_path / "out.json"
    models = ["--model=every-word", "--against=path-blind"]
    assert main(["evaluate", test, "--dev", dev, *models, f"--output={output}", *flags]) == 0
    figures = json.loads(output.read_text())
    assert (figures["metrics"]["f1"], figures["against"]["metrics"]["f1"]) == (0.5, 1.0)

    assert main(["calibrate", dev, "--model=path-blind", f"--save={tmp_path}/a", *flags]) == 0
    assert main(["calibrate", test, f"--model={tmp_path}/a", f"--save={tmp_path}/b", *flags]) == 0
    first, second = (hallu_jax.load(tmp_path / name, **SCENE).folder.settings for name in "ab")
    assert first == second
    assert first["weights"]["repeated"] > 0


def test_random_scores_are_uniform_and_do_not_depend_on_the_order():
    detector = hallu_jax.load("random-words", **SCENE)
    rows = [ROUTE | {"instruction": f"Take door {n}.", "spans": [[0, 4], [5, 9]]} for n in range(200)]
    forward, backward = (
        [[w.p_hallucinated for w in r.words] for r in detector.check(o)] for o in (rows, rows[::-1])
    )
    assert forward == backward[::-1]
    assert np.histogram(forward, bins=4, range=(0, 1))[0].min() > 70


@pytest.mark.parametrize(
    ("name", "origin"),  # The random T5 happens to rank the four labels worse than chance.
    [
        ("navigation_t5_cpu", "not fitted: the scores"),
        ("navigation_lstm_cpu", "fitted for F1 on 4 labels of pairs.json"),
    ],
)
def test_an_exported_classifier_scores_as_training_did(name, origin, tmp_path):
    texts = ["Turn [unused0] right [unused1] at the fridge.", "Turn [unused0] left [unused1] at the fridge."]
    items = [ROUTE | {"path": path, "generated_instrs": texts, "labels": [1, 0]} for path in (PATH, PATH[:2])]
    file = tmp_path / "pairs.json"
    file.write_text(json.dumps(items))
    task = EncoderDecoderTask(cottage_config(name, **{"data.train": file, "data.labels": file}))
    examples, params = task.examples(str(file)), randomised(task.network.param_shapes())
    _, outputs = jax.jit(task.loss)(params, task.collate([examples[0], examples[1]], 12), None)
    task.export(params, tmp_path / "model")

    detector = hallu_jax.load(tmp_path / "model", **SCENE)
    assert detector.folder.threshold.origin.startswith(origin)
    too_long, *results = detector.check([ROUTE | {"instruction": "left." * 300}, *items])
    assert "limit is 512" in too_long.error
    expected = expit(-np.ravel(outputs["scores"]))
    np.testing.assert_allclose([result.p_hallucinated for result in results], expected, atol=1e-5)


def test_a_detector_with_no_network_has_a_limit_too():
    (result,) = hallu_jax.load("every-word", **SCENE).check(
        [ROUTE | {"instruction": "Turn left. " * 100_000}]
    )
    assert "limit of 51,200 characters" in result.error


def test_an_unknown_cell_is_refused():
    with pytest.raises(HalluError, match="t5 or lstm"):
        EncoderDecoderTask(cottage_config("navigation_t5_cpu", **{"model.cell": "gru"}))
