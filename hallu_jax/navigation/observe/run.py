"""Observes every picture of a folder, so that a run can stop anywhere and a later one carry on.

Records are appended to a journal, `OUTPUT.partial`: a line with the origin, and then a line of
scan, viewpoint, the picture's checksum and the record for each viewpoint. `finish` makes the output from it.
"""

import collections
import contextlib
import itertools
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Literal, TypeVar

import torch
from pydantic import ValidationError

from hallu_jax.errors import HalluError, RowError, RunError, one_line, or_error
from hallu_jax.io.output import partial_path, write_whole, writing
from hallu_jax.io.staging import staged_path
from hallu_jax.navigation.graph import Buildings
from hallu_jax.navigation.observe.cameras import Camera
from hallu_jax.navigation.observe.image_models import RECORDS, ImageModel
from hallu_jax.navigation.observe.pictures import Picture
from hallu_jax.navigation.scene.files import read_json
from hallu_jax.navigation.scene.observations import Origin, origin_file, read_origin

Key = tuple[str, str]  # Scan and viewpoint.

Status = Literal["observed", "kept", "failed"]
T = TypeVar("T")
_MAX_READERS = 8  # Each holds a viewpoint's preprocessed views, which for DETR take 460 MB.

logger = logging.getLogger(__name__)


class Store:
    """A `.tsv` file, or with `captions` a folder. Of each record, only its place stays in memory."""

    def __init__(self, path: Path, origin: Origin, *, captions: bool) -> None:
        self.path, self.journal = path, partial_path(path)
        self._origin, self._captions = origin, captions
        self.checksums: dict[Key, str] = {}
        self._offsets: dict[Key, int] = {}
        if path.exists() and (earlier := read_origin(path)):
            self._check_same(earlier, path)
            # By what the output holds, since it may have been cut short.
            for (scan, viewpoint), _ in self._finished_records():
                self.checksums[scan, viewpoint] = earlier.pictures.get(scan, {}).get(viewpoint, "")
        elif path.is_file() or any(path.glob("*")):
            raise HalluError(f"{path} exists, and `observe` did not make it; remove it or choose another")
        if self.journal.exists():
            self._read_journal()

    def add(self, key: Key, checksum: str, record: bytes) -> None:
        with writing(self.journal):
            if not self.journal.exists():
                self._start_journal()
            with self.journal.open("ab") as file:
                self._append(file, key, checksum, record)

    def finish(self) -> None:
        """Puts the output in place, in order of scan and viewpoint."""
        if not self.journal.exists():
            return
        pictures: dict[str, dict[str, str]] = {}
        for scan, viewpoint in sorted(self._offsets):
            pictures.setdefault(scan, {})[viewpoint] = self.checksums[scan, viewpoint]
        origin = self._origin.model_copy(update={"pictures": pictures})
        with writing(self.path):
            if self._captions:
                self.path.mkdir(exist_ok=True)
            # First, so that an output is never without it. Until the end, the journal overrules both.
            write_whole(
                origin_file(self.path, folder=self._captions), origin.model_dump_json(indent=1) + "\n"
            )
            records = self._journal_records()
            if self._captions:
                for scan, group in itertools.groupby(records, key=lambda each: each[0][0]):
                    lines = (f"{json.dumps(key[1])}: {record.decode()}" for key, record in group)
                    write_whole(self.path / f"{scan}.json", "{\n" + ",\n".join(lines) + "\n}\n")
            else:
                with _whole(self.path) as file:
                    file.writelines(_line(key, record) for key, record in records)
            self.journal.unlink()

    def _check_same(self, earlier: Origin, path: Path) -> None:
        now = self._origin
        if (earlier.encoder.weights, earlier.view_height) != (now.encoder.weights, now.view_height):
            raise HalluError(
                f"{path} was made by {earlier.encoder} from views {earlier.view_height} pixels high, and "
                f"this is {now.encoder} at {now.view_height}; remove it or choose another --output"
            )

    def _start_journal(self) -> None:
        with _whole(self.journal) as file:
            file.write(self._origin.model_dump_json().encode() + b"\n")
            for key, record in self._finished_records():
                self._append(file, key, self.checksums[key], record)

    def _append(self, file: IO[bytes], key: Key, checksum: str, record: bytes) -> None:
        self._offsets[key], self.checksums[key] = file.tell(), checksum
        file.write(_line(key, checksum.encode(), record))

    def _read_journal(self) -> None:
        self.checksums = {}
        with self.journal.open("r+b") as file:
            try:
                self._check_same(Origin.model_validate_json(file.readline()), self.journal)
            except ValidationError as error:
                raise HalluError(f"{self.journal} is not a journal of `observe`; remove it") from error
            end = file.tell()
            for key, rest in _split(file):
                self._offsets[key], self.checksums[key] = end, rest.partition(b"\t")[0].decode()
                end = file.tell()
            file.truncate(end)  # A run that was killed may have left half a line.

    def _journal_records(self) -> Iterator[tuple[Key, bytes]]:
        with self.journal.open("rb") as file:
            for key, offset in sorted(self._offsets.items()):
                file.seek(offset)
                yield key, file.readline().rstrip(b"\n").split(b"\t", 3)[3]

    def _finished_records(self) -> Iterator[tuple[Key, bytes]]:
        if self._captions:
            for path in sorted(self.path.glob("*.json")):
                texts = read_json(path, dict[str, list[str]], "does not map viewpoints to lists of captions")
                yield from (((path.stem, name), json.dumps(each).encode()) for name, each in texts.items())
        elif self.path.exists():
            with self.path.open("rb") as file:
                yield from _split(file)


