"""The base of the navigation tasks, which holds their examples and fits the trained model's threshold."""

import abc
import dataclasses
import itertools
import logging
import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import jax
import numpy as np
from jaxtyping import Float, Int
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from hallu_jax.errors import HalluError, RowError, RunError
from hallu_jax.evaluation.leakage import LabelledRows
from hallu_jax.evaluation.metrics import LabelledResults
from hallu_jax.evaluation.thresholds import NoSeparation, best_threshold, check_separation
from hallu_jax.inference.embedding import SentenceEncoder
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold, save_model_folder
from hallu_jax.io.record import Record
from hallu_jax.models.base import Params
from hallu_jax.navigation.base_detector import CAPTION_ENCODER, NavigationDetector
from hallu_jax.navigation.graph import Route
from hallu_jax.navigation.inputs.instructions import InstructionEncoder, TextEncoder
from hallu_jax.navigation.inputs.paths import PathEncoder
from hallu_jax.navigation.labels import LabelledInstruction, read_labels
from hallu_jax.navigation.rows import COLUMNS, MARKED_LIST, list_items, read_instruction, texts_and_paths
from hallu_jax.navigation.settings import ObservationSettings
from hallu_jax.navigation.synthesis.pair_rows import naming_row, read_correct, read_pairs
from hallu_jax.navigation.training.scene import TrainingScene, choose_tokenizer
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.sources import Source, file_records
from hallu_jax.training.task import Example, Examples, Task

Paths = TypeVar("Paths", bound=PathEncoder)

CACHE_VERSION = 1  # Raise it when a task would encode a source differently.
# R2R's paths with captions fit many times over. Region features take 20 GB, unless they are mapped.
MEMORY_BYTES = 2 << 30
_SAMPLE_REGIONS = 20_000

_PAIRS = 500  # They give a balanced accuracy to within about 0.03.

logger = logging.getLogger(__name__)


class DevelopmentLabels:
    """The labelled words in `file`, or none if it is "". They are checked now, though used after training."""

    def __init__(self, file: str, paths: PathEncoder, texts: TextEncoder) -> None:
        self.file = Path(file).expanduser()
        self._records = list(file_records(self.file, columns=COLUMNS)) if file else []
        self.labelled: list[LabelledInstruction] = []
        for item in (item for record in self._records for item in list_items(record)):
            with naming_row(str(self.file), item.record.row):
                labelled = read_labels(item, read_instruction(item), None)
                if not labelled.of_spans:
                    raise RowError("a threshold for words needs labels of words, not of whole instructions")
                paths.encode(labelled.instruction.route)
                for text in labelled.instruction.marked_texts():
                    texts.encode(text)
            self.labelled.append(labelled)
        if file and len({label for each in self.labelled for label in each.hallucinated}) < 2:
            raise HalluError(f"{self.file} needs both hallucinated and correct labels to give a threshold")
        self.fingerprint = _fingerprint(self._records)

    def scored_by(self, detector: NavigationDetector) -> LabelledResults:
        scored = detector.score_labelled(self._records)
        if failed := next((result for result in scored.results if result.error), None):
            raise RunError(f"{self.file}, row {failed.row}: {failed.error}")
        return scored


