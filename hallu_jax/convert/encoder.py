"""The transformers encoders: their configs and the rule tables of their tensors."""

from collections.abc import Mapping
from typing import Any

from hallu_jax.convert.rules import Rule, dense, norm, table
from hallu_jax.errors import HalluError
from hallu_jax.models.encoder_config import EncoderConfig, Family
from hallu_jax.models.layers import ACTIVATIONS, BlockConfig

FAMILIES: dict[str, Family] = {
    "bert": "bert",
    "roberta": "roberta",
    "xlm-roberta": "roberta",
    "mpnet": "mpnet",
    "deberta-v2": "deberta",
    "t5": "t5",
}

# Settings that would change the computation without changing a tensor: what we implement, and the default.
_ONE_DIRECTION = {"is_decoder": (False, False)}
_ABSOLUTE = {**_ONE_DIRECTION, "position_embedding_type": ("absolute", "absolute")}
_REQUIRED: dict[Family, dict[str, tuple[Any, Any]]] = {
    "bert": _ABSOLUTE,
    "roberta": _ABSOLUTE,
    "mpnet": {"relative_attention_num_buckets": (32, 32)},
    "t5": _ONE_DIRECTION,
    "deberta": {
        "relative_attention": (True, False),
        "share_att_key": (True, False),
        "position_biased_input": (False, True),
        "norm_rel_ebd": ("layer_norm", "none"),
    },
}


def encoder_config(config: Mapping[str, Any], family: Family = "bert") -> EncoderConfig:
    """From a transformers config.json, with that library's defaults for what it omits."""
    for key, (supported, default) in _REQUIRED[family].items():
        if config.get(key, default) != supported:
            raise HalluError(f"{family} is supported with {key}={supported}, not {config.get(key, default)}")
    try:
        encoder = _t5_config(config) if family == "t5" else _bert_like_config(config, family)
    except KeyError as error:
        raise HalluError(f"the config lacks {error}") from error
    if encoder.block.activation not in ACTIVATIONS:
        raise HalluError(f"the activation {encoder.block.activation} is not supported")
    if family != "t5" and encoder.width % encoder.block.heads:
        raise HalluError(f"the config's {encoder.block.heads} heads do not divide its width, {encoder.width}")
    return encoder


def _bert_like_config(config: Mapping[str, Any], family: Family) -> EncoderConfig:
    positions = config.get("max_position_embeddings", 512)
    buckets, max_distance = (32, 128) if family == "mpnet" else (0, 0)
    if family == "deberta":
        terms = config.get("pos_att_type") or []
        if sorted(terms.split("|") if isinstance(terms, str) else terms) != ["c2p", "p2c"]:
            raise HalluError(f"deberta is supported with pos_att_type c2p and p2c, not {terms}")
        buckets = config["position_buckets"]
        max_distance = max(config.get("max_relative_positions", -1), 0) or positions
    block = BlockConfig(
        width=config["hidden_size"],
        heads=config["num_attention_heads"],
        mlp_width=config["intermediate_size"],
        activation=config.get("hidden_act", "gelu"),
        epsilon=config.get("layer_norm_eps", 1e-7 if family == "deberta" else 1e-12),
        dropout=config.get("hidden_dropout_prob", 0.1),
        attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
    )
    return EncoderConfig(
        family=family,
        vocab_size=config["vocab_size"],
        layers=config["num_hidden_layers"],
        block=block,
        max_positions=positions,
        token_types=0
        if family == "mpnet"
        else config.get("type_vocab_size", 0 if family == "deberta" else 2),
        pad_id=config.get("pad_token_id", 1 if family in ("roberta", "mpnet") else 0) or 0,
        relative_buckets=buckets,
        relative_max_distance=max_distance,
    )


