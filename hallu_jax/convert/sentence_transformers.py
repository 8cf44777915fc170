"""Reads and writes the stages that a sentence-transformers folder puts after its encoder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hallu_jax.convert.rules import Tensors
from hallu_jax.convert.state_dict import find_checkpoint, read_tensors, write_config, write_safetensors
from hallu_jax.errors import HalluError
from hallu_jax.models.layers import ACTIVATIONS
from hallu_jax.models.text import Pooling, Stage, TextConfig

# In the order in which sentence-transformers concatenates them.
_POOLING: dict[str, Pooling] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len",
}
_TORCH_ACTIVATIONS = {
    "identity": "linear.Identity",
    **{name.lower(): f"activation.{name}" for name in ("Tanh", "ReLU", "GELU", "SiLU")},
}
_NO_LIMIT = 1_000_000  # A tokenizer without a limit says 1e30.


@dataclass
class SentenceHead:
    """The pooling and the layers that make a sentence embedding of an encoder's states."""

    pooling: tuple[Pooling, ...] = ("mean",)
    stages: list[Stage] = field(default_factory=list)
    tensors: dict[str, np.ndarray] = field(default_factory=dict)  # Named `stage_N.linear.*`.
    length: int | None = None


def read_sentence_head(folder: Path) -> SentenceHead:
    """Returns the folder's stages, or mean pooling alone where it has no modules.json."""
    head = SentenceHead()
    try:
        head.length = _read(folder / "sentence_bert_config.json", {}).get("max_seq_length")
        modules = _read(folder / "modules.json", [])
        if modules and head.length is None:  # From version 6, only the tokenizer keeps the limit.
            limit = _read(folder / "tokenizer_config.json", {}).get("model_max_length") or _NO_LIMIT
            head.length = int(limit) if limit < _NO_LIMIT else None
        for module in modules:
            _add_module(head, module["type"].rpartition(".")[2], folder / module["path"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise HalluError(f"cannot read the sentence-transformers modules of {folder}: {error!r}") from error
    return head


def has_sentence_head(config: TextConfig) -> bool:
    return config.pooling != ("mean",) or bool(config.stages or config.sentence_length)


def write_sentence_head(config: TextConfig, tensors: Tensors, folder: Path) -> None:
    """Writes the stages, whose `tensors` are named as in `SentenceHead`."""
    kinds = ["Transformer", "Pooling", *(stage.kind.title() for stage in config.stages)]
    paths = ["", *(f"{index}_{kind}" for index, kind in enumerate(kinds[1:], 1))]
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (kind, path) in enumerate(zip(kinds, paths, strict=True))
    ]
    for path in paths[1:]:
        (folder / path).mkdir()
    write_config(modules, folder / "modules.json")
    write_config({"max_seq_length": config.sentence_length}, folder / "sentence_bert_config.json")
    flags = {key: mode in config.pooling for key, mode in _POOLING.items()}
    write_config(
        {"word_embedding_dimension": config.encoder.width, **flags}, folder / paths[1] / "config.json"
    )
    for index, (stage, path) in enumerate(zip(config.stages, paths[2:], strict=True)):
        prefix = f"stage_{index}."
        if own := {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}:
            outputs, inputs = own["linear.weight"].shape
            sizes = {"in_features": inputs, "out_features": outputs, "bias": "linear.bias" in own}
            activation = f"torch.nn.modules.{_TORCH_ACTIVATIONS[stage.activation]}"
            write_config({**sizes, "activation_function": activation}, folder / path / "config.json")
            write_safetensors(own, folder / path / "model.safetensors")


def _add_module(head: SentenceHead, kind: str, folder: Path) -> None:
    if kind == "Pooling":
        head.pooling = _pooling(json.loads((folder / "config.json").read_bytes()))
    elif kind == "Dense":
        config = json.loads((folder / "config.json").read_bytes())
        activation = config["activation_function"].rpartition(".")[2].lower()
        if activation not in ACTIVATIONS:
            raise HalluError(f"the activation {activation} of {folder.name} is not supported")
        tensors = read_tensors(find_checkpoint(folder))
        head.tensors |= {f"stage_{len(head.stages)}.{name}": tensor for name, tensor in tensors.items()}
        head.stages.append(Stage("dense", config["out_features"], config["bias"], activation))
    elif kind == "Normalize":
        head.stages.append(Stage("normalize"))
    elif kind != "Transformer":
        raise HalluError(f"the sentence-transformers module {kind} is not supported")


def _pooling(config: dict[str, Any]) -> tuple[Pooling, ...]:
    flagged = [key for key in config if key.startswith("pooling_mode_") and config[key]]
    modes = config.get("pooling_mode") or [
        *(mode for key, mode in _POOLING.items() if key in flagged),
        *(key for key in flagged if key not in _POOLING),
    ]
    modes = [mode.removesuffix("_tokens") for mode in ([modes] if isinstance(modes, str) else modes)]
    if not modes or not set(modes) <= set(_POOLING.values()):
        raise HalluError(f"the pooling {modes} is not supported")
    return tuple(modes)


def _read(path: Path, default: Any) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else default
