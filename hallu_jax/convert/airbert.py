"""Reads and writes a checkpoint of Airbert, or of HEAR, which fine-tunes it."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hallu_jax.convert.conversion import Conversion, Export, Options, TorchCheckpoint
from hallu_jax.convert.encoder import block_rules
from hallu_jax.convert.encoder_config import encoder_config, transformers_config
from hallu_jax.convert.rules import Rule, apply_rules, dense, norm, reverse_rules, table
from hallu_jax.convert.state_dict import write_config, write_torch
from hallu_jax.convert.tokenizer import write_tokenizer
from hallu_jax.convert.usage import made_up_tokens, module_usage, outputs_of
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.airbert import FULL_SIZE, LOCATION_SIZE, STEP, Airbert, AirbertConfig
from hallu_jax.models.layers import ACTIVATIONS, BlockConfig

# The kind of model folder for each role. They share one architecture, but only the first one's score
# says whether a word is hallucinated: HEAR's type classifier says whether an error is intrinsic.
KINDS = {"detector": "navigation_airbert", "type": "airbert_type_classifier", "pretrained": "airbert"}

_WORDS, _TIED = "bert.embeddings.word_embeddings.weight", "cls.predictions.decoder.weight"
_REGION_DECODER = "cls.imagePredictions.decoder.weight"
# A head and two layers that the authors build but never call, a copy of the word embeddings, and a buffer.
_UNUSED = (r"cls\.bi_seq_relationship\..*", r".*\.biOutput\.q_dense[12]\..*", _TIED, r".*\.position_ids")
# Switches in the authors' config that change the computation without changing a tensor.
_REQUIRED = {"with_coattention": True, "in_batch_pairs": False}
_SIZES = (
    "v_hidden_size", "v_num_attention_heads", "v_intermediate_size", "v_num_hidden_layers", "v_feature_size",
    "bi_hidden_size", "bi_num_attention_heads",
)  # fmt: skip
_STREAM_KEYS = (
    "hidden_size", "num_attention_heads", "intermediate_size", "num_hidden_layers", "hidden_act",
    "hidden_dropout_prob", "attention_probs_dropout_prob",
)  # fmt: skip


def recognises(names: Collection[str]) -> bool:
    return any(name.startswith(("bert.v_embeddings.", "bert.encoder.c_layer.")) for name in names)


def convert(source: TorchCheckpoint, options: Options) -> Conversion:
    role = options.get("role", "detector", str, KINDS)
    config = FULL_SIZE if source.config is None else airbert_config(source.config)
    if _REGION_DECODER in source.tensors:
        config = dataclasses.replace(
            config, region_targets=len(np.atleast_1d(source.tensors[_REGION_DECODER]))
        )
    dropped = _UNUSED if config.region_targets else (*_UNUSED, r"cls\..*")  # One head alone is of no use.
    new = ["score/.*"] if role == "pretrained" else []
    try:
        params, ledger = apply_rules(
            source.tensors, Airbert(config), airbert_rules(), dropped=dropped, new=new
        )
    except HalluError as error:
        if source.config is not None:
            raise
        raise HalluError(
            "there is no config.json beside the checkpoint, and it does not fit the published full-size "
            f"config ({str(error).splitlines()[1].strip()}); pass its own with --config"
        ) from error

    notes = []
    if source.config is None:
        notes.append(
            "No config file: the published full-size config was assumed. Every shape fits it, but shapes "
            "do not tell the numbers of heads or the co-attention schedule; pass --config if they differ."
        )
    components = {"airbert": Component("airbert", config, params, source.tokenizer)}
    return Conversion(ModelFolder(KINDS[role], components), ledger, tuple(notes))


def export(component: Component, folder: Path) -> Export:
    config, layout = component.config, "the authors' Airbert"
    tensors = reverse_rules(component.params, airbert_rules(), layout)
    write_torch(
        tensors | ({_TIED: tensors[_WORDS]} if config.region_targets else {}), folder / "pytorch_model.bin"
    )
    write_config(authors_config(config), folder / "config.json")
    write_tokenizer(component.tokenizer, config.text, config.text.max_length, folder)
    notes = [
        "The `q_dense` layers and `cls.bi_seq_relationship`, which the authors never call, are left out."
    ]
    if config.motion_size:
        notes.append("The authors' code would ignore its motion features: run it with modeling.py.")

    rng, example = np.random.default_rng(0), made_up_tokens(config.text)
    example["text_mask"], example["region_mask"] = example.pop("attention_mask"), np.ones((1, 6), np.int64)
    example["region_features"] = rng.random((1, 6, config.feature_size), np.float32)
    example["region_locations"] = rng.random((1, 6, LOCATION_SIZE + config.motion_size), np.float32)
    example["region_locations"][..., STEP] = np.arange(6) // 3
    usage = module_usage("airbert", example, outputs_of(component, example).logit)
    return Export(layout, notes=tuple(notes), usage=usage)


def authors_config(config: AirbertConfig) -> dict[str, Any]:
    """Returns the JSON that `airbert_config` reads as this config."""
    text = transformers_config(config.text)
    vision = transformers_config(
        dataclasses.replace(config.text, block=config.vision, layers=config.vision_layers)
    )
    return {
        **{
            key: text[key]
            for key in (*_STREAM_KEYS, "vocab_size", "max_position_embeddings", "type_vocab_size")
        },
        **{f"v_{key}": vision[key] for key in _STREAM_KEYS},
        "v_feature_size": config.feature_size,
        "bi_hidden_size": config.co_width,
        "bi_num_attention_heads": config.co_heads,
        "t_biattention_id": [layers for layers, _ in config.schedule],
        "v_biattention_id": [layers for _, layers in config.schedule],
        "fusion_method": config.fusion,
        **({"motion_size": config.motion_size} if config.motion_size else {}),
        **({"v_target_size": config.region_targets} if config.region_targets else {}),
    }


def airbert_config(config: Mapping[str, Any]) -> AirbertConfig:
    """Reads the authors' JSON. It must state heads and schedule, whose defaults are not Airbert's."""
    for key, supported in _REQUIRED.items():
        if config.get(key, supported) != supported:
            raise HalluError(f"Airbert is supported with {key}={supported}, not {config[key]}")
    try:
        _check_numbers(config)
        vision = BlockConfig(
            width=config["v_hidden_size"],
            heads=config["v_num_attention_heads"],
            mlp_width=config["v_intermediate_size"],
            activation=config.get("v_hidden_act", "gelu"),
            dropout=config.get("v_hidden_dropout_prob", 0.1),
            attention_dropout=config.get("v_attention_probs_dropout_prob", 0.1),
        )
        fusion = config.get("fusion_method", "mul")
        if vision.activation not in ACTIVATIONS or fusion not in ("mul", "sum"):
            raise ValueError(f"v_hidden_act {vision.activation} with fusion_method {fusion} is not supported")
        if len(config["t_biattention_id"]) != len(config["v_biattention_id"]):
            raise ValueError("t_biattention_id and v_biattention_id differ in length")
        return AirbertConfig(
            text=encoder_config({**config, "layer_norm_eps": 1e-12}),  # Fixed in the authors' code.
            vision=vision,
            vision_layers=config["v_num_hidden_layers"],
            schedule=tuple(zip(config["t_biattention_id"], config["v_biattention_id"], strict=True)),
            co_width=config["bi_hidden_size"],
            co_heads=config["bi_num_attention_heads"],
            feature_size=config["v_feature_size"],
            motion_size=config.get("motion_size", 0),
            fusion=fusion,
        )
    except KeyError as error:
        raise HalluError(f"the config lacks {error}; pass Airbert's own with --config") from error
    except (TypeError, ValueError) as error:
        raise HalluError(f"the config is not valid for Airbert: {error}") from error


def _check_numbers(config: Mapping[str, Any]) -> None:
    numbers = [(key, config[key]) for key in _SIZES] + [("motion_size", config.get("motion_size", 0))]
    numbers += [(key, layer) for key in ("t_biattention_id", "v_biattention_id") for layer in config[key]]
    for key, number in numbers:
        if type(number) is not int or number < 0:
            raise ValueError(f"{key} has {number!r} where a whole number belongs")


def airbert_rules() -> list[Rule]:
    words, regions = r"bert\.embeddings\.", r"bert\.v_embeddings\."
    return [
        *table(f"{words}word_embeddings", "embeddings/words"),
        *table(f"{words}position_embeddings", "embeddings/positions"),
        *table(f"{words}token_type_embeddings", "embeddings/types"),
        *norm(f"{words}LayerNorm", "embeddings/norm"),
        *dense(f"{regions}image_embeddings", "region_embeddings/features"),
        *dense(f"{regions}image_location_embeddings", "region_embeddings/box"),
        *dense(f"{regions}image_orientation_embeddings", "region_embeddings/orientation"),
        *dense(f"{regions}image_next_orientation_embeddings", "region_embeddings/next_orientation"),
        *dense(f"{regions}image_motion_embeddings", "region_embeddings/motion"),  # Not the authors'.
        *table(f"{regions}image_sequence_embeddings", "region_embeddings/steps"),
        *norm(f"{regions}LayerNorm", "region_embeddings/norm"),
        *block_rules(r"bert\.encoder\.layer\.(\d+)", r"layer_\1"),
        *block_rules(r"bert\.encoder\.v_layer\.(\d+)", r"vision_layer_\1"),
        *_co_attention_rules("vision", prefix="v", own=1, other=2),
        *_co_attention_rules("text", prefix="t", own=2, other=1),
        *dense(r"bert\.t_pooler\.dense", "text_pooler"),
        *dense(r"bert\.v_pooler\.dense", "vision_pooler"),
        *dense("vil_logit", "score"),
        *dense(r"cls\.predictions\.transform\.dense", "word_head/transform"),
        *norm(r"cls\.predictions\.transform\.LayerNorm", "word_head/norm"),
        Rule(r"cls\.predictions\.bias", "word_head/bias"),
        *dense(r"cls\.imagePredictions\.transform\.dense", "region_head/transform"),
        *norm(r"cls\.imagePredictions\.transform\.LayerNorm", "region_head/norm"),
        *dense(r"cls\.imagePredictions\.decoder", "region_head/decoder"),
    ]


def _co_attention_rules(stream: str, *, prefix: str, own: int, other: int) -> list[Rule]:
    """Returns a co-attention layer's rules.

    The authors number a projection by the stream it reads; a `Block` owns those it attends with.
    """
    source, target = r"bert\.encoder\.c_layer\.(\d+)", rf"co_{stream}_\1"
    return [
        *dense(rf"{source}\.biattention\.query{own}", f"{target}/query"),
        *dense(rf"{source}\.biattention\.key{other}", f"{target}/key"),
        *dense(rf"{source}\.biattention\.value{other}", f"{target}/value"),
        *dense(rf"{source}\.biOutput\.dense{own}", f"{target}/attention_out"),
        *norm(rf"{source}\.biOutput\.LayerNorm{own}", f"{target}/attention_norm"),
        *dense(rf"{source}\.{prefix}_intermediate\.dense", f"{target}/mlp_in"),
        *dense(rf"{source}\.{prefix}_output\.dense", f"{target}/mlp_out"),
        *norm(rf"{source}\.{prefix}_output\.LayerNorm", f"{target}/mlp_norm"),
    ]
