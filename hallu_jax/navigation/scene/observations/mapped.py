"""Region features that are decoded once, into files that a reader maps into memory."""

import functools
import itertools
import math
from pathlib import Path
from typing import ClassVar

import numpy as np
from jaxtyping import Float
from pydantic import BaseModel, PositiveInt, ValidationError

from hallu_jax.errors import HalluError
from hallu_jax.io.output import writing
from hallu_jax.io.staging import staged_folder
from hallu_jax.navigation.scene.graph import first_problem
from hallu_jax.navigation.scene.observations.base import Kind, Observations, Panorama
from hallu_jax.navigation.scene.observations.origin import origin_file, read_origin
from hallu_jax.navigation.scene.observations.regions import RegionStore, RegionTable

FORMAT_VERSION = 1
INDEX, _FEATURES, _PLACES = "regions.index", "features.f32", "places.f32"
_PLACE_SIZE = 7  # Heading, elevation and box.
_FLOAT = np.dtype("<f4")


class _Index(BaseModel):
    format_version: int
    feature_size: PositiveInt
    regions: dict[str, PositiveInt]  # How many each `<scan>-<viewpoint>` has, in the files' order.


class MappedRegions(Observations):
    """Its panoramas are views of the files, which the operating system keeps in memory as far as it can."""

    kind: ClassVar[Kind] = "regions"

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
    """Whole or not at all. It replaces an earlier store, and nothing else."""
    if not isinstance(source, RegionStore | RegionTable):
        raise HalluError(f"{source.path} is not an LMDB store or a TSV file of region features")
    path = path.resolve()  # A link may lead to a larger disk.
    ours = {path / INDEX, path / _FEATURES, path / _PLACES, origin_file(path, folder=True)}
    if path.exists() and not (path.is_dir() and ours >= set(path.iterdir())):
        raise HalluError(f"{path} already exists, and holds something else; choose another --data-dir")
    with writing(path), staged_folder(path) as staged:
        _write_files(source, staged)
    return MappedRegions(path)


def _write_files(source: RegionStore | RegionTable, folder: Path) -> None:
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
