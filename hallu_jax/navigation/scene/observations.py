"""The interface to what is seen from each viewpoint, and the record of which image model made it."""

import abc
import functools
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from jaxtyping import Float
from pydantic import BaseModel, PositiveInt, ValidationError

from hallu_jax.errors import HalluError, RowError
from hallu_jax.io.downloads import cache_dir
from hallu_jax.io.staging import staged_path
from hallu_jax.navigation.scene.files import first_problem

VERSION = 1

Kind = Literal["regions", "views", "captions", "objects"]
TEXT_KINDS = ("captions", "objects")  # A sentence encoder makes their features.

WHOLE_VIEW = (0.0, 0.0, 1.0, 1.0, 1.0)

DESCRIPTIONS: dict[Kind, str] = {
    "regions": "region features (LMDB, TSV or a prepared folder)",
    "views": "36-view features (TSV or HDF5)",
    "captions": "captions (a folder of <scan>.json files)",
    "objects": "named objects (a folder of <scan>.json files)",
}

logger = logging.getLogger(__name__)


class ImageEncoder(BaseModel, frozen=True):
    """An image model. Its weights identify it, under whatever name it was loaded."""

    name: str
    weights: str  # SHA-256 of its weight files.

    def __str__(self) -> str:
        return f"{self.name} (weights {self.weights[:12]})"


class Origin(BaseModel, frozen=True):
    """The image model and the pictures that `hallu-jax observe` made observations from."""

    version: int = VERSION
    encoder: ImageEncoder
    view_height: PositiveInt
    pictures: dict[str, dict[str, str]] = {}  # A checksum for each viewpoint of each scan.


def origin_file(observations: Path, *, folder: bool) -> Path:
    """Returns where the origin is kept. It does not end in .json, which among captions is a building."""
    return observations / "origin" if folder else observations.with_name(f"{observations.name}.origin")


def read_origin(observations: Path) -> Origin | None:
    file = origin_file(observations.resolve(), folder=observations.is_dir())
    if not file.is_file():
        return None
    try:
        origin = Origin.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise HalluError(
            f"{file} is damaged ({first_problem(error)}); without it, the observations are read unchecked"
        ) from error
    if origin.version > VERSION:
        raise HalluError(f"{file} is of version {origin.version}, and needs a later release of hallu-jax")
    return origin


@dataclass(frozen=True)
class Panorama:
    """The K regions, views or captions, each with the absolute direction in which it lies."""

    features: Float[np.ndarray, "K F"]
    headings: Float[np.ndarray, "K"]
    elevations: Float[np.ndarray, "K"]
    # x1, y1, x2, y2 and area, as shares of the view; None where each fills its view.
    boxes: Float[np.ndarray, "K 5"] | None = None


class Observations(abc.ABC):
    """A store of panoramas. Opening it reads next to nothing, and threads can share it."""

    kind: ClassVar[Kind]

    def __init__(self, path: Path) -> None:
        self.path = path

    @functools.cached_property
    def image_encoder(self) -> ImageEncoder | None:
        """Returns the image model that made them, if that is recorded."""
        origin = read_origin(self.path)
        return origin.encoder if origin else None

    @property
    @abc.abstractmethod
    def feature_size(self) -> int: ...

    @abc.abstractmethod
    def has(self, scan: str, viewpoint: str) -> bool: ...

    @abc.abstractmethod
    def _read(self, scan: str, viewpoint: str) -> Panorama: ...

    def check(self, scan: str, viewpoint: str) -> None:
        if not self.has(scan, viewpoint):
            what = self.kind if self.kind in TEXT_KINDS else "features"
            raise RowError(f"no {what} for viewpoint {viewpoint!r} of building {scan!r} in {self.path}")

    def content(self, scan: str, viewpoint: str) -> object:
        """Returns what is stored of a viewpoint, exactly the same on any machine."""
        return self.panorama(scan, viewpoint)

    def panorama(self, scan: str, viewpoint: str) -> Panorama:
        self.check(scan, viewpoint)
        try:
            panorama = self._read(scan, viewpoint)
            if not len(panorama.features) or panorama.features.shape[1] != self.feature_size:
                raise ValueError(f"their shape is {list(panorama.features.shape)}")
            if not all(np.isfinite(part).all() for part in vars(panorama).values() if part is not None):
                raise ValueError("some values are not finite")
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise RowError(
                f"the features of viewpoint {viewpoint!r} of building {scan!r} in {self.path} "
                f"are unusable: {error}"
            ) from error
        return panorama


def cache_file(kind: str, version: int, digest: str) -> Path:
    return cache_dir(kind) / f"v{version}" / digest


def write_cached(path: Path, content: bytes) -> None:
    """Writes a cache file whole or not at all, since processes may share it. Failing only costs time."""
    try:
        with staged_path(path) as staged:
            staged.write_bytes(content)
    except OSError as error:
        logger.warning("Cannot write to the cache (%s); set HALLU_JAX_CACHE to a writable folder", error)
