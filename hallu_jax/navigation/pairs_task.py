"""Training Airbert to prefer the correct instruction of a pair: Zhao et al. (2023), section 4.2."""

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from hallu_jax.convert.pretrained import pretrained
from hallu_jax.convert.tokenizer import named_tokenizer
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import roc_auc
from hallu_jax.inference.embedding import SentenceEncoder
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold, save_model_folder
from hallu_jax.models.airbert import Airbert, AirbertConfig
from hallu_jax.models.base import Batch, Params
from hallu_jax.navigation.encoding import InstructionEncoder, PathEncoder
from hallu_jax.navigation.graph import Buildings, Route
from hallu_jax.navigation.guided_init import guided_params
from hallu_jax.navigation.observations import Observations, open_observations
from hallu_jax.navigation.pair_rows import ROUTE_COLUMNS, RoutedPair, naming_row, read_pairs
from hallu_jax.navigation.path_table import PathTable
from hallu_jax.navigation.settings import Settings, airbert_folder
from hallu_jax.navigation.starting_point import starting_point
from hallu_jax.navigation.threshold_labels import ThresholdLabels
from hallu_jax.navigation.vocabulary import learn_vocabulary
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.settings import split_list
from hallu_jax.training.sources import Source, open_source
from hallu_jax.training.task import Example, Examples, Task

CACHE_VERSION = 1
LOSSES = ("contrastive", "likelihood", "both")
UNFITTED = Threshold(0.5, "not fitted: trained without data.labels; `hallu-jax calibrate` fits one")
_VOCABULARY_PAIRS = 30_000  # Enough to meet each R2R instruction twice.

logger = logging.getLogger(__name__)


def pair_loss(scores: Float[Array, "B 2"], name: str) -> Float[Array, "B"]:
    """Column 0 scores the correct instruction, column 1 the hallucinated one."""
    correct, wrong = scores[:, 0], scores[:, 1]
    contrastive = jax.nn.softplus(wrong - correct)  # The cross-entropy of a softmax over the two.
    likelihood = (jax.nn.softplus(-correct) + jax.nn.softplus(wrong)) / 2
    return {"contrastive": contrastive, "likelihood": likelihood, "both": contrastive + likelihood}[name]


