"""Runs a trained follower, which walks greedily."""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from hallu_jax.errors import HalluError, RowError, or_error
from hallu_jax.inference.batching import run_by_shape
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.follower import STOP, FollowerConfig
from hallu_jax.navigation.base_detector import open_model
from hallu_jax.navigation.follower.inputs import ChoiceEncoder, FollowerTextEncoder, pad_texts
from hallu_jax.navigation.graph import Buildings, Route
from hallu_jax.navigation.inputs.instructions import round_up
from hallu_jax.navigation.scene.observations import Observations
from hallu_jax.navigation.settings import ObservationSettings

KIND, NETWORK = "navigation_follower", "follower"

BATCH_SIZE = 64
MAX_MOVES = 15  # As recurrent VLN-BERT has on R2R, whose paths have at most 6.
RANDOM_MOVES = 5  # As R2R's random agent.
_OPTION_BUCKET, _STEP_BUCKET = 16, 8


@dataclass(frozen=True)
class Walk:
    """The viewpoints that a follower went through."""

    trajectory: tuple[str, ...]  # From the start.
    stopped: bool  # False if it ran out of moves.


class FollowerModel:
    """Walks by instructions. Bad input gives a `RowError` in its place."""

    def __init__(
        self, model: Model, buildings: Buildings, seen: Observations, settings: ObservationSettings
    ) -> None:
        """Wraps a network that was trained on the observations that `settings` describe."""
        self.paths = ChoiceEncoder(buildings, seen, settings, model.config)
        self._texts = FollowerTextEncoder(model.tokenizer, model.config)

        def advance(params: Params, inputs: tuple[Any, Any, Batch]) -> Any:
            return model.module.apply({"params": params}, *inputs, method="advance")

        self._advance = model.jit_on_devices(advance)
        self._log_likelihood = model.jit_on_devices(
            lambda params, x: model.module.run(params, x).log_likelihood(x)
        )
        self._begin = model.jit_on_devices(
            lambda params, x: model.module.apply({"params": params}, x, method="begin")
        )

    @classmethod
    def open(cls, folder: ModelFolder, *, connectivity: str | Path, observations: str | Path) -> Self:
        if folder.kind != KIND:
            name = folder.source or "that name"
            raise HalluError(f"{name} holds a model of kind '{folder.kind}', which is not a follower")
        settings = folder.settings_as(ObservationSettings)
        model, seen = open_model(folder, NETWORK, FollowerConfig, observations)
        return cls(model, Buildings(connectivity), seen, settings)

    def follow(
        self,
        texts: Sequence[str],
        routes: Sequence[Route],
        *,
        max_moves: int = MAX_MOVES,
        batch_size: int | None = None,
    ) -> list[Walk | RowError]:
        """Returns a walk for each text. It reads only the route's building, first viewpoint and heading."""
        starts = [replace(route, path=route.path[:1]) for route in routes]
        results: list[Any] = [or_error(self._encode, *pair) for pair in zip(texts, starts, strict=True)]
        valid = [index for index, each in enumerate(results) if not isinstance(each, RowError)]
        valid.sort(key=lambda index: len(results[index]))
        size = batch_size or BATCH_SIZE
        for chunk in (valid[first : first + size] for first in range(0, len(valid), size)):
            filled = chunk + chunk[-1:] * (size - len(chunk))
            walks = self._walk([results[i] for i in filled], [starts[i] for i in filled], max_moves)
            for index, walk in zip(chunk, walks, strict=False):
                results[index] = walk
        return results

    def log_likelihoods(
        self, texts: Sequence[Sequence[str]], routes: Sequence[Route], batch_size: int | None = None
    ) -> list[list[float] | RowError]:
        """Returns the log-probability of walking each route and then stopping, given each of its texts."""

        def encode(pair: tuple[Sequence[str], Route]) -> list[Batch]:
            path = self.paths.encode(pair[1])
            steps = round_up(len(path), _STEP_BUCKET)
            batch = self.paths.pad([path], steps, round_up(path.option_mask.shape[1], _OPTION_BUCKET))
            ids = [self._texts.encode(text) for text in pair[0]]
            length = self._texts.padded_length(max(map(len, ids)))
            return [batch | pad_texts([each], length) for each in ids]

        pairs = list(zip(texts, routes, strict=True))
        size = batch_size or BATCH_SIZE
        return run_by_shape(self._log_likelihood, pairs, encode, lambda _, rows: [*map(float, rows)], size)

    def _encode(self, text: str, start: Route) -> np.ndarray:
        self.paths.check(start)
        return self._texts.encode(text)

    def _walk(self, ids: Sequence[np.ndarray], walks: list[Route], max_moves: int) -> list[Walk | RowError]:
        degree = max(_largest_degree(self.paths.buildings, walk.scan) for walk in walks)
        options = round_up(degree + 1, _OPTION_BUCKET)
        batch = pad_texts(ids, self._texts.padded_length(max(map(len, ids))))
        text, state = self._begin(batch | {"option_mask": np.ones((len(ids), 1, options), bool)})
        ended: dict[int, Walk | RowError] = {}
        steps: list[Any] = [None] * len(walks)
        for moves in range(max_moves + 1):
            for row in (row for row in range(len(walks)) if row not in ended):
                if isinstance(step := or_error(self.paths.last_step, walks[row]), RowError):
                    ended[row] = step
                else:
                    steps[row] = step
            if len(ended) == len(walks):
                break
            any_step = next(filter(None, steps))  # Stands in for a row that could not start.
            batch = self.paths.pad([step or any_step for step in steps], 1, options)
            log_probs, state = self._advance((text, state, batch))
            for row, scores in enumerate(np.asarray(log_probs)[:, 0]):
                if row in ended:
                    continue
                walk, choice = walks[row], int(scores.argmax())
                if np.isnan(scores).any():
                    ended[row] = RowError("the model gave a probability that is not a number")
                elif choice == STOP or moves == max_moves:
                    ended[row] = Walk(walk.path, stopped=choice == STOP)
                else:
                    there = self.paths.options(walk.scan, walk.path[-1])[choice - 1]
                    walks[row] = replace(walk, path=(*walk.path, there))
        return [ended[row] for row in range(len(walks))]


def random_walk(buildings: Buildings, route: Route, seed: str) -> Walk:
    """Returns a random walk, as a baseline. It never steps back onto its trail while there is another way."""
    graph, rng, trail = buildings.graph(route.scan), random.Random(seed), [route.path[0]]
    for _ in range(RANDOM_MOVES):
        if options := sorted(graph[trail[-1]]):
            trail.append(rng.choice([each for each in options if each not in trail] or options))
    return Walk(tuple(trail), stopped=True)


@functools.lru_cache(maxsize=256)
def _largest_degree(buildings: Buildings, scan: str) -> int:
    return max(degree for _, degree in buildings.graph(scan).degree)
