"""Trains Airbert on contrastive pairs: Zhao et al. (2023), section 4.2."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import roc_auc
from hallu_jax.io.model_folder import Component
from hallu_jax.io.model_names import pretrained
from hallu_jax.models.airbert import FULL_SIZE, PRETRAINING_HEADS, Airbert, AirbertConfig, text_stream_params
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.navigation.airbert.detector import KIND, NETWORK, AirbertDetector, AirbertSettings
from hallu_jax.navigation.airbert.guided_init import guided_params
from hallu_jax.navigation.inputs.instructions import InstructionEncoder
from hallu_jax.navigation.inputs.paths import MOTION_SIZE
from hallu_jax.navigation.inputs.regions import RegionEncoder
from hallu_jax.navigation.synthesis.pair_rows import RoutedPair, read_pairs
from hallu_jax.navigation.training.scene import TrainingScene, whitening_layer
from hallu_jax.navigation.training.task import NavigationTask, route_fields
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example

LOSSES = ("contrastive", "likelihood", "both")
_SIDES = ("positive", "negative")
_VOCABULARY_PAIRS = 30_000  # Enough to meet each R2R instruction twice.
_WHITENED_DEVIATION = 0.3  # At 1, the features would drown the directions that are added to them.

logger = logging.getLogger(__name__)


class ContrastiveTask(NavigationTask):
    """Trains any network whose logit is high when the marked word is correct. An example is a pair."""

    best_metric, best_mode = "roc_auc", "max"
    span_types: bool  # Whether the markers, and what they enclose, have token type 1.

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        if config.loss not in LOSSES:
            raise HalluError(f"loss must be one of {', '.join(LOSSES)}, not '{config.loss}'")

    @cached_property
    def texts(self) -> InstructionEncoder:
        return InstructionEncoder(self.tokenizer, self.network.config.text.max_length, self.span_types)

    def logits(self, params: Params, batch: Batch, dropout_key: jax.Array | None) -> Float[Array, "2B"]:
        """Runs the network on a batch that has one path for every two instructions."""
        return self.network.run(params, batch, dropout_key).logit

    def pair_loss(self, scores: Float[Array, "B 2"]) -> Float[Array, "B"]:
        """Returns each pair's loss from the logits of its correct and its hallucinated instruction.

        To add a term, override this and add to `super().pair_loss(scores)`.
        """
        correct, wrong = scores[:, 0], scores[:, 1]
        contrastive = jax.nn.softplus(wrong - correct)  # The paper's cross-entropy of a softmax over the two.
        likelihood = (jax.nn.softplus(-correct) + jax.nn.softplus(wrong)) / 2
        losses = {"contrastive": contrastive, "likelihood": likelihood, "both": contrastive + likelihood}
        return losses[self.config.loss]

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        texts = {n: jax.lax.collapse(batch[n], 0, 2) for n in ("input_ids", "text_mask", "token_type_ids")}
        scores = self.logits(params, {**batch, **texts}, dropout_key).reshape(-1, 2)
        return self.pair_loss(scores), {"scores": scores}

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        """Returns the AUC of all scores pooled, as a threshold sees them, and the accuracy within pairs."""
        scores = np.stack([output["scores"] for output in outputs])
        return {
            "roc_auc": roc_auc(labels=np.tile([False, True], len(scores)), scores=-scores.ravel()),
            "pair_accuracy": float(np.mean(np.sign(scores[:, 0] - scores[:, 1]) + 1) / 2),
        }

    def training_texts(self) -> Iterator[str]:
        """Yields the instructions of up to 30,000 pairs of each source, for training the tokenizer."""
        for source in self.scene.sources(self.config.data.train):
            for _, _, pair in itertools.islice(self._pairs(source), _VOCABULARY_PAIRS):
                yield from (pair.positive, pair.negative)

    def encode_source(self, source: Source) -> Iterator[Example]:
        for row, route, pair in self._pairs(source):
            ids = {side: self.token_ids(getattr(pair, side), source, row) for side in _SIDES}
            yield ids | route_fields(row, route)

    def recipe(self, source: Source) -> list[Any]:
        return [self.config.data.synthetic_pairs, self.config.data.synthesis_seed, self.scene.nouns]

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        texts = self.texts.pad([example[side] for example in examples for side in _SIDES], length)
        return {name: rows.reshape(-1, 2, length) for name, rows in texts.items()} | self.path_batch(examples)

    def _pairs(self, source: Source) -> Iterator[RoutedPair]:
        count, seed = self.config.data.synthetic_pairs, self.config.data.synthesis_seed
        return read_pairs(source, source.name, count=count, seed=seed, nouns=self.scene.nouns)


class AirbertTask(ContrastiveTask):
    """Trains Airbert to prefer the correct instruction of a contrastive pair."""

    kind, component, settings_class, detector_class = KIND, NETWORK, AirbertSettings, AirbertDetector

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.start = start = starting_point(self.scene)
        model = start.config.with_dropout(config.dropout, config.attention_dropout)
        self.span_types = config.inputs.get("span_types", False)
        self.network = self.new_network(Airbert, model)

    @cached_property
    def paths(self) -> RegionEncoder:
        return self.path_encoder(RegionEncoder, self.network.config)

    def logits(self, params: Params, batch: Batch, dropout_key: jax.Array | None) -> Float[Array, "2B"]:
        return self.network.run(params, batch, dropout_key, logit_only=True).logit

    def pretrained_params(self) -> Params:
        return initial_params(self)


def initial_params(task: NavigationTask) -> Params:
    """Returns the weights of `init_from`, or those of `model.guided_init` and `model.whiten_features`."""
    config, model = task.config, task.network.config
    params = task.start.params if task.start else {}
    is_trained = "features" in params.get("region_embeddings", {})
    if config.model.guided_init and not config.init_from:
        params = guided_params(model, config.seed, task.word_vectors)
    if is_trained or not config.model.get("whiten_features"):
        return params
    layer = whitening_layer(task.feature_sample(), model.vision.width)
    layer = {name: _WHITENED_DEVIATION * array for name, array in layer.items()}
    return {**params, "region_embeddings": {**params.get("region_embeddings", {}), "features": layer}}


def starting_point(scene: TrainingScene, *, with_heads: bool = False) -> Component:
    """Returns the Airbert to start from. An Airbert in `init_from` sets every size, and a BERT the text's."""
    model, init_from, feature_size = scene.config.model, scene.config.init_from, scene.feature_size
    if not init_from:
        text = EncoderConfig(vocab_size=model.vocab_size, layers=model.text.layers, block=_block(model.text))
        return Component("airbert", _described(model, text, feature_size), {})
    source = pretrained(init_from)
    if isinstance(source.config, AirbertConfig):
        if not with_heads:
            params = {name: part for name, part in source.params.items() if name not in PRETRAINING_HEADS}
            source = Component(
                "airbert", dataclasses.replace(source.config, region_targets=0), params, source.tokenizer
            )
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
            schedule=tuple(map(tuple, model.co.schedule)),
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