class PairsTask(Task):
    best_metric = "roc_auc"
    best_mode = "max"

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        if config.loss not in LOSSES:
            raise HalluError(f"loss must be one of {', '.join(LOSSES)}, not '{config.loss}'")
        # With no observations named, the network can still be built and lowered, though not trained.
        feature_size = self._observations.feature_size if config.data.observations else None
        self._start = starting_point(config.model, config.init_from, feature_size)
        self._model: AirbertConfig = self._start.config.with_dropout(config.dropout)
        self.network = Airbert(self._model, self.dtype, self.remat)
        self._nouns = split_list(config.inputs.nouns) or None

    def pretrained_params(self) -> Params:
        if self.config.init_from or not self.config.model.guided_init:
            return self._start.params
        return guided_params(self._model, self.config.seed, self._word_vectors())

    def examples(self, source: str) -> Examples:
        opened, data = self._open(source), self.config.data
        paths, _ = self._paths, self._labels  # A wrong path to either fails before the long work.
        recipe = [data.synthetic_pairs, data.synthesis_seed, self._nouns]
        encoding = [self._tokenizer, self._texts.max_length]
        examples = cached_examples(
            ["navigation_pairs", CACHE_VERSION, opened.identity, *encoding, recipe],
            lambda: self._encoded(opened),
            length_of=lambda example: max(len(example["positive"]), len(example["negative"])),
        )
        # Not cached with the text: the graphs and observations may have changed since.
        logger.info("Checking the paths and observations of %s", source)
        for index in range(len(examples)):
            example = examples[index]
            with naming_row(source, example["row"]):
                paths.add(_route(example))
        return examples

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        ids = [example[name] for example in examples for name in ("positive", "negative")]
        texts = {name: rows.reshape(-1, 2, length) for name, rows in self._texts.pad(ids, length).items()}
        return texts | self._paths.batch([_route(example) for example in examples])

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        texts = {
            name: jax.lax.collapse(batch[name], 0, 2) for name in ("input_ids", "text_mask", "token_type_ids")
        }
        rngs = None if dropout_key is None else {"dropout": dropout_key}
        outputs: Any = self.network.apply(
            {"params": params}, {**batch, **texts}, train=bool(rngs), logit_only=True, rngs=rngs
        )
        scores = outputs.logit.reshape(-1, 2)
        return pair_loss(scores, self.config.loss), {"scores": scores}

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        """The AUC pools all scores, as a threshold does; the accuracy compares within each pair."""
        scores = np.stack([output["scores"] for output in outputs])
        return {
            "roc_auc": roc_auc(labels=np.tile([False, True], len(scores)), scores=-scores.ravel()),
            "pair_accuracy": float(np.mean(np.sign(scores[:, 0] - scores[:, 1]) + 1) / 2),
        }

    def export(self, params: Params, path: Path) -> None:
        threshold = self._labels.fit(self._folder(params, UNFITTED)) if self._labels else UNFITTED
        if threshold is UNFITTED:
            logger.warning("The model's threshold is %s", threshold.origin)
        save_model_folder(self._folder(params, threshold), path, replace=True)

    def _folder(self, params: Params, threshold: Threshold) -> ModelFolder:
        parts = (self._model, params, self._tokenizer, self._settings)
        return airbert_folder(*parts, caption_encoder=self._caption_encoder, threshold=threshold)

    def _open(self, source: str) -> Source:
        return open_source(source, self.config.data.dir, columns=ROUTE_COLUMNS)

    def _pairs(self, source: Source) -> Iterator[RoutedPair]:
        data = self.config.data
        return read_pairs(
            source, source.name, count=data.synthetic_pairs, seed=data.synthesis_seed, nouns=self._nouns
        )

    def _encoded(self, source: Source) -> Iterator[Example]:
        for row, route, pair in self._pairs(source):
            with naming_row(source.name, row):
                ids = {name: self._texts.encode(getattr(pair, name)) for name in ("positive", "negative")}
            yield {**ids, "row": row, "scan": route.scan, "path": list(route.path), "heading": route.heading}

    def _first_training_texts(self) -> Iterator[str]:
        for source in split_list(self.config.data.train):
            for _, _, pair in itertools.islice(self._pairs(self._open(source)), _VOCABULARY_PAIRS):
                yield from (pair.positive, pair.negative)

    def _word_vectors(self) -> dict[int, np.ndarray] | None:
        if self._caption_encoder is None:
            return None
        words = sorted(word for word in self._tokenizer.get_vocab() if word.isalpha() and len(word) > 1)
        vectors = SentenceEncoder(self._caption_encoder).embed(words)
        return dict(zip(map(self._tokenizer.token_to_id, words), vectors, strict=True))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        name, size = self.config.inputs.tokenizer, self._model.text.vocab_size
        tokenizer = self._start.tokenizer or (named_tokenizer(name) if name else None)
        if tokenizer is None:
            if self.config.init_from:
                raise HalluError(f"{self.config.init_from} has no vocabulary; name one with inputs.tokenizer")
            return learn_vocabulary(self._first_training_texts(), size)
        if tokenizer.get_vocab_size() > size:
            raise HalluError(
                f"the vocabulary has {tokenizer.get_vocab_size()} entries; the model has room for {size}"
            )
        return tokenizer

    @cached_property
    def _texts(self) -> InstructionEncoder:
        return InstructionEncoder(self._tokenizer, self._settings, self._model)

    @cached_property
    def _paths(self) -> PathTable:
        if not self.config.data.connectivity:
            raise HalluError("name the folder of the buildings' graphs with --config.data.connectivity=DIR")
        buildings = Buildings(self.config.data.connectivity)
        return PathTable(PathEncoder(buildings, self._observations, self._settings, self._model))

    @cached_property
    def _labels(self) -> ThresholdLabels | None:
        file = self.config.data.labels
        return ThresholdLabels(Path(file).expanduser(), self._texts, self._paths.encoder) if file else None

    @cached_property
    def _settings(self) -> Settings:
        inputs = self.config.inputs
        chosen = {"max_regions": inputs.max_regions, "directions": inputs.directions or None}
        chosen |= {"span_types": inputs.span_types, "nouns": self._nouns}
        return Settings.read({"observations": self._observations.kind, **chosen})

    @cached_property
    def _observations(self) -> Observations:
        if not self.config.data.observations:
            raise HalluError("name the features or captions with --config.data.observations=PATH")
        return open_observations(self.config.data.observations, self._caption_encoder)

    @cached_property
    def _caption_encoder(self) -> Component | None:
        name = self.config.inputs.caption_encoder
        if not name or open_observations(self.config.data.observations).kind != "captions":
            return None
        encoder = pretrained(name)
        if encoder.architecture != "text" or encoder.tokenizer is None:
            raise HalluError(
                f"inputs.caption_encoder must be a text encoder with a vocabulary; {name} is not"
            )
        return encoder


def _route(example: Example) -> Route:
    return Route(example["scan"], tuple(example["path"]), example["heading"])
