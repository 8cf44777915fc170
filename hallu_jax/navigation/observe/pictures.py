"""Finds and reads the panoramic pictures of a folder, and makes thumbnails of them for the report."""

import base64
import io
import itertools
import logging
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import py360convert
from jaxtyping import Float
from PIL import Image, ImageOps, UnidentifiedImageError

from hallu_jax.errors import HalluError, RowError, one_line, or_error
from hallu_jax.io.record import Record
from hallu_jax.navigation.graph import Buildings
from hallu_jax.navigation.observe.cameras import VIEW_CAMERA, Pixels, rotated
from hallu_jax.navigation.rows import read_route
from hallu_jax.results import Result

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff")
LAYOUT = "FOLDER/SCAN/VIEWPOINT.jpg"
_SKYBOX_FOLDER = "matterport_skybox_images"
# A face of Matterport's, the simulator's strip of all six, or its strip of depths.
_SKYBOX = re.compile(r"(?P<viewpoint>.+)_skybox(?:(?P<face>[0-5])_sami|_small|(?P<depth>_depth_small))")
_FACE_NAMES = "UFRBLD"  # Faces 0 to 5, as py360convert calls them.
_SHAPE_TOLERANCE = 0.01
# A pose's camera has x to the right and y down, and looks along z at face 3, which is py360convert's back.
# A building has z up and heading 0 along y.
_CUBE_FROM_CAMERA = -np.eye(3)
_BUILDING_FROM_PICTURE = np.eye(3)[[0, 2, 1]]

