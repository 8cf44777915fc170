"""The base of the path encoders, with the pooled views and motion features that they share."""

import abc
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from hallu_jax.errors import HalluError, RowError
from hallu_jax.models.base import Batch
from hallu_jax.navigation.graph import Buildings, Geometry, Route, wrap_angle
from hallu_jax.navigation.scene.observations import DESCRIPTIONS, Observations, Panorama
from hallu_jax.navigation.settings import ObservationSettings

# Stored models depend on these columns and their order.
MOTION_SIZE = 16
_MAX_STEPS = 64  # For networks that set no limit of their own.
_CPU_BATCH_SIZE, _ACCELERATOR_BATCH_SIZE = 32, 256


class PathEncoder(abc.ABC):
    """Turns a route, with what is seen along it, into the arrays that a network reads."""

    def __init__(
        self, buildings: Buildings, observations: Observations, settings: ObservationSettings, config: Any
    ) -> None:
        """Checks the observations against the kind in `settings` and the sizes in the network's `config`."""
        if observations.kind != settings.observations:
            raise HalluError(
                f"the model reads {DESCRIPTIONS[settings.observations]}, "
                f"but {observations.path} holds {DESCRIPTIONS[observations.kind]}"
            )
        if observations.feature_size != config.feature_size:
            raise HalluError(
                f"the model reads features of width {config.feature_size}, "
                f"but those of {observations.path} have width {observations.feature_size}"
            )
        if getattr(config, "motion_size", 0) not in (0, MOTION_SIZE):
            raise HalluError(f"a model's motion_size must be 0 or {MOTION_SIZE}, not {config.motion_size}")
        self.buildings, self.observations, self.config = buildings, observations, config
        self.settings, self.max_steps = settings, getattr(config, "max_steps", _MAX_STEPS)
        # A batch of one. Neighbouring rows often share a route.
        self.padded = functools.lru_cache(maxsize=4)(lambda route: self.pad([self.encode(route)]))

    def check(self, route: Route) -> None:
        """Raises a `RowError` that names what is wrong with the route. It reads no features."""
        if len(route.path) > self.max_steps:
            raise RowError(
                f"the path has {len(route.path)} viewpoints; the model's limit is {self.max_steps}"
            )
        self.buildings.check(route)
        for viewpoint in route.path:
            self.observations.check(route.scan, viewpoint)

    @abc.abstractmethod
    def encode(self, route: Route) -> Any:
        """Returns a dataclass of arrays with no padding, which has a length."""

    @staticmethod
    @abc.abstractmethod
    def pad(paths: Sequence[Any], length: int | None = None) -> dict[str, np.ndarray]:
        """Returns encoded paths as a batch, padded to `length` or else to one of a few lengths."""

    @staticmethod
    def batch_size(example: Batch) -> int:
        """Returns how many examples of this one's shape to score together, unless the user chooses."""
        return _CPU_BATCH_SIZE if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_SIZE


def pool_directions(panorama: Panorama, ahead: float, count: int) -> Panorama:
    """Returns `count` weighted means, in evenly spaced directions that go clockwise from `ahead`."""
    headings = ahead + np.linspace(0, 2 * np.pi, count, endpoint=False)
    angles = np.abs(wrap_angle(panorama.headings - headings[:, None]))
    # A lone direction looks ahead, not all around: [IMG] does that.
    weights = np.maximum(1 - angles / (2 * np.pi / max(count, 4)), 0)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-6)
    return Panorama(weights.astype(np.float32) @ panorama.features, headings, np.zeros(count))


def motion_features(geometry: Geometry) -> Float[np.ndarray, "steps 16"]:
    """Returns each move's turn, climb and length, at about unit size, whichever way the building lies."""
    turns, climbs, distances = geometry.turns, geometry.climbs, geometry.distances
    steps = np.arange(len(turns))
    degrees = np.degrees(np.abs(turns))
    turning, reversing = _ramp(degrees, 15, 60), _ramp(degrees, 120, 160)
    # Over two moves, since a corner is often taken in two halves. The first turn only orients the walker.
    bends = turns + np.append(turns[1:], 0) * (steps > 0)
    columns = [
        np.sin(turns),
        np.cos(turns),
        (turns < 0) * turning * (1 - reversing),  # Left.
        (turns > 0) * turning * (1 - reversing),  # Right.
        reversing,
        np.clip(bends / (np.pi / 2), -2, 2),
        np.clip(climbs, -2, 2),
        _ramp(climbs, 0.1, 0.4),  # Up.
        _ramp(-climbs, 0.1, 0.4),  # Down.
        np.full(len(steps), np.clip(climbs.sum() / 2, -2, 2)),
        distances / 3,
        (np.cumsum(distances) - distances) / 10,  # Walked so far.
        np.cumsum(distances[::-1])[::-1] / 10,  # Still to walk.
        steps / max(steps[-1], 1),
        steps == 0,
        steps == steps[-1],
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def mirror_motion(motion: Float[np.ndarray, "steps 16"]) -> Float[np.ndarray, "steps 16"]:
    """Returns the motion features with left and right exchanged."""
    mirrored = motion.copy()
    mirrored[:, [2, 3]] = motion[:, [3, 2]]
    mirrored[:, [0, 5]] *= -1
    return mirrored


def _ramp(values: Float[np.ndarray, "steps"], low: float, high: float) -> Float[np.ndarray, "steps"]:
    return np.clip((values - low) / (high - low), 0, 1)
