"""What the navigation tasks share: examples on paths, and a threshold for the trained model."""

import dataclasses
import itertools
import logging
import random
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from jaxtyping import Float

from hallu_jax.errors import HalluError, RowError, RunError
from hallu_jax.evaluation.leakage import LabelledRows
from hallu_jax.evaluation.metrics import LabelledResults
from hallu_jax.evaluation.thresholds import NoSeparation, best_threshold, check_separation
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.io.model_folder import ModelFolder, Threshold, save_model_folder
from hallu_jax.io.record import Record
from hallu_jax.navigation.base_detector import NavigationDetector
from hallu_jax.navigation.graph import Route
from hallu_jax.navigation.inputs.instructions import TextEncoder
from hallu_jax.navigation.inputs.paths import PathEncoder
from hallu_jax.navigation.labels import LabelledInstruction, read_labels
from hallu_jax.navigation.rows import COLUMNS, MARKED_LIST, list_items, read_instruction, texts_and_paths
from hallu_jax.navigation.synthesis.pair_rows import naming_row, read_pairs
from hallu_jax.navigation.training.scene import TrainingScene
from hallu_jax.training.settings import source_list
from hallu_jax.training.sources import Source, file_records
from hallu_jax.training.task import Example, Examples

# R2R's paths with captions fit many times over. Region features take 20 GB, unless they are mapped.
MEMORY_BYTES = 2 << 30
_SAMPLE_REGIONS = 20_000

Texts = TypeVar("Texts", bound=TextEncoder)

_PAIRS = 500  # They give a balanced accuracy to within about 0.03.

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


class DevelopmentLabels:
    """The labelled words in `file`, or none if it is "". They are checked now, though used after training."""

    def __init__(self, file: str, scene: TrainingScene, paths: PathEncoder, texts: TextEncoder) -> None:
        self._file, self._training = Path(file).expanduser(), scene
        self._records = list(file_records(self._file, columns=COLUMNS)) if file else []
        self.scene = {"connectivity": paths.buildings.folder, "observations": paths.observations.path}
        self.labelled: list[LabelledInstruction] = []
        for item in (item for record in self._records for item in list_items(record)):
            with naming_row(str(self._file), item.record.row):
                labelled = read_labels(item, read_instruction(item), None)
                if not labelled.of_spans:
                    raise RowError("a threshold for words needs labels of words, not of whole instructions")
                paths.encode(labelled.instruction.route)
                for text in labelled.instruction.marked_texts():
                    texts.encode(text)
            self.labelled.append(labelled)
        if file and len({label for each in self.labelled for label in each.hallucinated}) < 2:
            raise HalluError(f"{self._file} needs both hallucinated and correct labels to give a threshold")

    @property
    def name(self) -> str:
        return self._file.name

    def judged(self, detector: NavigationDetector) -> LabelledResults:
        judged = detector.judge(self._records)
        if failed := next((result for result in judged.results if result.error), None):
            raise RunError(f"{self._file}, row {failed.row}: {failed.error}")
        return judged

    @property
    def fingerprint(self) -> str:
        return _fingerprint(self._records)

    def with_threshold(self, folder: ModelFolder, detector: Callable[..., NavigationDetector]) -> ModelFolder:
        """Returns the folder with the best threshold for these labels or, without any, for `data.dev`."""
        if self.labelled:
            judged = self.judged(detector(folder, **self.scene))
            origin = f"fitted for F1 on {len(judged.outcomes):,} labels of {self.name}"
            threshold = if_separating(
                Threshold(best_threshold(judged, "f1"), origin, self.fingerprint), judged
            )
        elif source_list(self._training.config.data.dev):
            threshold = _pairs_threshold(self._training, detector(folder, **self.scene))
        else:
            threshold = _unfitted("trained without data.labels or data.dev")
        return dataclasses.replace(folder, threshold=threshold)

    def export(self, folder: ModelFolder, detector: Callable[..., NavigationDetector], path: Path) -> None:
        save_model_folder(self.with_threshold(folder, detector), path, replace=True)


def if_separating(threshold: Threshold, judged: LabelledResults) -> Threshold:
    """Returns the threshold, or an unfitted one if the scores that gave it do not separate their labels."""
    try:
        check_separation(threshold.value, **judged.arrays())
    except NoSeparation as error:
        return _unfitted(str(error))
    return threshold


def _pairs_threshold(scene: TrainingScene, detector: NavigationDetector) -> Threshold:
    """Fits for balanced accuracy: half of a pair's words are wrong, and F1 would reward flagging them all."""
    sources = [scene.open(name) for name in source_list(scene.config.data.dev)]
    try:
        pairs = [
            pair
            for source in sources
            for pair in read_pairs(source, source.name, count=_PAIRS, seed=0, nouns=scene.nouns)
        ]
        sample = random.Random(0).sample(pairs, min(len(pairs), _PAIRS))
        judged = detector.judge(
            [
                Record(row, {MARKED_LIST: [pair.positive, pair.negative], "labels": [1, 0], **vars(route)})
                for row, (_, route, pair) in enumerate(sample)
            ]
        )
        value = best_threshold(judged, "balanced_accuracy")
    except HalluError as error:  # A speaker trains on instructions that may give no pair.
        return _unfitted(f"data.dev gives no pairs ({error})")
    origin = f"fitted for balanced accuracy on {len(judged.outcomes):,} words of development pairs"
    fingerprints = " ".join(filter(None, (_fingerprint([*source]) for source in sources)))
    return if_separating(Threshold(value, origin, fingerprints or None), judged)


def _fingerprint(records: Sequence[Record]) -> str:
    """Returns the fingerprint that `evaluate` finds for these rows, or "" if it could not read them."""
    readable = any(map(texts_and_paths, records))
    return LabelledRows("", records, texts_and_paths).fingerprint if readable else ""


def _unfitted(reason: str) -> Threshold:
    threshold = Threshold(0.5, f"not fitted: {reason}")
    logger.warning("The model's threshold is %s. `hallu-jax calibrate` fits one", threshold.origin)
    return threshold