@contextlib.contextmanager
def _whole(path: Path) -> Iterator[IO[bytes]]:
    with staged_path(path) as staged, staged.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _line(key: Key, *fields: bytes) -> bytes:
    return b"\t".join([*(part.encode() for part in key), *fields]) + b"\n"


def _split(lines: Iterable[bytes]) -> Iterator[tuple[Key, bytes]]:
    """Yields the key and the rest of each whole line."""
    for line in lines:
        fields = line.rstrip(b"\r\n").split(b"\t", 2)
        if line.endswith(b"\n") and len(fields) == 3:
            yield (fields[0].decode(errors="replace"), fields[1].decode(errors="replace")), fields[2]


def observe(
    pictures: Sequence[Picture],
    model: ImageModel,
    camera: Camera,
    store: Store,
    *,
    buildings: Buildings | None,
    batch_size: int,
) -> Iterator[Status]:
    """Adds each picture's record to the store, unless that has it already. Failures are logged."""

    def prepare(picture: Picture) -> tuple[str, dict[str, torch.Tensor] | None]:
        for name in (picture.scan, picture.viewpoint):
            if not (name and name.isprintable() and name == name.strip()):
                raise RowError(f"{name!r} cannot be an id: it must be printable, with no spaces around it")
        checksum = picture.checksum(buildings)
        if store.checksums.get((picture.scan, picture.viewpoint)) == checksum:
            return checksum, None
        return checksum, model.preprocess(camera.cut(picture.read(camera.picture_height, buildings)))

    def add(picture: Picture, prepared: Future) -> Status:
        checksum, inputs = prepared.result()
        if inputs is None:
            return "kept"
        store.add((picture.scan, picture.viewpoint), checksum, _record(model, camera, inputs, batch_size))
        return "observed"

    # On a CPU the model takes every core; a GPU has to be fed.
    readers = 1 if model.device == "cpu" else min(os.cpu_count() or 1, _MAX_READERS)
    for picture, prepared in _ahead(prepare, pictures, readers):
        status = or_error(add, picture, prepared)
        if isinstance(status, RowError):
            known = (picture.scan, picture.viewpoint) in store.checksums
            stale = "; its earlier record stays" if known else ""
            logger.error("error: %s/%s: %s%s", picture.scan, picture.viewpoint, status, stale)
        yield "failed" if isinstance(status, RowError) else status


def _record(model: ImageModel, camera: Camera, inputs: dict[str, torch.Tensor], batch_size: int) -> bytes:
    try:
        with torch.inference_mode():
            return RECORDS[model.kind](model, camera, model.batches(inputs, batch_size))
    except torch.OutOfMemoryError as error:
        raise RunError(f"{batch_size} views do not fit in memory at once; lower --batch-size") from error
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:  # Such as one that needs a prompt.
        raise HalluError(
            f"{model.name} gives no {model.kind} from pictures alone ({one_line(error)})"
        ) from error


def _ahead(function: Callable[[T], object], items: Iterable[T], threads: int) -> Iterator[tuple[T, Future]]:
    """Maps in threads, a few items ahead. `Executor.map` has no limit, and would fill the memory."""
    with ThreadPoolExecutor(threads) as pool:
        started: collections.deque[tuple[T, Future]] = collections.deque()
        for item in items:
            started.append((item, pool.submit(function, item)))
            if len(started) > threads:
                yield started.popleft()
        yield from started
