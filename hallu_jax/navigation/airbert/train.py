"""Trains Airbert on contrastive pairs: Zhao et al. (2023), section 4.2."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import roc_auc
from hallu_jax.io.model_folder import Component
from hallu_jax.io.model_names import pretrained
from hallu_jax.models.airbert import FULL_SIZE, Airbert, AirbertConfig, text_stream_params
from hallu_jax.models.base import Batch, Network, Params
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.navigation.airbert.detector import KIND, NETWORK, AirbertDetector, AirbertSettings
from hallu_jax.navigation.airbert.guided_init import guided_params
from hallu_jax.navigation.inputs.instructions import InstructionEncoder
from hallu_jax.navigation.inputs.paths import MOTION_SIZE
from hallu_jax.navigation.inputs.regions import RegionEncoder
from hallu_jax.navigation.synthesis.pair_rows import RoutedPair, naming_row, read_pairs
from hallu_jax.navigation.training.scene import TrainingScene, choose_tokenizer, whitening_layer
from hallu_jax.navigation.training.task import TrainingData, route_fields
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example, Examples, Task

CACHE_VERSION = 1
LOSSES = ("contrastive", "likelihood", "both")
_SIDES = ("positive", "negative")
_VOCABULARY_PAIRS = 30_000  # Enough to meet each R2R instruction twice.

PairData = TrainingData[InstructionEncoder]
Loss = tuple[Float[Array, "B"], dict[str, Array]]

_WHITENED_DEVIATION = 0.3  # At 1, the features would drown the directions that are added to them.

logger = logging.getLogger(__name__)


def pair_loss(scores: Float[Array, "B 2"], name: str) -> Float[Array, "B"]:
    """Column 0 scores the correct instruction, column 1 the hallucinated one."""
    correct, wrong = scores[:, 0], scores[:, 1]
    contrastive = jax.nn.softplus(wrong - correct)  # The cross-entropy of a softmax over the two.
    likelihood = (jax.nn.softplus(-correct) + jax.nn.softplus(wrong)) / 2
    return {"contrastive": contrastive, "likelihood": likelihood, "both": contrastive + likelihood}[name]


def pair_metrics(outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
    """The AUC pools all scores, as a threshold does; the accuracy compares within each pair."""
    scores = np.stack([output["scores"] for output in outputs])
    return {
        "roc_auc": roc_auc(labels=np.tile([False, True], len(scores)), scores=-scores.ravel()),
        "pair_accuracy": float(np.mean(np.sign(scores[:, 0] - scores[:, 1]) + 1) / 2),
    }


class PairObjective:
    """The examples and the loss of any network whose logit is high when the marked word is correct."""

    def __init__(self, scene: TrainingScene) -> None:
        self.scene, self.config = scene, scene.config
        if self.config.loss not in LOSSES:
            raise HalluError(f"loss must be one of {', '.join(LOSSES)}, not '{self.config.loss}'")

    def training_texts(self) -> Iterator[str]:
        """Enough of them to learn a vocabulary from."""
        for source in self.scene.training_sources():
            for _, _, pair in itertools.islice(self._pairs(source), _VOCABULARY_PAIRS):
                yield from (pair.positive, pair.negative)

    def examples(self, source: Source, texts: InstructionEncoder) -> Examples:
        def encode() -> Iterator[Example]:
            for row, route, pair in self._pairs(source):
                with naming_row(source.name, row):
                    ids = {side: texts.encode(getattr(pair, side)) for side in _SIDES}
                yield ids | route_fields(row, route)

        recipe = [self.config.data.synthetic_pairs, self.config.data.synthesis_seed, self.scene.nouns]
        key = ["navigation_pairs", CACHE_VERSION, source.identity, texts.tokenizer, texts.max_length, recipe]
        return cached_examples(key, encode, lambda example: max(len(example[side]) for side in _SIDES))

    def collate(self, data: PairData, examples: Sequence[Example], length: int) -> Batch:
        texts = data.texts.pad([example[side] for example in examples for side in _SIDES], length)
        return {name: rows.reshape(-1, 2, length) for name, rows in texts.items()} | data.path_batch(examples)

    def loss(
        self, network: Network, params: Params, batch: Batch, key: jax.Array | None, **options: Any
    ) -> Loss:
        """The network is given one path for every two instructions."""
        texts = {n: jax.lax.collapse(batch[n], 0, 2) for n in ("input_ids", "text_mask", "token_type_ids")}
        scores = network.run(params, {**batch, **texts}, key, **options).logit.reshape(-1, 2)
        return pair_loss(scores, self.config.loss), {"scores": scores}

    def _pairs(self, source: Source) -> Iterator[RoutedPair]:
        count, seed = self.config.data.synthetic_pairs, self.config.data.synthesis_seed
        return read_pairs(source, source.name, count=count, seed=seed, nouns=self.scene.nouns)


class AirbertTask(Task):
    """Trains Airbert to prefer the correct instruction of a contrastive pair."""

    best_metric, best_mode = "roc_auc", "max"

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.scene = TrainingScene(config)
        self.pairs = PairObjective(self.scene)
        self.start = AirbertInit(self.scene, self.pairs.training_texts)
        model = self.start.model
        self.network = Airbert(model, self.dtype, self.remat, attention_kernel=self.attention_kernel)

    @cached_property
    def data(self) -> PairData:
        scene, model, settings = self.scene, self.network.config, self.scene.settings(AirbertSettings)
        paths = RegionEncoder(scene.buildings, scene.observations, settings, model)
        texts = InstructionEncoder(self.start.tokenizer, model.text.max_length, settings.span_types)
        return TrainingData(scene, paths, texts, self.pairs.examples)

    def pretrained_params(self) -> Params:
        config, model = self.config, self.network.config
        if not config.model.get("whiten_features"):
            return self.start.params(model)
        features = self.data.feature_sample()
        if config.model.guided_init and not config.init_from and self.start.word_vectors:
            return self.start.params(model, features)
        params, layer = self.start.params(model), whitening_layer(features, model.vision.width)
        layer = {name: _WHITENED_DEVIATION * array for name, array in layer.items()}
        return {**params, "region_embeddings": {**params.get("region_embeddings", {}), "features": layer}}

    def examples(self, source: str) -> Examples:
        return self.data.examples(source)

    def data_digests(self) -> dict[str, str]:
        return self.data.digests()

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        return self.pairs.collate(self.data, examples, length)

    def loss(self, params: Params, batch: Batch, dropout_key: jax.Array | None) -> Loss:
        return self.pairs.loss(self.network, params, batch, dropout_key, logit_only=True)

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        return pair_metrics(outputs)

    def export(self, params: Params, path: Path) -> None:
        settings = self.scene.settings(AirbertSettings)
        folder = self.scene.folder(KIND, NETWORK, self.network, params, self.start.tokenizer, settings)
        self.data.labels.export(folder, AirbertDetector, path)


class AirbertInit:
    """The architecture, vocabulary and weights that a config starts an Airbert from."""

    def __init__(self, scene: TrainingScene, training_texts: Callable[[], Iterable[str]]) -> None:
        self.scene, self.config, self._training_texts = scene, scene.config, training_texts
        self._source = _source(scene)
        rates = self.config.dropout, self.config.get("attention_dropout")
        self.model: AirbertConfig = self._source.config.with_dropout(*rates)

    def params(self, model: AirbertConfig, features: np.ndarray | None = None) -> Params:
        """Those of `model`'s parameters that do not start at random."""
        if self.config.init_from or not self.config.model.guided_init:
            return self._source.params
        return guided_params(model, self.config.seed, self.word_vectors, features)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        size = self.model.text.vocab_size
        return choose_tokenizer(self.config, self._source.tokenizer, size, self._training_texts())

    @cached_property
    def word_vectors(self) -> dict[int, np.ndarray] | None:
        return self.scene.word_vectors(self.tokenizer)


