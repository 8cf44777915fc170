"""Reads and writes the checkpoint of the authors' T5 speaker."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hallu_jax.convert.conversion import Conversion, Export, Options, TorchCheckpoint
from hallu_jax.convert.encoder import t5_rules
from hallu_jax.convert.encoder_config import encoder_config, transformers_config
from hallu_jax.convert.rules import Rule, Tensors, apply_rules, dense, reverse_rules, table
from hallu_jax.convert.state_dict import write_config, write_torch
from hallu_jax.convert.tokenizer import write_tokenizer
from hallu_jax.convert.usage import made_up_tokens, module_usage, outputs_of
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.speaker import Speaker, SpeakerConfig, StepsConfig

T5_SMALL = {"vocab_size": 32_128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_heads": 8}
_WORDS = "transformer.shared.weight"
_TIED = r"transformer\.(?:(?:en|de)coder\.embed_tokens|lm_head)\.weight"
_SECOND_ENCODER = r"encoder\..*"  # The authors build it and never call it.


def recognises(names: Collection[str]) -> bool:
    return "attention_layer.linear_in.weight" in names


def convert(source: TorchCheckpoint, options: Options) -> Conversion:
    tensors = source.tensors
    if any(name.startswith("action_transform.") for name in tensors):
        raise HalluError("this speaker encodes actions with a second Transformer, which is not supported")
    for name in (_WORDS, "lstm.weight_ih_l0", "lstm.weight_hh_l0"):
        if np.ndim(tensors.get(name, 0)) != 2:
            raise HalluError(f"the speaker's checkpoint has no matrix {name}")
    for name, tensor in tensors.items():
        if re.fullmatch(_TIED, name) and not np.array_equal(tensor, tensors[_WORDS]):
            raise HalluError(f"{name} differs from {_WORDS}; only a speaker that ties them is supported")

    angle_size = options.get("angle_size", 128, int)
    config = _config(source.config or T5_SMALL, tensors, angle_size)
    params, ledger = apply_rules(tensors, Speaker(config), _rules(config), dropped=(_TIED, _SECOND_ENCODER))
    notes = () if source.config else ("No config file: t5-small's widths and heads were assumed.",)
    components = {"speaker": Component("speaker", config, params, source.tokenizer)}
    return Conversion(ModelFolder("navigation_speaker", components), ledger, notes)


def export(component: Component, folder: Path) -> Export:
    config, layout = component.config, "the authors' speaker"
    tensors = reverse_rules(component.params, _rules(config), layout)
    for name in ("encoder.embed_tokens", "decoder.embed_tokens", "lm_head"):
        tensors[f"transformer.{name}.weight"] = tensors[_WORDS]
    write_torch(
        tensors,
        folder / "best_val_unseen_bleu",
        lambda state: {"speaker_model": {"epoch": 0, "state_dict": state}},
    )
    steps, t5 = config.steps, transformers_config(config.text)
    del t5["model_type"]  # With it, transformers would take the folder for a plain T5.
    t5 |= {"num_layers": config.encoder_layers, "num_decoder_layers": config.text.layers}
    t5 |= {"decoder_start_token_id": config.text.pad_id, "eos_token_id": config.end_id}
    sizes = {"view_size": steps.view_size, "motion_size": steps.motion_size, "lstm_size": steps.lstm_width}
    write_config(t5 | sizes | {"masked_steps": steps.masked}, folder / "config.json")
    write_tokenizer(component.tokenizer, config.text, None, folder)

    notes = ["The optimizer's state and the second encoder, which the authors never call, are left out."]
    if steps.motion_size:
        notes.append("The authors' code lacks its motion features: run it with modeling.py.")
    elif steps.masked:
        notes.append("The authors' code reads padding as steps: it gives the same outputs on unpadded paths.")
    rng = np.random.default_rng(0)
    example = {
        "view_inputs": rng.random((1, 4, 3, steps.view_size), np.float32),
        "action_inputs": rng.random((1, 4, steps.view_size + steps.motion_size), np.float32),
        "path_lengths": np.array([3]),
        "labels": made_up_tokens(config.text, 4)["input_ids"],
    }
    usage = module_usage("speaker", example, outputs_of(component, example).logits)
    return Export(layout, {"angle_size": str(steps.angle_size)}, tuple(notes), usage)


def _config(t5: Mapping[str, Any], tensors: Tensors, angle_size: int) -> SpeakerConfig:
    """Returns the speaker's config. Layers are counted, since the authors cut some from t5-small."""
    motion_size = t5.get("motion_size", 0)  # Only an export's config has this key, and `masked_steps`.
    view_size = tensors["lstm.weight_ih_l0"].shape[1] - motion_size
    if angle_size % 4 or not 0 < angle_size < view_size:
        raise HalluError(
            f"a view has {view_size} values, so angle_size must be a smaller multiple of 4, "
            f"not {angle_size}; give it with --set angle_size=N"
        )
    steps = StepsConfig(
        feature_size=view_size - angle_size,
        angle_size=angle_size,
        lstm_width=tensors["lstm.weight_hh_l0"].shape[1],
        motion_size=motion_size,
        masked=t5.get("masked_steps", False),
    )
    text = encoder_config({**t5, "num_layers": _layers(tensors, "decoder")}, "t5")
    layers, end_id = _layers(tensors, "encoder"), t5.get("eos_token_id", 1)
    return SpeakerConfig(steps=steps, text=text, encoder_layers=layers, end_id=end_id)


def _layers(tensors: Tensors, stack: str) -> int:
    return len(
        {match[1] for name in tensors if (match := re.match(rf"transformer\.{stack}\.block\.(\d+)", name))}
    )


def _rules(config: SpeakerConfig) -> list[Rule]:
    return [
        *_lstm_rules("", "steps/forward"),
        *_lstm_rules("_reverse", "steps/backward"),
        *dense(r"attention_layer\.linear_in", "steps/query"),
        *dense(r"attention_layer\.linear_out", "steps/out"),
        *table(r"transformer\.shared", "words"),
        *t5_rules(r"transformer\.", "encoder", config.text),
        *t5_rules(r"transformer\.", "decoder", config.text, decoder=True),
    ]


def _lstm_rules(suffix: str, target: str) -> list[Rule]:
    return [
        Rule(rf"lstm\.weight_ih_l0{suffix}", f"{target}/input/kernel", np.transpose),
        Rule(rf"lstm\.bias_ih_l0{suffix}", f"{target}/input/bias"),
        Rule(rf"lstm\.weight_hh_l0{suffix}", f"{target}/state_kernel", np.transpose),
        Rule(rf"lstm\.bias_hh_l0{suffix}", f"{target}/state_bias"),
    ]
