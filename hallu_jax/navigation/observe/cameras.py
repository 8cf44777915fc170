"""Cuts perspective views from an equirectangular picture, and merges the detections in them.

Directions have py360convert's axes: x to the right of heading 0, y up, and z towards heading 0.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, UInt8
from py360convert import utils as projection

from hallu_jax.navigation.scene.formats import ELEVATIONS, HEADINGS

Pixels = UInt8[np.ndarray, "height width 3"]
_BILINEAR = 1

MIN_SCORE = 0.5
MIN_REGIONS, MAX_REGIONS = 10, 100  # The least are kept whatever they score: a step needs some.


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with square pixels, and the directions in which it is pointed, in radians."""

    width: int
    height: int
    vfov: int  # The vertical field of view, in degrees.
    headings: tuple[float, ...]
    elevations: tuple[float, ...]

    @property
    def focal_length(self) -> float:
        """Returns the focal length in pixels."""
        return self.height / 2 / math.tan(math.radians(self.vfov) / 2)

    @property
    def picture_height(self) -> int:
        """Returns the height of a panorama that is as sharp as a view's centre. A sharper one would alias."""
        return 4 * math.ceil(math.pi * self.focal_length / 4)

    def with_height(self, height: int) -> Self:
        return replace(self, width=round(self.width * height / self.height), height=height)

    def cut(self, picture: Pixels) -> list[Pixels]:
        """Returns one view for each direction."""
        planes = np.ascontiguousarray(np.moveaxis(picture, -1, 0))
        samplers = _samplers(self, *picture.shape[:2])
        return [np.stack([sample(plane) for plane in planes], axis=-1) for sample in samplers]

    def directions(self, view: int, points: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 3"]:
        """Returns unit vectors to points of a view, which are x and y in pixels from its top left corner."""
        heading, elevation = self.headings[view], self.elevations[view]
        ahead = projection.uv2unitxyz(np.array([heading, elevation]))
        right = projection.uv2unitxyz(np.array([heading + math.pi / 2, 0]))
        offsets = (points - (self.width / 2, self.height / 2)) / self.focal_length
        rays = ahead + offsets @ np.stack([right, np.cross(right, ahead)])
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


# The Matterport3D simulator's 36 views, as its script for view features takes them.
VIEW_CAMERA = Camera(640, 480, 60, tuple(HEADINGS), tuple(ELEVATIONS))

# The same directions, as Airbert's region features were taken.
REGION_CAMERA = replace(VIEW_CAMERA, width=600, height=600, vfov=80)

# Down, middle and top in each of the 8 sectors that NavGPT's captions have.
CAPTION_CAMERA = Camera(
    480, 480, 45, tuple(np.radians(np.repeat(np.arange(0, 360, 45), 3))), tuple(np.radians([-30, 0, 30] * 8))
)


def rotated(picture: Pixels, rotation: Float[np.ndarray, "3 3"]) -> Pixels:
    """Returns the picture that shows in direction d what this one shows in direction `rotation @ d`."""
    height, width = picture.shape[:2]
    sample = _sampler(_all_directions(height, width) @ rotation.T.astype(np.float32), height, width)
    return np.stack([sample(plane) for plane in np.moveaxis(picture, -1, 0)], axis=-1)


def _pixel_centres(height: int, width: int) -> Float[np.ndarray, "height width 2"]:
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).astype(np.float32) + 0.5


@functools.lru_cache(maxsize=1)
def _all_directions(height: int, width: int) -> Float[np.ndarray, "height width 3"]:
    return projection.uv2unitxyz(projection.coor2uv(_pixel_centres(height, width) - 0.5, height, width))


@functools.lru_cache(maxsize=1)
def _samplers(camera: Camera, height: int, width: int) -> list[projection.EquirecSampler]:
    """Returns a sampler for each view. They are slow to make, and `py360convert.e2p` keeps only 8."""
    points = _pixel_centres(camera.height, camera.width)
    return [_sampler(camera.directions(view, points), height, width) for view in range(len(camera.headings))]


def _sampler(directions: Float[np.ndarray, "h w 3"], height: int, width: int) -> projection.EquirecSampler:
    angles = projection.xyz2uv(directions.astype(np.float32))
    return projection.EquirecSampler(*projection.uv2coor(*angles, height, width), _BILINEAR)


class Detections(NamedTuple):
    """The objects that a detector's Q queries found in each of V views."""

    features: Float[np.ndarray, "V Q F"]
    boxes: Float[np.ndarray, "V Q 4"]  # The centre's x and y, the width and the height, as shares of a view.
    probabilities: Float[np.ndarray, "V Q classes"]


class Regions(NamedTuple):
    """The K regions, the most confident first, with the absolute directions of their centres."""

    features: Float[np.ndarray, "K F"]
    boxes: Float[np.ndarray, "K 4"]  # x1, y1, x2, y2 in pixels of the region's own view.
    probabilities: Float[np.ndarray, "K classes"]
    views: Int[np.ndarray, "K"]
    headings: Float[np.ndarray, "K"]
    elevations: Float[np.ndarray, "K"]


def choose_regions(found: Detections, camera: Camera) -> Regions:
    """Returns one region for each object, by non-maximum suppression across the views.

    Two detections of a class are one object when either's centre lies in the other's box.
    """
    centres, halves = found.boxes[..., :2], found.boxes[..., 2:] / 2
    corners = np.clip([centres - halves, centres + halves], 0, 1) * (camera.width, camera.height)
    boxes = np.concatenate(corners, axis=-1)
    directions = np.stack([camera.directions(view, each) for view, each in enumerate(corners.mean(axis=0))])
    scores, classes = found.probabilities.max(axis=-1), found.probabilities.argmax(axis=-1)

    # A box is the part of the sphere inside the four planes through its edges.
    outlines = boxes[..., [[0, 1], [2, 1], [2, 3], [0, 3]]]
    rays = np.stack([camera.directions(view, each) for view, each in enumerate(outlines)])
    inwards = np.cross(np.roll(rays, -1, axis=-2), rays)

    kept: list[tuple[np.intp, ...]] = []
    left = np.ones(scores.shape, bool)
    while left.any() and len(kept) < MAX_REGIONS:
        best = np.unravel_index(np.where(left, scores, -1).argmax(), scores.shape)
        if scores[best] < MIN_SCORE and len(kept) >= MIN_REGIONS:
            break
        kept.append(best)
        inside = (directions @ inwards[best].T > 0).all(axis=-1)
        around = (inwards @ directions[best] > 0).all(axis=-1)
        left &= ~((inside | around) & (classes == classes[best]))
        left[best] = False

    views, queries = np.transpose(kept)
    headings, elevations = (angles[:, 0] for angles in projection.xyz2uv(directions[views, queries]))
    chosen = (each[views, queries] for each in (found.features, boxes, found.probabilities))
    return Regions(*chosen, views, headings % (2 * np.pi), elevations)  # type: ignore[call-arg]
