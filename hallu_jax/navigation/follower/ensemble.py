"""Lets several followers walk by each instruction, and scores their walks: Zhao et al. (2023), section 4.3.

The scores are those of Anderson et al. (2018) and Ilharco et al. (2019).
"""

import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import networkx as nx
import numpy as np

from hallu_jax.errors import HalluError, RowError, or_error
from hallu_jax.evaluation.metrics import Interval, bootstrap_intervals
from hallu_jax.io.model_names import named_model
from hallu_jax.io.record import Record
from hallu_jax.navigation.follower.model import FollowerModel, Walk, random_walk
from hallu_jax.navigation.graph import Buildings, Route
from hallu_jax.navigation.rows import Instruction, Item, list_items, read_instruction
from hallu_jax.navigation.synthesis.pair_rows import passes_followers

SUCCESS_METRES = 3.0
_KEPT_VIEWPOINTS = 4096

Row = dict[str, Any]
Walks = list[dict[str, Any]]
_CHUNK = 1024  # Instructions followed together.


@dataclass(frozen=True)
class WalkScores:
    """The scores of one walk against its intended path. Distances are along the graph."""

    success: bool  # Whether it ends less than `SUCCESS_METRES` from the goal.
    spl: float  # Success, times the shortest distance to the goal over that walked, if this is longer.
    ndtw: float  # Normalised dynamic time warping: 1 for the path itself, and towards 0 far from it.
    navigation_error: float  # Metres from its end to the goal.


class WalkScorer:
    """Scores walks through these buildings."""

    def __init__(self, buildings: Buildings) -> None:
        self._distances_from = functools.lru_cache(_KEPT_VIEWPOINTS)(
            lambda scan, viewpoint: nx.single_source_dijkstra_path_length(buildings.graph(scan), viewpoint)
        )
        self._buildings = buildings

    def score(self, trajectory: Sequence[str], intended: Route) -> WalkScores:
        from_path = [self._distances_from(intended.scan, viewpoint) for viewpoint in intended.path]
        error, shortest = from_path[-1][trajectory[-1]], from_path[-1][trajectory[0]]
        walked = nx.path_weight(self._buildings.graph(intended.scan), list(trajectory), "weight")
        success = error < SUCCESS_METRES
        warping = _warping([[distances[each] for each in trajectory] for distances in from_path])
        return WalkScores(
            success=success,
            spl=success * (shortest / walked if walked > shortest else 1.0),
            ndtw=math.exp(-warping / (len(intended.path) * SUCCESS_METRES)),
            navigation_error=float(error),
        )


def _warping(costs: Sequence[Sequence[float]]) -> float:
    """Returns the least total cost of a monotonic alignment of the rows with the columns."""
    above = [0.0, *itertools.repeat(math.inf, len(costs[0]))]
    for row in costs:
        best = [math.inf]
        for column, cost in enumerate(row):
            best.append(cost + min(best[-1], above[column], above[column + 1]))
        above = best
    return above[-1]


