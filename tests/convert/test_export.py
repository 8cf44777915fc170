import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from hallu_jax.api import convert_model
from hallu_jax.cli.main import main
from hallu_jax.convert.export import export_component
from hallu_jax.convert.state_dict import find_checkpoint, read_tensors
from hallu_jax.errors import HalluError
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import Component, ModelFolder, load_model_folder, save_model_folder
from hallu_jax.models.span_classifier import SpanClassifier, SpanClassifierConfig
from hallu_jax.models.text import Stage, TextModel
from tests.convert.pytorch_models import build, publish, torch, transformers
from tests.tiny import randomised, tiny_component

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[1] / "fixtures"
IDS = torch.tensor([[5, *range(9, 40), 6]])


def network_of(conversion):
    return next(iter(conversion.folder.components.values()))


@pytest.mark.parametrize(
    ("class_name", "sizes", "settings"),
    [
        ("BertModel", {}, {}),
        ("RobertaForSequenceClassification", {"type_vocab_size": 1}, {}),
        ("MPNetForTokenClassification", {}, {}),
        ("DebertaV2ForSequenceClassification", {"pooler_hidden_act": "tanh", "num_labels": 1}, {}),
        ("DistilBertForSequenceClassification", {}, {}),
        ("ElectraForTokenClassification", {}, {}),
        ("ModernBertForSequenceClassification", {"classifier_pooling": "mean", "local_rope_theta": 9.0}, {}),
        ("BartForSequenceClassification", {}, {}),
        ("T5EncoderModel", {}, {}),
        ("T5ForTokenClassification", {"feed_forward_proj": "gated-gelu"}, {"classifies": "sequence"}),
        ("T5ForConditionalGeneration", {"tie_word_embeddings": False}, {"answer_ids": "3,20"}),
    ],
)
def test_transformers_loads_an_export_and_gives_the_originals_outputs(tmp_path, class_name, sizes, settings):
    original = build(class_name, **sizes)
    inputs = {"input_ids": IDS}
    if "answer_ids" in settings:
        original.lm_head.weight = torch.nn.Parameter(original.lm_head.weight.flip(0))
        inputs["decoder_input_ids"] = torch.tensor([[0]])
    source = publish(original, tmp_path / "source")
    export = export_component(network_of(convert_model(source, settings=settings)), tmp_path / "out")
    assert export.settings == settings

    loaded, report = type(original).from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(report.values())
    assert loaded.config.architectures == [class_name]
    with torch.no_grad():
        np.testing.assert_allclose(loaded(**inputs)[0], original(**inputs)[0], atol=1e-6)


def test_the_command_exports_a_tokenizer_and_classes_that_transformers_uses_as_we_do(tmp_path, capsys):
    network = tiny_component(labels=["entailment", "other"])
    save_model_folder(ModelFolder("encoder", {"encoder": network}), tmp_path / "model")
    assert main(["export", str(tmp_path / "model"), str(tmp_path / "out")]) == 0
    assert "BertForSequenceClassification" in capsys.readouterr().out

    pairs = ["The ferry leaves at nine.", "A bridge."], ["It is noon.", "No."]
    batch = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")(
        *pairs, padding=True, return_tensors="pt"
    )
    ours = network.tokenizer.encode(pairs[0][0], pairs[1][0])
    assert (batch["input_ids"][0].tolist(), batch["token_type_ids"][0].tolist()) == (ours.ids, ours.type_ids)
    loaded = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "out")
    assert loaded.config.id2label == {0: "entailment", 1: "other"}
    np.testing.assert_allclose(loaded(**batch).logits.detach(), Model(network)(batch).logits, atol=1e-5)


def test_a_sentence_encoder_keeps_its_stages(tmp_path):
    start = tiny_component()
    stages = (Stage("dense", 7, True, "tanh"), Stage("normalize"))
    config = dataclasses.replace(start.config, pooling=("cls", "mean"), stages=stages, sentence_length=32)
    params = randomised(TextModel(config).param_shapes())
    export_component(Component("text", config, params, start.tokenizer), tmp_path / "out")
    again = network_of(convert_model(tmp_path / "out"))
    assert (again.config.pooling, again.config.stages, again.config.sentence_length) == (
        ("cls", "mean"),
        stages,
        32,
    )
    np.testing.assert_array_equal(again.params["stage_0"]["kernel"], params["stage_0"]["kernel"])


