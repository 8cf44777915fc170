"""Checks and locks the paths of outputs, and writes text and JSON to them."""

import contextlib
import contextvars
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from hallu_jax.errors import HalluError, RunError
from hallu_jax.io.rows import STANDARD_INPUT
from hallu_jax.io.staging import staged_path

# Half a surrogate pair, which JSON input can hold, is written as its escape and so stays valid JSON.
TEXT_OUTPUT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}

_LOCKS: contextvars.ContextVar[contextlib.ExitStack] = contextvars.ContextVar("output locks")


@contextlib.contextmanager
def holding_outputs() -> Iterator[None]:
    """Keeps each output that is locked within the block locked until the block ends."""
    with contextlib.ExitStack() as locks:
        locks.callback(_LOCKS.reset, _LOCKS.set(locks))
        yield


def lock_output(path: Path) -> None:
    """Keeps other runs from the path, or refuses it if one is writing there. A killed run holds no lock."""
    locks, target = _LOCKS.get(), path.resolve()
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
    try:
        locks.enter_context(lock)
    except filelock.Timeout as error:
        raise HalluError(f"another run is writing {path}") from error
    locks.callback(Path(lock.lock_file).unlink, missing_ok=True)


def check_output(
    path: Path | None, *, flag: str, suffixes: Sequence[str], inputs: Iterable[str | Path | None]
) -> None:
    """Refuses, before any costly work, a path that cannot or must not be written, and locks any other."""
    if path is None:  # The user did not ask for this output.
        return
    if path.suffix.lower() not in suffixes:
        raise HalluError(f"{flag} takes a name that ends in {' or '.join(suffixes)}, not {path}")
    if not path.parent.is_dir():
        raise HalluError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise HalluError(f"cannot write {path}: it is not a file")
    if not all(os.access(place, os.W_OK) for place in (path.parent, path) if place.exists()):
        raise HalluError(f"cannot write {path}: permission denied")
    written = (path, partial_path(path.resolve()))
    if any(source and _same_file(each, source) for source in inputs for each in written):
        raise HalluError(f"{flag} {path} would overwrite the input, itself or through its .partial file")
    lock_output(path)


def _same_file(path: Path, source: str | Path) -> bool:
    try:
        status = os.fstat(sys.stdin.fileno()) if source == STANDARD_INPUT else Path(source).stat()
        return os.path.samestat(path.stat(), status)
    except OSError:  # One of them does not exist, or is no file.
        return False


def partial_path(path: Path) -> Path:
    """Returns where the rows of an unfinished output are kept, for the user or a later run to find."""
    return path.with_name(f"{path.name}.partial")


@contextlib.contextmanager
def writing(name: str | Path) -> Iterator[None]:
    """Names the file, which the system's own error for a full disk does not."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunError(f"cannot write {name}: {error.strerror or error}") from error


def write_whole(path: Path, text: str) -> None:
    with writing(path), staged_path(path.resolve()) as staged:
        staged.write_text(text, **TEXT_OUTPUT)


def encoded(text: str) -> bytes:
    return text.encode(TEXT_OUTPUT["encoding"], TEXT_OUTPUT["errors"])


def to_json(value: Any, **options: Any) -> str:
    """Returns strict JSON, in which NaN becomes null, and dates and the like become text."""
    return json.dumps(_finite(value), ensure_ascii=False, default=str, **options)


def as_text(value: Any) -> str:
    """Returns a field as it is shown in a cell."""
    if isinstance(value, bool | list | tuple | Mapping):
        return to_json(value)
    return "" if _finite(value) is None else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str | int | None) else str(key): _finite(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
