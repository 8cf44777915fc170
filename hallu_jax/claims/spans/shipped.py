"""Builds the default detector from its pinned encoders and shipped adapters, once, into the cache.

The cache holds the weights in the form that scores. They are mapped into memory, and never copied.
"""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from pydantic import TypeAdapter
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from hallu_jax.claims.spans.detector import CLASSIFIER, CLOSE_READER, KIND
from hallu_jax.convert.checkpoint import CACHE_VERSION, convert_checkpoint
from hallu_jax.errors import HalluError, one_line
from hallu_jax.io.downloads import cache_dir, made_once
from hallu_jax.io.fingerprints import checksum, file_fingerprint, fingerprint
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold
from hallu_jax.io.staging import staged_folder
from hallu_jax.models.adapters import merged
from hallu_jax.models.base import network_class
from hallu_jax.models.encoder import stacked_layers, unstacked_layers
from hallu_jax.models.span_classifier import SpanClassifier, SpanClassifierConfig, WordSaliencyConfig

WEIGHTS = Path(__file__).with_name("weights")


def shipped_folder(weights: Path = WEIGHTS) -> ModelFolder:
    """Returns the detector that the `recipe.json` in this folder describes."""
    recipe = json.loads((weights / "recipe.json").read_bytes())
    adapters = {name: weights / file for name, file in recipe["adapters"].items()}
    digests = {name: file_fingerprint(path) for name, path in adapters.items()}
    key = fingerprint([recipe["encoder"], recipe["close_reader"], recipe["network"], digests])
    readers = made_once(
        cache_dir(f"default-v{CACHE_VERSION}") / key,
        make=lambda path: _save(_readers(recipe, adapters), path),
        load=_load,
        announcement="Downloading and converting the default detector's encoders, once.",
    )
    return ModelFolder(KIND, readers, recipe["settings"], Threshold(**recipe["threshold"]))


def _readers(recipe: Mapping[str, Any], adapters: Mapping[str, Path]) -> Iterator[tuple[str, Component]]:
    """Yields each reader, with its adapter merged in."""
    for name, source in ((CLASSIFIER, recipe["encoder"]), (CLOSE_READER, recipe["close_reader"])):
        reader = convert_checkpoint(source).folder.component("encoder")
        if name == CLASSIFIER:
            config = SpanClassifierConfig(
                encoder=reader.config.encoder, saliency=WordSaliencyConfig(), **recipe["network"]
            )
            reader = Component.of(
                SpanClassifier(config), {"encoder": reader.params["encoder"]}, reader.tokenizer
            )
        params = flatten_dict(reader.params, sep="/")
        params |= {path: array.astype("float32") for path, array in load_file(adapters[name]).items()}
        yield name, dataclasses.replace(reader, params=merged(unflatten_dict(params, sep="/")))


def _save(readers: Iterator[tuple[str, Component]], path: Path) -> None:
    with staged_folder(path) as staged:
        for name, reader in readers:
            assert reader.tokenizer is not None
            (folder := staged / name).mkdir()
            encoder = stacked_layers(reader.params["encoder"], reader.config.encoder.layers)
            params = {**reader.params, "encoder": encoder}
            for place, array in flatten_dict(params, sep=".").items():
                np.save(folder / f"{place}.npy", array)  # Its data is aligned as a CPU device needs it.
            config = dataclasses.asdict(reader.config)
            facts = {"architecture": reader.architecture, "config": config, "checksum": checksum(params)}
            (folder / "reader.json").write_text(json.dumps(facts))
            (folder / "tokenizer.json").write_text(reader.tokenizer.to_str(), encoding="utf-8")


def _load(path: Path) -> dict[str, Component]:
    tokenizer_of = functools.cache(Tokenizer.from_str)  # The readers may have the same one.
    readers = {}
    for folder in (path / CLASSIFIER, path / CLOSE_READER):
        try:
            facts = json.loads((folder / "reader.json").read_bytes())
            config_class = network_class(facts["architecture"]).config_class
            config: Any = TypeAdapter(config_class).validate_python(facts["config"])
            tokenizer = tokenizer_of((folder / "tokenizer.json").read_text(encoding="utf-8"))
            arrays = {each.stem: np.asarray(np.load(each, mmap_mode="c")) for each in folder.glob("*.npy")}
        except Exception as error:  # The tokenizers library raises plain exceptions.
            raise HalluError(f"cannot read {folder} ({one_line(error)})") from error
        if checksum(params := unflatten_dict(arrays, sep=".")) != facts["checksum"]:
            raise HalluError(f"the weights in {folder} do not match their checksum")
        params["encoder"] = unstacked_layers(params["encoder"])
        readers[folder.name] = Component(facts["architecture"], config, params, tokenizer)
    return readers
