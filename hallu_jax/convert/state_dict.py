"""Reads PyTorch checkpoints and LoRA adapters into NumPy, running no code from them, and writes them."""

import argparse
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PosixPath
from typing import Any, Self

import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16, which safetensors may ask of it.
import numpy as np
import safetensors.numpy

from hallu_jax.convert.encoder_config import Json
from hallu_jax.convert.rules import Tensors
from hallu_jax.errors import INSTALL_TORCH, HalluError, one_line

STANDARD_NAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER_CONFIG, ADAPTER_NAMES = "adapter_config.json", ("adapter_model.safetensors", "adapter_model.bin")
_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt")
_OTHER_FORMATS = (".h5", ".msgpack", ".onnx", ".ot", ".gguf", ".pkl")
# What transformers writes of one model: either format, in shards or not, and variants such as `.fp16`.
_SAME_MODEL = re.compile(r"(adapter_|pytorch_)?model(\.\w+)?(-\d+-of-\d+)?\.(safetensors|bin)")
_TRAINER_STATE = re.compile(r"(training_args|optimizer|scheduler|scaler|rng_state(_\d+)?)\.\w+")
_WRAPPER_KEYS = ("model_state_dict", "state_dict", "model")
# A tensor of a head, which the supported architectures have at their top level, after whatever wraps them.
_HEAD = re.compile(
    r"(|.*?\.)(classifier(\.out_proj)?|classification_head\.dense|lm_head(\.dense)?|vil_logit|cls_layer"
    r"|cls\.predictions\.transform\.dense|post\.ff_layer|attention_layer\.linear_in)\.weight"
)
_ZIP_AND_PICKLE = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")


def checkpoints_in(folder: Path) -> list[Path]:
    """Returns a file, or an index of shards, for each model. An adapter and the base beside it are one."""
    files = sorted(p for p in folder.iterdir() if p.is_file() and not _TRAINER_STATE.fullmatch(p.name))
    standard = [folder / name for name in (*STANDARD_NAMES, *ADAPTER_NAMES) if (folder / name).is_file()]
    if not standard:
        return [path for path in files if path.suffix in _SUFFIXES or _is_torch_file(path)]
    shards = shards_of(standard[0])
    return standard[:1] + [
        path
        for path in files
        if not (path in shards or _SAME_MODEL.fullmatch(path.name))
        and (path.suffix == ".safetensors" or (path.suffix in (*_SUFFIXES, "") and _is_torch_file(path)))
    ]


def weight_files(folder: Path) -> list[Path]:
    """Returns what may be weights, here or one folder down, apart from sentence-transformers' modules."""
    return [
        path
        for path in sorted([*folder.glob("*"), *folder.glob("[!.]*/*")])
        if path.suffix in (*_SUFFIXES, *_OTHER_FORMATS)
        and not (_TRAINER_STATE.fullmatch(path.name) or path.relative_to(folder).match("[0-9]_*/*"))
    ]


def find_checkpoint(folder: Path) -> Path:
    if len(found := checkpoints_in(folder)) == 1:
        return found[0]
    if not found:
        raise HalluError(f"{folder} holds no checkpoint ({', '.join(_SUFFIXES)})")
    raise HalluError(
        f"{folder} holds several checkpoints; name one: {', '.join(path.name for path in found)}"
    )


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise HalluError(f"cannot read the config {path}: {error}") from error
    if not isinstance(config, dict):
        raise HalluError(f"the config {path} is not a JSON object")
    return config


def read_tensors(path: Path) -> Tensors:
    """Returns the state dict in a file or a set of shards, under today's names for its tensors."""
    tensors: dict[str, np.ndarray] = {}
    for shard in shards_of(path):
        for name, tensor in _read_file(shard).items():
            current = _current_name(name)
            if current in tensors:
                raise HalluError(f"{path} holds {current} twice")
            tensors[current] = tensor
    return tensors


def unwrapped(tensors: Tensors) -> Tensors:
    """Removes the attribute under which a wrapper, such as a Lightning module, keeps a model with a head."""
    wrappers = sorted({match[1] for name in tensors if (match := _HEAD.fullmatch(name))}, key=len) or [""]
    if others := [each for each in wrappers if not each.startswith(wrappers[0])]:
        raise HalluError(f"the checkpoint holds several models, under {wrappers[0]} and {others[0]}")
    inner = {name.removeprefix(wrappers[0]): tensor for name, tensor in tensors.items()}
    return inner if len(inner) == len(tensors) else tensors