class Ensemble:
    """A set of named followers that walk the same buildings. `options` go to `FollowerModel.follow`."""

    def __init__(self, followers: Mapping[str, FollowerModel], **options: Any) -> None:
        self.followers, self._options = followers, options
        self.buildings = next(iter(followers.values())).paths.buildings
        self.scorer = WalkScorer(self.buildings)

    @classmethod
    def load(cls, models: Sequence[str], scene: Mapping[str, str], **options: Any) -> Self:
        """Loads the named followers. `scene` holds the paths of the `connectivity` and the `observations`."""
        if len({Path(name).expanduser().resolve() for name in models}) < len(models):
            raise HalluError("a follower is named twice; its walks would be the same")
        return cls({name: FollowerModel.open(named_model(name), **scene) for name in models}, **options)

    def walks(self, instructions: Sequence[Instruction]) -> list[Walks | RowError]:
        """Returns each follower's walk, with its scores if the instruction's path goes beyond its start."""
        texts, routes = [each.text for each in instructions], [each.route for each in instructions]
        by_follower = [each.follow(texts, routes, **self._options) for each in self.followers.values()]
        return [or_error(self._scored, *walks) for walks in zip(routes, *by_follower, strict=True)]

    def follow_records(self, records: Iterable[Record]) -> Iterator[Row]:
        """Yields one output row for each instruction."""
        items = (item for record in records for item in list_items(record))
        while chunk := list(itertools.islice(items, _CHUNK)):
            read = [or_error(read_instruction, item) for item in chunk]
            walks = iter(self.walks([each for each in read if isinstance(each, Instruction)]))
            for item, each in zip(chunk, read, strict=True):
                yield _row(item, each, next(walks) if isinstance(each, Instruction) else each)

    def reranked(self, described: Iterable[Row], samples: int) -> Iterator[Row]:
        """Yields the best of every `samples` rows of a speaker, by the mean nDTW of its walks."""
        described = iter(described)
        while chunk := list(itertools.islice(described, samples * max(_CHUNK // samples, 1))):
            written = [row for row in chunk if row["status"] == "ok"]
            routes = [Route(row["scan"], row["path"], row["heading"]) for row in written]
            instructions = [*map(Instruction, (row["instruction"] for row in written), routes)]
            for row, walks in zip(written, self.walks(instructions), strict=True):
                row |= _walk_fields(walks)
            for first in range(0, len(chunk), samples):
                best = max(chunk[first : first + samples], key=_merit)
                fields = {name: best.pop(name, None) for name in ("follower_success", "walks", "input")}
                yield best | fields | {"walks": fields["walks"] or []}

    def _scored(self, route: Route, *walks: Walk | RowError) -> Walks:
        self.buildings.check(route)
        scored = []
        for name, walk in zip(self.followers, walks, strict=True):
            if isinstance(walk, RowError):
                raise walk
            scores = asdict(self.scorer.score(walk.trajectory, route)) if len(route.path) > 1 else {}
            scored.append({"model": name, **asdict(walk), **scores})
        return scored


def _merit(row: Row) -> tuple[float, ...]:
    """Ranks a described row by its walks' mean nDTW, and then by the speaker's own probability."""
    if row["status"] != "ok":
        return (-1.0,)
    return fmean(walk.get("ndtw", 0) for walk in row["walks"]), row["log_probability"]


def _walk_fields(walks: Walks | RowError) -> Row:
    if isinstance(walks, RowError):
        return {"status": "error", "error": str(walks)}
    success = fmean(walk["success"] for walk in walks) if "success" in walks[0] else None
    return {"status": "ok", "follower_success": success, "walks": walks}


def _row(item: Item, instruction: Instruction | RowError, walks: Walks | RowError) -> Row:
    """Returns an instruction's output row. It has every field even after an error, as a table needs."""
    record = item.record
    row = item.identity
    row |= dict.fromkeys(("status", "error", "instruction", "scan", "path", "heading", "follower_success"))
    if isinstance(instruction, Instruction):
        row |= {"instruction": instruction.text, **asdict(instruction.route)}
    row |= {"walks": [], **_walk_fields(walks)}
    repeated = [name for name in ("id", "scan", "path", "heading") if row[name] is not None]
    repeated += [item.field] if item.field and row["instruction"] else []
    return row | {"input": record.without(*map(record.name_of, repeated))}


SCORES = [field.name for field in fields(WalkScores)]


class WalkSummary:
    """Collects the mean scores of an ensemble's walks, beside those of a random walker."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self.names = [*ensemble.followers, "Random walker"]
        self.rows = self.errors = self.passed = self.unfinished = 0
        self._scores: list[list[list[float]]] = []
        self._paths: list[Hashable] = []

    @property
    def scored(self) -> int:
        return len(self._scores)

    def add(self, row: Row) -> Row:
        self.rows += 1
        self.errors += row["status"] == "error"
        self.unfinished += sum(not walk["stopped"] for walk in row["walks"])
        if row["follower_success"] is not None:
            route = Route(row["scan"], row["path"], row["heading"])
            walk = random_walk(self._ensemble.buildings, route, seed=ascii((route, row["instruction"])))
            by_chance = [*astuple(self._ensemble.scorer.score(walk.trajectory, route))]
            self._scores.append([*([walk[name] for name in SCORES] for walk in row["walks"]), by_chance])
            self._paths.append((route.scan, route.path))
            self.passed += passes_followers(row["follower_success"])
        return row

    def means(self) -> list[list[Interval]]:
        """Returns the mean of each of `SCORES` for each of `names`. The intervals resample paths."""
        scores = np.array(self._scores, float).reshape(self.scored, -1)
        means = bootstrap_intervals(
            lambda rows: {str(index): mean for index, mean in enumerate(scores[rows].mean(axis=0))},
            groups=self._paths,
        )
        flat = [*means.values()]
        return [flat[first : first + len(SCORES)] for first in range(0, len(flat), len(SCORES))]
