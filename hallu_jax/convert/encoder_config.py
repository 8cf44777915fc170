"""Turns a transformers config.json into an `EncoderConfig`, and back."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from hallu_jax.errors import HalluError
from hallu_jax.models.encoder_config import EncoderConfig, Family, RotaryConfig
from hallu_jax.models.layers import ACTIVATIONS, BlockConfig

Json = Mapping[str, Any]

# By `model_type`. The first of a family is the one that it is exported as.
FAMILIES: dict[str, Family] = {
    "bert": "bert",
    "roberta": "roberta",
    "xlm-roberta": "roberta",
    "mpnet": "mpnet",
    "deberta-v2": "deberta",
    "distilbert": "distilbert",
    "electra": "electra",
    "modernbert": "modernbert",
    "bart": "bart",
    "t5": "t5",
}

# Settings that we implement one value of: that value, and the default of transformers.
_ONE_DIRECTION = {"is_decoder": (False, False)}
_ABSOLUTE = {**_ONE_DIRECTION, "position_embedding_type": ("absolute", "absolute")}
_REQUIRED: dict[Family, dict[str, tuple[Any, Any]]] = {
    "bert": _ABSOLUTE,
    "roberta": _ABSOLUTE,
    "electra": _ABSOLUTE,
    "distilbert": {},
    "mpnet": {"relative_attention_num_buckets": (32, 32)},
    "t5": _ONE_DIRECTION,
    "bart": {**_ONE_DIRECTION, "scale_embedding": (False, False)},
    "modernbert": dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "is_causal"], (False, False)),
    "deberta": {
        "relative_attention": (True, False),
        "share_att_key": (True, False),
        "position_biased_input": (False, True),
        "norm_rel_ebd": ("layer_norm", "none"),
    },
}

# Our fields under BERT's keys, and then where a family's keys differ. None: the family has no such key.
_BLOCK_KEYS = {
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "mlp_width": "intermediate_size",
    "activation": "hidden_act",
    "epsilon": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_ENCODER_KEYS = {
    "vocab_size": "vocab_size",
    "layers": "num_hidden_layers",
    "max_positions": "max_position_embeddings",
    "token_types": "type_vocab_size",
    "pad_id": "pad_token_id",
}
_OWN_KEYS: dict[Family, dict[str, str | None]] = {
    "mpnet": {"token_types": None},
    "distilbert": {
        "width": "dim", "heads": "n_heads", "mlp_width": "hidden_dim", "layers": "n_layers",
        "activation": "activation", "epsilon": None, "dropout": "dropout",
        "attention_dropout": "attention_dropout", "token_types": None,
    },
    "modernbert": {
        "activation": "hidden_activation", "epsilon": "norm_eps", "dropout": "mlp_dropout",
        "attention_dropout": "attention_dropout", "token_types": None,
    },
    "bart": {
        "width": "d_model", "heads": "encoder_attention_heads", "mlp_width": "encoder_ffn_dim",
        "layers": "encoder_layers", "activation": "activation_function", "epsilon": None,
        "dropout": "dropout", "attention_dropout": "attention_dropout", "token_types": None,
    },
    "t5": {
        "width": "d_model", "heads": "num_heads", "mlp_width": "d_ff", "layers": "num_layers",
        "activation": "feed_forward_proj", "epsilon": "layer_norm_epsilon", "dropout": "dropout_rate",
        "attention_dropout": "dropout_rate", "max_positions": "n_positions", "token_types": None,
    },
}  # fmt: skip

# What transformers assumes where a config is silent: for BERT, and then where a family differs.
_DEFAULTS = {
    "activation": "gelu", "epsilon": 1e-12, "dropout": 0.1, "attention_dropout": 0.1, "max_positions": 512,
    "token_types": 2, "pad_id": 0,
}  # fmt: skip
_OWN_DEFAULTS: dict[Family, dict[str, Any]] = {
    "roberta": {"pad_id": 1},
    "mpnet": {"pad_id": 1, "token_types": 0},
    "deberta": {"epsilon": 1e-7, "token_types": 0},
    "distilbert": {"token_types": 0},
    "modernbert": {
        "epsilon": 1e-5, "dropout": 0.0, "attention_dropout": 0.0, "max_positions": 8192, "token_types": 0,
        "pad_id": 50283,
    },
    "bart": {"epsilon": 1e-5, "attention_dropout": 0.0, "max_positions": 1024, "token_types": 0, "pad_id": 1},
    "t5": {"activation": "relu", "epsilon": 1e-6, "token_types": 0},
}  # fmt: skip
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


def family_of(model_type: str) -> Family:
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        raise HalluError(f"the model type {model_type} is not supported; these are: {', '.join(FAMILIES)}")
    return FAMILIES[model_type]


def encoder_config(config: Json, family: Family = "bert") -> EncoderConfig:
    """Reads a transformers config.json, with that library's defaults for what it omits."""
    for key, (supported, default) in _REQUIRED[family].items():
        if config.get(key, default) != supported:
            raise HalluError(f"{family} is supported with {key}={supported}, not {config.get(key, default)}")
    try:
        encoder = _with_own_settings(_common_settings(config, family), config)
    except KeyError as error:
        raise HalluError(f"the config lacks {error}") from error
    checked_activation(encoder.block.activation)
    if family != "t5" and encoder.width % encoder.block.heads:
        raise HalluError(f"the config's {encoder.block.heads} heads do not divide its width, {encoder.width}")
    return encoder


def checked_activation(name: str) -> str:
    if name not in ACTIVATIONS:
        raise HalluError(f"the activation {name} is not supported")
    return name


