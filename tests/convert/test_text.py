import json

import jax
import numpy as np
import pytest

import hallu_jax
from hallu_jax.api import convert_model
from hallu_jax.claims.train import starting_point
from hallu_jax.cli.main import main
from hallu_jax.convert import encoder as encoder_tables
from hallu_jax.convert.sentence_transformers import read_sentence_head
from hallu_jax.errors import HalluError
from hallu_jax.inference.model import Model
from hallu_jax.models.encoder import Encoder
from hallu_jax.models.span_classifier import SpanClassifier, SpanClassifierConfig
from tests.convert.pytorch_models import build, publish, torch

pytestmark = pytest.mark.slow

NLI = {"id2label": {0: "contradiction", 1: "entailment", 2: "neutral"}}


@pytest.mark.parametrize(
    ("class_name", "settings", "head"),
    [
        ("BertForSequenceClassification", NLI, "logits"),
        ("BertForPreTraining", {}, "pooler"),
        ("BertForTokenClassification", {}, "logits"),
        ("RobertaForSequenceClassification", {"type_vocab_size": 1}, "logits"),
        ("RobertaForMaskedLM", {}, None),
        ("MPNetModel", {}, "pooler"),
        ("MPNetForSequenceClassification", {}, "logits"),
        ("DebertaV2ForSequenceClassification", NLI, "logits"),
        ("DebertaV2Model", {}, None),
        ("T5EncoderModel", {}, None),
        ("T5ForConditionalGeneration", {"feed_forward_proj": "gated-gelu"}, None),
        ("T5ForTokenClassification", {}, "logits"),
        ("DistilBertForMaskedLM", {}, None),
        ("DistilBertForSequenceClassification", NLI, "logits"),
        ("ElectraForPreTraining", {"embedding_size": 16}, None),
        ("ElectraForSequenceClassification", NLI, "logits"),
        ("ModernBertForMaskedLM", {}, None),
        ("ModernBertForSequenceClassification", {"classifier_pooling": "mean"}, "logits"),
        ("ModernBertForTokenClassification", {"classifier_bias": True}, "logits"),
        ("BartForConditionalGeneration", {}, None),
    ],
)
def test_every_layer_matches_pytorch(tmp_path, class_name, settings, head):
    differences = convert_model(publish(build(class_name, **settings), tmp_path)).verify()
    assert list(differences) == ["embeddings", "layer 0", "layer 1", *([head] if head else [])]
    assert max(differences.values()) < 2e-5


@pytest.mark.parametrize(
    ("class_name", "settings", "decoder"),
    [
        ("BartForSequenceClassification", {}, ["decoder embeddings", "decoder layer 0"]),
        ("T5ForSequenceClassification", {}, ["decoder"]),
        ("T5ForConditionalGeneration", {"answer_ids": "3,20"}, ["decoder"]),
    ],
)
def test_a_classifier_with_a_decoder_matches_pytorch(tmp_path, class_name, settings, decoder):
    differences = convert_model(publish(build(class_name), tmp_path), settings=settings).verify()
    assert list(differences) == ["embeddings", "layer 0", "layer 1", *decoder, "logits"]
    assert max(differences.values()) < 2e-5


@pytest.mark.parametrize("stem", ["ModernBert", "DistilBert", "Electra", "Bart", "T5"])
def test_a_classifier_starts_from_the_encoder_and_can_freeze_a_part_of_it(tmp_path, stem):
    start = starting_point(str(publish(build(f"{stem}ForSequenceClassification"), tmp_path)))
    encoder, params = Encoder(start.config.encoder), {"params": start.params["encoder"]}
    network = SpanClassifier(
        SpanClassifierConfig(encoder=start.config.encoder, max_length=32, frozen_layers=1)
    )
    assert jax.tree.map(np.shape, network.param_shapes()["encoder"]) == jax.tree.map(
        np.shape, params["params"]
    )

    @jax.jit
    def whole_and_resumed(batch):
        frozen = encoder.apply(params, batch, stop=1)[-1]
        return encoder.apply(params, batch)[-1], encoder.apply(params, batch, resume=(1, frozen))[-1]

    batch = {"input_ids": np.array([[5, 9, 12, 6]]), "attention_mask": np.ones((1, 4), int)}
    np.testing.assert_allclose(*whole_and_resumed(batch), atol=1e-6)


def test_modernbert_reads_a_long_context_in_chunks_as_pytorch_reads_it_whole(tmp_path):
    reference = build("ModernBertModel", max_position_embeddings=4096)
    model = Model(convert_model(publish(reference, tmp_path)).folder.components["encoder"])
    ids = np.random.default_rng(0).integers(1, 100, (1, 2100))
    with torch.no_grad():
        expected = reference(torch.tensor(ids[:, :2090])).last_hidden_state.numpy()
    hidden = model({"input_ids": ids, "attention_mask": [np.arange(2100) < 2090]}).hidden
    np.testing.assert_allclose(hidden[:, :2090], expected, atol=1e-4)


