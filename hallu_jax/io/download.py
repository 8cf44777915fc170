"""Downloads a file over HTTP, whole or not at all."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import requests

from hallu_jax.io.staging import staged_path

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 20


@contextlib.contextmanager
def downloading(address: str, path: Path) -> Iterator[Path]:
    """Yields the downloaded file, to check or unpack. It becomes `path` if the block ends without an error.

    A failure is an `OSError`, and a `ConnectionError` if the host does not answer.
    """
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
