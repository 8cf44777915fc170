"""Saves and loads a model folder, which holds all that inference needs, with no PyTorch and no network.

A folder may name a class of the user's own, but no code is ever imported from the folder itself.
"""

import importlib.util
import json
import logging
import os
import pkgutil
import re
import shutil
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import jax
import numpy as np
from jax.typing import DTypeLike
from pydantic import TypeAdapter, ValidationError
from tokenizers import Tokenizer

from hallu_jax.errors import HalluError, one_line
from hallu_jax.io.fingerprints import checksum, crc32, file_fingerprint
from hallu_jax.io.staging import staged_folder
from hallu_jax.models.base import (
    ARCHITECTURES,
    Network,
    Params,
    architecture_of,
    class_path,
    is_listed,
    network_class,
    storage_obstacle,
)

if TYPE_CHECKING:
    from orbax.checkpoint import Checkpointer

FORMAT_VERSION = 1
MANIFEST, CARD, ADAPTER_FILE = "manifest.json", "README.md", "adapter.safetensors"
_CARD_HEADER = """\
---
library_name: hallu-jax
tags:
- jax
- hallucination-detection
---

# A hallu-jax model of kind `{kind}`
"""
_SCENE_FLAGS = " --connectivity DIR --observations PATH"

T = TypeVar("T")

logger = logging.getLogger(__name__)

TRUSTED = "HALLU_JAX_TRUSTED_CLASSES"


@dataclass(frozen=True)
class Component:
    """Holds one network of a model. `Component.of` makes it from the network itself."""

    architecture: str  # See `models.base.architecture_of`.
    config: Any
    params: Params = field(repr=False)
    tokenizer: Tokenizer | None = field(default=None, repr=False)
    own_class: type[Network] | None = None  # Where the network is not the listed architecture itself.
    precision: str = "float32"  # Of its products when it scores. It is not stored.

    @classmethod
    def of(cls, network: Network, params: Params, tokenizer: Tokenizer | None = None) -> Self:
        if obstacle := storage_obstacle(network):
            raise HalluError(obstacle)
        own = None if is_listed(type(network)) else type(network)
        return cls(architecture_of(type(network)), network.config, params, tokenizer, own)

    def network(self, dtype: DTypeLike = np.float32) -> Network:
        return (self.own_class or network_class(self.architecture))(self.config, dtype)


@dataclass(frozen=True)
class Threshold:
    """Holds the score from which a row or a word is flagged."""

    value: float
    origin: str  # How it was chosen, in words.
    fingerprint: str | None = None  # Of each file of labelled rows that it was fitted on, between spaces.


@dataclass(frozen=True)
class ModelFolder:
    """Holds a model in memory: its networks, and what its detector needs beside them."""

    kind: str  # Which detector runs it: a key of the tables in `registry`, or the user's own `module:Class`.
    components: Mapping[str, Component]  # The main one first.
    settings: Mapping[str, Any] = field(default_factory=dict)  # Preprocessing and aggregation, as JSON.
    threshold: Threshold | None = None
    source: str = field(default="", compare=False)  # What it was loaded from, for messages. It is not stored.
    converted_from: str = field(default="", compare=False)  # A hub name, or a folder's without its path.

    def settings_as(self, settings_class: type[T]) -> T:
        """Returns the settings as the dataclass of this kind of folder."""
        try:
            return TypeAdapter(settings_class).validate_python(self.settings)
        except ValidationError as error:
            first = error.errors()[0]
            setting = ".".join(map(str, first["loc"])) or "settings"
            raise self.damaged(f"{setting}: {first['msg']}") from error

    def component(self, name: str) -> Component:
        if name not in self.components:
            raise self.damaged(f"it lacks the component '{name}'")
        return self.components[name]

    def damaged(self, reason: str) -> HalluError:
        return HalluError(f"{f'the model folder {self.source}'.rstrip()} is damaged ({reason})")


def model_checksum(folder: ModelFolder) -> str:
    """Returns a checksum of all that decides a score.

    The threshold does not, and neither does where the folder lies.
    """
    parts: list[Any] = [folder.kind, json.dumps(folder.settings, sort_keys=True, default=str)]
    for component in folder.components.values():
        parts += [
            component.architecture,
            component.own_class,
            json.dumps(asdict(component.config), default=str),
        ]
        parts += [] if component.precision == "float32" else [component.precision]
        parts += [component.tokenizer and component.tokenizer.to_str()]
        parts += [np.ravel(weights).view(np.uint8) for weights in jax.tree.leaves(component.params)]
    return crc32(parts)


def is_model_folder(path: str | Path) -> bool:
    return (Path(path).expanduser() / MANIFEST).is_file()


def is_checkpoint(path: Path) -> bool:
    """Returns whether the path is `WORKDIR/checkpoints/STEP`, `/best` or `/latest`."""
    if path.name in ("best", "latest") and not path.exists():
        return any(map(is_checkpoint, path.parent.glob("[0-9]*")))
    return (path / "_CHECKPOINT_METADATA").is_file() and path.resolve().name.isdecimal()


