"""Exports as their users run them: from the folder and its README, with neither this package nor JAX."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hallu_jax.api import convert_model
from hallu_jax.convert.export import export_component, export_model
from hallu_jax.convert.usage import outputs_of
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder, load_model_folder, save_model_folder
from hallu_jax.models.gaze import ClassifierConfig, GazeClassifier, SaliencyConfig
from hallu_jax.models.span_classifier import SpanClassifier, SpanClassifierConfig, WordSaliencyConfig
from tests.convert.pytorch_models import build, publish, torch
from tests.tiny import randomised, tiny_component

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[1] / "fixtures"
GAZE = FIXTURES / "gaze_tiny"
# Runs each README as it stands, and then again on each of the folder's other examples.
PROGRAM = """
import json, os, pathlib, re, sys
sys.modules.update(dict.fromkeys(["hallu_jax", "jax", "flax"]))
sys.path.insert(0, "")
import transformers
results = {}
for folder in map(pathlib.Path, sys.argv[1:]):
    os.chdir(folder)
    sys.modules.pop("modeling", None)
    (code,) = re.findall("```python\\n(.*?)```", pathlib.Path("README.md").read_text(), re.DOTALL)
    for example in folder.glob("*.npz"):
        exec(code.replace("example.npz", example.name), scope := {})
        output, expected = scope["output"], scope["expected"]
        assert output.shape == expected.shape, example
        results[f"{folder.name}/{example.stem}"] = float((output - expected).abs().max())
    assert transformers.AutoTokenizer.from_pretrained(".")("the")["input_ids"]
print(json.dumps(results))
"""


def network_of(source, **settings):
    return next(iter(convert_model(source, settings=settings).folder.components.values()))


def stored(name):
    return next(iter(load_model_folder(FIXTURES / f"stored/model-v1-{name}").components.values()))


def random_network(network):
    return Component.of(network, randomised(network.param_shapes()), tiny_component().tokenizer)


def wide_reader(family, **settings):
    encoder = tiny_component(family, layers=2).config.encoder
    encoder = dataclasses.replace(encoder, token_types={"deberta": 0, "roberta": 1, "bert": 2}[family])
    return random_network(SpanClassifier(SpanClassifierConfig(encoder=encoder, max_length=64, **settings)))


def networks(scratch):
    """Yields a name, a network, and the output that its module gives if it has one."""
    deep, shallow = (tiny_component(layers=layers).config.encoder for layers in (2, 1))
    pooled = ClassifierConfig(
        encoder=deep, saliency=SaliencyConfig(encoder=shallow), max_length=32, mark_overlap=True
    )
    yield "flat", network_of(GAZE / "bert-base-uncased_tsm_True_fix_True.pt"), "logit"
    yield "first_token", network_of(GAZE / "bert-base-uncased_tsm_False_fix_False.pt"), "logit"
    yield "saliency", network_of(GAZE / "gaze_model/bert-base-uncased_gaze.pt"), "saliency"
    yield "pooled", random_network(GazeClassifier(pooled)), "logit"
    yield "airbert", network_of(FIXTURES / "airbert_tiny"), "logit"
    yield "motion", stored("airbert"), "logit"
    yield "speaker", stored("speaker"), "logits"
    yield "deberta", wide_reader("deberta", frozen_layers=1, saliency=WordSaliencyConfig()), "logits"
    yield "bert", wide_reader("bert"), "logits"
    yield "roberta", wide_reader("roberta", frozen_layers=1), "logits"
    for name, settings in {
        "MPNetModel": {},
        "BartModel": {},
        "BartForSequenceClassification": {},
        "ModernBertForTokenClassification": {},
        "T5ForTokenClassification": {"classifies": "sequence"},
        "T5ForConditionalGeneration": {"answer_ids": "3,20"},
    }.items():
        yield name, network_of(publish(build(name), scratch / name), **settings), None


def write_padded_example(network, output, folder):
    """Adds a second row that ends in padding."""
    example = dict(np.load(folder / "example.npz"))
    batch = {name: np.concatenate([each, each]) for name, each in example.items() if name != "output"}
    for name in batch.keys() & {"attention_mask", "text_mask", "region_mask"}:
        batch[name][1, -2:] = 0
    if "path_lengths" in batch:
        batch["path_lengths"][1] = 2
    np.savez(folder / "padded.npz", **batch, output=getattr(outputs_of(network, batch), output))


def test_every_kind_of_export_runs_from_its_readme_in_a_fresh_process(tmp_path):
    folders, examples = [], 0
    for name, network, output in networks(tmp_path / "sources"):
        export_component(network, tmp_path / name)
        folders.append(tmp_path / name)
        examples += 1 + bool(output)
        if output:
            write_padded_example(network, output, tmp_path / name)
    components = {"classifier": stored("span-classifier")}
    close_reader = build("DebertaV2ForSequenceClassification", num_labels=3)
    components["close_reader"] = network_of(publish(close_reader, tmp_path / "sources/close"))
    save_model_folder(ModelFolder("claim_one_pass", components), tmp_path / "default")
    for name in components:
        export_model(tmp_path / "default", tmp_path / name, component=name)
        folders.append(tmp_path / name)

    run = subprocess.run([sys.executable, "-c", PROGRAM, *folders], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    differences = json.loads(run.stdout.splitlines()[-1])
    assert len(differences) == examples + len(components)
    assert {name: each for name, each in differences.items() if not each < 1e-4} == {}


def test_the_airbert_module_gives_the_authors_scores(tmp_path):
    from hallu_jax.convert.pytorch.airbert import load

    export_component(network_of(FIXTURES / "airbert_tiny"), tmp_path / "out")
    golden = np.load(FIXTURES / "airbert_tiny/io.npz")
    names = ("input_ids", "token_type_ids", "text_mask", "region_features", "region_locations", "region_mask")
    with torch.no_grad():
        scores = load(tmp_path / "out")(**{name: torch.tensor(golden[name]) for name in names})
    np.testing.assert_allclose(scores, golden["score"], atol=1e-4, rtol=0)


def test_the_wide_reader_is_not_taken_for_another_network(tmp_path):
    export_component(wide_reader("bert"), tmp_path / "out")
    assert json.loads((tmp_path / "out/config.json").read_text())["format_version"] == 1
    with pytest.raises(HalluError, match="wide reader exported for PyTorch"):
        convert_model(tmp_path / "out")
