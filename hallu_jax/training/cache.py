"""Caches a task's encoded examples: they are streamed to disk once, and then read by index."""

import array
import contextlib
import hashlib
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from filelock import FileLock
from flax import serialization

from hallu_jax.errors import HalluError
from hallu_jax.io.downloads import cache_dir, cache_explained
from hallu_jax.io.fingerprints import file_fingerprint, fingerprint
from hallu_jax.io.progress import progress
from hallu_jax.io.staging import staged_folder
from hallu_jax.training.task import Example

FORMAT_VERSION = 3
RECORDS, LENGTHS, DIGEST = "examples.array_record", "lengths.npy", "digest.txt"
CHECKSUM = "checksum.txt"  # Of those three files.

logger = logging.getLogger(__name__)


class CachedExamples:
    """Reads `Examples` from disk. `identity` is a digest of their content."""

    def __init__(self, folder: Path) -> None:
        self.identity = (folder / DIGEST).read_text(encoding="ascii")
        self.lengths = np.load(folder / LENGTHS, mmap_mode="r")
        self._reader = ArrayRecordReader(str(folder / RECORDS), options="readahead_buffer_size:0")
        self._reading = threading.Lock()  # A reader serves one thread at a time.

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Example:
        with self._reading:
            (record,) = self._reader.read([range(len(self))[index]])
        return serialization.msgpack_restore(record)


def cached_examples(
    key: Any, generate: Callable[[], Iterable[Example]], length_of: Callable[[Example], int]
) -> CachedExamples:
    """Returns the examples that `generate()` yields, which is called only if none are stored under `key`.

    `key` holds all that they depend on, in any form that `fingerprint` takes: the source's identity,
    the tokenizer, the settings, and a version to raise when the generating code changes.
    An example is a dict of arrays, numbers, strings, and lists (not tuples) or dicts of these.
    """
    folder = cache_dir("examples") / fingerprint([FORMAT_VERSION, key])
    if not _is_sound(folder):
        with cache_explained():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not _is_sound(folder):  # Another process may have held the lock for the same work.
                    _write(generate(), length_of, folder)
    return CachedExamples(folder)


@contextlib.contextmanager
def writing_records(path: os.PathLike[str]) -> Iterator[None]:
    """Explains a full disk, which ArrayRecord reports as a `RuntimeError` that names its file."""
    try:
        yield
    except RuntimeError as error:
        if os.fspath(path) not in str(error):
            raise
        raise HalluError(f"cannot write {path} ({str(error).partition(';')[0]})") from error


def _checksum(folder: Path) -> bytes:
    return fingerprint([file_fingerprint(folder / name) for name in (RECORDS, LENGTHS, DIGEST)]).encode()


def _is_sound(folder: Path) -> bool:
    try:
        return (folder / CHECKSUM).read_bytes() == _checksum(folder)
    except OSError:
        return False


def _write(examples: Iterable[Example], length_of: Callable[[Example], int], folder: Path) -> None:
    if folder.exists():
        logger.warning("The cached examples in %s are damaged, and are made again", folder)
    logger.info("Encoding examples, once, into %s", folder)
    lengths, digest = array.array("i"), hashlib.sha256()
    with staged_folder(folder) as staged, progress("Encoding examples", None) as advance:
        writer = ArrayRecordWriter(str(staged / RECORDS), "group_size:1,uncompressed")
        with writing_records(staged / RECORDS), contextlib.closing(writer):
            for example in examples:
                lengths.append(length_of(example))
                record = serialization.msgpack_serialize(dict(example), in_place=True)
                writer.write(record)
                digest.update(record)
                advance()
        (staged / DIGEST).write_text(digest.hexdigest(), encoding="ascii")
        np.save(staged / LENGTHS, np.asarray(lengths, np.int32))
        (staged / CHECKSUM).write_bytes(_checksum(staged))