class NavigationTask(Task):
    """Trains a network on instructions and their paths, and exports it with a fitted threshold.

    An example holds its route (see `route_fields`) and not the path's arrays, since some 70 share each path.
    """

    kind: ClassVar[str]  # The model folder's kind, and the name of the network in it.
    component: ClassVar[str]
    settings_class: ClassVar[type[ObservationSettings]]
    # It is None for a network that flags nothing, and so has no threshold.
    detector_class: ClassVar[Any] = None

    start: Component | None  # The architecture, weights and vocabulary that training starts from.

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.scene = TrainingScene(config)
        self._sources: dict[str, tuple[Examples, dict[Route, None]]] = {}
        self._lengths: dict[Route, int] = {}
        self._kept: dict[Route, Any] = {}
        self._bytes = 0

    @property
    @abc.abstractmethod
    def paths(self) -> PathEncoder:
        """Returns the encoder of paths. It is built on first use, so that the network needs no data."""

    @cached_property
    def texts(self) -> TextEncoder:
        return InstructionEncoder(self.tokenizer, self.network.config.text.max_length)

    @abc.abstractmethod
    def encode_source(self, source: Source) -> Iterator[Example]:
        """Yields the source's examples, with their `route_fields`. The longest array gives one's length."""

    def recipe(self, source: Source) -> list[Any]:
        """Returns what the examples depend on besides the source and the tokenizer, to cache them under."""
        return []

    def path_encoder(self, encoder_class: type[Paths], model: Any) -> Paths:
        scene = self.scene
        return encoder_class(scene.buildings, scene.observations, scene.settings(self.settings_class), model)

    def token_ids(self, text: str, source: Source, row: int) -> Int[np.ndarray, "T"]:
        with naming_row(source.name, row):
            return self.texts.encode(text)

    def training_texts(self) -> Iterator[str]:
        """Yields the instructions that a new vocabulary is learnt from."""
        for source in self.scene.sources(self.config.data.train):
            yield from (each.text for each in read_correct(source, source.name))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        model = self.start.config if self.start else self.config.model
        size = getattr(model, "text", model).vocab_size
        inherited = self.start.tokenizer if self.start else None
        return choose_tokenizer(self.config, inherited, size, self.training_texts())

    @cached_property
    def word_vectors(self) -> dict[int, np.ndarray] | None:
        """Returns the vocabulary's words, by id, embedded as the captions are."""
        if self.scene.caption_encoder is None:
            return None
        ids = self.tokenizer.get_vocab()
        words = sorted(word for word in ids if word.isalpha() and len(word) > 1)
        vectors = SentenceEncoder(self.scene.caption_encoder).embed(words)
        return {ids[word]: vector for word, vector in zip(words, vectors, strict=True)}

    @cached_property
    def labels(self) -> DevelopmentLabels:
        return DevelopmentLabels(self.config.data.get("labels", ""), self.paths, self.texts)

    @cached_property
    def routes(self) -> list[Route]:
        """Returns the distinct routes of `data.dev` and then of `data.train`."""
        sources = self.config.data.dev + self.config.data.train
        return list(dict.fromkeys(route for source in sources for route in self._open(source)[1]))

    @cached_property
    def longest_path(self) -> int:
        """Returns the length that every batch's paths are padded to, so that they share one compilation."""
        return max(map(self._lengths.__getitem__, self.routes), default=1)

    def encoded_path(self, route: Route) -> Any:
        return self._kept.get(route) or self.paths.encode(route)

    def path_batch(self, examples: Sequence[Example]) -> dict[str, np.ndarray]:
        paths = [self.encoded_path(route_of(example)) for example in examples]
        return self.paths.pad(paths, max(self.longest_path, *map(len, paths)))

    def feature_sample(self) -> Float[np.ndarray, "samples F"]:
        """Returns features from paths in random order, since neighbours in a file share a building."""
        order = np.random.RandomState(0).permutation(len(self.routes))
        regions = (row for index in order for row in self.encoded_path(self.routes[index]).features)
        return np.stack(list(itertools.islice(regions, _SAMPLE_REGIONS)))

    def pretrained_params(self) -> Params:
        return self.start.params if self.start else {}

    def examples(self, source: str) -> Examples:
        return self._open(source)[0]

    def data_digests(self) -> dict[str, str]:
        visited = sorted({(route.scan, viewpoint) for route in self.routes for viewpoint in route.path})
        positions = [self.scene.buildings.graph(scan).nodes[each]["position"] for scan, each in visited]
        seen = [fingerprint(self.scene.observations.content(*each)) for each in visited]
        return {"data.connectivity": fingerprint(positions), "data.observations": fingerprint(seen)}

    def export(self, params: Params, path: Path) -> None:
        folder = self.model_folder(params)
        save_model_folder(self.calibrated(folder) if self.detector_class else folder, path, replace=True)

    def model_folder(self, params: Params, **values: Any) -> ModelFolder:
        """Returns the network and any caption encoder as a model folder. `values` override its settings."""
        components = {self.component: Component.of(self.network, params, self.tokenizer)}
        if self.scene.caption_encoder is not None:
            components[CAPTION_ENCODER] = self.scene.caption_encoder
        settings = self.scene.settings(self.settings_class, **values)
        return ModelFolder(self.kind, components, settings.model_dump(mode="json"))

    def detector(self, folder: ModelFolder) -> Any:
        graphs, observations = self.scene.buildings.folder, self.scene.observations.path
        return self.detector_class(folder, connectivity=graphs, observations=observations)

    def calibrated(self, folder: ModelFolder) -> ModelFolder:
        """Returns the folder with the best threshold for `data.labels` or, without any, for `data.dev`."""
        if self.labels.labelled:
            scored = self.labels.scored_by(self.detector(folder))
            origin = f"fitted for F1 on {len(scored.outcomes):,} labels of {self.labels.file.name}"
            best = Threshold(best_threshold(scored, "f1"), origin, self.labels.fingerprint)
            threshold = if_separating(best, scored)
        elif sources := self.scene.sources(self.config.data.dev):
            threshold = _pairs_threshold(self.detector(folder), sources, self.scene.nouns)
        else:
            threshold = _unfitted("trained without data.labels or data.dev")
        return dataclasses.replace(folder, threshold=threshold)

    def _cached(self, source: Source) -> Examples:
        # Tasks that inherit one way of encoding share its examples.
        encoding = [self.encode_source.__qualname__, CACHE_VERSION, self.tokenizer, self.texts.max_length]
        return cached_examples(
            [*encoding, source.identity, self.recipe(source)],
            lambda: self.encode_source(source),
            lambda example: max(len(each) for each in example.values() if isinstance(each, np.ndarray)),
        )

    def _open(self, source: str) -> tuple[Examples, dict[Route, None]]:
        """Returns the examples and routes. It reads every path and label, so that a bad one fails now."""
        if source not in self._sources:
            _ = self.labels
            examples, routes = self._cached(self.scene.open(source)), dict[Route, None]()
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


