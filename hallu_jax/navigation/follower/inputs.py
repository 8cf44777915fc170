"""Encodes what a follower knows at each step as the arrays that `models.follower` lists."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from hallu_jax.models.follower import OPTION_FACTS, STOP
from hallu_jax.navigation.graph import Route, wrap_angle
from hallu_jax.navigation.inputs.instructions import InstructionEncoder, pad_rows
from hallu_jax.navigation.inputs.paths import PathEncoder, pool_directions
from hallu_jax.navigation.rows import blank_markers

_COUNTED_STEPS = 8  # Later steps look alike.
_KEPT_VIEWPOINTS = 4096


@dataclass(frozen=True)
class EncodedChoices:
    """The steps of a walk. Each row is made from the walk up to that step, and from nothing later."""

    views: Float[np.ndarray, "P K F"]
    view_turns: Float[np.ndarray, "P K"]
    option_turns: Float[np.ndarray, "P C"]
    option_mask: Bool[np.ndarray, "P C"]
    option_facts: Float[np.ndarray, "P C _"]
    past_turns: Float[np.ndarray, "P _"]
    past_facts: Float[np.ndarray, "P _"]
    previous: Int[np.ndarray, "P"]

    def __len__(self) -> int:
        return len(self.previous)

    @property
    def features(self) -> Float[np.ndarray, "views F"]:
        return self.views.reshape(-1, self.views.shape[-1])


class ChoiceEncoder(PathEncoder):
    """Encodes each next viewpoint's direction and whether it was met before, but not its distance or view."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._views = functools.lru_cache(_KEPT_VIEWPOINTS)(self._read_views)
        self._exits = functools.cache(self._read_exits)

    def options(self, scan: str, viewpoint: str) -> list[str]:
        """Returns the viewpoints that options 1, 2, ... lead to."""
        return self._exits(scan, viewpoint)[0]

    def encode(self, route: Route) -> EncodedChoices:
        self.check(route)
        steps = [
            self.last_step(Route(route.scan, route.path[: n + 1], route.heading))
            for n in range(len(route.path))
        ]
        width = max(step.option_mask.shape[1] for step in steps)
        return EncodedChoices(**{name: x[:, 0] for name, x in self.pad(steps, 1, width).items()})

    def last_step(self, walk: Route) -> EncodedChoices:
        scan, path = walk.scan, walk.path
        geometry = self.buildings.geometry(walk)
        headings, lengths, climbs = geometry.headings, geometry.distances[:-1], geometry.climbs[:-1]
        facing, count, net = headings[-1], len(lengths), geometry.positions[-1] - geometry.positions[0]
        outward = math.atan2(net[0], net[1]) if count else facing
        last_turn, turn_before = np.diff(headings[-3:], prepend=[headings[-3:][0]] * 2)[:-3:-1]

        options, bearings, slopes = self._exits(scan, path[-1])
        offered = {each for viewpoint in path[:-1] for each in self.options(scan, viewpoint)}
        # Stored models depend on these columns and their order.
        facts = np.zeros((len(options) + 1, OPTION_FACTS), np.float32)
        facts[STOP, 0] = 1
        facts[1:, 1:] = np.transpose(
            [
                [each in path for each in options],
                [each in offered for each in options],
                np.cos(bearings - outward) * bool(count),
                2 * slopes,
                np.clip(5 * slopes - 0.25, 0, 1),
                np.clip(-5 * slopes - 0.25, 0, 1),
                _gaps(bearings),
                np.full(len(options), 1 / max(len(options), 1)),
            ]
        )
        past = [
            *np.eye(_COUNTED_STEPS)[min(count, _COUNTED_STEPS - 1)],
            lengths[-1:].sum() / 3,
            lengths.sum() / 10,
            np.linalg.norm(net) / 10,
            np.clip(climbs[-1:].sum(), -2, 2),
            np.clip(10 * abs(climbs[-1:].sum()) - 1, 0, 1),
            np.clip(net[2] / 2, -2, 2),
            min(abs(net[2]), 2),
            sum(each not in offered and each not in path for each in options) / 3,
        ]
        view_headings = np.linspace(0, 2 * np.pi, self.config.directions, endpoint=False)
        turns = [last_turn, turn_before, facing - headings[:2][-1], outward - facing]
        return EncodedChoices(
            views=self._views(scan, path[-1])[None],
            view_turns=_turns(view_headings - facing),
            option_turns=_turns(np.append(0, bearings - facing)),
            option_mask=np.ones((1, len(facts)), bool),
            option_facts=facts[None],
            past_turns=_turns(np.array(turns)),
            past_facts=np.array([past], np.float32),
            previous=np.array([self.options(scan, path[-2]).index(path[-1]) + 1 if count else 0], np.int32),
        )

    @staticmethod
    def pad(
        paths: Sequence[EncodedChoices], length: int | None = None, options: int = 0
    ) -> dict[str, np.ndarray]:
        """Returns a batch with room for at least `options`. In the padding, the one option is to stop."""
        length = length or max(map(len, paths))
        options = max(options, *(path.option_mask.shape[1] for path in paths))
        batch = {}
        for name in (field.name for field in fields(EncodedChoices)):
            arrays = [getattr(path, name) for path in paths]
            shape = arrays[0].shape[1:]
            shape = (options, *shape[1:]) if name.startswith("option") else shape
            batch[name] = np.zeros((len(paths), length, *shape), arrays[0].dtype)
            for row, array in zip(batch[name], arrays, strict=True):
                row[tuple(map(slice, array.shape))] = array
        batch["option_mask"][..., STOP] = True
        return batch

    def _read_views(self, scan: str, viewpoint: str) -> Float[np.ndarray, "K F"]:
        if not self.config.use_views:
            return np.zeros((self.config.directions, self.config.feature_size), np.float32)
        panorama = self.observations.panorama(scan, viewpoint)
        return pool_directions(panorama, 0, self.config.directions).features

    def _read_exits(self, scan: str, viewpoint: str) -> tuple[list[str], np.ndarray, np.ndarray]:
        graph = self.buildings.graph(scan)
        options = sorted(graph[viewpoint])
        here = graph.nodes[viewpoint]["position"]
        x, y, z = np.reshape([graph.nodes[each]["position"] - here for each in options], (-1, 3)).T
        return options, np.arctan2(x, y), np.arctan2(z, np.hypot(x, y))


class FollowerTextEncoder(InstructionEncoder):
    """Tokenises a whole instruction, passing over any markers; or, for the ablation, none of it."""

    def __init__(self, tokenizer: Any, config: Any) -> None:
        super().__init__(tokenizer, config.max_length)
        self._is_read = config.use_instruction

    def encode(self, text: str) -> Int[np.ndarray, "T"]:
        self.check_size(text)
        return super().encode(blank_markers(text) if self._is_read else "")


def pad_texts(ids: Sequence[Int[np.ndarray, "_"]], length: int) -> dict[str, np.ndarray]:
    return dict(zip(("input_ids", "text_mask"), pad_rows(ids, length), strict=True))


def _turns(angles: Float[np.ndarray, "n"]) -> Float[np.ndarray, "1 n"]:
    return wrap_angle(angles).astype(np.float32)[None]


def _gaps(bearings: Float[np.ndarray, "C"]) -> Float[np.ndarray, "C"]:
    """Returns each option's angle to the nearest other, up to a right angle. Doorways stand alone."""
    angles = np.abs(wrap_angle(bearings[:, None] - bearings)) + np.pi * np.eye(len(bearings))
    return angles.min(axis=1, initial=np.pi / 2)