@pytest.mark.parametrize(
    "name",
    [
        "airbert_tiny/model.safetensors",
        "gaze_tiny/bert-base-uncased_tsm_True_fix_True.pt",
        "gaze_tiny/bert-base-uncased_tsm_False_fix_False.pt",
        "gaze_tiny/gaze_model/bert-base-uncased_gaze.pt",
    ],
)
def test_the_authors_checkpoints_come_back(tmp_path, name):
    conversion = convert_model(FIXTURES / name)
    export_component(network_of(conversion), tmp_path / "out")
    theirs, ours = read_tensors(FIXTURES / name), read_tensors(find_checkpoint(tmp_path / "out"))
    for used in conversion.ledger.used:
        np.testing.assert_array_equal(ours[used], theirs[used], strict=True)
    if "gaze" in name:  # Their loader is strict.
        assert ours.keys() == {key for key in theirs if not key.endswith("position_ids")}
    else:
        written, given = (
            json.loads(path.read_text())
            for path in (tmp_path / "out/config.json", (FIXTURES / name).with_name("config.json"))
        )
        assert {key: written[key] for key in given.keys() & written.keys()}.items() <= given.items()
        assert given.keys() - written.keys() == {"initializer_range", "v_initializer_range"}


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("support", [], "would lack the network evidence_0, a logistic layer; --component"),
        ("support", ["--component", "nli"], "no component 'nli'; --component exports one of: classifier, ev"),
        ("verbatim", [], "no network"),
        ("one-pass", ["--component", "tagger"], "no layout for a network of type tagger"),
    ],
)
def test_parts_that_pytorch_lacks_are_named(tmp_path, capsys, model, options, message):
    assert main(["export", str(FIXTURES / f"stored/model-v1-{model}"), str(tmp_path / "out"), *options]) == 2
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("model", ["airbert", "one-pass", "t5"])
def test_a_refusal_suggests_only_components_that_export(tmp_path, capsys, model):
    command = ["export", str(FIXTURES / f"stored/model-v1-{model}")]
    assert main([*command, str(tmp_path / "whole")]) == 2
    suggested = capsys.readouterr().err.partition("one of:")[2].replace(",", " ").split()
    assert suggested == ["airbert"] * (model == "airbert")
    for name in suggested:
        assert main([*command, str(tmp_path / name), "--component", name]) == 0


def test_a_setting_that_the_layout_cannot_hold_is_named(tmp_path):
    network = tiny_component("deberta")
    network = dataclasses.replace(
        network, config=dataclasses.replace(network.config, pooling=("mean", "cls"), labels=("a",))
    )
    network = dataclasses.replace(network, params=randomised(TextModel(network.config).param_shapes()))
    with pytest.raises(HalluError, match=r"cannot express: pooling=\('mean', 'cls'\)"):
        export_component(network, tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_a_span_classifier_on_another_family_gives_up_its_encoder(tmp_path, capsys):
    start = tiny_component("electra")
    network = SpanClassifier(SpanClassifierConfig(encoder=start.config.encoder, max_length=64))
    component = Component.of(network, randomised(network.param_shapes()), start.tokenizer)
    save_model_folder(ModelFolder("claim_one_pass", {"classifier": component}), tmp_path / "model")
    command = ["export", str(tmp_path / "model"), str(tmp_path / "out")]
    assert main(command) == 2
    assert "place for electra; --component exports one of: classifier.encoder" in capsys.readouterr().err

    assert main([*command, "--component", "classifier.encoder"]) == 0
    words = transformers.AutoModel.from_pretrained(tmp_path / "out").get_input_embeddings().weight.detach()
    stored = load_model_folder(tmp_path / "model").component("classifier").params
    np.testing.assert_array_equal(words, stored["encoder"]["embeddings"]["words"]["embedding"])
    assert main([*command, "--component", "classifier.encoder"]) == 2
    assert "already exists" in capsys.readouterr().err
