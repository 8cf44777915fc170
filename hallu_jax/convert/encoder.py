"""Holds the rule tables of transformers' encoders, decoders and heads, for reading and for writing them."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from hallu_jax.convert.rules import Rule, dense, fused, norm, table
from hallu_jax.models.encoder_config import EncoderConfig, Family
from hallu_jax.models.text import TextConfig

# A block's layers, by our name and then by theirs.
_BERT_BLOCK = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "mlp_in": "intermediate.dense",
    "mlp_out": "output.dense",
    "mlp_norm": "output.LayerNorm",
}
_PROJECTIONS = ("query", "key", "value")
_BLOCKS: dict[Family, dict[str, str]] = {
    "mpnet": {
        **_BERT_BLOCK,
        **{name: f"attention.attn.{name[0]}" for name in _PROJECTIONS},
        "attention_out": "attention.attn.o",
        "attention_norm": "attention.LayerNorm",
    },
    "deberta": {**_BERT_BLOCK, **{name: f"attention.self.{name}_proj" for name in _PROJECTIONS}},
    "distilbert": {
        **{name: f"attention.{name[0]}_lin" for name in _PROJECTIONS},
        "attention_out": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "mlp_in": "ffn.lin1",
        "mlp_out": "ffn.lin2",
        "mlp_norm": "output_layer_norm",
    },
    "modernbert": {
        "attention_out": "attn.Wo",
        "attention_norm": "attn_norm",
        "mlp_out": "mlp.Wo",
        "mlp_norm": "mlp_norm",
    },
    "bart": {
        **{name: f"self_attn.{name[0]}_proj" for name in _PROJECTIONS},
        "attention_out": "self_attn.out_proj",
        "attention_norm": "self_attn_layer_norm",
        **{f"cross_{name}": f"encoder_attn.{name[0]}_proj" for name in _PROJECTIONS},
        "cross_attention_out": "encoder_attn.out_proj",
        "cross_norm": "encoder_attn_layer_norm",
        "mlp_in": "fc1",
        "mlp_out": "fc2",
        "mlp_norm": "final_layer_norm",
    },
}


def block_rules(source: str, target: str, names: Mapping[str, str] = _BERT_BLOCK) -> list[Rule]:
    """Returns one layer's rules. Here `source` is its name, and may capture its index for `target`."""
    return [
        rule
        for ours, theirs in names.items()
        for rule in (norm if ours.endswith("norm") else dense)(
            source + f".{theirs}".replace(".", r"\."), f"{target}/{ours}"
        )
    ]


def encoder_rules(source: str, target: str, family: Family = "bert") -> list[Rule]:
    """Returns the rules of a whole encoder, in any family that has no decoder."""
    if family == "modernbert":
        return _modernbert_rules(source, target)
    embeddings, names = rf"{source}embeddings\.", _BLOCKS.get(family, _BERT_BLOCK)
    stack = source + ("transformer" if family == "distilbert" else "encoder")
    relative = "rel_embeddings" if family == "deberta" else "relative_attention_bias"
    return [
        *table(f"{embeddings}word_embeddings", f"{target}/embeddings/words"),
        *table(f"{embeddings}position_embeddings", f"{target}/embeddings/positions"),
        *table(f"{embeddings}token_type_embeddings", f"{target}/embeddings/types"),
        *norm(f"{embeddings}LayerNorm", f"{target}/embeddings/norm"),
        *dense(f"{source}embeddings_project", f"{target}/embeddings/projection"),
        *table(rf"{stack}\.{relative}", f"{target}/relative"),
        *norm(rf"{stack}\.LayerNorm", f"{target}/relative_norm"),
        *block_rules(rf"{stack}\.layer\.(\d+)", rf"{target}/layer_\1", names),
    ]


def _modernbert_rules(source: str, target: str) -> list[Rule]:
    block, layer = rf"{source}layers\.(\d+)", rf"{target}/layer_\1"
    return [
        *table(rf"{source}embeddings\.tok_embeddings", f"{target}/embeddings/words"),
        *norm(rf"{source}embeddings\.norm", f"{target}/embeddings/norm"),
        *fused(rf"{block}\.attn\.Wqkv", [f"{layer}/{name}" for name in _PROJECTIONS]),
        *fused(rf"{block}\.mlp\.Wi", [f"{layer}/mlp_in", f"{layer}/mlp_gate"]),
        *block_rules(block, layer, _BLOCKS["modernbert"]),
        *norm(f"{source}final_norm", f"{target}/final_norm"),
    ]


def bart_rules(source: str, words: str) -> list[Rule]:
    """Returns the rules of both stacks. `words` is the checkpoint's name for their shared embeddings."""
    rules = table(source + words, "encoder/embeddings/words")
    for stack, embeddings in (("encoder", "encoder/embeddings"), ("decoder", "decoder")):
        rules += table(rf"{source}{stack}\.embed_positions", f"{embeddings}/positions")
        rules += norm(rf"{source}{stack}\.layernorm_embedding", f"{embeddings}/norm")
        rules += block_rules(rf"{source}{stack}\.layers\.(\d+)", rf"{stack}/layer_\1", _BLOCKS["bart"])
    return rules


