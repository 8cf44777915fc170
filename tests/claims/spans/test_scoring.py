"""What makes scoring fast must leave the scores as they were, or nearly so."""

import json
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest

import hallu_jax
from hallu_jax.benchmark import checks
from hallu_jax.claims.baselines.summac.detector import summac_folder
from hallu_jax.claims.spans.close_reader import CloseReader
from hallu_jax.claims.spans.detector import SpanDetector
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.inference.model import Model, at_precision
from hallu_jax.io.model_folder import save_model_folder
from hallu_jax.models.encoder import stacked
from tests.claims.spans.networks import tiny_folder
from tests.tiny import tiny_component

pytestmark = pytest.mark.slow

ROW = {"claim": "The ferry leaves at noon.", "context": "The ferry leaves at nine. The museum is closed."}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    save_model_folder(tiny_folder(), path := tmp_path_factory.mktemp("one_pass"))
    return path


@pytest.mark.parametrize(("family", "length"), [("deberta", 400), ("mpnet", 256)])
def test_stacked_layers_give_the_same_logits(family, length):
    classifier = tiny_folder(family, length).component("classifier")
    network, params, rng = classifier.network(), classifier.params, np.random.default_rng(0)
    fast = params | {"encoder": stacked(params["encoder"], classifier.config.encoder)}
    run, places = jax.jit(network.run), np.arange(length)
    batch = {
        name: np.resize(each, (2, length, *each.shape[2:])) for name, each in network.example_batch().items()
    }
    batch |= {
        "input_ids": rng.integers(8, 90, (2, length)),
        "attention_mask": places < [[length], [length - 9]],
    }
    batch["marks"], real = rng.integers(0, 24, (2, length)), batch["attention_mask"]
    plain, looped = (np.asarray(run(each, batch).logits) for each in (params, fast))
    np.testing.assert_allclose(looped[real], plain[real], atol=1e-4)


def test_after_warming_up_no_row_compiles_anything(caplog):
    detector = SpanDetector(tiny_folder(layer={"intercept": 0, "weights": {"close_per_sentence": 1}}))
    jax.config.update("jax_log_compiles", True)  # As a context it would miss the threads that run batches.
    try:
        detector.warm_up()
        assert "Compiling" in caplog.text
        caplog.clear()
        for count in (1, 3, 40):
            detector.check([ROW | {"context": "The bridge opened. " * count + str(n)} for n in range(count)])
    finally:
        jax.config.update("jax_log_compiles", False)
    assert "Compiling" not in caplog.text


def test_a_pair_of_the_usual_length_is_padded_little(monkeypatch):
    lengths = []
    monkeypatch.setattr(
        Model, "compiled", lambda *_: lambda batch: lengths.append(batch["input_ids"].shape[1])
    )
    reader = CloseReader(tiny_component("deberta", labels=("entailment", "other")))
    reader.run([{"input_ids": np.ones(215, np.int32)}])
    assert lengths == [224]


def test_another_detector_warms_up_only_on_rows():
    detector = hallu_jax.load("word-count")
    detector.warm_up([ROW])
    with pytest.raises(HalluError, match="give it some"):
        detector.warm_up()


def test_a_bad_row_to_warm_up_on_is_refused(model):
    with pytest.raises(HalluError, match="row 0"):
        hallu_jax.load(model).warm_up([{"x": 1}])


def test_latency_is_measured_on_claims_and_on_answers(monkeypatch, tmp_path, model):
    monkeypatch.setattr(checks, "LATENCY_ROWS", 3)
    _, *entries = checks.latency(None, tmp_path, str(model))
    assert [0 < each["median_seconds"] < each["99th_percentile_seconds"] for each in entries] == [True, True]


@pytest.mark.parametrize("mode", ["bfloat16", "int8"])
def test_a_rounded_score_is_near_but_is_not_resumed_as_the_same(model, mode, tmp_path):
    (exact,) = hallu_jax.load(model).check([ROW], output=tmp_path / "out.jsonl")
    rounded = hallu_jax.load(model, precision=mode)
    alone, (beside, _) = rounded.check([ROW])[0], rounded.check([ROW, ROW | {"claim": "The river closed."}])
    assert 0 < abs(alone.p_hallucinated - exact.p_hallucinated) < 0.02
    assert beside.p_hallucinated == pytest.approx(alone.p_hallucinated, abs=1e-6)
    with pytest.raises(HalluError, match="another model"):
        rounded.check([ROW], output=tmp_path / "out.jsonl", resume=True)


@pytest.mark.parametrize("family", ["bert", "t5", "modernbert"])
def test_each_kind_of_block_is_rounded(family):
    exact = tiny_component(family)
    batch = exact.network().example_batch()
    plain, rounded = (
        np.asarray(Model(each)(batch).hidden) for each in (exact, replace(exact, precision="int8"))
    )
    assert 0 < np.abs(rounded - plain).max() < 0.05 * np.abs(plain).max()


@pytest.mark.parametrize(("gain", "warned"), [(2, False), (0.9, True)])
def test_a_precision_that_is_slower_here_says_so(model, monkeypatch, tmp_path, capsys, gain, warned):
    monkeypatch.setattr("hallu_jax.inference.model.speed_up", {"int8": gain}.get)
    (file := tmp_path / "rows.jsonl").write_text(
        "".join(f"{json.dumps(ROW | {'label': label})}\n" for label in ("supported", "hallucinated"))
    )
    assert main(["evaluate", str(file), f"--model={model}", "--precision=int8"]) == 0
    printed = capsys.readouterr()
    assert ("or slower" in printed.err, "(int8)" in printed.out) == (warned, True)


@pytest.mark.parametrize("is_rounded", [True, False])
def test_results_and_a_fitted_threshold_name_only_a_precision_that_was_used(
    model, tmp_path, capsys, is_rounded
):
    rows = [ROW | {"label": "hallucinated"}, ROW | {"claim": "The museum is closed.", "label": "supported"}]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = [f"--model={model if is_rounded else 'word-count'}", f"--save={tmp_path / 'new'}"]
    assert main(["calibrate", str(file), "--precision=int8", *flags]) == 0
    printed, origin = capsys.readouterr(), hallu_jax.load(tmp_path / "new").folder.threshold.origin
    assert (
        ("(int8)" in printed.out)
        == ("int8" in origin)
        == ("changes nothing" not in printed.err)
        == is_rounded
    )


def test_both_readers_are_rounded():
    folder = at_precision(tiny_folder(layer={"intercept": 0, "weights": {"close_per_sentence": 1}}), "int8")
    assert [each.precision for each in folder.components.values()] == ["int8", "int8"]


def test_the_inference_model_of_summac_is_rounded():
    conv = {"conv": {"kernel": np.zeros((5, 1), np.float32), "bias": np.zeros(1, np.float32)}}
    folder = at_precision(summac_folder(conv, tiny_component("deberta"), None), "int8")
    assert [each.precision for each in folder.components.values()] == ["float32", "int8"]


def test_a_child_forked_straight_after_loading_can_check():
    program = (
        "import os, signal, hallu_jax; detector = hallu_jax.load('verbatim')\n"
        "if os.fork(): os.wait()\n"
        f"else: signal.alarm(60); print(detector.check([{ROW}])[0].status)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "ok\n"


def test_an_unknown_precision_is_refused():
    with pytest.raises(HalluError, match="float32, bfloat16, int8"):
        hallu_jax.load("word-count", precision="int4")