_CAMERA = VIEW_CAMERA.with_height(120)
_JPEG_QUALITY = 70

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Picture:
    """The files that show one viewpoint: an equirectangular picture, or a skybox."""

    scan: str
    viewpoint: str
    files: tuple[Path, ...]

    def checksum(self, buildings: Buildings | None) -> str:
        """Returns a checksum of everything that decides the pixels."""
        value = zlib.crc32(self._rotation(buildings).tobytes()) if self._is_skybox else 0
        for file in self.files:
            try:
                value = zlib.crc32(file.read_bytes(), value)
            except OSError as error:
                raise RowError(f"cannot read {file}: {error.strerror}") from error
        return f"{value:08x}"

    def read(self, height: int, buildings: Buildings | None) -> Pixels:
        """Returns an upright equirectangular picture, centred on heading 0. 4 must divide `height`."""
        if self._is_skybox:
            faces = dict(zip(_FACE_NAMES, self._faces(2 * height // 3), strict=True))
            cube_from_picture = _CUBE_FROM_CAMERA @ self._rotation(buildings).T @ _BUILDING_FROM_PICTURE
            return rotated(py360convert.c2e(faces, height, 2 * height, cube_format="dict"), cube_from_picture)
        if len(self.files) > 1:
            raise RowError(f"both {self.files[0]} and {self.files[1].name} show this viewpoint; keep one")
        return _pixels(self.files[0], 2 * height, height, "an equirectangular panorama")

    @property
    def _is_skybox(self) -> bool:
        return all(_SKYBOX.fullmatch(file.stem) for file in self.files)

    def _faces(self, size: int) -> list[Pixels]:
        by_face = {match["face"]: file for file in self.files if (match := _SKYBOX.fullmatch(file.stem))}
        if strip := by_face.get(None):  # It is what the simulator reads.
            # Resized whole, the faces would bleed into each other.
            faces = np.array_split(np.asarray(_image(strip, 6 * size, size, "a strip of six faces")), 6, 1)
            return [np.asarray(Image.fromarray(face).resize((size, size))) for face in faces]
        if missing := [face for face in "012345" if face not in by_face]:
            raise RowError(f"the skybox of {self.files[0]} lacks face {', '.join(missing)}")
        return [_pixels(by_face[face], size, size, "a face of a skybox") for face in "012345"]

    def _rotation(self, buildings: Buildings | None) -> Float[np.ndarray, "3 3"]:
        node = buildings.graph(self.scan).nodes.get(self.viewpoint, {}) if buildings else {}
        if "rotation" not in node:
            raise RowError(
                f"{self.files[0]} is of a skybox, which is oriented by its pose: "
                f"it needs --connectivity with the viewpoint in {self.scan}_connectivity.json"
            )
        return node["rotation"]


Pictures = dict[tuple[str, str], Picture]  # By scan and viewpoint, in order.


def find_pictures(folder: str | Path) -> Pictures:
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise HalluError(f"there is no folder {folder}")
    found: dict[tuple[str, str], list[Path]] = defaultdict(list)
    others = [file for file in _entries(folder) if file.suffix.lower() in SUFFIXES and file.is_file()]
    for scan in filter(Path.is_dir, _entries(folder)):
        # Matterport's archives repeat the scan's name when each is unpacked in its own folder.
        places = (scan, scan / _SKYBOX_FOLDER, scan / scan.name / _SKYBOX_FOLDER)
        for file in (file for place in places for file in _entries(place) if not file.is_dir()):
            skybox = _SKYBOX.fullmatch(file.stem)
            if file.suffix.lower() not in SUFFIXES:
                others.append(file)
            elif not (skybox and skybox["depth"]):
                viewpoint = skybox["viewpoint"] if skybox else file.stem.removesuffix("_equirectangular")
                found[scan.name, viewpoint].append(file)
    layout = f"{LAYOUT} (or {', '.join(SUFFIXES[1:])})"
    if not found:
        raise HalluError(f"{folder} holds no panoramas; they are looked for as {layout}")
    if others:
        logger.warning(
            "warning: files left out, as they are not %s: %d, such as %s", layout, len(others), others[0]
        )
    return {key: Picture(*key, tuple(found[key])) for key in sorted(found)}


def in_graphs(pictures: Iterable[Picture], buildings: Buildings) -> list[Picture]:
    """Returns the pictures of the graphs' viewpoints. Matterport3D also has some of excluded ones."""
    kept: list[Picture] = []
    for scan, group in itertools.groupby(pictures, key=lambda picture: picture.scan):
        shown = {picture.viewpoint: picture for picture in group}
        graph = or_error(buildings.graph, scan)
        if isinstance(graph, RowError):  # Equirectangular pictures can do without it.
            logger.warning("warning: %s", graph)
            kept += shown.values()
            continue
        kept += (picture for name, picture in shown.items() if name in graph)
        for names, what in (
            (shown.keys() - graph.nodes, "pictures left out, as their viewpoints are not in the graph"),
            (graph.nodes - shown.keys(), "viewpoints with no picture"),
        ):
            if names:
                logger.warning("warning: %s: %s: %d, such as %s", scan, what, len(names), min(names))
    if not kept:
        raise HalluError(f"no picture is named after a viewpoint of {buildings.folder}")
    return kept


def _entries(folder: Path) -> list[Path]:
    """Lists a folder without the hidden files that macOS leaves beside pictures."""
    return sorted(entry for entry in folder.glob("*") if not entry.name.startswith((".", "__MACOSX")))


def _pixels(file: Path, width: int, height: int, what: str) -> Pixels:
    return np.asarray(_image(file, width, height, what).resize((width, height)))


def _image(file: Path, width: int, height: int, what: str) -> Image.Image:
    """Reads an RGB image in the proportions of `width` and `height`, decoded no finer than they need."""
    try:
        with Image.open(file) as stored:
            size = stored.size
            stored.draft("RGB", (width, height))
            image = ImageOps.exif_transpose(stored)
            size = size if image.size == stored.size else size[::-1]
    except UnidentifiedImageError as error:
        raise RowError(f"{file} is not a picture in a known format") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise RowError(f"cannot read {file}: {one_line(error)}") from error
    if abs(size[0] / size[1] * height / width - 1) > _SHAPE_TOLERANCE:
        raise RowError(f"{file} is not {what}: it is {size[0]} x {size[1]} pixels, not {width // height}:1")
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to white.
        raise RowError(f"{file} has one channel of 16 or 32 bits, as a depth map has; save it with 8")
    return image.convert("RGB")


def views_ahead(
    results: Sequence[Result], pictures: Pictures, buildings: Buildings
) -> tuple[list[dict[str, str]], list[list[int]]]:
    """Returns the distinct views ahead, each a data `url` or an `error`, and the number of each step's view.

    A step looks the way that it is left; the last looks the way that it was reached.
    """
    numbers: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)  # Then by heading, in degrees.
    views: list[dict[str, str]] = []

    def number(scan: str, viewpoint: str, heading: float) -> int:
        known, degrees = numbers[scan, viewpoint], round(math.degrees(heading)) % 360
        if degrees not in known:
            known[degrees] = len(views)
            views.append({"error": f"there is no picture of {viewpoint}"})
        return known[degrees]

    routes = (read_route(Record(result.row, result.input)) for result in results)
    steps = [
        [
            number(route.scan, *step)
            for step in zip(route.path, buildings.geometry(route).next_headings, strict=True)
        ]
        for route in routes
    ]
    for key in numbers.keys() & pictures.keys():
        wanted = numbers[key]
        camera = replace(_CAMERA, headings=tuple(np.radians([*wanted])), elevations=(0.0,) * len(wanted))
        try:
            shown = [
                {"url": _url(view)}
                for view in camera.cut(pictures[key].read(camera.picture_height, buildings))
            ]
        except RowError as error:
            shown = [{"error": str(error)}] * len(wanted)
        for place, view in zip(wanted.values(), shown, strict=True):
            views[place] = view
    return views, steps


def _url(view: Pixels) -> str:
    Image.fromarray(view).save(content := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
