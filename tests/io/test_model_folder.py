import json
import shutil

import jax
import numpy as np
import pytest

import hallu_jax
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import (
    ModelFolder,
    Threshold,
    check_destination,
    load_model_folder,
    save_model_folder,
)
from tests.damage import zero_weights
from tests.tiny import tiny_component

FOLDER = ModelFolder(
    "encoder",
    {"main": tiny_component(labels="ab"), "other": tiny_component("deberta", seed=1)},
    {"aggregation": "max"},
    Threshold(0.3, "made up"),
)
NLI_SETTINGS = {
    "premise": "document",
    "supported_label": "entailment",
    "evidence": {"method": "lexical", "encoders": []},
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "saved"
    save_model_folder(FOLDER, path)
    return path


def test_a_moved_folder_loads_whole(saved, tmp_path):
    loaded = load_model_folder(shutil.copytree(saved, tmp_path / "moved"))
    assert (loaded.kind, loaded.settings, loaded.threshold) == (
        FOLDER.kind,
        FOLDER.settings,
        FOLDER.threshold,
    )
    assert list(loaded.components) == ["main", "other"]
    for name, component in FOLDER.components.items():
        assert loaded.components[name].config == component.config
        assert loaded.components[name].tokenizer.get_vocab() == component.tokenizer.get_vocab()
        jax.tree.map(np.testing.assert_array_equal, loaded.components[name].params, component.params)


def test_a_folder_holds_no_path_of_its_maker(saved):
    assert not [p for p in saved.rglob("*") if p.is_file() and saved.parent.name.encode() in p.read_bytes()]


def test_a_component_is_picked_by_name(saved):
    assert hallu_jax.load_model(saved).config.labels == ("a", "b")
    assert hallu_jax.load_model(saved, component="other").config.encoder.family == "deberta"
    with pytest.raises(HalluError, match="main, other"):
        hallu_jax.load_model(saved, component="third")


def test_only_a_model_folder_is_ever_replaced(tmp_path):
    bare = ModelFolder("claim_verbatim", {})
    (tmp_path / "notes.txt").write_text("keep")
    with pytest.raises(HalluError, match="already exists"):
        save_model_folder(bare, tmp_path, replace=True)
    save_model_folder(ModelFolder("first", {}), tmp_path / "model")
    with pytest.raises(HalluError, match="already exists"):
        save_model_folder(bare, tmp_path / "model")
    save_model_folder(bare, tmp_path / "model", replace=True)
    assert load_model_folder(tmp_path / "model").kind == "claim_verbatim"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "notes.txt"]


def test_a_later_host_refuses_to_write_a_folder(saved, tmp_path, monkeypatch):
    folder = load_model_folder(saved)
    monkeypatch.setattr(jax, "process_index", lambda: 1)
    with pytest.raises(HalluError, match="only host 0"):
        save_model_folder(folder, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_replacing_keeps_what_the_user_added_and_nothing_of_the_old_model(saved, tmp_path):
    model = shutil.copytree(saved, tmp_path / "model")
    (model / "adapter.safetensors").touch()
    (model / "results").mkdir()
    (model / "results/manifest.json").write_text("mine")
    save_model_folder(ModelFolder("second", {}), model, replace=True)
    assert sorted(path.name for path in model.iterdir()) == ["README.md", "manifest.json", "results"]
    assert "`second`" in (model / "README.md").read_text()

    (model / "README.md").write_text("Trained on my data.")
    for kind in ("third", "fourth"):
        save_model_folder(ModelFolder(kind, {}), model, replace=True)
        assert load_model_folder(model).kind == kind
        assert (model / "README.md").read_text() == "Trained on my data."
        assert (model / "results/manifest.json").read_text() == "mine"


def test_replacing_keeps_a_link_as_a_link(saved, tmp_path):
    model = shutil.copytree(saved, tmp_path / "model")
    (model / "data").symlink_to(tmp_path / "unmounted")
    save_model_folder(ModelFolder("second", {}), model, replace=True)
    assert (model / "data").readlink() == tmp_path / "unmounted"


def _edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def _cut_weights(folder):
    largest = max((path for path in folder.glob("main/params/**/d/*")), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no model folder"),
        (lambda folder: (folder / "manifest.json").unlink(), "not a model folder"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "damaged"),
        (lambda folder: _edit(folder / "manifest.json", format_version=2), "upgrade"),
        (lambda folder: _edit(folder / "main/config.json", labels=["a"]), "do not fit"),
        (lambda folder: shutil.rmtree(folder / "main/params"), "damaged"),
        (lambda folder: (folder / "main/tokenizer.json").unlink(), "damaged"),
        (_cut_weights, "damaged"),
        (lambda folder: zero_weights(folder / "main"), "main do not match their checksum"),
    ],
)
def test_damage_gives_one_clear_line(saved, tmp_path, damage, message):
    folder = shutil.copytree(saved, tmp_path / "copy")
    damage(folder)
    with pytest.raises(HalluError, match=message) as raised:
        load_model_folder(folder)
    assert "\n" not in str(raised.value)


def test_paths_as_people_give_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "disk").mkdir()
    (tmp_path / "model").symlink_to(tmp_path / "disk")
    save_model_folder(ModelFolder("claim_verbatim", {}), "~/model")
    assert load_model_folder(tmp_path / "disk").kind == hallu_jax.load("~/model").folder.kind
    with pytest.raises(HalluError, match=r"did you mean .*model\?"):
        hallu_jax.load(tmp_path)
    with pytest.raises(HalluError, match="not a writable folder"):
        check_destination(tmp_path / "disk/manifest.json/model")


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("claim_nli", {}, r"folder /.* is damaged .*required"),
        ("claim_nli", NLI_SETTINGS, "lacks the component 'classifier'"),
        ("claim_verbatim", {"aggregation": "min"}, "max or mean"),
    ],
)
def test_a_wrongly_edited_manifest_is_explained(tmp_path, kind, settings, message):
    save_model_folder(ModelFolder(kind, {}, settings), tmp_path)
    with pytest.raises(HalluError, match=message):
        hallu_jax.load(tmp_path)


def test_a_setting_of_the_wrong_type_is_explained(tmp_path):
    components = {"classifier": tiny_component(labels=("entailment", "neutral"))}
    save_model_folder(ModelFolder("claim_nli", components, {"supported_label": 3}), tmp_path)
    with pytest.raises(HalluError, match="is damaged"):
        hallu_jax.load(tmp_path)
