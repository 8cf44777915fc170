"""Digests of content, which tell whether stored work is undamaged and still valid.

They are stored in model folders, checkpoints, caches and results, so their values must not change.
"""

import dataclasses
import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tokenizers import Tokenizer

from hallu_jax.models.base import class_path
from hallu_jax.results import Result


def fingerprint(value: Any) -> str:
    """Returns a digest of JSON values, arrays, tokenizers, configs and dataclasses of these."""
    text = json.dumps(value, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _as_json(value: Any) -> Any:
    from ml_collections import ConfigDict  # Scoring does not need it.

    if isinstance(value, type):
        return class_path(value)
    if isinstance(value, Tokenizer):
        return json.loads(value.to_str())
    if isinstance(value, Mapping | ConfigDict):
        return dict(value.items())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if dataclasses.is_dataclass(value):
        return {
            field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare
        }
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype == object:
            return array.tolist()
        return [str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
    raise TypeError(f"cannot fingerprint a {type(value).__name__}")


def checksum(tree: Any, gather: Callable[[np.ndarray], np.ndarray] = lambda sums: sums[None]) -> str:
    """Returns a digest of each array's sum of machine words, which does not depend on how it is sharded.

    For arrays that span hosts, `gather` stacks a uint32 array from each.
    """
    sums = np.array([_local_sum(leaf) for leaf in jax.tree.leaves(tree)], np.uint64)
    of_hosts = np.ascontiguousarray(gather(sums.view(np.uint32))).view(np.uint64)
    return hashlib.sha256(of_hosts.sum(axis=0).astype("<u8").tobytes()).hexdigest()[:32]


def file_fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _local_sum(array: Any) -> int:
    if isinstance(array, jax.Array):
        parts = [np.asarray(shard.data) for shard in array.addressable_shards if shard.replica_id == 0]
    else:
        parts = [np.asarray(array)]
    return sum(int(part.view(f"u{part.itemsize}").sum(dtype=np.uint64)) for part in parts) % 2**64


def input_checksum(result: Result) -> str:
    fields = sorted(f"{name}={value}" for name, value in result.input.items())
    passages = [len(passage) for passage in result.passages]
    return crc32([result.id, result.text, result.context, passages, result.question, *fields])


def crc32(parts: Iterable[Any]) -> str:
    """Returns the CRC-32 of the parts.

    It has only to notice accidents, and must not hold up a run over gigabytes of weights.
    """
    value = 0
    for part in parts:
        data = part.data if isinstance(part, np.ndarray) else f"{part}\0".encode(errors="surrogatepass")
        value = zlib.crc32(data, value)
    return f"{value:08x}"
