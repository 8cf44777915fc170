"""Encodes paths as the arrays that the speaker and the encoder-decoder classifiers read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from hallu_jax.navigation.graph import Geometry, Route, wrap_angle
from hallu_jax.navigation.inputs.paths import PathEncoder, motion_features, pool_directions
from hallu_jax.navigation.scene.observations import TEXT_KINDS, Panorama

_MIN_PADDED_STEPS = 7  # R2R's longest path, and so what the authors' batches are padded to.
# Stored models depend on these three.
_DIRECTIONS = 8
_CAPTION_SCALE = 3.0  # Next to angles of size 1, the entries of a unit vector would go unnoticed.
_MOTION_SCALE = 4.0  # Next to hundreds of features, so would the few values that tell left from right.
_VIEW_ANGLE = np.radians(30)


@dataclass(frozen=True)
class EncodedSteps:
    """A path's views and actions, step by step. Each holds its features and then its angles."""

    views: Float[np.ndarray, "P K _"]
    actions: Float[np.ndarray, "P _"]

    def __len__(self) -> int:
        return len(self.actions)


class StepEncoder(PathEncoder):
    """Encodes view features as the authors do, and pools captions or regions into 8 views."""

    def encode(self, route: Route) -> EncodedSteps:
        self.check(route)
        geometry = self.buildings.geometry(route)
        panoramas = [self.observations.panorama(route.scan, viewpoint) for viewpoint in route.path]
        steps = self._simulated if self.observations.kind == "views" else self._pooled
        views, actions = steps(panoramas, geometry)
        if self.config.motion_size:
            actions = np.hstack([actions, motion_features(geometry) * _MOTION_SCALE])
        return EncodedSteps(views.astype(np.float32), actions.astype(np.float32))

    @staticmethod
    def pad(paths: Sequence[EncodedSteps], length: int | None = None) -> dict[str, np.ndarray]:
        """Pads as the authors do, with zero actions and the last views, since their speaker reads it."""
        length = length or max(_MIN_PADDED_STEPS, *map(len, paths))
        views = np.empty((len(paths), length, *paths[0].views.shape[1:]), np.float32)
        actions = np.zeros((len(paths), length, paths[0].actions.shape[1]), np.float32)
        for row, path in enumerate(paths):
            views[row, : len(path)], views[row, len(path) :] = path.views, path.views[-1]
            actions[row, : len(path)] = path.actions
        lengths = np.array([len(path) for path in paths], np.int32)
        return {"view_inputs": views, "action_inputs": actions, "path_lengths": lengths}

    def _simulated(self, panoramas: Sequence[Panorama], geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
        """Returns the simulator's views and actions. The walker faces a view, and stopping is zeros."""
        facing = np.floor(geometry.headings[0] / _VIEW_ANGLE + 0.5) * _VIEW_ANGLE
        views, actions = [], []
        for seen, heading, slope in zip(panoramas, geometry.next_headings, _slopes(geometry), strict=True):
            chosen = np.hypot(wrap_angle(seen.headings - heading), seen.elevations - slope).argmin()
            views.append(self._rows(seen.features, seen.headings - facing, seen.elevations))
            actions.append(self._rows(seen.features[chosen], heading - facing, slope))
            facing = seen.headings[chosen]
        actions[-1][:] = 0
        return np.stack(views), np.stack(actions)

    def _pooled(self, panoramas: Sequence[Panorama], geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
        """Returns pooled views and actions. The last action holds what lies ahead, where the walker stops."""
        scale = _CAPTION_SCALE if self.observations.kind in TEXT_KINDS else 1.0
        views, ahead = [], []
        for seen, facing, heading in zip(panoramas, geometry.headings, geometry.next_headings, strict=True):
            around = pool_directions(seen, facing, _DIRECTIONS)
            views.append(self._rows(around.features * scale, around.headings - facing, around.elevations))
            ahead.append(pool_directions(seen, heading, _DIRECTIONS).features[0] * scale)
        return np.stack(views), self._rows(np.stack(ahead), geometry.turns, _slopes(geometry))

    def _rows(self, features: np.ndarray, headings: ArrayLike, elevations: ArrayLike) -> np.ndarray:
        angles = np.stack([np.sin(headings), np.cos(headings), np.sin(elevations), np.cos(elevations)], -1)
        return np.concatenate([features, np.tile(angles, self.config.angle_size // 4)], axis=-1)


def _slopes(geometry: Geometry) -> Float[np.ndarray, "steps"]:
    level = np.sqrt(np.maximum(geometry.distances**2 - geometry.climbs**2, 0))
    return np.arctan2(geometry.climbs, level)
