"""Locates the cache of downloaded, converted and prepared files, and downloads a file over HTTP."""

import contextlib
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import platformdirs
from filelock import FileLock

from hallu_jax.errors import HalluError
from hallu_jax.io.staging import staged_path

CACHE_ADVICE = "set HALLU_JAX_CACHE to a writable folder with room in it"

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 20

T = TypeVar("T")


def cache_dir(name: str) -> Path:
    """Returns a subfolder of `$HALLU_JAX_CACHE`, by default the user's cache folder. It is not created."""
    root = os.environ.get("HALLU_JAX_CACHE") or platformdirs.user_cache_dir("hallu_jax")
    return Path(root).expanduser().absolute() / name


def made_once(path: Path, *, make: Callable[[Path], None], load: Callable[[Path], T], announcement: str) -> T:
    """Loads a folder of the cache, which one process makes first if `load` raises a `HalluError`."""
    with contextlib.suppress(HalluError):
        return load(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        with contextlib.suppress(HalluError):
            return load(path)  # Another process has made it meanwhile.
        if path.exists():
            logger.warning("The converted model in %s is damaged, and is made again", path)
            shutil.rmtree(path)
        logger.info("%s", announcement)
        make(path)
        return load(path)


@contextlib.contextmanager
def cache_explained() -> Iterator[None]:
    """Turns an `OSError` in the cache, or in making a folder above it, into advice on moving the cache."""
    try:
        yield
    except OSError as error:
        root, path = cache_dir(""), Path(str(error.filename))
        is_missing_file = isinstance(error, FileNotFoundError) and root.is_dir()
        if is_missing_file or not (path.is_relative_to(root) or (path in root.parents and not root.exists())):
            raise
        raise HalluError(f"cannot use the cache at {path} ({error.strerror}); {CACHE_ADVICE}") from error


@contextlib.contextmanager
def downloading(address: str, path: Path) -> Iterator[Path]:
    """Yields the downloaded file, to check or unpack. It becomes `path` if the block ends without an error.

    A failure is an `OSError`, and a `ConnectionError` if the host does not answer.
    """
    import requests  # Every command imports this module, and few download.

    logger.info("Downloading %s", address)
    host = urlsplit(address).netloc
    try:
        response = requests.get(address, stream=True, timeout=TIMEOUT_SECONDS)
    except requests.Timeout as error:
        raise ConnectionError(f"{host} timed out") from error
    except requests.ConnectionError as error:
        raise ConnectionError(f"cannot reach {host}: {getattr(error.args[0], 'reason', error)}") from error
    with response, staged_path(path) as staged:
        if not response.ok:
            raise OSError(f"{host} answered {response.status_code} {response.reason}")
        try:
            with staged.open("wb") as file:
                file.writelines(response.iter_content(_CHUNK_BYTES))
        except requests.RequestException as error:
            raise OSError(f"the download from {host} broke off") from error
        yield staged
