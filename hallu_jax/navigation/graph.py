"""Routes, the graphs of the buildings that they cross, and their geometry.

Headings are radians, clockwise from +y seen from above, so a positive turn is to the right.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from hallu_jax.errors import HalluError, RowError

if TYPE_CHECKING:
    import networkx as nx

TABLE_ENDING = "_viewpoints"
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl")

SUFFIX = "_connectivity.json"

# Viewpoints further than this above or below the path are on other floors, and would clutter it.
FLOOR_MARGIN_METRES = 1.0


@dataclass(frozen=True)
class Route:
    """A walk through the building `scan`, starting out facing `heading`."""

    scan: str
    path: tuple[str, ...]
    heading: float


@dataclass(frozen=True)
class Geometry:
    """The moves of a route. Each viewpoint has the move that leaves it, which for the last is none."""

    positions: Float[np.ndarray, "steps 3"]
    headings: Float[np.ndarray, "steps"]  # Faced on arrival.
    next_headings: Float[np.ndarray, "steps"]  # Faced on leaving.
    turns: Float[np.ndarray, "steps"]  # From -pi to pi.
    climbs: Float[np.ndarray, "steps"]  # Metres.
    distances: Float[np.ndarray, "steps"]  # Metres.


class Buildings:
    """A folder of connectivity files and tables of viewpoints, or one such file. Each is read when needed."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self._files: dict[str, list[Path]] = {}
        for file in [self.folder] if self.folder.is_file() else sorted(self.folder.glob("*")):
            if file.name.endswith(SUFFIX):
                self._files.setdefault(file.name.removesuffix(SUFFIX), []).append(file)
            elif file.stem.endswith(TABLE_ENDING) and file.suffix.lower() in TABLE_SUFFIXES:
                self._files.setdefault(file.stem.removesuffix(TABLE_ENDING), []).append(file)
        self._graphs: dict[str, "nx.Graph"] = {}
        if not self._files:
            raise HalluError(
                f"{folder} is not a folder of <scan>{SUFFIX} or <scan>{TABLE_ENDING}.csv files, "
                "nor one such file"
            )

    def graph(self, scan: str) -> "nx.Graph":
        """Returns the included viewpoints with their `position`, and edges with their length as `weight`.

        In a connectivity file, a viewpoint also has the `rotation` from its camera's axes to the building's.
        """
        if scan not in self._files:
            raise RowError(f"unknown building {scan!r}: {self.folder} has no connectivity file for it")
        if scan not in self._graphs:
            file, *others = self._files[scan]
            if others:
                raise RowError(f"both {file} and {others[0].name} describe building {scan!r}; keep one")
            # Imported late, since reading rows needs `Route` and should not wait for NetworkX.
            from hallu_jax.navigation.scene.files import read_connectivity, read_viewpoint_table

            read = read_connectivity if file.name.endswith(SUFFIX) else read_viewpoint_table
            self._graphs[scan] = read(file)
        return self._graphs[scan]

    def check(self, route: Route) -> None:
        graph = self.graph(route.scan)
        for viewpoint in route.path:
            if viewpoint not in graph:
                raise RowError(f"unknown viewpoint {viewpoint!r} in building {route.scan!r}")
        for here, there in itertools.pairwise(route.path):
            if not graph.has_edge(here, there):
                raise RowError(f"no edge between {here!r} and {there!r} in building {route.scan!r}")

    def geometry(self, route: Route) -> Geometry:
        self.check(route)
        nodes = self.graph(route.scan).nodes
        positions = np.array([nodes[viewpoint]["position"] for viewpoint in route.path])
        moves = np.diff(positions, axis=0, append=positions[-1:])
        headings = np.append(route.heading, np.arctan2(moves[:-1, 0], moves[:-1, 1]))
        next_headings = np.append(headings[1:], headings[-1])
        return Geometry(
            positions=positions,
            headings=headings,
            next_headings=next_headings,
            turns=wrap_angle(next_headings - headings),
            climbs=moves[:, 2],
            distances=np.linalg.norm(moves, axis=1),
        )


def wrap_angle(angles: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return (angles + np.pi) % (2 * np.pi) - np.pi


@dataclass(frozen=True)
class FloorPlan:
    """The viewpoints on a route's floors, and the route through them."""

    scan: str
    nodes: tuple[tuple[float, float], ...]  # x east and y north, in metres.
    edges: tuple[tuple[int, int], ...]  # Indices into `nodes`, as in `path`.
    path: tuple[int, ...]
    heading: float  # At the start; radians, clockwise from north.
    turns: tuple[float, ...]  # Before each move; degrees, positive to the right.
    climbs: tuple[float, ...]  # Of each move; metres.
    walks: tuple[tuple[int, ...], ...] = ()  # Where followers went.


def floor_plan(buildings: Buildings, route: Route, walks: Sequence[Sequence[str]] = ()) -> FloorPlan:
    graph, geometry = buildings.graph(route.scan), buildings.geometry(route)
    heights = geometry.positions[:, 2]
    low, high = heights.min() - FLOOR_MARGIN_METRES, heights.max() + FLOOR_MARGIN_METRES
    shown = {name: position for name, position in graph.nodes(data="position") if low <= position[2] <= high}
    shown |= {name: graph.nodes[name]["position"] for walk in walks for name in walk}
    index = {name: number for number, name in enumerate(shown)}
    return FloorPlan(
        scan=route.scan,
        nodes=tuple((float(x), float(y)) for x, y, _ in shown.values()),
        edges=tuple((index[a], index[b]) for a, b in graph.edges if a in index and b in index),
        path=tuple(index[viewpoint] for viewpoint in route.path),
        heading=route.heading,
        turns=tuple(np.degrees(geometry.turns[:-1]).tolist()),
        climbs=tuple(geometry.climbs[:-1].tolist()),
        walks=tuple(tuple(index[viewpoint] for viewpoint in walk) for walk in walks),
    )


def wrong_routes(routes: Sequence[Route], spare: Sequence[Route] = ()) -> list[Route]:
    """Returns another path for each route, in the same building so that its look is no help."""
    by_scan: dict[str, list[Route]] = defaultdict(list)
    for route in dict.fromkeys([*routes, *spare]):
        by_scan[route.scan].append(route)
    rng, chosen = random.Random(0), []
    for route in routes:
        if not (others := [other for other in by_scan[route.scan] if other.path != route.path]):
            raise HalluError(f"building {route.scan!r} has only one path, so there is no wrong one to try")
        chosen.append(rng.choice(others))
    return chosen
