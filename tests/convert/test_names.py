"""Models by any name, against a stand-in for the hub's client."""

import errno
import fnmatch
import json
import logging
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import errors

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import load_model_folder, save_model_folder
from hallu_jax.io.model_names import named_model, pretrained
from tests.convert.pytorch_models import build, publish
from tests.damage import zero_weights

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "fixtures/stored"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves `repositories/OWNER/NAME` as the client does, as links in its cache, and records each file."""
    served = SimpleNamespace(root=tmp_path / "repositories", files=[], revisions=[])

    def snapshot_download(name, *, revision, allow_patterns, ignore_patterns):
        served.revisions.append(revision)
        snapshot = tmp_path / f"models--{name.replace('/', '--')}/snapshots/0a1b"
        for file in (each for each in (served.root / name).rglob("*") if each.is_file()):
            relative = file.relative_to(served.root / name).as_posix()
            if (
                any(fnmatch.fnmatch(relative, each) for each in allow_patterns)
                and not (snapshot / relative).exists()
            ):
                (snapshot / relative).parent.mkdir(parents=True, exist_ok=True)
                (snapshot / relative).symlink_to(file)
                served.files.append(relative)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setenv("HALLU_JAX_CACHE", str(tmp_path / "cache"))
    return served


def nli(folder, **sizes):
    return publish(
        build("BertForSequenceClassification", id2label={0: "entailment", 1: "other"}, **sizes), folder
    )


def test_a_hub_checkpoint_is_a_detector_and_is_fetched_once(hub):
    nli(hub.root / "lab/nli")
    detector = hallu_jax.load("lab/nli@refs/pr/1")
    assert (detector.folder.kind, detector.folder.converted_from) == ("claim_nli", "lab/nli@refs/pr/1")
    assert set(hub.revisions) == {"refs/pr/1"}
    hub.revisions.clear()
    assert pretrained("lab/nli@refs/pr/1").config.labels == ("entailment", "other")
    assert hub.revisions == []


def test_a_peer_is_known_by_its_name_and_keeps_its_settings_in_the_cache(hub):
    publish(build("BertForTokenClassification"), hub.root / "lab/lettucedect-base-en-v1")
    for _ in range(2):
        folder = named_model("lab/lettucedect-base-en-v1")
        assert (folder.kind, folder.settings["supported_label"]) == ("claim_tokens", "LABEL_0")
        assert folder.settings["template"].startswith("Summarize")


def test_a_local_checkpoint_is_converted_again_only_when_it_changes(hub, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("hallu_jax"), "propagate", True)
    caplog.set_level(logging.INFO, "hallu_jax")
    source = nli(tmp_path / "mine")
    for name in (source, source / "model.safetensors"):
        (source / "results.json").write_text(str(name))
        assert hallu_jax.load(name).folder.kind == "claim_nli"
    assert sum("Converting" in record.getMessage() for record in set(caplog.records)) == 1
    nli(source, num_hidden_layers=1)
    assert pretrained(source).config.encoder.layers == 1
    assert len(list((tmp_path / "cache").rglob("manifest.json"))) == 1


def test_a_damaged_conversion_is_made_again(hub, tmp_path):
    source = nli(tmp_path / "mine")
    named_model(source)
    (manifest,) = (tmp_path / "cache").rglob("manifest.json")
    zero_weights(manifest.parent)
    with pytest.raises(HalluError, match="damaged"):
        load_model_folder(manifest.parent)
    assert named_model(source).kind == load_model_folder(manifest.parent).kind == "claim_nli"


def test_a_class_that_only_starts_like_factual_is_not_taken_for_supported(hub):
    labels = {0: "factual_error", 1: "no_error"}
    publish(build("BertForSequenceClassification", id2label=labels), hub.root / "lab/errors")
    with pytest.raises(HalluError, match="--set supported_label"):
        hallu_jax.load("lab/errors")


def test_a_checkpoint_in_the_home_folder_does_not_name_its_user(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(nli(tmp_path / "login")))
    assert named_model("~/model.safetensors").converted_from == "a local checkpoint"


def test_a_model_folder_on_the_hub_gives_its_score(hub):
    folder = Path(shutil.copytree(STORED / "model-v1-nli", hub.root / "lab/ours"))
    (folder / "training_log.txt").write_text("not needed")
    expected = json.loads((folder / "expected.json").read_text())
    (result,) = hallu_jax.load("lab/ours").check([expected["row"]])
    assert result.p_hallucinated == pytest.approx(expected["p_hallucinated"], abs=1e-4)
    assert "training_log.txt" not in hub.files


def test_a_model_folder_on_the_hub_imports_no_class(hub):
    manifest = Path(shutil.copytree(STORED / "model-v1-verbatim", hub.root / "lab/own")) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"kind": "their_module:Detector"}))
    with pytest.raises(HalluError, match="It was downloaded"):
        hallu_jax.load("lab/own")


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub):
    config = nli(hub.root / "lab/llama") / "config.json"
    config.write_text('{"model_type": "llama"}')
    with pytest.raises(HalluError, match="llama is not supported"):
        hallu_jax.load("lab/llama")
    assert "config.json" in hub.files
    assert "model.safetensors" not in hub.files


def test_a_navigation_check_without_a_model_fetches_nothing(hub, capsys):
    building = Path(__file__).parents[2] / "examples/building"
    scene = {"connectivity": building / "connectivity", "observations": building / "captions"}
    with pytest.raises(HalluError, match="'default' checks claims; name another with --model"):
        hallu_jax.load(**scene)
    assert hub.revisions == []


def test_a_classifier_without_a_supported_class_says_what_to_set(hub):
    publish(build("BertForTokenClassification", id2label={0: "O", 1: "PER"}), hub.root / "lab/ner")
    with pytest.raises(HalluError, match=r"classifier \(O, PER\), not a detector.*--set supported_label"):
        hallu_jax.load("lab/ner")


def http_error(kind):
    return kind("refused", response=SimpleNamespace(headers={}, request=None))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (http_error(errors.GatedRepoError), "lab/x is gated: accept its terms"),
        (http_error(errors.RevisionNotFoundError), "lab/x has no branch, tag or commit v2"),
        (http_error(errors.RepositoryNotFoundError), "neither a local path nor a repository"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left on device"),
        (errors.LocalEntryNotFoundError("offline"), "check the name and the network"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_failure_of_the_hub_has_its_own_message(tmp_path, monkeypatch, capsys, error, message):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(huggingface_hub, "snapshot_download", fail)
    assert main(["convert", "lab/x@v2", str(tmp_path / "model")]) == 2
    assert message in capsys.readouterr().err


def test_a_folder_has_a_card_and_no_path_of_its_makers(tmp_path):
    source = nli(tmp_path / "private-name/checkpoint-7")
    assert main(["convert", str(source), str(tmp_path / "private-name/model")]) == 0
    save_model_folder(load_model_folder(tmp_path / "private-name/model"), tmp_path / "private-name/copy")
    card = (tmp_path / "private-name/copy/README.md").read_text()
    assert huggingface_hub.ModelCard(card).data.library_name == "hallu-jax"
    assert "converted from `checkpoint-7`" in card
    assert "The threshold is 0.5 (not fitted" in card
    files = [file for file in (tmp_path / "private-name/copy").rglob("*") if file.is_file()]
    assert [file.name for file in files if b"private-name" in file.read_bytes()] == []
