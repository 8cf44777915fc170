"""The examples of a navigation run, and the paths that they are on."""

import itertools
import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from jaxtyping import Float

from hallu_jax.navigation.inputs.instructions import TextEncoder
from hallu_jax.navigation.inputs.paths import PathEncoder
from hallu_jax.navigation.scene.route import Route
from hallu_jax.navigation.synthesis.pair_rows import naming_row
from hallu_jax.navigation.training.scene import TrainingScene
from hallu_jax.navigation.training.threshold import DevelopmentLabels
from hallu_jax.training.fingerprint import fingerprint
from hallu_jax.training.settings import source_list
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example, Examples

# R2R's paths with captions fit many times over. Region features take 20 GB, unless they are mapped.
MEMORY_BYTES = 2 << 30
_SAMPLE_REGIONS = 20_000

Texts = TypeVar("Texts", bound=TextEncoder)

logger = logging.getLogger(__name__)


class TrainingData(Generic[Texts]):
    """A run's encoders, examples and labels. Examples hold `route_fields`, since some 70 share each path."""

    def __init__(
        self,
        scene: TrainingScene,
        paths: PathEncoder,
        texts: Texts,
        encode: Callable[[Source, Texts], Examples],
    ) -> None:
        self.scene, self.paths, self.texts, self._encode = scene, paths, texts, encode
        self.labels = DevelopmentLabels(scene.config.data.get("labels", ""), scene, paths, texts)
        self._sources: dict[str, tuple[Examples, dict[Route, None]]] = {}
        self._lengths: dict[Route, int] = {}
        self._kept: dict[Route, Any] = {}
        self._bytes = 0

    def examples(self, source: str) -> Examples:
        return self._open(source)[0]

    @cached_property
    def routes(self) -> list[Route]:
        """The distinct routes of `data.dev` and then of `data.train`."""
        data = self.scene.config.data
        sources = source_list(data.dev) + source_list(data.train)
        return list(dict.fromkeys(route for source in sources for route in self._open(source)[1]))

    @cached_property
    def longest(self) -> int:
        """Every batch's paths are padded to this, so that they cause no further compilation."""
        return max(map(self._lengths.__getitem__, self.routes), default=1)

    def path(self, route: Route) -> Any:
        return self._kept.get(route) or self.paths.encode(route)

    def path_batch(self, examples: Sequence[Example]) -> dict[str, np.ndarray]:
        paths = [self.path(route_of(example)) for example in examples]
        return self.paths.pad(paths, max(self.longest, *map(len, paths)))

    def feature_sample(self) -> Float[np.ndarray, "samples F"]:
        """Neighbours in a file share a building, so the regions are drawn from all over it."""
        order = np.random.RandomState(0).permutation(len(self.routes))
        regions = (row for index in order for row in self.path(self.routes[index]).features)
        return np.stack(list(itertools.islice(regions, _SAMPLE_REGIONS)))

    def digests(self) -> dict[str, str]:
        """Of what the run reads from the graphs and the observations, wherever those are kept."""
        visited = sorted({(route.scan, viewpoint) for route in self.routes for viewpoint in route.path})
        positions = [self.scene.buildings.graph(scan).nodes[each]["position"] for scan, each in visited]
        seen = [fingerprint(self.scene.observations.content(*each)) for each in visited]
        return {"data.connectivity": fingerprint(positions), "data.observations": fingerprint(seen)}

    def _open(self, source: str) -> tuple[Examples, dict[Route, None]]:
        """Reads every path, so that a bad one stops the run now and not hours later."""
        if source not in self._sources:
            examples, routes = self._encode(self.scene.open(source), self.texts), dict[Route, None]()
            # Not cached with the text: the graphs and observations may have changed since.
            logger.info("Checking the paths and observations of %s", source)
            for example in map(examples.__getitem__, range(len(examples))):
                routes[route := route_of(example)] = None
                if route not in self._lengths:
                    with naming_row(source, example["row"]):
                        path = self.paths.encode(route)
                    self._lengths[route] = len(path)
                    arrays = jax.tree.leaves(vars(path))
                    self._bytes += sum(each.nbytes for each in arrays if not isinstance(each, np.memmap))
                    self._kept[route] = path if self._bytes <= MEMORY_BYTES else None
            self._sources[source] = examples, routes
        return self._sources[source]


def route_fields(row: int, route: Route) -> dict[str, Any]:
    return {"row": row, "scan": route.scan, "path": list(route.path), "heading": route.heading}


def route_of(example: Example) -> Route:
    return Route(example["scan"], tuple(example["path"]), example["heading"])