def write_config(config: Any, path: Path) -> None:
    path.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


def write_safetensors(tensors: Tensors, path: Path) -> None:
    safetensors.numpy.save_file(dict(tensors), path, metadata={"format": "pt"})


def write_torch(tensors: Tensors, path: Path, wrap: Callable[[Any], Any] = lambda state: state) -> None:
    """Saves the tensors, which `wrap` puts into the container that their reader expects."""
    torch = imported_torch(f"writing {path.name}")
    copies = {id(array): torch.tensor(array) for array in tensors.values()}  # Tied ones are stored once.
    torch.save(wrap({name: copies[id(array)] for name, array in tensors.items()}), path)


def imported_torch(purpose: str) -> Any:
    """Returns PyTorch, which is optional, or says that `purpose` needs it."""
    try:
        import torch
    except ImportError as error:
        raise HalluError(f"{purpose} needs PyTorch: {INSTALL_TORCH}") from error
    return torch


def _current_name(name: str) -> str:
    name = re.sub(r"^(module\.)+", "", name.replace("_orig_mod.", ""))  # Of DataParallel and torch.compile.
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))


def shards_of(path: Path) -> list[Path]:
    if not path.name.endswith(".index.json"):
        return [path]
    try:
        names = sorted(set(json.loads(path.read_bytes())["weight_map"].values()))
    except (ValueError, KeyError, TypeError) as error:
        raise HalluError(f"{path} is not an index of shards: {error}") from error
    shards = [path.with_name(Path(name).name) for name in names]
    if missing := [shard.name for shard in shards if not shard.is_file()]:
        raise HalluError(f"{path} lists shards that are not beside it: {', '.join(missing)}")
    return shards


def _is_torch_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _ZIP_AND_PICKLE and path.suffix not in (".npz", ".zip", ".xlsx")


def _read_file(path: Path) -> Tensors:
    if _is_torch_file(path):
        return _read_torch(path)
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise HalluError(f"{path} is not a whole safetensors or PyTorch checkpoint ({error})") from error


def _read_torch(path: Path) -> Tensors:
    torch = imported_torch(f"reading {path.name}")
    if torch.__version__ < "2.6":
        raise HalluError(f"PyTorch before 2.6 can run code from a checkpoint: {INSTALL_TORCH}")

    # Plain data that training scripts often store beside the weights.
    scalar = np.float64(0).__reduce__()[0]
    dtypes = [type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")]
    harmless = [
        argparse.Namespace,
        PosixPath,
        np.dtype,
        *dtypes,
        scalar,
        (scalar, "numpy.core.multiarray.scalar"),
    ]
    try:
        with torch.serialization.safe_globals(harmless), path.open("rb") as file:
            loaded = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged file can raise nearly anything from the unpickler.
        refused = re.search(r"GLOBAL (\S+)", str(error))
        reason = f"it refers to {refused[1]}" if refused else f"it is damaged: {type(error).__name__}"
        raise HalluError(f"{path} cannot be read as weights alone ({reason})") from error

    found = dict(_state_dicts(loaded, torch.Tensor, ""))
    keys = [key for key in found if key.rpartition("/")[2] in _WRAPPER_KEYS] or list(found)
    if len(keys) != 1:
        raise HalluError(f"{path} should hold one state dict, and holds: {', '.join(keys) or 'none'}")
    return {
        name: (tensor.float() if tensor.is_floating_point() else tensor).detach().numpy()
        for name, tensor in found[keys[0]].items()
        if isinstance(tensor, torch.Tensor)
    }


def _state_dicts(value: Any, tensor_type: type, key: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yields each nested mapping of dotted names to tensors, with the keys that lead to it."""
    if not isinstance(value, Mapping):
        return
    if any("." in str(name) and isinstance(item, tensor_type) for name, item in value.items()):
        yield key, value
        return
    for name, item in value.items():
        yield from _state_dicts(item, tensor_type, f"{key}/{name}".lstrip("/"))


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
        """Returns the folder or the hub name of the base model."""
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
