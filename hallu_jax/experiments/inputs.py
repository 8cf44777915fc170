"""Describes the files that a table starts from, and downloads or builds those that the data folder lacks."""

import hashlib
import logging
import os
import tarfile
import urllib.parse
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from hallu_jax.errors import HalluError, one_line
from hallu_jax.io.downloads import downloading
from hallu_jax.io.staging import staged_path

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Published:
    """A publisher's file or folder. It is downloaded, unless `by_hand` says what the user must do."""

    path: str
    address: str
    terms: str
    checksum: str = ""  # ALGORITHM:HEX, if one is known.
    by_hand: str = ""

    def matches(self, file: Path) -> bool:
        algorithm, _, expected = self.checksum.partition(":")
        return not self.checksum or digest(file, algorithm) == expected


@dataclass(frozen=True)
class Built:
    """A file or folder that `write(destination, *sources)` makes of other inputs."""

    path: str
    recipe: str  # In words.
    write: Callable[..., object]
    sources: tuple["Input", ...]
    rows: int = 0  # How many lines it should have, if that is known.


Input = Published | Built


def digest(path: Path, algorithm: str = "sha256") -> str:
    """Returns the hash of a file, or of the names and hashes of a folder's files that are not hidden."""
    if path.is_dir():
        listing = "".join(f"{each.name} {digest(each)}\n" for each in sorted(path.glob("[!.]*")))
        return hashlib.new(algorithm, listing.encode(errors="surrogateescape")).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def is_present(path: Path) -> bool:
    """Returns whether the input is there. An empty folder still waits for its files."""
    return any(path.glob("[!.]*")) if path.is_dir() else path.exists()


def discrepancy(item: Input, path: Path) -> str | None:
    """Says how the file at the input's place differs from what is expected there, if it does."""
    if isinstance(item, Published):
        return None if item.matches(path) else f"{item.path} does not have the published file's checksum."
    if not (item.rows and path.is_file()):
        return None
    with path.open("rb") as lines:
        rows = sum(bool(line.strip()) for line in lines)
    return None if rows == item.rows else f"{item.path} has {rows:,} rows, where {item.rows:,} are expected."


MIRROR = "HALLU_JAX_MIRROR"  # The address of a served data folder, to use in place of the publishers'.
_WRONG_LAYOUT = (LookupError, TypeError, ValueError, AttributeError)
_DAMAGED = (EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile)


def missing_inputs(inputs: Iterable[Input], data: Path) -> list[Input]:
    """Returns the inputs that are not in `data`, each after its own missing sources."""
    found: list[Input] = []
    for item in inputs:
        if not is_present(data / item.path):
            found += [*missing_inputs(item.sources if isinstance(item, Built) else (), data), item]
    return list(dict.fromkeys(found))


def directions(item: Published, data: Path, advice: str) -> str:
    return f"{data / item.path}\n    {advice}\n    link:  {item.address}\n    terms: {item.terms}"


def obtain(wanted: Sequence[Input], data: Path) -> None:
    """Downloads the published inputs, and then builds the others. `wanted` is from `missing_inputs`."""
    if not wanted:
        return
    data.mkdir(parents=True, exist_ok=True)
    with FileLock(data / ".lock"):
        wanted = [item for item in wanted if not is_present(data / item.path)]  # Another run may have been.
        _download_all([item for item in wanted if isinstance(item, Published)], data)
        for item in wanted:
            if isinstance(item, Built):
                _build(item, data)


def _download_all(items: Sequence[Published], data: Path) -> None:
    failures, unreachable = [], dict[str, str]()
    for item in items:
        mirror = os.environ.get(MIRROR, "").rstrip("/")
        address = f"{mirror}/{urllib.parse.quote(item.path)}" if mirror else item.address
        host = urllib.parse.urlsplit(address).netloc
        reason = unreachable.get(host)
        try:
            if not reason:
                _download(item, address, data)
        except ConnectionError as error:
            reason = unreachable[host] = str(error)
        except (OSError, ValueError) as error:
            reason = str(error)
        if reason:
            failures.append(directions(item, data, reason))
    if failures:
        advice = "Run the command again, or put them in these places yourself"
        raise HalluError("\n\n".join([f"{len(failures)} download(s) failed. {advice}:", *failures]))


def _download(item: Published, address: str, data: Path) -> None:
    with downloading(address, data / item.path) as file:
        if not item.matches(file):
            raise ValueError(f"what came does not have the checksum {item.checksum}, and was discarded")


def _build(item: Built, data: Path) -> None:
    logger.info("Building %s: %s", data / item.path, item.recipe)
    sources = [data / source.path for source in item.sources]
    try:
        with staged_path(data / item.path) as staged:
            item.write(staged, *sources)
    except (*_WRONG_LAYOUT, *_DAMAGED) as error:
        raise HalluError(
            f"cannot build {item.path} ({one_line(error)}); one of these is damaged, or is not in its "
            f"publisher's layout: {', '.join(map(str, sources))}"
        ) from error
