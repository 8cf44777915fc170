"""A model by any name that a user might give it. What has to be converted is converted once."""

import hashlib
import json
import logging
import pkgutil
import shutil
from pathlib import Path

from filelock import FileLock

from hallu_jax.convert.state_dict import (
    ADAPTER_CONFIG,
    checkpoints_in,
    find_checkpoint,
    read_config,
    shards_of,
)
from hallu_jax.errors import HalluError
from hallu_jax.io import hub
from hallu_jax.io.locations import cache_dir
from hallu_jax.io.model_folder import (
    FORMAT_VERSION,
    MANIFEST,
    Component,
    ModelFolder,
    is_model_folder,
    load_model_folder,
    save_model_folder,
)

logger = logging.getLogger(__name__)

# Detectors are made of pretrained networks, so these lie above this module.
BUILT_IN_MODELS = "hallu_jax.registry:BUILT_IN_MODELS"
CONVERT = "hallu_jax.converting:convert_model"
AS_DETECTOR = "hallu_jax.converting:as_detector"

# What a conversion may read beside the weights.
_COMPANIONS = (
    "*config.json", "modules.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "[0-9]_*/*",
    "adapter_model.*", "*model.safetensors", "pytorch_model.bin",
)  # fmt: skip


def named_model(name: str | Path) -> ModelFolder:
    """A model folder, a run's checkpoint, a built-in model, a PyTorch checkpoint, or either on the hub."""
    path = Path(name).expanduser()
    if is_model_folder(path):
        return load_model_folder(path)
    if built_in := pkgutil.resolve_name(BUILT_IN_MODELS).get(str(name)):
        return pkgutil.resolve_name(built_in)()
    if path.is_file() or (path.is_dir() and checkpoints_in(path)):
        return _from_checkpoint(path.absolute())
    if path.exists() or not hub.is_hub_name(str(name)):
        return load_model_folder(path)  # It says what is wrong with the path.
    return _from_hub(str(name))


def pretrained(name: str | Path) -> Component:
    """The main network of the model."""
    if not (components := named_model(name).components):
        raise HalluError(f"{name} is a rule, and has no network to start from")
    return next(iter(components.values()))


def _from_hub(name: str) -> ModelFolder:
    cached = cache_dir(f"models-v{FORMAT_VERSION}") / name.replace("/", "--")
    if not is_model_folder(cached) and (components := _stored_components(name)) is not None:
        # It is read where the hub's client keeps it, which marks it as downloaded: see `io.own_classes`.
        return load_model_folder(hub.snapshot(name, [MANIFEST, *(f"{each}/*" for each in components)]))
    return _converted(name, cached, f"Downloading and converting {name.partition('@')[0]}, once.")


def _stored_components(name: str) -> list[str] | None:
    """Those of the repository's model folder, or None if it is no model folder."""
    try:
        manifest = json.loads((hub.download(name, weights=False) / MANIFEST).read_bytes())
        return list(manifest["components"]) if "format_version" in manifest else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _from_checkpoint(path: Path) -> ModelFolder:
    """The copy is kept under the files' sizes and times, and replaces the copy of their earlier state."""
    weights = find_checkpoint(path) if path.is_dir() else path
    files = [*shards_of(weights), *sorted(each for name in _COMPANIONS for each in weights.parent.glob(name))]
    if (adapter := weights.with_name(ADAPTER_CONFIG)).is_file():
        base = Path(str(read_config(adapter).get("base_model_name_or_path") or adapter))
        files += sorted(each for each in base.glob("*") if each.is_file())
    state = [
        (each.name, each.stat().st_size, each.stat().st_mtime_ns, each.stat().st_ctime_ns) for each in files
    ]
    copies = cache_dir(f"checkpoints-v{FORMAT_VERSION}") / _digest(weights)
    cached = copies / _digest(state)
    folder = _converted(path, cached, f"Converting {path.name}, once.")
    for outdated in copies.glob("[!.]*"):  # A hidden one is still being written.
        if outdated != cached and outdated.is_dir():
            shutil.rmtree(outdated, ignore_errors=True)
    return folder


def _converted(source: str | Path, cached: Path, announcement: str) -> ModelFolder:
    if (folder := _sound(cached)) is None:
        cached.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{cached}.lock"):
            if (folder := _sound(cached)) is None:  # Another process may have made it meanwhile.
                if cached.exists():
                    logger.warning("The converted model in %s is damaged, and is made again", cached)
                    shutil.rmtree(cached)
                logger.info("%s", announcement)
                save_model_folder(pkgutil.resolve_name(CONVERT)(source).folder, cached)
                folder = load_model_folder(cached)
    # Version 0.1 kept the bare network.
    return pkgutil.resolve_name(AS_DETECTOR)(folder)


def _sound(cached: Path) -> ModelFolder | None:
    try:
        return load_model_folder(cached)
    except HalluError:
        return None


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