def t5_rules(source: str, target: str, config: EncoderConfig, *, decoder: bool = False) -> list[Rule]:
    """Returns one stack's rules, without the word embeddings, which may be stored under several names."""
    stack, mlp = source + ("decoder" if decoder else "encoder"), f"layer.{1 + decoder}"
    names = {
        **{name: f"layer.0.SelfAttention.{name[0]}" for name in _PROJECTIONS},
        "attention_out": "layer.0.SelfAttention.o",
        "attention_norm": "layer.0.layer_norm",
        "mlp_in": f"{mlp}.DenseReluDense.{'wi_0' if config.gated_mlp else 'wi'}",
        "mlp_gate": f"{mlp}.DenseReluDense.wi_1",
        "mlp_out": f"{mlp}.DenseReluDense.wo",
        "mlp_norm": f"{mlp}.layer_norm",
    }
    if decoder:
        names |= {f"cross_{name}": f"layer.1.EncDecAttention.{name[0]}" for name in (*_PROJECTIONS, "out")}
        names |= {"cross_norm": "layer.1.layer_norm"}
    return [
        *table(rf"{stack}\.block\.0\.layer\.0\.SelfAttention\.relative_attention_bias", f"{target}/relative"),
        *block_rules(rf"{stack}\.block\.(\d+)", rf"{target}/layer_\1", names),
        *norm(rf"{stack}\.final_layer_norm", f"{target}/final_norm"),
    ]


class Layout(NamedTuple):
    """The names that transformers gives the parts of a family's sequence classifier."""

    stem: str  # Of its classes' names.
    prefix: str  # Of the network under the head.
    pooler: str
    classifier: str
    activation: str  # The pooler's, unless the config names one under `activation_key`.
    activation_key: str | None = None


_TWO_LAYERS = ("classifier.dense", "classifier.out_proj")
_AFTER_A_DECODER = ("classification_head.dense", "classification_head.out_proj")
LAYOUTS: dict[Family, Layout] = {
    "bert": Layout("Bert", "bert.", "bert.pooler.dense", "classifier", "tanh"),
    "roberta": Layout("Roberta", "roberta.", *_TWO_LAYERS, "tanh"),
    "mpnet": Layout("MPNet", "mpnet.", *_TWO_LAYERS, "tanh"),
    "deberta": Layout("DebertaV2", "deberta.", "pooler.dense", "classifier", "gelu", "pooler_hidden_act"),
    "distilbert": Layout("DistilBert", "distilbert.", "pre_classifier", "classifier", "relu"),
    "electra": Layout("Electra", "electra.", *_TWO_LAYERS, "gelu"),
    "modernbert": Layout("ModernBert", "model.", "head.dense", "classifier", "gelu", "classifier_activation"),
    "bart": Layout("Bart", "model.", *_AFTER_A_DECODER, "tanh"),
    "t5": Layout("T5", "transformer.", *_AFTER_A_DECODER, "tanh"),
}

Task = Literal["Model", "ForSequenceClassification", "ForTokenClassification", "ForConditionalGeneration"]


class Names(NamedTuple):
    """The names that one checkpoint gives its parts. Those that it lacks are empty."""

    prefix: str = ""
    pooler: str = ""
    classifier: str = ""
    words: str = "shared"  # After the prefix, in BART and T5.


def task_of(config: TextConfig) -> Task:
    """Returns the end of the name of the transformers class that computes the network's outputs.

    A linear layer straight on the first token, as in HHEM, is a token classifier read at position 0.
    """
    if config.decoder and config.decoder.answer_ids:
        return "ForConditionalGeneration"
    if not config.labels:
        return "Model"
    by_token = config.summary == "tokens" or not config.pooler
    return "ForTokenClassification" if by_token else "ForSequenceClassification"


def text_rules(config: TextConfig, names: Names) -> list[Rule]:
    encoder, source = config.encoder, re.escape(names.prefix)
    if encoder.family == "t5":
        rules = [
            *table(source + re.escape(names.words), "encoder/t5/words"),
            *t5_rules(source, "encoder/t5", encoder),
            *t5_rules(source, "decoder/t5", encoder, decoder=True),
            *table("lm_head", "outputs"),
        ]
    elif encoder.family == "bart":
        rules = bart_rules(source, re.escape(names.words))
    else:
        rules = encoder_rules(source, "encoder", encoder.family)
    for name, target in ((names.pooler, "pooler"), (names.classifier, "classifier")):
        rules += dense(re.escape(name), target) if name else []
    return [*rules, *norm(r"head\.norm", "pooler_norm"), *dense(r"stage_(\d+)\.linear", r"stage_\1")]
