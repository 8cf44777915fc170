"""The network that a navigation config describes, and the pretrained weights that it starts from."""

import dataclasses
import logging
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from hallu_jax.convert.pretrained import pretrained
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component
from hallu_jax.models.airbert import FULL_SIZE, AirbertConfig, text_stream_params
from hallu_jax.models.base import Params
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.navigation.airbert.guided_init import guided_params
from hallu_jax.navigation.inputs.motion import MOTION_SIZE
from hallu_jax.navigation.inputs.vocabulary import choose_tokenizer
from hallu_jax.navigation.training.scene import TrainingScene

logger = logging.getLogger(__name__)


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
