"""Converts the checkpoint of a file, a folder or a hub name, and keeps such conversions in the cache."""

import dataclasses
import importlib
import json
import logging
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import jax
from flax.traverse_util import flatten_dict

from hallu_jax.convert.conversion import Conversion, Options, TorchCheckpoint
from hallu_jax.convert.encoder_config import FAMILIES, Json
from hallu_jax.convert.state_dict import (
    ADAPTER_CONFIG,
    ADAPTER_NAMES,
    STANDARD_NAMES,
    Adapter,
    find_checkpoint,
    read_config,
    read_tensors,
    shards_of,
    unwrapped,
    weight_files,
)
from hallu_jax.convert.text import check_config
from hallu_jax.convert.tokenizer import find_tokenizer, named_tokenizer
from hallu_jax.errors import HalluError
from hallu_jax.io import hub
from hallu_jax.io.downloads import cache_dir, made_once
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.io.model_folder import (
    MANIFEST,
    ModelFolder,
    is_model_folder,
    load_model_folder,
    save_model_folder,
)

logger = logging.getLogger(__name__)

# The papers' models first: each contains a plain encoder.
CONVERTERS = ("airbert", "gaze", "speaker", "text")

Completion = Callable[[ModelFolder, Options], ModelFolder]


def convert_checkpoint(
    source: str | Path,
    *,
    config: str | Path | None = None,
    tokenizer: str | Path | None = None,
    settings: Mapping[str, str] | None = None,
    complete: Completion = lambda folder, _: folder,
) -> Conversion:
    """Recognises the architecture from the tensors' names and converts it, writing nothing.

    `complete` adds a detector's settings to the bare network, as in `api.convert_model`.
    """
    checkpoint = _read_source(source, config, tokenizer)
    if checkpoint.config and {"format_version", "frozen_layers"} <= checkpoint.config.keys():
        raise HalluError(f"{source} is a wide reader exported for PyTorch; use the model that it came from")
    options = Options(settings or {})
    for name in CONVERTERS:
        converter = importlib.import_module(f"hallu_jax.convert.{name}")
        if converter.recognises(checkpoint.tensors.keys()):
            conversion = converter.convert(checkpoint, options)
            _check_vocabulary(conversion)
            folder = dataclasses.replace(complete(conversion.folder, options), converted_from=checkpoint.name)
            options.refuse_unknown()
            notes = (*conversion.notes, *options.describe())
            return dataclasses.replace(conversion, folder=folder, notes=notes)
    raise HalluError(
        f"{source} is not Airbert, a speaker, a gaze model or any of {', '.join(FAMILIES)}; "
        f"its first tensors are {', '.join(list(checkpoint.tensors)[:3])}"
    )


def _read_source(
    source: str | Path, config: str | Path | None, tokenizer: str | Path | None
) -> TorchCheckpoint:
    described = read_config(Path(config)) if config else None
    named = _local(source, described)
    path = find_checkpoint(named) if named.is_dir() else named
    # As transformers does, which finds the adapter whichever of the folder's files it then reads.
    adapter = Adapter.in_folder(path.parent) if path.name in (*STANDARD_NAMES, *ADAPTER_NAMES) else None
    weights = _base_of(adapter, path.parent, described) if adapter else path
    tensors, folders = unwrapped(read_tensors(weights)), dict.fromkeys([path.parent, weights.parent])
    if any(".lora_" in name for name in tensors):
        raise HalluError(
            f"{weights} holds LoRA layers without their settings; save the adapter with PEFT's "
            "save_pretrained(), or the model that merge_and_unload() gives"
        )
    if described is None and (files := [each for f in folders if (each := f / "config.json").is_file()]):
        described = read_config(files[0])
    if adapter:
        tensors = adapter.merged(tensors)
        described = described and adapter.described(described, tensors)
        logger.info("Merged the LoRA adapter %s into %s", adapter.path, weights)

    present = weight_files(named) if named.is_dir() else path.parent.glob("adapter_model.*")
    read = [*shards_of(weights), adapter and adapter.path]
    if unread := [each.relative_to(path.parent).as_posix() for each in present if each not in read]:
        logger.warning("Reading %s, and not these files with it: %s", path, ", ".join(unread))
    vocabularies = filter(None, map(find_tokenizer, folders))
    return TorchCheckpoint(
        config=described,
        tokenizer=named_tokenizer(str(tokenizer)) if tokenizer else next(vocabularies, None),
        tensors=tensors,
        directory=path.parent if (path.parent / "modules.json").is_file() else weights.parent,
        name=hub.public_name(source),
    )