def check_destination(path: str | Path) -> None:
    """Refuses, before any costly work, a destination that is taken or cannot be written."""
    path = Path(path).expanduser()
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise HalluError(f"{path} already exists; choose a new folder or remove it")
    parent = next(folder for folder in path.resolve().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise HalluError(f"cannot write {path}: {parent} is not a writable folder")


def save_model_folder(folder: ModelFolder, path: str | Path, *, replace: bool = False) -> None:
    """Writes the folder whole or not at all. With several hosts, only the first can.

    `replace` keeps the files that were added to the earlier folder, and its card if that was edited.
    """
    if host := jax.process_index():  # There Orbax would write no NumPy array, and report success.
        raise HalluError(f"host {host} cannot write the model folder {path}; only host 0 can")
    path = Path(path).expanduser().resolve()  # A folder cannot be renamed over a link to one.
    if not (replace and is_model_folder(path)):
        check_destination(path)
    try:
        with staged_folder(path) as staged:
            for name, component in folder.components.items():
                _save_component(component, staged / name)
            (staged / CARD).write_text(_model_card(folder), encoding="utf-8")
            manifest = _manifest(folder) | {"card_checksum": file_fingerprint(staged / CARD)}
            _write_json(manifest, staged / MANIFEST)
            if is_model_folder(path):
                _copy_additions(path, staged)
            else:
                check_destination(path)  # Something else may have been put there since.
    except Exception as error:  # On a full disk, TensorStore and tokenizers raise no `OSError`.
        raise HalluError(f"cannot write the model folder {path} ({one_line(error)})") from error


def load_model_folder(path: str | Path) -> ModelFolder:
    path = Path(path).expanduser().absolute()
    near = path if path.exists() else path.parent
    if steps := sorted(int(each.resolve().name) for each in near.glob("[0-9]*") if is_checkpoint(each)):
        kept = ", ".join(map(str, steps))
        raise HalluError(f"name a checkpoint as {near}/best, /latest or /STEP; the run kept {kept}")
    if not path.exists():
        raise HalluError(f"there is no model folder at {path}")
    if not is_model_folder(path):
        trained = path / ("model" if is_model_folder(path / "model") else "checkpoints/best")
        is_workdir = is_model_folder(trained) or is_checkpoint(trained)
        hint = f"did you mean {trained}?" if is_workdir else "`hallu-jax convert` makes one"
        raise HalluError(f"{path} is not a model folder (no {MANIFEST}); {hint}")
    try:
        manifest = json.loads((path / MANIFEST).read_text(encoding="utf-8"))
        if manifest["format_version"] != FORMAT_VERSION:
            raise HalluError(
                f"{path} has format version {manifest['format_version']}, and this hallu_jax reads "
                f"version {FORMAT_VERSION}; upgrade hallu_jax"
            )
        components = {
            name: _load_component(path / name, entry) for name, entry in manifest["components"].items()
        }
        threshold = TypeAdapter(Threshold | None).validate_python(manifest["thresholds"].get("default"))
        kind, origin = str(manifest["kind"]), str(manifest.get("converted_from", ""))
        return ModelFolder(kind, components, dict(manifest["settings"]), threshold, str(path), origin)
    except HalluError:
        raise
    except Exception as error:  # Orbax, TensorStore and tokenizers all raise plain exceptions.
        raise HalluError(f"the model folder {path} is damaged ({one_line(error)})") from error


def stored_architectures(path: Path) -> list[str]:
    """Returns each component's listed name or `module:Class`, without loading any."""
    return [
        entry["architecture"] for entry in json.loads((path / MANIFEST).read_bytes())["components"].values()
    ]


def _copy_additions(old: Path, new: Path) -> None:
    ours = {MANIFEST, ADAPTER_FILE, *(params.parent.name for params in old.glob("*/params"))}
    if not (old / CARD).is_file() or file_fingerprint(old / CARD).encode() in (old / MANIFEST).read_bytes():
        ours.add(CARD)
    else:
        logger.warning("%s was edited, and is kept; see that it still describes the model", old / CARD)
    shutil.copytree(
        old, new, symlinks=True, ignore=lambda at, _: ours if Path(at) == old else (), dirs_exist_ok=True
    )


def _manifest(folder: ModelFolder) -> dict[str, Any]:
    threshold = folder.threshold and {k: v for k, v in asdict(folder.threshold).items() if v is not None}
    return {
        "format_version": FORMAT_VERSION,
        "kind": folder.kind,
        "components": {
            name: {
                "architecture": class_path(component.own_class)
                if component.own_class
                else component.architecture,
                "tokenizer": component.tokenizer is not None,
                "checksum": checksum(component.params),
            }
            for name, component in folder.components.items()
        },
        "settings": folder.settings,
        "thresholds": {"default": threshold} if threshold else {},
        **({"converted_from": folder.converted_from} if folder.converted_from else {}),
    }


def _model_card(folder: ModelFolder) -> str:
    """Returns the README.md that the hub shows. The folder's maker adds the data, results and licence."""
    lines = [_CARD_HEADER.format(kind=folder.kind)]
    if folder.converted_from:
        lines += [f"Its weights were converted from `{folder.converted_from}`, whose licence applies.\n"]
    if folder.threshold:
        scene = _SCENE_FLAGS if folder.kind.startswith("navigation") else ""
        lines += [
            f"```sh\nhallu-jax check FILE --model MODEL{scene}\n```\n",
            f"Higher scores are worse. The threshold is {folder.threshold.value:.4g} "
            f"({folder.threshold.origin}).\n",
        ]
    else:
        lines += ['```python\nmodel = hallu_jax.load_model("MODEL")\n```\n']
    lines += ["`MODEL` is this folder, or its name on the hub. `manifest.json` holds its settings.\n"]
    if folder.components:
        lines += ["| Component | Architecture | Parameters |", "|---|---|---|"]
    for name, component in folder.components.items():
        count = sum(leaf.size for leaf in jax.tree.leaves(component.params))
        lines.append(f"| `{name}` | `{component.architecture}` | {count:,} |")
    return "\n".join(lines).rstrip() + "\n"


def _save_component(component: Component, path: Path) -> None:
    path.mkdir()
    _write_json(asdict(component.config), path / "config.json")
    if component.tokenizer is not None:
        component.tokenizer.save(os.fspath(path / "tokenizer.json"))
    with lone_checkpointer() as checkpointer:
        checkpointer.save(path / "params", jax.tree.map(np.asarray, component.params))
    (path / "params/commit_success.txt").write_bytes(b"")  # Orbax notes its absolute path there.


def _load_component(path: Path, entry: Mapping[str, Any]) -> Component:
    name = entry["architecture"]
    network = network_class(name) if name in ARCHITECTURES else own_class(name, Network, path.parent)
    config: Any = TypeAdapter(network.config_class).validate_json((path / "config.json").read_bytes())
    with lone_checkpointer() as checkpointer, ThreadPoolExecutor(1) as beside:
        reading = beside.submit(checkpointer.restore, path / "params")
        shapes = jax.tree.map(np.shape, network(config).param_shapes())
        tokenizer = Tokenizer.from_file(os.fspath(path / "tokenizer.json")) if entry["tokenizer"] else None
        params = reading.result()
    if jax.tree.map(np.shape, params) != shapes:
        raise ValueError(f"the parameters of {path.name} do not fit its config.json")
    if "checksum" in entry and entry["checksum"] != checksum(params):
        raise ValueError(f"the parameters of {path.name} do not match their checksum")
    return (
        Component(name, config, params, tokenizer)
        if name in ARCHITECTURES
        else Component.of(network(config), params, tokenizer)
    )


def lone_checkpointer() -> "Checkpointer":
    """Returns a checkpointer that involves only this process.

    It does not compress, since float32 weights barely shrink.
    """
    import orbax.checkpoint as ocp  # The default detector starts without it.

    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _write_json(value: Any, path: Path) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def own_class(name: str, base: type[T], folder: Path) -> type[T]:
    """Returns the subclass of `base` that `name`, as `module:Class`, names in the user's environment."""
    needs = f"{folder} needs the {base.__name__} class {name}"
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", name):
        raise HalluError(f"{needs}, which is neither part of this hallu_jax nor importable as module:Class")
    if _is_downloaded(folder) and name not in os.environ.get(TRUSTED, "").split(","):
        raise HalluError(f"{needs}. It was downloaded, so that is imported only if ${TRUSTED} lists it")
    parts = name.partition(":")[0].split(".")
    try:
        # Finding a module runs the packages above it, so they are cleared first.
        for module in (".".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
            if module not in sys.modules and _lies_in(module, folder):
                raise HalluError(f"{needs}, but {module} is in that folder, and no code is run from there")
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise HalluError(f"{needs}, which cannot be imported ({error}); is it on PYTHONPATH?") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise HalluError(f"{needs}, but that is not a subclass of {base.__name__}")
    return found


def _lies_in(module: str, folder: Path) -> bool:
    spec = importlib.util.find_spec(module)
    if spec is None or not spec.has_location:
        return False
    # Through its parent, since a file in the hub's cache is a link to elsewhere.
    return Path(str(spec.origin)).parent.resolve().is_relative_to(folder.resolve())


def _is_downloaded(folder: Path) -> bool:
    """Returns whether the hub's client filled the folder, by the marks that it leaves."""
    folder = folder.resolve()
    return any(
        (each.name == "snapshots" and each.parent.name.startswith("models--"))
        or (each / ".cache/huggingface/download" / folder.relative_to(each)).is_dir()
        for each in (folder, *folder.parents)
    )
