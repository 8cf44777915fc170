"""Reads and writes the gaze paper's checkpoints: with saliency, without it, and saliency alone."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from hallu_jax.convert.conversion import Conversion, Export, Options, TorchCheckpoint
from hallu_jax.convert.encoder import encoder_rules
from hallu_jax.convert.encoder_config import encoder_config, transformers_config
from hallu_jax.convert.rules import Rule, Tensors, apply_rules, dense, reverse_rules, table
from hallu_jax.convert.state_dict import write_config, write_torch
from hallu_jax.convert.tokenizer import write_tokenizer
from hallu_jax.convert.usage import made_up_tokens, module_usage, outputs_of
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.gaze import (
    MIN_LENGTH,
    ClassifierConfig,
    GazeClassifier,
    Head,
    SaliencyConfig,
    SaliencyModel,
)

AUTHORS_LENGTH = 320
BERT_HEAD_WIDTH = 64

_WORDS = "embeddings.word_embeddings.weight"
UNUSED = (r".*embeddings\.(?:position_ids|token_type_ids)", r".*\.pooler\.dense\.(?:weight|bias)")


def recognises(names: Collection[str]) -> bool:
    prefixes = {name.partition(".")[0] for name in names}
    return bool(prefixes & {"tsm_layer", "bert_layer"}) or {"language_model", "cls_layer"} <= prefixes


def convert(source: TorchCheckpoint, options: Options) -> Conversion:
    if any(name.startswith("bert_layer.") for name in source.tensors):
        return _convert_saliency(source)
    return _convert_classifier(source, options)


def _convert_saliency(source: TorchCheckpoint) -> Conversion:
    encoder, notes = _encoder(source, "bert_layer.")
    config = _saliency_config(source.tensors, "", encoder)
    params, ledger = apply_rules(
        source.tensors, SaliencyModel(config), _saliency_rules("", ""), dropped=UNUSED
    )
    component = Component("saliency", config, params, source.tokenizer)
    return Conversion(ModelFolder("saliency", {"saliency": component}), ledger, notes)


def _convert_classifier(source: TorchCheckpoint, options: Options) -> Conversion:
    encoder, notes = _encoder(source, "language_model.")
    stated, saliency = source.config or {}, None  # Only an export's config has these keys.
    if any(name.startswith("tsm_layer.") for name in source.tensors):
        own = encoder_config(stated["saliency"]) if stated.get("saliency") else encoder
        saliency = _saliency_config(source.tensors, "tsm_layer.", own)
    if (head := stated.get("head", "flat" if saliency else "first_token")) not in get_args(Head):
        raise HalluError(f"the config's head must be one of {', '.join(get_args(Head))}, not {head}")
    if head == "flat":
        length = _shape(source.tensors, "cls_layer.weight")[-1] // encoder.width
    else:
        usual = stated.get("pair_length", min(AUTHORS_LENGTH, encoder.max_length))
        length = options.get("max_length", usual, int)
    config = ClassifierConfig(
        encoder=encoder,
        saliency=saliency,
        head=head,
        max_length=length,
        mark_overlap="overlap.weight" in source.tensors,
    )
    if not MIN_LENGTH <= length <= encoder.max_length:
        raise HalluError(
            f"the classifier would read {length} tokens, and needs {MIN_LENGTH} to {encoder.max_length}"
        )
    params, ledger = apply_rules(source.tensors, GazeClassifier(config), classifier_rules(), dropped=UNUSED)
    components = {"classifier": Component("gaze_classifier", config, params, source.tokenizer)}
    return Conversion(ModelFolder("claim_classifier", components), ledger, notes)


def obstacle(component: Component) -> str | None:
    parts = filter(None, [component.config, getattr(component.config, "saliency", None)])
    others = [part.encoder.family for part in parts if part.encoder.family != "bert"]
    return f"the authors' gaze models are built on BERT, and this one on {others[0]}" if others else None


def export(component: Component, folder: Path) -> Export:
    config, is_classifier = component.config, component.architecture == "gaze_classifier"
    layout = "the authors' gaze classifier" if is_classifier else "the authors' saliency model"
    rules = classifier_rules() if is_classifier else _saliency_rules("", "")
    tensors = reverse_rules(component.params, rules, layout)

    notes = []
    stacks = [name.removesuffix(_WORDS) for name in tensors if name.endswith(_WORDS)]
    for prefix in (prefix for prefix in stacks if f"{prefix}pooler.dense.bias" not in tensors):
        width = tensors[prefix + _WORDS].shape[1]
        tensors[f"{prefix}pooler.dense.weight"] = np.zeros((width, width), np.float32)
        tensors[f"{prefix}pooler.dense.bias"] = np.zeros(width, np.float32)
        notes.append(f"{prefix}pooler is zeros: the authors' class has it, and no output reads it.")
    write_torch(tensors, folder / "model.pt")
    write_config(exported_config(config), folder / "config.json")
    length = config.max_length if is_classifier else config.encoder.max_length
    write_tokenizer(component.tokenizer, config.encoder, length, folder)
    if is_classifier and (
        config.mark_overlap or config.head != ("flat" if config.saliency else "first_token")
    ):
        notes.append("The authors' code lacks its head or its overlap marks: run it with modeling.py.")

    example = made_up_tokens(config.encoder, length)
    example["input_ids"][:, -3:] = example["input_ids"][:, :3]  # So that the two texts overlap.
    outputs = outputs_of(component, example)
    usage = module_usage("gaze", example, outputs.logit if is_classifier else outputs.saliency)
    return Export(layout, notes=tuple(notes), usage=usage)


def exported_config(config: ClassifierConfig | SaliencyConfig) -> dict[str, Any]:
    """Returns the config.json that the modules of `convert.pytorch.gaze` are built from."""
    bert = transformers_config(config.encoder)
    del bert["model_type"]  # With it, transformers would take the folder for a plain BERT.
    if isinstance(config, SaliencyConfig):
        return bert | {"saliency_head_size": config.head_width}
    own = {"head": config.head, "pair_length": config.max_length, "mark_overlap": config.mark_overlap}
    return bert | own | {"saliency": config.saliency and exported_config(config.saliency)}


def classifier_rules() -> list[Rule]:
    return [
        *encoder_rules(r"language_model\.", "encoder"),
        *dense(r"language_model\.pooler\.dense", "pooler"),
        *_saliency_rules(r"tsm_layer\.", "saliency/"),
        *table("overlap", "overlap"),  # Not the authors'.
        *dense("cls_layer", "classifier"),
    ]


def _saliency_rules(source: str, target: str) -> list[Rule]:
    return [
        *encoder_rules(rf"{source}bert_layer\.", f"{target}encoder"),
        *dense(rf"{source}post\.ff_layer", f"{target}head_in"),
        *dense(rf"{source}post\.output_layer", f"{target}head_out"),
    ]


def _saliency_config(tensors: Tensors, prefix: str, encoder: EncoderConfig) -> SaliencyConfig:
    return SaliencyConfig(encoder=encoder, head_width=_shape(tensors, f"{prefix}post.ff_layer.weight")[0])


def _encoder(source: TorchCheckpoint, prefix: str) -> tuple[EncoderConfig, tuple[str, ...]]:
    """Returns the config of the BERT that both encoders are, and what had to be assumed of it."""
    notes = []
    if source.tokenizer is None:
        notes.append("The authors' checkpoints use --tokenizer google-bert/bert-base-uncased.")
    config = source.config
    if config is None:
        config = _config_from_shapes(source.tensors, prefix)
        notes.append(
            f"No config: the tensors give {config['num_hidden_layers']} layers of width "
            f"{config['hidden_size']}. Assumed, as in bert-base-uncased: {config['num_attention_heads']} "
            f"heads of {BERT_HEAD_WIDTH} units, exact GELU and a norm epsilon of 1e-12."
        )
    return encoder_config(config), tuple(notes)


def _config_from_shapes(tensors: Tensors, prefix: str) -> Mapping[str, Any]:
    def rows(name: str) -> int:
        return _shape(tensors, f"{prefix}{name}.weight")[0]

    width = rows("embeddings.LayerNorm")
    if width % BERT_HEAD_WIDTH:
        raise HalluError(
            f"the number of attention heads cannot be told from a width of {width}; "
            "pass the encoder's config.json with --config"
        )
    layers = (re.match(rf"{re.escape(prefix)}encoder\.layer\.(\d+)\.", name) for name in tensors)
    return {
        "hidden_size": width,
        "num_attention_heads": width // BERT_HEAD_WIDTH,
        "intermediate_size": rows("encoder.layer.0.intermediate.dense"),
        "num_hidden_layers": len({match[1] for match in layers if match}),
        "vocab_size": rows("embeddings.word_embeddings"),
        "max_position_embeddings": rows("embeddings.position_embeddings"),
        "type_vocab_size": rows("embeddings.token_type_embeddings"),
    }


def _shape(tensors: Tensors, name: str) -> tuple[int, ...]:
    if name not in tensors or not tensors[name].ndim:
        raise HalluError(f"the checkpoint looks like a gaze model but has no tensor {name}")
    return tensors[name].shape
