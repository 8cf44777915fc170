"""Reads region and view features in each of their file formats, and recognises the format of a path."""

import abc
import codecs
import collections
import contextlib
import functools
import io
import itertools
import json
import logging
import math
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import lmdb
import numpy as np
import pybase64
from jaxtyping import Float
from pydantic import BaseModel, PositiveInt, ValidationError

from hallu_jax.errors import HalluError
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.io.model_folder import Component
from hallu_jax.io.output import writing
from hallu_jax.io.staging import staged_folder
from hallu_jax.navigation.scene.captions import Captions, HashedWords, SentenceVectors
from hallu_jax.navigation.scene.files import first_problem
from hallu_jax.navigation.scene.objects import Objects, holds_objects
from hallu_jax.navigation.scene.observations import (
    DESCRIPTIONS,
    Observations,
    Panorama,
    cache_file,
    origin_file,
    read_origin,
    write_cached,
)

INDEX_VERSION = 1
# Smaller tables are indexed in well under a second.
CACHE_INDEX_FROM_BYTES = 200_000_000
_HEADER = b"scanid"

VIEW_COLUMNS = ("scanId", "viewpointId", "image_w", "image_h", "vfov", "features")
VIEWS = 36
HEADINGS = np.radians(30 * (np.arange(VIEWS) % 12))
ELEVATIONS = np.radians(30 * (np.arange(VIEWS) // 12 - 1))

REGION_COLUMNS = (
    "scanId", "viewpointId", "image_w", "image_h", "vfov", "features", "boxes", "cls_prob", "attr_prob",
    "featureViewIndex", "featureHeading", "featureElevation", "viewHeading", "viewElevation",
)  # fmt: skip

FORMAT_VERSION = 1
INDEX, _FEATURES, _PLACES = "regions.index", "features.f32", "places.f32"
_PLACE_SIZE = 7  # Heading, elevation and box.
_FLOAT = np.dtype("<f4")

logger = logging.getLogger(__name__)


def open_observations(path: str | Path, caption_encoder: Component | None = None) -> Observations:
    """Opens observations in any format. Captions are bags of words unless an encoder is given."""
    path = Path(path).expanduser()
    if not path.exists():
        raise HalluError(f"there are no observations at {path}")
    try:
        observations = _recognise(path, caption_encoder)
        _ = observations.feature_size  # Reads one record, so that a wrong file fails now.
    except (KeyError, OSError, TypeError, ValueError) as error:
        raise HalluError(f"cannot read observations from {path}: {error}") from error
    return observations


def _recognise(path: Path, caption_encoder: Component | None) -> Observations:
    if (path / "data.mdb").is_file():
        return RegionStore(path)
    if (path / INDEX).is_file():
        return MappedRegions(path)
    if path.is_dir():
        if any(path.glob("*.json")):
            reader = Objects if any(map(holds_objects, path.glob("*.json"))) else Captions
            return reader(path, SentenceVectors(caption_encoder) if caption_encoder else HashedWords())
    elif path.suffix in (".mdb", ".lmdb"):
        return RegionStore(path.parent if path.name == "data.mdb" else path)
    elif h5py.is_hdf5(path):
        return ViewArchive(path)
    elif (columns := len(first_line(path))) == len(VIEW_COLUMNS):
        return ViewTable(path)
    elif columns == len(REGION_COLUMNS):
        return RegionTable(path)
    raise ValueError(f"it is none of: {'; '.join(DESCRIPTIONS.values())}")


def first_line(path: Path) -> list[bytes]:
    """Returns the fields of the first line that holds data."""
    with path.open("rb") as file:
        return next((_fields(line) for line in file if _key(line)), [])


class FeatureTable(Observations):
    """Keeps where each line starts, and reads a line only when asked."""

    def has(self, scan: str, viewpoint: str) -> bool:
        return f"{scan}\t{viewpoint}" in self._offsets

    @functools.cached_property
    def feature_size(self) -> int:
        return self._parse(first_line(self.path)).features.shape[1]

    def viewpoints(self) -> list[tuple[str, str]]:
        return [key.partition("\t")[::2] for key in self._offsets]

    @abc.abstractmethod
    def _parse(self, fields: list[bytes]) -> Panorama: ...

    def _read(self, scan: str, viewpoint: str) -> Panorama:
        return self._parse(self._line(scan, viewpoint))

    def _line(self, scan: str, viewpoint: str) -> list[bytes]:
        with self.path.open("rb") as file:
            file.seek(self._offsets[f"{scan}\t{viewpoint}"])
            return _fields(file.readline())

    @functools.cached_property
    def _offsets(self) -> dict[str, int]:
        status = self.path.stat()
        if status.st_size < CACHE_INDEX_FROM_BYTES:
            return self._scan()
        identity = fingerprint((self.path.resolve(), status.st_size, status.st_mtime_ns))
        cached = cache_file("table_index", INDEX_VERSION, identity)
        with contextlib.suppress(OSError, ValueError):
            return json.loads(cached.read_bytes())
        logger.info("Indexing %s; later runs reuse the index", self.path)
        offsets = self._scan()
        write_cached(cached, json.dumps(offsets).encode())
        return offsets

    def _scan(self) -> dict[str, int]:
        offsets, offset = {}, 0
        with self.path.open("rb", buffering=1 << 20) as file:
            for line in file:
                if key := _key(line):
                    offsets[key] = offset
                offset += len(line)
        return offsets


def _fields(line: bytes) -> list[bytes]:
    return line.removeprefix(codecs.BOM_UTF8).strip().split(b"\t")


def _key(line: bytes) -> str | None:
    fields = _fields(line[:1024])
    if len(fields) < 3 or fields[0].lower() == _HEADER:
        return None
    return b"\t".join(fields[:2]).decode(errors="replace")


class ViewTable(FeatureTable):
    """Reads view features as tab-separated `VIEW_COLUMNS`."""

    kind = "views"

    def _parse(self, fields: list[bytes]) -> Panorama:
        return Panorama(decode_floats(fields[-1]).reshape(VIEWS, -1), HEADINGS, ELEVATIONS)


class ViewArchive(Observations):
    """Reads view features from HDF5, with one [36, F] data set for each `<scan>_<viewpoint>`."""

    kind = "views"

    def has(self, scan: str, viewpoint: str) -> bool:
        return f"{scan}_{viewpoint}" in self._names

    @functools.cached_property
    def feature_size(self) -> int:
        return self._features(min(self._names)).shape[1]

    @functools.cached_property
    def _names(self) -> frozenset[str]:
        with h5py.File(self.path, "r", locking=False) as file:
            if not len(file):
                raise ValueError("it holds no data sets")
            return frozenset(file)

    def _read(self, scan: str, viewpoint: str) -> Panorama:
        return Panorama(self._features(f"{scan}_{viewpoint}"), HEADINGS, ELEVATIONS)

    def _features(self, name: str) -> Float[np.ndarray, "36 F"]:
        with h5py.File(self.path, "r", locking=False) as file:
            entry = file[name]
            if not isinstance(entry, h5py.Dataset) or entry.ndim != 2 or len(entry) != VIEWS:
                raise ValueError(f"{name} is not a data set of shape [{VIEWS}, F]")
            return np.asarray(entry, np.float32)


class DetectedRegions(Observations):
    """Reads region features from the authors' records, which also hold the detector's classes."""

    kind = "regions"

    @abc.abstractmethod
    def viewpoints(self) -> list[tuple[str, str]]: ...

    @abc.abstractmethod
    def _columns(self, scan: str, viewpoint: str) -> Mapping[str, Any]:
        """Returns the viewpoint's record, by the names of `REGION_COLUMNS`."""

    @functools.cached_property
    def class_count(self) -> int:
        """Returns how many classes the detector that found the regions has, or 0 if that is not stored."""
        return self.classes(*self.viewpoints()[0]).shape[1]

    def classes(self, scan: str, viewpoint: str) -> Float[np.ndarray, "K C"]:
        """Returns each region's distribution over the detector's classes."""
        try:
            record = self._columns(scan, viewpoint)
            regions = len(decode_floats(record["featureHeading"]))
            return decode_floats(record.get("cls_prob", "")).reshape(regions, -1)
        except (KeyError, TypeError, ValueError) as error:
            raise HalluError(
                f"the classes of viewpoint {viewpoint!r} in {self.path} are unusable: {error}"
            ) from error


class RegionStore(DetectedRegions):
    """Reads region features in LMDB, as one pickled record for each viewpoint."""

    def has(self, scan: str, viewpoint: str) -> bool:
        with self._transaction(buffers=True) as transaction:  # So the record's pages are not read.
            return transaction.get(f"{scan}-{viewpoint}".encode()) is not None

    @functools.cached_property
    def feature_size(self) -> int:
        with self._transaction() as transaction:
            record = next((value for key, value in transaction.cursor() if key != b"keys"), None)
        if record is None:
            raise ValueError("it holds no records")
        return _panorama(load_plain_pickle(record)).features.shape[1]

    def viewpoints(self) -> list[tuple[str, str]]:
        with self._transaction() as transaction:
            keys = [key.decode(errors="replace") for key in transaction.cursor().iternext(values=False)]
        return [key.partition("-")[::2] for key in keys if key != "keys"]

    def _read(self, scan: str, viewpoint: str) -> Panorama:
        return _panorama(self._columns(scan, viewpoint))

    def _columns(self, scan: str, viewpoint: str) -> Mapping[str, Any]:
        with self._transaction() as transaction:
            return load_plain_pickle(transaction.get(f"{scan}-{viewpoint}".encode()))

    @contextlib.contextmanager
    def _transaction(self, *, buffers: bool = False) -> Iterator[Any]:
        try:
            store: Any = _environment(self.path.resolve())
            with store.begin(buffers=buffers) as transaction:
                yield transaction
        except lmdb.Error as error:
            raise HalluError(f"the LMDB store {self.path} is damaged: {error}") from error


class RegionTable(FeatureTable, DetectedRegions):
    """Reads region features as tab-separated `REGION_COLUMNS`."""

    def _columns(self, scan: str, viewpoint: str) -> Mapping[str, Any]:
        return dict(zip(REGION_COLUMNS, self._line(scan, viewpoint), strict=False))

    def _parse(self, fields: list[bytes]) -> Panorama:
        return _panorama(dict(zip(REGION_COLUMNS, fields, strict=False)))


class _PlainUnpickler(pickle.Unpickler):
    """Refuses whatever would import or call code."""

    def find_class(self, module: str, name: str) -> type:
        if (module, name) == ("collections", "OrderedDict"):  # What Python 3.6's csv.DictReader yields.
            return collections.OrderedDict
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and only plain data is allowed")


def load_plain_pickle(data: bytes) -> Any:
    """Unpickles containers, strings and numbers. Anything that would import or call code is a ValueError."""
    try:
        return _PlainUnpickler(io.BytesIO(data)).load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"a record cannot be unpickled: {error}") from error


@functools.cache
def _environment(path: Path) -> lmdb.Environment:
    """Opens an LMDB store once, since LMDB forbids opening it twice in a process."""
    try:
        environment = lmdb.open(str(path), subdir=path.is_dir(), readonly=True, lock=False, readahead=False)
    except lmdb.Error as error:
        raise HalluError(f"cannot open the LMDB store {path}: {error}") from error
    # The store is memory-mapped, so reading past the end of a cut-off download would kill the process.
    needed = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
    size = (path / "data.mdb" if path.is_dir() else path).stat().st_size
    if size < needed:
        environment.close()
        raise HalluError(f"the LMDB store {path} is incomplete: it has {size:,} of {needed:,} bytes")
    return environment


def _panorama(record: Mapping[str, Any]) -> Panorama:
    headings = decode_floats(record["featureHeading"])
    count = len(headings)
    if not count:
        raise ValueError("a record has no regions")
    size = np.array([float(record["image_w"]), float(record["image_h"])] * 2, np.float32)
    if not (size > 0).all():
        raise ValueError("the image size is not positive")
    corners = decode_floats(record["boxes"]).reshape(count, 4) / size
    areas = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
    return Panorama(
        features=decode_floats(record["features"]).reshape(count, -1),
        headings=headings,
        elevations=decode_floats(record["featureElevation"]).reshape(count),
        boxes=np.column_stack([corners, areas]),
    )


class _Index(BaseModel):
    format_version: int
    feature_size: PositiveInt
    regions: dict[str, PositiveInt]  # How many each `<scan>-<viewpoint>` has, in the files' order.


class MappedRegions(Observations):
    """Reads prepared region features by mapping their files into memory, without copying them."""

    kind = "regions"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._index = _Index.model_validate_json((path / INDEX).read_bytes())
        except ValidationError as error:
            raise ValueError(f"{INDEX} is damaged ({first_problem(error)})") from error
        if self._index.format_version != FORMAT_VERSION:
            raise ValueError(f"it is of version {self._index.format_version}; prepare it again")
        bounds = itertools.pairwise([0, *itertools.accumulate(self._index.regions.values())])
        self._rows = dict(zip(self._index.regions, itertools.starmap(slice, bounds), strict=True))
        self._features = self._mapped(_FEATURES, self.feature_size)
        self._places = self._mapped(_PLACES, _PLACE_SIZE)

    @functools.cached_property
    def feature_size(self) -> int:
        return self._index.feature_size

    def has(self, scan: str, viewpoint: str) -> bool:
        return f"{scan}-{viewpoint}" in self._rows

    def _read(self, scan: str, viewpoint: str) -> Panorama:
        rows = self._rows[f"{scan}-{viewpoint}"]
        places = np.array(self._places[rows])
        return Panorama(self._features[rows], places[:, 0], places[:, 1], places[:, 2:])

    def _mapped(self, name: str, width: int) -> Float[np.ndarray, "regions width"]:
        shape, size = (sum(self._index.regions.values()), width), (self.path / name).stat().st_size
        if size != (expected := math.prod(shape) * _FLOAT.itemsize):
            raise ValueError(f"{name} has {size:,} bytes, not {expected:,}")
        return np.memmap(self.path / name, _FLOAT, "r", shape=shape)


def write_mapped(source: Observations, path: Path) -> MappedRegions:
    """Writes region features as a prepared folder, whole or not at all. It replaces only an earlier one."""
    if not isinstance(source, DetectedRegions):
        raise HalluError(f"{source.path} is not an LMDB store or a TSV file of region features")
    path = path.resolve()  # A link may lead to a larger disk.
    ours = {path / INDEX, path / _FEATURES, path / _PLACES, origin_file(path, folder=True)}
    if path.exists() and not (path.is_dir() and ours >= set(path.iterdir())):
        raise HalluError(f"{path} already exists, and holds something else; choose another --data-dir")
    with writing(path), staged_folder(path) as staged:
        _write_files(source, staged)
    return MappedRegions(path)


def _write_files(source: DetectedRegions, folder: Path) -> None:
    counts: dict[str, int] = {}
    with (folder / _FEATURES).open("wb") as features, (folder / _PLACES).open("wb") as places:
        for scan, viewpoint in source.viewpoints():
            if (key := f"{scan}-{viewpoint}") in counts:
                raise HalluError(f"{source.path} has two viewpoints that would both be named {key!r}")
            seen = source.panorama(scan, viewpoint)
            assert seen.boxes is not None
            counts[key] = len(seen.features)
            features.write(seen.features.astype(_FLOAT).tobytes())
            places.write(
                np.column_stack([seen.headings, seen.elevations, seen.boxes]).astype(_FLOAT).tobytes()
            )
    index = _Index(format_version=FORMAT_VERSION, feature_size=source.feature_size, regions=counts)
    (folder / INDEX).write_text(index.model_dump_json(), encoding="utf-8")
    if origin := read_origin(source.path):
        origin_file(folder, folder=True).write_text(origin.model_dump_json(), encoding="utf-8")


def decode_floats(text: str | bytes) -> Float[np.ndarray, "n"]:
    return np.frombuffer(pybase64.b64decode(text), dtype="<f4")
