import dataclasses
import json
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import expit

import hallu_jax
from hallu_jax.api import convert_model
from hallu_jax.convert import gaze
from hallu_jax.convert.conversion import Options, TorchCheckpoint
from hallu_jax.convert.state_dict import read_tensors
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import save_model_folder

pytestmark = pytest.mark.slow

GOLDEN = Path(__file__).parents[1] / "fixtures" / "gaze_tiny"
FILES = {
    "full": GOLDEN / "bert-base-uncased_tsm_True_fix_True.pt",
    "baseline": GOLDEN / "bert-base-uncased_tsm_False_fix_False.pt",
    "saliency": GOLDEN / "gaze_model" / "bert-base-uncased_gaze.pt",
}
PAIRS = json.loads((GOLDEN / "examples.json").read_text())["pairs"]
FITTING = [0, 1, 3]  # The authors' code truncated the other two.


@pytest.fixture(scope="module")
def golden():
    return dict(np.load(GOLDEN / "io.npz"))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    pytest.importorskip("torch", reason="the checkpoints are PyTorch files")
    root = tmp_path_factory.mktemp("gaze")
    for kind, path in FILES.items():
        save_model_folder(convert_model(path).folder, root / kind)
    return root


@pytest.fixture
def tensors():
    pytest.importorskip("torch", reason="the checkpoints are PyTorch files")
    return dict(read_tensors(FILES["full"]))


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("full", {name: name for name in ("logit", "saliency", "hidden", "saliency_hidden")}),
        ("baseline", {"logit": "no_lab_logit"}),
        ("saliency", {"saliency": "gaze_only_saliency"}),
    ],
)
def test_outputs_match_the_authors_code(folders, golden, kind, names):
    batch = {name: golden[name] for name in ("input_ids", "attention_mask", "token_type_ids")}
    outputs = hallu_jax.load_model(folders / kind)(batch)
    for ours, theirs in names.items():
        np.testing.assert_allclose(getattr(outputs, ours), golden[theirs], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("kind", "name"), [("full", "logit"), ("baseline", "no_lab_logit")])
def test_check_gives_the_authors_score_and_verdict(folders, golden, kind, name):
    results = hallu_jax.load(folders / kind).check([PAIRS[row] for row in FITTING])
    expected = expit(golden[name][FITTING])
    np.testing.assert_allclose([result.p_hallucinated for result in results], expected, atol=1e-4)
    assert [result.hallucinated for result in results] == list(expected > 0.95)
    assert {result.threshold for result in results} == {0.95}
    assert all(bool(result.words) == (kind == "full") for result in results)


def test_a_word_has_the_mean_saliency_of_its_pieces_and_no_verdict(folders, golden):
    (result,) = hallu_jax.load(folders / "full").check(PAIRS[:1])
    pieces = golden["saliency"][0][golden["token_type_ids"][0] == 1]
    assert [word.text for word in result.words] == ["two", "students", "died", "in", "a", "crash"]
    expected = [pieces[0], pieces[1:3].mean(), *pieces[3:7]]
    np.testing.assert_allclose([word.saliency for word in result.words], expected, atol=1e-4)
    assert {(word.p_hallucinated, word.hallucinated) for word in result.words} == {(None, None)}


def test_what_the_authors_truncated_is_windowed_or_refused(folders):
    windowed, refused = hallu_jax.load(folders / "full").check([PAIRS[2], PAIRS[4]])
    (evidence,) = windowed.sentences[0].evidence
    assert PAIRS[2]["context"][evidence.start : evidence.end] == evidence.text != PAIRS[2]["context"]
    assert (refused.status, refused.p_hallucinated) == ("error", None)
    assert "too little room" in refused.error


def test_a_saliency_model_is_not_a_detector(folders):
    with pytest.raises(HalluError, match="not a detector"):
        hallu_jax.load(folders / "saliency")


def test_settings_are_stored(folders):
    settings = {"threshold": "0.4", "evidence": "document", "max_length": "30"}
    folder = convert_model(FILES["baseline"], settings=settings).folder
    assert (folder.threshold.value, folder.settings["evidence"]) == (0.4, None)
    assert folder.components["classifier"].config.max_length == 30
    with pytest.raises(HalluError, match="8 to 40"):
        convert_model(FILES["baseline"], settings={"max_length": "41"})


def test_only_the_unused_poolers_and_buffers_are_dropped(folders):
    ledger = convert_model(FILES["full"]).ledger
    assert not ledger.new
    assert sum(".pooler." in name for name in ledger.dropped) == 4
    assert all(".pooler." in name or name.endswith("position_ids") for name in ledger.dropped)


def test_every_mismatch_is_reported(tensors, tmp_path):
    del tensors["tsm_layer.post.output_layer.bias"]
    tensors["extra.weight"] = np.zeros(3, np.float32)
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(HalluError, match=r"(?s)extra\.weight.*saliency/head_out/bias"):
        convert_model(tmp_path, config=GOLDEN / "config.json")


def test_a_saliency_module_beside_the_baselines_head_is_refused(tensors, tmp_path):
    tensors["cls_layer.weight"] = np.zeros((1, 32), np.float32)
    config = json.loads((GOLDEN / "config.json").read_text())
    with pytest.raises(HalluError, match="would read 1 tokens"):
        gaze.convert(TorchCheckpoint(tensors, tmp_path, config, None), Options())


def test_the_heads_of_an_unusual_width_are_not_guessed(tensors, tmp_path):
    with pytest.raises(HalluError, match="--config"):
        gaze.convert(TorchCheckpoint(tensors, tmp_path, None, None), Options())


def test_real_shapes_need_no_config(tensors, tmp_path, monkeypatch):
    sizes = {32: 768, 56: 3072, 52: 30522, 40: 512, 24 * 32: 320 * 768}
    real = {
        name.replace(".layer.0.", f".layer.{layer}."): np.broadcast_to(
            np.float32(0), [sizes.get(size, size) for size in tensor.shape]
        )
        for name, tensor in tensors.items()
        if ".layer.1." not in name
        for layer in range(12)
    }
    # The rules are covered above; copying 219M zeros would only cost time.
    monkeypatch.setattr(gaze, "apply_rules", lambda _, network, *a, **k: (network.param_shapes(), None))
    conversion = gaze.convert(TorchCheckpoint(real, tmp_path, None, None), Options())
    component = conversion.folder.components["classifier"]
    assert (component.config.max_length, component.config.encoder.block.heads) == (320, 12)
    poolers = 2 * (768 * 768 + 768)
    assert sum(leaf.size for leaf in jax.tree.leaves(component.params)) == 219_259_522 - poolers
    assert dataclasses.asdict(component.config.saliency)["encoder"]["layers"] == 12
    assert any("Assumed" in note and "12 heads" in note for note in conversion.notes)
