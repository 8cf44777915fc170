import functools
import json
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy

import hallu_jax
from hallu_jax.api import convert_model
from hallu_jax.convert import airbert
from hallu_jax.convert.conversion import Options, TorchCheckpoint
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import save_model_folder
from hallu_jax.models.airbert import FULL_SIZE, Airbert
from tests.navigation.scenes import AIRBERT_TINY, CAPTIONS, CONNECTIVITY

pytestmark = pytest.mark.slow

CONFIG = json.loads((AIRBERT_TINY / "config.json").read_text())
TENSORS = safetensors.numpy.load_file(AIRBERT_TINY / "model.safetensors")
INPUTS = ("input_ids", "token_type_ids", "text_mask", "region_features", "region_locations", "region_mask")


@pytest.fixture(scope="module")
def conversion():
    return convert_model(AIRBERT_TINY)


def convert(tensors=TENSORS, config=CONFIG, **settings):
    return airbert.convert(TorchCheckpoint(tensors, AIRBERT_TINY, config, None), Options(settings))


def same_params(first, second):
    params = (each.folder.components["airbert"].params for each in (first, second))
    return jax.tree.all(jax.tree.map(np.array_equal, *params))


def test_outputs_match_the_authors_code(conversion, tmp_path):
    save_model_folder(conversion.folder, tmp_path / "model")
    golden = dict(np.load(AIRBERT_TINY / "io.npz"))
    outputs = hallu_jax.load_model(tmp_path / "model")({name: golden.pop(name) for name in INPUTS})
    golden["logit"] = golden.pop("score")
    assert len(golden) == 7
    for name, expected in golden.items():
        np.testing.assert_allclose(getattr(outputs, name), expected, atol=1e-4, rtol=0, err_msg=name)


def test_only_what_the_authors_never_use_is_dropped(conversion):
    unused = {name for name in TENSORS if "bi_seq_relationship" in name or "q_dense" in name}
    assert set(conversion.ledger.dropped) == unused | {"cls.predictions.decoder.weight"}  # A tied copy.
    assert not conversion.ledger.new


def test_the_pretraining_heads_compute_what_their_tensors_say(conversion):
    def head(states, name):
        weight, bias = (TENSORS[f"cls.{name}.transform.dense.{part}"] for part in ("weight", "bias"))
        scale, shift = (TENSORS[f"cls.{name}.transform.LayerNorm.{part}"] for part in ("weight", "bias"))
        inner = jax.nn.standardize(jax.nn.gelu(states @ weight.T + bias, approximate=False), epsilon=1e-12)
        return (inner * scale + shift) @ TENSORS[f"cls.{name}.decoder.weight"].T

    golden, component = np.load(AIRBERT_TINY / "io.npz"), conversion.folder.components["airbert"]
    batch = {name: golden[name] for name in INPUTS}
    run = functools.partial(Airbert(component.config).run, predict=np.array([0, 2]))
    found = jax.jit(run)(component.params, batch)
    words = head(golden["sequence_text"][::2], "predictions") + TENSORS["cls.predictions.bias"]
    regions = head(golden["sequence_vision"][::2], "imagePredictions")
    np.testing.assert_allclose(found.word_logits, words, atol=1e-3)
    np.testing.assert_allclose(
        found.region_logits, regions + TENSORS["cls.imagePredictions.decoder.bias"], atol=1e-3
    )


def test_the_pretraining_heads_are_exported_under_the_authors_names(conversion, tmp_path):
    torch = pytest.importorskip("torch")
    airbert.export(conversion.folder.components["airbert"], tmp_path)
    written = torch.load(tmp_path / "pytorch_model.bin", weights_only=True)
    assert written.keys() == {name for name in TENSORS if "bi_seq" not in name and "q_dense" not in name}
    assert all(np.array_equal(tensor, TENSORS[name]) for name, tensor in written.items())
    assert json.loads((tmp_path / "config.json").read_text())["v_target_size"] == CONFIG["v_target_size"]