def _t5_config(config: Mapping[str, Any]) -> EncoderConfig:
    projection = config.get("feed_forward_proj", "relu")
    dropout = config.get("dropout_rate", 0.1)
    block = BlockConfig(
        width=config["d_model"],
        heads=config["num_heads"],
        mlp_width=config["d_ff"],
        activation="gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-"),
        epsilon=config.get("layer_norm_epsilon", 1e-6),
        dropout=dropout,
        attention_dropout=dropout,
    )
    return EncoderConfig(
        family="t5",
        vocab_size=config["vocab_size"],
        layers=config["num_layers"],
        block=block,
        max_positions=config.get("n_positions", 512),
        token_types=0,
        relative_buckets=config.get("relative_attention_num_buckets", 32),
        relative_max_distance=config.get("relative_attention_max_distance", 128),
        head_width=config["d_kv"],
        gated_mlp=projection.startswith("gated-"),
    )


def block_rules(source: str, target: str) -> list[Rule]:
    """One layer of BERT, RoBERTa, MPNet or DeBERTa. `source` may capture its index for `target`."""
    attention = rf"{source}\.attention"
    return [
        *dense(rf"{attention}\.(?:self\.query|self\.query_proj|attn\.q)", f"{target}/query"),
        *dense(rf"{attention}\.(?:self\.key|self\.key_proj|attn\.k)", f"{target}/key"),
        *dense(rf"{attention}\.(?:self\.value|self\.value_proj|attn\.v)", f"{target}/value"),
        *dense(rf"{attention}\.(?:output\.dense|attn\.o)", f"{target}/attention_out"),
        *norm(rf"{attention}\.(?:output\.)?LayerNorm", f"{target}/attention_norm"),
        *dense(rf"{source}\.intermediate\.dense", f"{target}/mlp_in"),
        *dense(rf"{source}\.output\.dense", f"{target}/mlp_out"),
        *norm(rf"{source}\.output\.LayerNorm", f"{target}/mlp_norm"),
    ]


def encoder_rules(source: str, target: str) -> list[Rule]:
    """A whole encoder. `source` is a pattern for the prefix with its dot, such as `bert\\.`, or empty."""
    embeddings = rf"{source}embeddings\."
    return [
        *table(f"{embeddings}word_embeddings", f"{target}/embeddings/words"),
        *table(f"{embeddings}position_embeddings", f"{target}/embeddings/positions"),
        *table(f"{embeddings}token_type_embeddings", f"{target}/embeddings/types"),
        *norm(f"{embeddings}LayerNorm", f"{target}/embeddings/norm"),
        *table(rf"{source}encoder\.(?:relative_attention_bias|rel_embeddings)", f"{target}/relative"),
        *norm(rf"{source}encoder\.LayerNorm", f"{target}/relative_norm"),
        *block_rules(rf"{source}encoder\.layer\.(\d+)", rf"{target}/layer_\1"),
    ]


def t5_encoder_rules(source: str, target: str) -> list[Rule]:
    """All but the word embeddings, which a checkpoint may store under several names."""
    block, layer = rf"{source}encoder\.block\.(\d+)\.layer", rf"{target}/layer_\1"
    attention, mlp = rf"{block}\.0\.SelfAttention", rf"{block}\.1\.DenseReluDense"
    return [
        *table(rf"{attention}\.relative_attention_bias", f"{target}/relative"),
        *dense(rf"{attention}\.q", f"{layer}/query"),
        *dense(rf"{attention}\.k", f"{layer}/key"),
        *dense(rf"{attention}\.v", f"{layer}/value"),
        *dense(rf"{attention}\.o", f"{layer}/attention_out"),
        *norm(rf"{block}\.0\.layer_norm", f"{layer}/attention_norm"),
        *dense(rf"{mlp}\.wi(?:_0)?", f"{layer}/mlp_in"),
        *dense(rf"{mlp}\.wi_1", f"{layer}/mlp_gate"),
        *dense(rf"{mlp}\.wo", f"{layer}/mlp_out"),
        *norm(rf"{block}\.1\.layer_norm", f"{layer}/mlp_norm"),
        *norm(rf"{source}encoder\.final_layer_norm", f"{target}/final_norm"),
    ]
