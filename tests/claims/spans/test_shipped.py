"""The default is built from a recipe once, and is then mapped from the cache."""

import json
import shutil

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from safetensors.numpy import save_file

from hallu_jax.claims.spans import shipped
from hallu_jax.convert.export import export_component
from hallu_jax.models.encoder import STACK, stacked
from tests.claims.spans.networks import tiny_folder
from tests.tiny import tiny_component

KERNEL = "encoder/layer_1/query/kernel"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Returns a folder with a recipe over one tiny encoder, and each reader's expected parameters."""
    path = tmp_path_factory.mktemp("weights")
    reader = tiny_component("deberta", labels=("entailment", "other"), layers=2, max_positions=64)
    export_component(reader, path / "encoder")
    classifier = tiny_folder(layer={"intercept": 0, "weights": {}}).component("classifier")
    wide, close = (flatten_dict(each.params, sep="/") for each in (classifier, reader))
    heads = {name: np.float16(each) for name, each in wide.items() if not name.startswith("encoder/")}
    encoder = {name: each for name, each in close.items() if name.startswith("encoder/")}
    expected = {"classifier": encoder | heads, "close_reader": close}
    for seed, (name, trained) in enumerate({"classifier": heads, "close_reader": {}}.items()):
        down = np.random.default_rng(seed).integers(-2, 3, (len(close[KERNEL]), 2)).astype(np.float16)
        up = down.T.copy()
        save_file(trained | {f"adapters/{KERNEL}/down": down, f"adapters/{KERNEL}/up": up}, path / name)
        expected[name] = expected[name] | {KERNEL: close[KERNEL] + down @ up}
    recipe = json.loads((shipped.WEIGHTS / "recipe.json").read_bytes())
    recipe |= dict.fromkeys(("encoder", "close_reader"), str(path / "encoder"))
    recipe |= {"network": {"max_length": 64, "frozen_layers": 1, "asides": True}}
    (path / "recipe.json").write_text(json.dumps(recipe | {"adapters": {name: name for name in expected}}))
    return path, expected


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HALLU_JAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def assert_is(folder, expected):
    found = {name: flatten_dict(each.params, sep="/") for name, each in folder.components.items()}
    jax.tree.map(np.testing.assert_array_equal, found, expected)


def test_each_reader_has_its_adapter_and_the_second_start_converts_nothing(source, cache, monkeypatch):
    assert_is(shipped.shipped_folder(source[0]), source[1])
    monkeypatch.delattr(shipped, "convert_checkpoint")
    assert_is(shipped.shipped_folder(source[0]), source[1])


def test_scoring_copies_no_layer_unless_one_was_changed(source, cache):
    reader = shipped.shipped_folder(source[0]).component("close_reader")
    encoder, config = reader.params["encoder"], reader.config.encoder
    kernels = stacked(encoder, config)[STACK]["mlp_in"]["kernel"]
    assert np.shares_memory(kernels, encoder["layer_1"]["mlp_in"]["kernel"])
    assert jax.device_put(kernels).unsafe_buffer_pointer() == kernels.ctypes.data
    swapped = encoder | {"layer_0": encoder["layer_1"], "layer_1": encoder["layer_0"]}
    np.testing.assert_array_equal(stacked(swapped, config)[STACK]["mlp_in"]["kernel"], kernels[::-1])


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-1] + b"\x01", lambda _: b""])
@pytest.mark.parametrize("file", ["encoder.stack.query.kernel.npy", "reader.json"])
def test_a_damaged_cache_is_made_again(source, cache, damage, file):
    shipped.shipped_folder(source[0])
    (path,) = cache.glob(f"*/*/close_reader/{file}")
    path.write_bytes(damage(path.read_bytes()))
    assert_is(shipped.shipped_folder(source[0]), source[1])


def test_another_adapter_is_not_served_from_the_cache(source, cache, tmp_path):
    shipped.shipped_folder(source[0])
    weights = shutil.copytree(source[0], tmp_path / "weights")
    save_file({KERNEL: np.ones_like(source[1]["close_reader"][KERNEL])}, weights / "close_reader")
    params = shipped.shipped_folder(weights).component("close_reader").params
    assert (flatten_dict(params, sep="/")[KERNEL] == 1).all()
