"""Merges a LoRA adapter, as PEFT saves one, into the tensors of its base model."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from hallu_jax.convert.encoder_config import Json
from hallu_jax.convert.rules import Tensors
from hallu_jax.convert.state_dict import ADAPTER_CONFIG, ADAPTER_NAMES, read_config, read_tensors
from hallu_jax.errors import HalluError, one_line

# The options that select a variant of LoRA, and those among them that still merge as plain LoRA or DoRA.
_VARIANTS = re.compile(
    r"use_.*|.*_config|alora_invocation_tokens|layer_replication|target_parameters|trainable_token_indices"
)
_MERGED_VARIANTS = ("use_rslora", "use_dora", "eva_config", "runtime_config")
# Others, such as PiSSA, first change the base weights.
_PLAIN_INITIALISATIONS = (True, False, "gaussian", "eva", "orthogonal")
# With `bias="all"`, a saved module's biases are also written under the names inside PEFT's wrapper.
_WRAPPED_COPIES = re.compile(r"\.(modules_to_save|original_module)\..*bias$")
_POOLERS = re.compile(r"(.*pooler\.dense|classifier\.dense|pre_classifier|\w*head\.dense)\.weight")


@dataclass(frozen=True)
class Adapter:
    """A LoRA adapter's file of weights, and its `adapter_config.json`."""

    path: Path
    settings: Json

    @classmethod
    def in_folder(cls, folder: Path) -> Self | None:
        """Returns the folder's adapter if it has one, and refuses one that cannot be merged."""
        files = [folder / name for name in ADAPTER_NAMES if (folder / name).is_file()]
        if not (files or (folder / ADAPTER_CONFIG).exists()):
            return None
        settings = read_config(folder / ADAPTER_CONFIG)
        if (kind := settings.get("peft_type") or "unknown") != "LORA":
            raise HalluError(f"{folder} holds an adapter of type {kind}, and only PEFT's LORA is supported")
        variants = [key for key, value in settings.items() if value and _VARIANTS.fullmatch(key)]
        if (start := settings.get("init_lora_weights", True)) not in _PLAIN_INITIALISATIONS:
            variants.insert(0, f"init_lora_weights={start}")
        if unsupported := [key for key in variants if key not in _MERGED_VARIANTS]:
            raise HalluError(
                f"{folder} holds a LoRA adapter with {unsupported[0]}, which is not supported; "
                "save the model that PEFT's merge_and_unload() gives, and convert that"
            )
        if not files:
            raise HalluError(f"{folder} has {ADAPTER_CONFIG} but no {' or '.join(ADAPTER_NAMES)}")
        return cls(files[0], settings)

    @property
    def base(self) -> str:
        """The folder or the hub name of the base model."""
        name, revision = self.settings.get("base_model_name_or_path"), self.settings.get("revision")
        if not (name and isinstance(name, str)):
            raise HalluError(f"{self.path} names no base model; put the base's weights and config beside it")
        return f"{name}@{revision}" if revision and not Path(name).exists() else name

    def merged(self, base: Tensors) -> Tensors:
        """Returns the base's tensors with the saved modules in their place and the low-rank updates added."""
        tensors = dict(base)
        updates: dict[str, dict[str, np.ndarray]] = {}
        for name, tensor in read_tensors(self.path).items():
            name = name.removeprefix("base_model.model.").replace(".base_layer.", ".")
            module, is_update, part = name.partition(".lora_")
            if is_update:
                updates.setdefault(module, {})[part] = tensor.astype(np.float32)
            elif not _WRAPPED_COPIES.search(name):
                tensors[_name_in(base, name)] = tensor
        for module, parts in updates.items():
            try:
                tensors |= self._updated(module, parts, tensors)
            except (KeyError, ValueError, TypeError, AttributeError, re.error) as error:
                raise HalluError(
                    f"the adapter's {module} does not fit the base model ({one_line(error)})"
                ) from error
        if self.settings.get("task_type") == "SEQ_CLS" and not any(map(_POOLERS.fullmatch, tensors)):
            raise HalluError(
                "the classifier's pooler is in neither the base model nor the adapter, so it was random in "
                "training and is lost; train with `pooler` in modules_to_save"
            )
        return tensors

    def described(self, config: Json, tensors: Tensors) -> dict[str, Any]:
        """Returns the base's config, corrected for the head and the vocabulary of the merged `tensors`."""
        described = dict(config)
        if task := {"SEQ_CLS": "Sequence", "TOKEN_CLS": "Token"}.get(str(self.settings.get("task_type"))):
            described["architectures"] = [f"AutoModelFor{task}Classification"]
        for name, tensor in tensors.items():
            if name.endswith(("word_embeddings.weight", "tok_embeddings.weight")):
                described["vocab_size"] = len(tensor)
            elif name in ("classifier.weight", "classifier.out_proj.weight") and (
                len(tensor) != len(config.get("id2label") or ())
            ):
                described |= {"id2label": None, "label2id": None}
        return {key: value for key, value in described.items() if value is not None or "label" not in key}

    def _updated(self, module: str, parts: dict[str, np.ndarray], tensors: Tensors) -> Tensors:
        name, is_table = _name_in(tensors, f"{module}.weight"), "embedding_A" in parts
        if tensors[name].dtype.kind in "iub" or module.endswith("shared"):
            raise ValueError("its weights are quantised, or tied to those of other layers")
        down, up = (parts.pop(f"embedding_{each}" if is_table else f"{each}.weight") for each in "AB")
        patterns = self.settings.get("alpha_pattern") or {}
        matching = (alpha for key, alpha in patterns.items() if re.fullmatch(rf"(.*\.)?({key})", module))
        alpha = next(matching, self.settings.get("lora_alpha", 8))
        scale = alpha / len(down) ** (0.5 if self.settings.get("use_rslora") else 1)

        weight = tensors[name].T if is_table else tensors[name]  # As [outputs, inputs].
        if weight.shape != (len(up), down.shape[-1]):
            raise ValueError(f"it is for a weight of {[len(up), down.shape[-1]]}, not {list(weight.shape)}")
        weight = weight.astype(np.float32) + scale * up @ down
        if self.settings.get("use_dora"):
            weight *= (parts.pop("magnitude_vector") / np.linalg.norm(weight, axis=1))[:, None]
        updated = {name: weight.T if is_table else weight}
        if "B.bias" in parts:
            bias = name.removesuffix("weight") + "bias"
            updated[bias] = tensors[bias].astype(np.float32) + scale * parts.pop("B.bias")
        if parts:
            raise ValueError(f"lora_{next(iter(parts))} is not a part of plain LoRA")
        return updated


def _name_in(base: Tensors, name: str) -> str:
    """Returns the base's name for a tensor. Either model may have a prefix, such as `bert.`, on its own."""
    shorter = name.partition(".")[2]
    others = (each for each in base if each == shorter or each.partition(".")[2] == name)
    return name if name in base else next(others, name)