def _source(scene: TrainingScene) -> Component:
    """An Airbert brings its whole architecture, and a BERT all of the text stream's but its depth."""
    model, init_from, feature_size = scene.config.model, scene.config.init_from, scene.feature_size
    if not init_from:
        text = EncoderConfig(vocab_size=model.vocab_size, layers=model.text.layers, block=_block(model.text))
        return Component("airbert", _described(model, text, feature_size), {})
    source = pretrained(init_from)
    if isinstance(source.config, AirbertConfig):
        return _from_airbert(source, scene)
    if source.architecture != "text" or source.config.encoder.family != "bert":
        raise HalluError(f"init_from must be an Airbert or a BERT, and {init_from} is neither")
    encoder, layers = source.config.encoder, model.text.layers
    if encoder.layers < layers:
        raise HalluError(f"model.text.layers is {layers}, but {init_from} has only {encoder.layers}")
    if encoder.layers > layers:
        logger.info("Using the first %d of the %d layers of %s", layers, encoder.layers, init_from)
    config = _described(model, dataclasses.replace(encoder, layers=layers), feature_size)
    params = text_stream_params(source.params["encoder"], layers)
    return Component("airbert", config, params, source.tokenizer)


def _from_airbert(start: Component, scene: TrainingScene) -> Component:
    """Returns the Airbert, without its layer on the features if it learnt other features than these."""
    width = start.config.feature_size
    feature_size, change = scene.feature_size or width, scene.encoder_change()
    if feature_size != width:
        change = f"init_from read features of width {width} and the observations have {feature_size}"
    if not change:
        return start
    logger.warning("%s, so the layer that reads them starts at random", change)
    regions = {name: part for name, part in start.params["region_embeddings"].items() if name != "features"}
    config = dataclasses.replace(start.config, feature_size=feature_size)
    return Component("airbert", config, {**start.params, "region_embeddings": regions}, start.tokenizer)


def _described(model: ConfigDict, text: EncoderConfig, feature_size: int | None) -> AirbertConfig:
    try:
        return AirbertConfig(
            text=text,
            vision=_block(model.vision),
            vision_layers=model.vision.layers,
            schedule=_schedule(model.co.schedule),
            co_width=model.co.width,
            co_heads=model.co.heads,
            feature_size=feature_size or FULL_SIZE.feature_size,
            motion_size=MOTION_SIZE if model.get("motion") else 0,
        )
    except ValueError as error:
        raise HalluError(f"the `model` keys do not fit together: {error}") from error


def _block(stream: ConfigDict) -> BlockConfig:
    if min(stream.width, stream.mlp_width) < 1:
        raise HalluError(f"widths must be at least 1, not {stream.width} and {stream.mlp_width}")
    return BlockConfig(width=stream.width, heads=stream.heads, mlp_width=stream.mlp_width)


def _schedule(text: str) -> tuple[tuple[int, int], ...]:
    entries = [entry.split(":") for entry in text.split(",") if entry.strip()]
    try:
        return tuple((int(text_layers), int(vision_layers)) for text_layers, vision_layers in entries)
    except ValueError as error:
        raise HalluError(f"model.co.schedule looks like '6:0,7:1', not '{text}'") from error
