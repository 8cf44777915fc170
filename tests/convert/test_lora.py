"""Adapters that the real PEFT saves, against PEFT's own unmerged outputs."""

import json
import shutil

import numpy as np
import pytest

from hallu_jax.api import convert_model
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.inference.model import Model
from hallu_jax.io.model_names import pretrained
from tests.convert.pytorch_models import build, publish, torch, transformers
from tests.convert.test_names import hub  # noqa: F401

peft = pytest.importorskip("peft")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

IDS = np.array([[5, *range(9, 30), 6]])
BATCH = {"input_ids": IDS, "attention_mask": np.ones_like(IDS)}
BERT = "BertForSequenceClassification"


def tuned(base, class_name=BERT, *, classes=2, vocabulary=None, **options):
    """Returns an adapter on the folder `base`, whose trainable weights have all moved."""
    torch.manual_seed(0)
    model_class = getattr(transformers, class_name)
    model = model_class.from_pretrained(base, num_labels=classes, ignore_mismatched_sizes=True)
    if vocabulary:
        model.resize_token_embeddings(vocabulary, mean_resizing=False)
    task = "TOKEN_CLS" if "Token" in class_name else "SEQ_CLS"
    model = peft.get_peft_model(model, peft.LoraConfig(task_type=task, r=2, lora_alpha=6, **options))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model.eval()


def assert_agrees(component, model):
    with torch.no_grad():
        expected = model(input_ids=torch.tensor(IDS)).logits
    np.testing.assert_allclose(Model(component)(BATCH).logits, expected, atol=1e-4)


def network_of(source):
    return next(iter(convert_model(source).folder.components.values()))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return publish(build(BERT, num_hidden_layers=1), tmp_path_factory.mktemp("base"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_rslora": True, "rank_pattern": {"value": 5}, "alpha_pattern": {r"layer\.0.*query": 1}},
        {"use_dora": True, "target_modules": ["key", "word_embeddings"]},
        {"target_modules": "all-linear", "lora_bias": True},
        {"bias": "all", "modules_to_save": ["pooler", "LayerNorm"]},
        {"vocabulary": 160, "classes": 3},
    ],
    ids=lambda options: "-".join(options),
)
def test_an_adapter_is_merged_into_the_base_that_it_names(tmp_path, base, options):
    model = tuned(base, **options)
    model.save_pretrained(tmp_path)
    network = network_of(tmp_path)
    assert_agrees(network, model)
    assert network.tokenizer is not None


@pytest.mark.parametrize(
    ("published", "class_name", "targets"),
    [
        ("BertModel", BERT, ["query"]),
        ("RobertaForMaskedLM", "RobertaForTokenClassification", ["value"]),
        ("ModernBertForMaskedLM", "ModernBertForSequenceClassification", ["Wqkv", "Wi"]),
    ],
)
def test_the_base_may_have_another_head_or_none(tmp_path, published, class_name, targets):
    model = tuned(publish(build(published), tmp_path / "base"), class_name, target_modules=targets)
    model.save_pretrained(tmp_path / "adapter", safe_serialization=False)
    assert_agrees(network_of(tmp_path / "adapter"), model)


def test_an_adapter_beside_its_base_is_merged_and_the_cache_follows_both(tmp_path, base, monkeypatch):
    monkeypatch.setenv("HALLU_JAX_CACHE", str(tmp_path / "cache"))
    folder = shutil.copytree(base, tmp_path / "model")
    pretrained(folder)
    model = tuned(folder)
    for destination in (folder, tmp_path / "adapter"):
        model.save_pretrained(destination)
    assert_agrees(pretrained(folder), model)
    assert main(["convert", str(folder / "model.safetensors"), str(tmp_path / "out"), "--verify"]) == 0
    assert_agrees(pretrained(tmp_path / "out"), model)

    for file in folder.glob("adapter_*"):
        file.unlink()
    assert pretrained(tmp_path / "adapter").config.encoder.layers == 1
    publish(build(BERT), folder)
    assert pretrained(tmp_path / "adapter").config.encoder.layers == 2


def test_an_adapter_and_its_base_come_from_the_hub(hub, base):  # noqa: F811
    shutil.copytree(base, hub.root / "lab/base")
    model = tuned(base)
    model.save_pretrained(hub.root / "lab/tuned", safe_serialization=False)
    config = hub.root / "lab/tuned/adapter_config.json"
    named = {"base_model_name_or_path": "lab/base", "revision": "v2"}
    config.write_text(json.dumps(json.loads(config.read_text()) | named))
    assert_agrees(pretrained("lab/tuned"), model)
    assert hub.revisions[-1] == "v2"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (peft.IA3Config(task_type="SEQ_CLS"), "adapter of type IA3"),
        (peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2), "of type PROMPT_TUNING"),
        (peft.LoraConfig(r=2, init_lora_weights="pissa"), "with init_lora_weights=pissa"),
        (peft.LoraConfig(trainable_token_indices=[1]), "with trainable_token_indices"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_are_refused_by_name(tmp_path, base, config, message):
    folder = shutil.copytree(base, tmp_path / "model")
    peft.get_peft_model(getattr(transformers, BERT).from_pretrained(base), config).save_pretrained(folder)
    with pytest.raises(HalluError, match=message):
        convert_model(folder)


def test_a_pooler_that_was_never_saved_is_named(tmp_path):
    base = publish(build("DebertaV2Model"), tmp_path / "base")
    tuned(base, "DebertaV2ForSequenceClassification").save_pretrained(tmp_path / "adapter")
    with pytest.raises(HalluError, match="pooler is in neither"):
        convert_model(tmp_path / "adapter")


def test_an_adapter_that_lacks_a_part_or_has_the_wrong_base_is_explained(tmp_path, base):
    copy = shutil.copytree(base, tmp_path / "base")
    model = tuned(copy)
    model.save_pretrained(tmp_path / "adapter")
    torch.save(model.state_dict(), tmp_path / "whole.pt")
    with pytest.raises(HalluError, match="LoRA layers without their settings"):
        convert_model(tmp_path / "whole.pt")
    publish(build(BERT, hidden_size=8), copy)
    with pytest.raises(HalluError, match=r"query does not fit the base model.*\[16, 16\], not \[8, 8\]"):
        convert_model(tmp_path / "adapter")
    shutil.rmtree(copy)
    with pytest.raises(HalluError, match=r"base model of the adapter.*no file or folder"):
        convert_model(tmp_path / "adapter")
    (tmp_path / "adapter/adapter_config.json").unlink()
    with pytest.raises(HalluError, match=r"adapter_config\.json"):
        convert_model(tmp_path / "adapter")
