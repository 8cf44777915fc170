"""Opens the records that a task learns from: a user's file, or a prepared `NAME:SPLIT`."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hallu_jax.errors import HalluError
from hallu_jax.io.fingerprints import file_fingerprint
from hallu_jax.io.record import Record
from hallu_jax.io.rows import read_records

PREPARED = re.compile(r"[a-z][a-z0-9_]+:[^/\\]+")
# The reader's advice names flags of `check`, which `train` does not have.
_ADVICE = {
    r"name its encoding with --encoding.*": "save it as UTF-8",
    r"name yours with --.*": "rename yours",
    r"choose one with --sheet": "save one as a file of its own",
}


@dataclass(frozen=True)
class Source:
    """Streams a source's records in order, each time that it is iterated."""

    name: str
    identity: str  # Changes when the content does, and not when it moves: for cache keys.
    read: Callable[[], Iterable[Record]]

    def __iter__(self) -> Iterator[Record]:
        return iter(self.read())


def open_source(spec: str, data_dir: str | Path | None = None, **reader_options: Any) -> Source:
    """Opens a file or a prepared split.

    `reader_options`, such as `columns=`, go to `io.rows.read_records` for a file.
    """
    path = Path(spec).expanduser()
    if path.is_file():
        return Source(spec, file_fingerprint(path), lambda: file_records(path, **reader_options))
    if not PREPARED.fullmatch(spec):
        raise HalluError(f"{spec} is neither a file nor a prepared NAME:SPLIT")

    from hallu_jax.training.datasets import open_split

    split = open_split(spec, data_dir)
    return Source(spec, split.identity, lambda: (Record(row, fields) for row, fields in enumerate(split)))


def file_records(path: Path, **options: Any) -> Iterator[Record]:
    try:
        yield from read_records(path, **options)
    except HalluError as error:
        message = str(error)
        for flagged, plain in _ADVICE.items():
            message = re.sub(flagged, plain, message)
        raise HalluError(message) from error