def test_a_checkpoint_without_the_heads_converts():
    scoring = {name: tensor for name, tensor in TENSORS.items() if not name.startswith("cls.image")}
    assert not convert(scoring).folder.components["airbert"].config.region_targets


@pytest.mark.parametrize("name", ["pytorch_model.bin", "pretraining_wrapper.bin"])
def test_the_authors_containers(conversion, shared, name):
    pytest.importorskip("torch")
    assert same_params(convert_model(shared / "golden" / "airbert_tiny" / name), conversion)


def test_old_names_under_a_prefix(conversion, tmp_path):
    renamed = {
        "module." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in TENSORS.items()
    }
    safetensors.numpy.save_file(renamed, tmp_path / "best_unseen")
    shutil.copy(AIRBERT_TINY / "config.json", tmp_path)
    assert same_params(convert_model(tmp_path / "best_unseen"), conversion)


def test_a_missing_tensor_is_an_error():
    with pytest.raises(HalluError, match="score/kernel"):
        convert({name: tensor for name, tensor in TENSORS.items() if name != "vil_logit.weight"})


def test_without_a_config_other_shapes_are_refused():
    with pytest.raises(HalluError, match=r"full-size config .* --config"):
        convert(config=None)


def test_without_a_config_fitting_shapes_are_assumed_aloud(conversion, monkeypatch):
    monkeypatch.setattr(airbert, "FULL_SIZE", airbert.airbert_config(CONFIG))
    assert "assumed" in convert(config=None).notes[0]
    assert not any("assumed" in note for note in conversion.notes)


def test_the_full_size_config_takes_the_real_keys(shared, monkeypatch):
    golden = shared / "golden"
    assert airbert.airbert_config(json.loads((golden / "airbert_full_config.json").read_text())) == FULL_SIZE
    shapes = json.loads((golden / "airbert_full_keys.json").read_text())
    # Views of one zero, left uncopied, stand in for a gigabyte of weights.
    monkeypatch.setattr(np, "ascontiguousarray", np.asarray)
    ledger = convert(
        {name: np.broadcast_to(np.float32(0), shape) for name, shape in shapes.items()}, None
    ).ledger
    assert len(ledger.used) + len(ledger.dropped) == 540
    assert sum(np.prod(shapes[name]) for name in ledger.used if not name.startswith("cls.")) == 235_747_841


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bi_num_attention_heads": 7}, "7 attention heads"),
        ({"t_biattention_id": [3, 4]}, "differ in length"),
        ({"t_biattention_id": [5, 4, 3]}, "schedule"),
        ({"t_biattention_id": [3.0, 4, 5]}, "t_biattention_id has 3.0"),
        ({"v_intermediate_size": "big"}, "v_intermediate_size has 'big'"),
        ({"with_coattention": False}, "with_coattention"),
        ({"fusion_method": "concat"}, "concat"),
        ({"bi_num_attention_heads": None}, "lacks 'bi_num_attention_heads'"),
    ],
)
def test_a_bad_config_is_named(change, message):
    with pytest.raises(HalluError, match=message):
        convert(config={key: value for key, value in (CONFIG | change).items() if value is not None})


def test_settings_are_stored():
    folder = convert_model(AIRBERT_TINY, settings={"max_regions": "4", "threshold": "0.92"}).folder
    assert (folder.settings["max_regions"], folder.threshold.value) == (4, 0.92)
    with pytest.raises(HalluError, match="at least 1"):
        convert_model(AIRBERT_TINY, settings={"max_regions": "0"})


@pytest.mark.parametrize("role", ["type", "pretrained"])
def test_other_roles_do_not_pass_for_detectors(role, tmp_path):
    save_model_folder(convert(role=role).folder, tmp_path / "model")
    with pytest.raises(HalluError, match="not a detector"):
        hallu_jax.load(tmp_path / "model", connectivity=CONNECTIVITY, observations=CAPTIONS)