def transformers_config(encoder: EncoderConfig) -> dict[str, Any]:
    """Returns the config.json that `encoder_config` reads as this one."""
    values = dataclasses.asdict(encoder.block) | vars(encoder)
    return {
        "model_type": next(name for name, family in FAMILIES.items() if family == encoder.family),
        **{key: values[field] for field, key in _keys(encoder.family).items() if key},
        **{key: supported for key, (supported, _) in _REQUIRED[encoder.family].items()},
        **_own_settings(encoder),
    }


def as_stored(encoder: EncoderConfig) -> EncoderConfig:
    """Returns the config as a config.json gives it back, without the sizes that its family never reads."""
    if encoder.family == "t5":
        head_width = encoder.head_width or encoder.width // encoder.block.heads
        return dataclasses.replace(encoder, head_width=head_width, token_types=0)
    if encoder.family in ("mpnet", "deberta"):
        return encoder
    return dataclasses.replace(encoder, relative_buckets=0, relative_max_distance=0)


def _keys(family: Family) -> dict[str, str | None]:
    return {**_BLOCK_KEYS, **_ENCODER_KEYS, **_OWN_KEYS.get(family, {})}


def _common_settings(config: Json, family: Family) -> EncoderConfig:
    values: dict[str, Any] = _DEFAULTS | _OWN_DEFAULTS.get(family, {})
    values |= {
        field: config[key]
        for field, key in _keys(family).items()
        if key and (key in config or field not in values)
    }
    block = BlockConfig(**{field: values.pop(field) for field in _BLOCK_KEYS})
    values["pad_id"] = values["pad_id"] or 0
    return EncoderConfig(family=family, block=block, **values)


def _with_own_settings(encoder: EncoderConfig, config: Json) -> EncoderConfig:
    own: dict[str, Any] = {}
    match encoder.family:
        case "mpnet":
            own = {"relative_buckets": 32, "relative_max_distance": 128}
        case "deberta":
            terms = config.get("pos_att_type") or []
            if sorted(terms.split("|") if isinstance(terms, str) else terms) != ["c2p", "p2c"]:
                raise HalluError(f"deberta is supported with pos_att_type c2p and p2c, not {terms}")
            distance = max(config.get("max_relative_positions", -1), 0) or encoder.max_positions
            own = {"relative_buckets": config["position_buckets"], "relative_max_distance": distance}
        case "electra" if (width := config.get("embedding_size", 128)) != encoder.width:
            own = {"embedding_width": width}
        case "modernbert":
            block = dataclasses.replace(encoder.block, pre_norm=True, gated=True, biases=False)
            own = {"block": block, "rotary": _rotary(config, encoder.layers)}
        case "bart":
            own = {"max_positions": encoder.max_positions + encoder.first_position}
        case "t5":
            projection = encoder.block.activation
            activation = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
            own = {
                "block": dataclasses.replace(encoder.block, activation=activation),
                "relative_buckets": config.get("relative_attention_num_buckets", 32),
                "relative_max_distance": config.get("relative_attention_max_distance", 128),
                "head_width": config["d_kv"],
                "gated_mlp": projection.startswith("gated-"),
            }
    return dataclasses.replace(encoder, **own)


def _own_settings(encoder: EncoderConfig) -> dict[str, Any]:
    match encoder.family:
        case "deberta":
            return {
                "pos_att_type": ["p2c", "c2p"],
                "position_buckets": encoder.relative_buckets,
                "max_relative_positions": encoder.relative_max_distance,
                "pooler_hidden_size": encoder.width,
            }
        case "electra":
            return {"embedding_size": encoder.embedding_width or encoder.width}
        case "modernbert" if rotary := encoder.rotary:
            return {
                "global_attn_every_n_layers": rotary.global_every,
                "local_attention": 2 * rotary.radius,
                "global_rope_theta": rotary.global_base,
                "local_rope_theta": rotary.local_base,
            }
        case "bart":
            return {"max_position_embeddings": encoder.max_length}
        case "t5":
            projection = "gated-" * encoder.gated_mlp + encoder.block.activation
            return {
                "feed_forward_proj": "gated-gelu" if projection == "gated-gelu_new" else projection,
                "relative_attention_num_buckets": encoder.relative_buckets,
                "relative_attention_max_distance": encoder.relative_max_distance,
                "d_kv": encoder.head_width or encoder.width // encoder.block.heads,
            }
    return {}


def _rotary(config: Json, layers: int) -> RotaryConfig:
    """Reads the rotary settings, which transformers 4 wrote as a period and 5 writes for each layer."""
    every = config.get("global_attn_every_n_layers", 3)
    if types := config.get("layer_types"):
        every = [*types[1:], _GLOBAL].index(_GLOBAL) + 1
        if types != [_LOCAL if index % every else _GLOBAL for index in range(layers)]:
            raise HalluError("modernbert is supported with global layers at even intervals from the first")
    given = config.get("rope_parameters") or {}
    by_type = [given.get(kind) or {} for kind in (_GLOBAL, _LOCAL)]
    if config.get("rope_scaling") or any(each.get("rope_type", "default") != "default" for each in by_type):
        raise HalluError("modernbert is supported without scaling of its rotary positions")
    base: Any = by_type[0].get("rope_theta", config.get("global_rope_theta", 160_000.0))
    return RotaryConfig(
        global_every=every,
        radius=config.get("local_attention", 128) // 2,
        global_base=base,
        local_base=by_type[1].get("rope_theta", config.get("local_rope_theta", 10_000.0)) or base,
    )