def if_separating(threshold: Threshold, scored: LabelledResults) -> Threshold:
    """Returns the threshold, or an unfitted one if the scores that gave it do not separate their labels."""
    try:
        check_separation(threshold.value, **scored.arrays())
    except NoSeparation as error:
        return _unfitted(str(error))
    return threshold


def _fingerprint(records: Sequence[Record]) -> str:
    """Returns the fingerprint that `evaluate` finds for these rows, or "" if it could not read them."""
    readable = any(map(texts_and_paths, records))
    return LabelledRows("", records, texts_and_paths).fingerprint if readable else ""


def _unfitted(reason: str) -> Threshold:
    threshold = Threshold(0.5, f"not fitted: {reason}")
    logger.warning("The model's threshold is %s. `hallu-jax calibrate` fits one", threshold.origin)
    return threshold


def _pairs_threshold(
    detector: NavigationDetector, sources: list[Source], nouns: Sequence[str] | None
) -> Threshold:
    """Fits for balanced accuracy: half of a pair's words are wrong, and F1 would reward flagging them all."""
    try:
        pairs = [
            pair
            for each in sources
            for pair in read_pairs(each, each.name, count=_PAIRS, seed=0, nouns=nouns)
        ]
        records = [
            Record(row, {MARKED_LIST: [pair.positive, pair.negative], "labels": [1, 0], **vars(route)})
            for row, (_, route, pair) in enumerate(random.Random(0).sample(pairs, min(len(pairs), _PAIRS)))
        ]
        scored = detector.score_labelled(records)
        value = best_threshold(scored, "balanced_accuracy")
    except HalluError as error:  # A speaker trains on instructions that may give no pair.
        return _unfitted(f"data.dev gives no pairs ({error})")
    origin = f"fitted for balanced accuracy on {len(scored.outcomes):,} words of development pairs"
    fingerprints = " ".join(filter(None, (_fingerprint([*source]) for source in sources)))
    return if_separating(Threshold(value, origin, fingerprints or None), scored)
