"""Encodes paths as the visual tokens that Airbert reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from hallu_jax.inference.batching import usual_rows
from hallu_jax.models.airbert import BOX, LOCATION_SIZE, NEXT_ORIENTATION, ORIENTATION, STEP
from hallu_jax.models.base import Batch
from hallu_jax.navigation.graph import Geometry, Route
from hallu_jax.navigation.inputs.instructions import bucket, pad_rows, round_up
from hallu_jax.navigation.inputs.paths import PathEncoder, motion_features, pool_directions
from hallu_jax.navigation.scene.observations import WHOLE_VIEW, Panorama
from hallu_jax.navigation.settings import RegionSettings

_MIN_BATCH_SIZE = 4  # Beside hundreds of regions, one instruction would make poor use of the text's weights.


@dataclass(frozen=True)
class EncodedRegions:
    """A path's tokens without padding: for each step, an [IMG] token and then its regions."""

    parts: Sequence[Float[np.ndarray, "_ F"]]  # Of the features. Those of a mapped file are not copied.
    locations: Float[np.ndarray, "V _"]

    def __len__(self) -> int:
        return len(self.locations)

    @property
    def features(self) -> Float[np.ndarray, "V F"]:
        return np.concatenate(self.parts)


class RegionEncoder(PathEncoder):
    """Gives each region its features, and its box and direction relative to the path."""

    settings: RegionSettings

    def encode(self, route: Route) -> EncodedRegions:
        self.check(route)
        geometry = self.buildings.geometry(route)
        steps = [
            self._step(self.observations.panorama(route.scan, viewpoint), geometry, step)
            for step, viewpoint in enumerate(route.path)
        ]
        parts = [part for of_step, _ in steps for part in of_step]
        if not any(isinstance(part, np.memmap) for part in parts):
            parts = [np.concatenate(parts, dtype=np.float32)]
        locations = np.concatenate([of_step for _, of_step in steps], dtype=np.float32)
        if self.config.motion_size:
            motion = motion_features(geometry)[locations[:, STEP].astype(int)]
            locations = np.hstack([locations, motion], dtype=np.float32)
        return EncodedRegions(parts, locations)

    @staticmethod
    def pad(paths: Sequence[EncodedRegions], length: int | None = None) -> dict[str, np.ndarray]:
        length = length or region_bucket(max(map(len, paths)))
        features = np.empty((len(paths), length, paths[0].parts[0].shape[1]), np.float32)
        for row, path in zip(features, paths, strict=True):  # Each value is written once.
            np.concatenate(path.parts, out=row[: len(path)])
            row[len(path) :] = 0
        locations, mask = pad_rows([path.locations for path in paths], length)
        return {"region_features": features, "region_locations": locations, "region_mask": mask}

    @staticmethod
    def batch_size(example: Batch) -> int:
        return max(usual_rows(example["text_mask"].size + example["region_mask"].size), _MIN_BATCH_SIZE)

    def _step(self, panorama: Panorama, geometry: Geometry, step: int) -> tuple[list[np.ndarray], np.ndarray]:
        heading, next_heading = geometry.headings[step], geometry.next_headings[step]
        # [IMG]: of every region, before any cut.
        summary = np.asarray(panorama.features).mean(axis=0, keepdims=True)
        if self.settings.directions is not None:
            panorama = pool_directions(panorama, next_heading, self.settings.directions)
        # The authors point [IMG] at absolute heading 0. That tells a model nothing but how a building
        # happens to be oriented, so in models that read the motion it points the way ahead.
        summary_heading = next_heading if self.config.motion_size else 0.0
        headings = np.append(summary_heading, panorama.headings)
        elevations = np.append(0.0, panorama.elevations)

        locations = np.empty((len(headings), LOCATION_SIZE))
        locations[:, BOX] = WHOLE_VIEW
        if panorama.boxes is not None:
            locations[1:, BOX] = panorama.boxes
        locations[:, ORIENTATION] = np.hstack([_sin_cos(headings - heading), _sin_cos(elevations)])
        locations[:, NEXT_ORIENTATION] = _sin_cos(headings - next_heading)
        locations[:, STEP] = step
        kept = self.settings.max_regions
        return [summary, panorama.features[: kept - 1]], locations[:kept]


def region_bucket(length: int) -> int:
    """Rounds a number of regions up for padding, more finely for long paths, where each slot is costly."""
    return bucket(length) if length <= 256 else round_up(length, 32)


def _sin_cos(angles: Float[np.ndarray, "K"]) -> Float[np.ndarray, "K 2"]:
    return np.stack([np.sin(angles), np.cos(angles)], axis=1)
