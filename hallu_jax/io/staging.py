"""Writes a folder or a file whole or not at all."""

import contextlib
import glob
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

_LOCK, _NEW = "hallu-jax.lock", "hallu-jax.new"


@contextlib.contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `path` if the block ends without an error."""
    with staged_path(path) as staged:
        staged.mkdir()
        yield staged


@contextlib.contextmanager
def staged_path(path: Path) -> Iterator[Path]:
    """Yields an unused path. What is written there replaces `path` if the block ends without an error.

    It lies in `PATH.partial-XXXX`. The next write of `path` removes one that is left by `kill -9`, or by
    TensorStore, whose other threads write on after one has failed.
    """
    prefix = f"{path.name}.partial-"
    path.parent.mkdir(parents=True, exist_ok=True)
    for left in {each.parent for each in path.parent.glob(f"{glob.escape(prefix)}*/hallu-jax.*")}:
        # The lock of a writer that is still alive times out, which is an `OSError`.
        with contextlib.suppress(OSError), FileLock(left / _LOCK, timeout=0):
            _discard(left, path)
    with _exit_on_sigterm():
        scratch = Path(tempfile.mkdtemp(dir=path.parent, prefix=prefix))
        try:
            with FileLock(scratch / _LOCK):
                yield (new := scratch / _NEW)
                if new.is_dir() and path.exists():  # Only a file can replace another in one step.
                    path.rename(scratch / "old")
                new.replace(path)
        finally:
            _discard(scratch, path)


def _discard(scratch: Path, path: Path) -> None:
    if (scratch / "old").exists() and not path.exists():  # The writer stopped between its two renames.
        (scratch / "old").rename(path)
    shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Makes SIGTERM unwind the stack, as Ctrl-C does, unless the program handles it itself."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM):
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
