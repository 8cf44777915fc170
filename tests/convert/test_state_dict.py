import argparse
import logging
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from hallu_jax.convert.checkpoint import convert_checkpoint
from hallu_jax.errors import HalluError
from tests.convert.pytorch_models import build, publish, torch


@pytest.fixture(scope="module")
def model():
    return build("BertModel")


@pytest.fixture(scope="module")
def published(model, tmp_path_factory):
    return publish(model, tmp_path_factory.mktemp("published"))


def converted(source, published):
    return convert_checkpoint(source, config=published / "config.json").folder.components["encoder"].params


def old_names(state):
    return {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace(
            "LayerNorm.bias", "LayerNorm.beta"
        ): tensor
        for name, tensor in state.items()
    }


CONTAINERS = {
    "bare": lambda state: state,
    "data parallel": lambda state: {f"module.{name}": tensor for name, tensor in state.items()},
    "gamma and beta": old_names,
    "nested": lambda state: {"speaker": {"epoch": 3, "state_dict": state}},
    "beside a run's state": lambda state: {
        "model_state_dict": state,
        "ema": {name: tensor * 2 for name, tensor in state.items()},
        "optimizer": {"state": {0: {"exp_avg": torch.zeros(3)}}},
        "args": argparse.Namespace(rate=0.1),
        "best": np.float64(0.5),
    },
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("zipped", [True, False])
def test_containers_give_the_same_parameters(tmp_path, model, published, container, zipped):
    content = CONTAINERS[container](model.state_dict())
    torch.save(content, tmp_path / "best_val", _use_new_zipfile_serialization=zipped)
    jax.tree.map(
        np.testing.assert_array_equal, converted(tmp_path, published), converted(published, published)
    )


def test_shards_are_joined_and_a_missing_one_is_named(tmp_path, model, published):
    publish(model, tmp_path, max_shard_size="10KB")
    jax.tree.map(
        np.testing.assert_array_equal, converted(tmp_path, published), converted(published, published)
    )
    shard = sorted(tmp_path.glob("*.safetensors"))[1]
    shard.unlink()
    with pytest.raises(HalluError, match=shard.name):
        convert_checkpoint(tmp_path)


@pytest.mark.parametrize("name", ["weights.pt", "weights.safetensors"])
def test_mixed_precision_is_widened_exactly(tmp_path, model, published, name):
    import safetensors.torch

    types = [torch.bfloat16, torch.float16, torch.float32]
    state = {key: value.to(types[i % 3]) for i, (key, value) in enumerate(model.state_dict().items())}
    (torch.save if name.endswith(".pt") else safetensors.torch.save_file)(state, tmp_path / name)
    params = converted(tmp_path / name, published)
    assert {leaf.dtype for leaf in jax.tree.leaves(params)} == {np.dtype("float32")}
    np.testing.assert_array_equal(
        params["encoder"]["embeddings"]["words"]["embedding"],
        state["embeddings.word_embeddings.weight"].float(),
    )


def test_all_mismatches_are_reported_together(tmp_path, model, published):
    state = dict(model.state_dict())
    del state["encoder.layer.1.output.dense.bias"]
    state["encoder.layer.0.output.dense.bias"] = torch.zeros(3)
    state["pooler.dense.bias"] = torch.full((16,), torch.nan)
    state["adapter.weight"] = torch.zeros(2)
    torch.save(state, tmp_path / "broken.bin")
    with pytest.raises(HalluError, match="4 mismatches") as raised:
        converted(tmp_path / "broken.bin", published)
    for named in (
        "layer_1/mlp_out/bias",
        "encoder.layer.0.output.dense.bias",
        "not finite",
        "adapter.weight",
    ):
        assert named in str(raised.value)


def test_a_pickle_that_would_run_code_is_refused(tmp_path, model):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"state_dict": model.state_dict(), "extra": Touch()}, tmp_path / "model.pt")
    with pytest.raises(HalluError, match="weights alone"):
        convert_checkpoint(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


def test_a_cut_file_and_an_ambiguous_folder_are_explained(tmp_path, model):
    for name in ("a.pt", "b.pt"):
        torch.save(model.state_dict(), tmp_path / name)
    with pytest.raises(HalluError, match=r"name one: a\.pt, b\.pt"):
        convert_checkpoint(tmp_path)
    (tmp_path / "a.pt").write_bytes((tmp_path / "a.pt").read_bytes()[:900])
    with pytest.raises(HalluError, match="damaged"):
        convert_checkpoint(tmp_path / "a.pt")
    with pytest.raises(HalluError, match="no file or folder"):
        convert_checkpoint(tmp_path / "c.pt")


def test_safetensors_convert_without_importing_pytorch(tmp_path, published):
    program = (
        "import sys; sys.modules['torch'] = None; from hallu_jax.cli.main import main; "
        "sys.exit(main(sys.argv[1:]))"
    )
    subprocess.run([sys.executable, "-c", program, "convert", published, tmp_path / "model"], check=True)
    assert (tmp_path / "model" / "manifest.json").is_file()


def test_no_weight_file_in_a_folder_is_ignored_in_silence(tmp_path, model, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("hallu_jax"), "propagate", True)
    publish(model, tmp_path, max_shard_size="10KB")
    (tmp_path / "other").mkdir()
    for name in ("optimizer.pt", "rng_state_0.pth", "pytorch_model.bin", "other/adapter_model.bin"):
        torch.save(model.state_dict(), tmp_path / name)
    convert_checkpoint(tmp_path)
    assert caplog.messages[-1].endswith("with it: other/adapter_model.bin, pytorch_model.bin")
    torch.save(model.state_dict(), tmp_path / "best.pt")
    with pytest.raises(HalluError, match=r"name one: model\.safetensors\.index\.json, best\.pt$"):
        convert_checkpoint(tmp_path)


def test_two_wrapped_models_are_not_mixed(tmp_path):
    state = build("BertForSequenceClassification").state_dict()
    torch.save(
        {f"{w}.{name}": each for w in ("ema", "model") for name, each in state.items()}, tmp_path / "a"
    )
    with pytest.raises(HalluError, match=r"several models, under ema\. and model\."):
        convert_checkpoint(tmp_path)