def test_the_command_lists_dropped_tensors_and_writes_a_folder_that_runs(tmp_path, capsys):
    reference = build("BertForPreTraining")
    source = publish(reference, tmp_path / "source")
    assert main(["convert", str(source), str(tmp_path / "model"), "--verify"]) == 0
    printed = capsys.readouterr().out
    assert "dropped: cls.seq_relationship.weight" in printed
    assert "Verified" in printed

    batch = {"input_ids": np.array([[5, 9, 12, 6]]), "attention_mask": np.ones((1, 4), int)}
    expected = reference.bert(torch.tensor(batch["input_ids"])).last_hidden_state.detach().numpy()
    np.testing.assert_allclose(hallu_jax.load_model(tmp_path / "model")(batch).hidden, expected, atol=1e-5)
    rounded = hallu_jax.load_model(tmp_path / "model", dtype="bfloat16")(batch).hidden
    assert rounded.dtype == np.float32
    assert 1e-5 < np.abs(rounded - expected).max() < 0.1
    with pytest.raises(HalluError, match="not a detector"):
        hallu_jax.load(tmp_path / "model")


def test_verify_fails_on_a_wrong_rule_and_writes_nothing(tmp_path, monkeypatch, capsys):
    source = publish(build("BertModel"), tmp_path / "source")
    dense = encoder_tables.dense
    swap = {"query": "key", "key": "query"}

    def swapped(source, target):
        layer, _, name = target.rpartition("/")
        return dense(source, f"{layer}/{swap[name]}" if name in swap else target)

    monkeypatch.setattr(encoder_tables, "dense", swapped)
    assert main(["convert", str(source), str(tmp_path / "model"), "--verify"]) == 1
    assert "layer 0 differs" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


def test_an_nli_checkpoint_becomes_a_detector(tmp_path):
    source = publish(build("BertForSequenceClassification", **NLI), tmp_path / "source")
    assert main(["convert", str(source), str(tmp_path / "model"), "--set", "threshold=0.25"]) == 0
    row = {"claim": "The ferry leaves at noon.", "context": "The museum is closed. The ferry leaves at nine."}
    (result,) = hallu_jax.load(tmp_path / "model").check([row])
    assert result.threshold == 0.25
    assert result.sentences[0].evidence[0].text == "The ferry leaves at nine."
    with pytest.raises(HalluError, match="treshold does not apply"):
        convert_model(source, settings={"treshold": "0.3"})


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ("cls_token", lambda states: states[0]),
        ("mean_tokens", lambda states: states.mean(0)),
        ("max_tokens", lambda states: states.max(0).values),
        ("mean_sqrt_len_tokens", lambda states: states.sum(0) / len(states) ** 0.5),
    ],
)
@pytest.mark.parametrize(
    ("class_name", "activation"), [("BertModel", "Tanh"), ("T5EncoderModel", "Identity")]
)
def test_sentence_transformers_stages(tmp_path, pooling, pool, class_name, activation):
    """BERT with a tanh stage is LaBSE's layout; T5 with a plain one, without bias, is GTR's."""
    reference = build(class_name)
    linear = torch.nn.Linear(16, 7, bias=activation == "Tanh")
    publish(reference, tmp_path)
    files = {
        "modules.json": [
            {"path": path, "type": f"sentence_transformers.models.{path[2:] or 'Transformer'}"}
            for path in ("", "1_Pooling", "2_Dense", "3_Normalize")
        ],
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": False, f"pooling_mode_{pooling}": True},
        "2_Dense/config.json": {
            "out_features": 7,
            "bias": linear.bias is not None,
            "activation_function": f"torch.nn.modules.activation.{activation}",
        },
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    torch.save(linear.state_dict(prefix="linear."), tmp_path / "2_Dense/pytorch_model.bin")

    with torch.no_grad():
        states = reference(torch.tensor([[5, 9, 12, 6]])).last_hidden_state[0]
        expected = getattr(torch.nn, activation)()(linear(pool(states)))
    model = Model(convert_model(tmp_path).folder.components["encoder"])
    padded = {"input_ids": [[5, 9, 12, 6, 0, 0]], "attention_mask": [[1, 1, 1, 1, 0, 0]]}
    np.testing.assert_allclose(model(padded).embedding[0], (expected / expected.norm()).numpy(), atol=1e-5)


@pytest.mark.parametrize(
    ("files", "length"),
    [
        (
            {"modules": [{"path": "", "type": "Transformer"}], "tokenizer_config": {"model_max_length": 64}},
            64,
        ),
        (
            {
                "modules": [{"path": "", "type": "Transformer"}],
                "tokenizer_config": {"model_max_length": 1e30},
            },
            None,
        ),
        ({"sentence_bert_config": {"max_seq_length": 32}, "tokenizer_config": {"model_max_length": 64}}, 32),
    ],
)
def test_a_sentence_encoder_keeps_its_length_limit(tmp_path, files, length):
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    assert read_sentence_head(tmp_path).length == length


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "albert"}, "albert is not supported"),
        ({"model_type": "mpnet"}, "tensors are those of BERT"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"hidden_act": "swish"}, "swish"),
    ],
)
def test_a_config_that_we_would_compute_wrongly_is_refused(tmp_path, change, message):
    config = publish(build("BertModel"), tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(HalluError, match=message):
        convert_model(tmp_path)