def _local(source: str | Path, config: Json | None) -> Path:
    """Returns the file or folder. A hub model is downloaded unless its config shows it to be unsupported."""
    if (path := Path(source).expanduser()).exists():
        return path
    if config is None and (file := hub.download(str(source), weights=False) / "config.json").is_file():
        config = read_config(file)
    check_config(config or {})
    return hub.download(str(source))


def _base_of(adapter: Adapter, folder: Path, config: Json | None) -> Path:
    """Returns the weights that lie beside the adapter, or else those that its config names."""
    if beside := [folder / name for name in STANDARD_NAMES if (folder / name).is_file()]:
        return beside[0]
    try:
        base = _local(adapter.base, config)
        if base.is_dir() and Adapter.in_folder(base):
            raise HalluError(f"{base} holds an adapter too")
        return find_checkpoint(base) if base.is_dir() else base
    except HalluError as error:
        raise HalluError(f"cannot read the base model of the adapter in {folder}: {error}") from error


def _check_vocabulary(conversion: Conversion) -> None:
    """Refuses a tokenizer that outgrows the embedding table, where JAX would silently give NaN."""
    component = next(iter(conversion.folder.components.values()))
    tables = [array for path, array in flatten_dict(component.params).items() if path[-2] == "words"]
    if component.tokenizer and tables and component.tokenizer.get_vocab_size() > len(tables[0]):
        raise HalluError(
            f"the tokenizer has {component.tokenizer.get_vocab_size()} pieces and the model only "
            f"{len(tables[0])}; pass the model's own with --tokenizer"
        )


CACHE_VERSION = 2  # Raise it when a checkpoint would convert to another model than it did before.
# What a conversion may read beside the weights.
_COMPANIONS = (
    "*config.json", "modules.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "[0-9]_*/*",
    "adapter_model.*", "*model.safetensors", "pytorch_model.bin",
)  # fmt: skip


def from_hub(name: str, complete: Completion) -> ModelFolder:
    """Returns the hub's model folder, or its checkpoint as converted once and kept in the cache."""
    cached = cache_dir(f"models-v{CACHE_VERSION}") / name.replace("/", "--")
    if not is_model_folder(cached) and (components := _stored_components(name)) is not None:
        # It is read where the hub's client keeps it, which marks it as downloaded: see `own_class`.
        return load_model_folder(hub.snapshot(name, [MANIFEST, *(f"{each}/*" for each in components)]))
    return _converted(name, cached, complete, f"Downloading and converting {name.partition('@')[0]}, once.")


def _stored_components(name: str) -> list[str] | None:
    """Returns the components of the repository's model folder, or None if it is no model folder."""
    try:
        manifest = json.loads((hub.download(name, weights=False) / MANIFEST).read_bytes())
        return list(manifest["components"]) if "format_version" in manifest else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def from_checkpoint(path: Path, complete: Completion) -> ModelFolder:
    """Returns a local checkpoint's conversion, which is cached until the size or time of a file changes."""
    weights = find_checkpoint(path) if path.is_dir() else path
    files = [*shards_of(weights), *sorted(each for name in _COMPANIONS for each in weights.parent.glob(name))]
    if (adapter := weights.with_name(ADAPTER_CONFIG)).is_file():
        base = Path(str(read_config(adapter).get("base_model_name_or_path") or adapter))
        files += sorted(each for each in base.glob("*") if each.is_file())
    state = [
        (each.name, each.stat().st_size, each.stat().st_mtime_ns, each.stat().st_ctime_ns) for each in files
    ]
    copies = cache_dir(f"checkpoints-v{CACHE_VERSION}") / fingerprint(weights)
    cached = copies / fingerprint(state)
    folder = _converted(path, cached, complete, f"Converting {path.name}, once.")
    for outdated in copies.glob("*"):
        if outdated != cached and not outdated.suffix:  # One with a suffix is a lock, or is being written.
            shutil.rmtree(outdated, ignore_errors=True)
    return folder


def _converted(source: str | Path, cached: Path, complete: Completion, announcement: str) -> ModelFolder:
    if jax.process_index():  # Only the first host can write a model folder.
        try:
            return load_model_folder(cached)
        except HalluError:
            return convert_checkpoint(source, complete=complete).folder
    return made_once(
        cached,
        make=lambda path: save_model_folder(convert_checkpoint(source, complete=complete).folder, path),
        load=load_model_folder,
        announcement=announcement,
    )
