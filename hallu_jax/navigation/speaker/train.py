"""Trains the speaker: Zhao et al. (2023), appendix A.1."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component
from hallu_jax.io.model_names import pretrained
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.speaker import Speaker, SpeakerConfig, StepsConfig
from hallu_jax.navigation.inputs.instructions import pad_rows
from hallu_jax.navigation.inputs.paths import MOTION_SIZE
from hallu_jax.navigation.inputs.steps import StepEncoder
from hallu_jax.navigation.settings import NetworkSettings
from hallu_jax.navigation.speaker.detector import KIND, NETWORK, SpeakerDetector, SpeakerTokenizer
from hallu_jax.navigation.synthesis.pair_rows import read_correct
from hallu_jax.navigation.training.scene import TrainingScene
from hallu_jax.navigation.training.task import NavigationTask, route_fields
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example

# Dividing by a constant, not by each instruction's own length, gives every token the same weight.
_TYPICAL_LENGTH = 32

_CLIP_WIDTH = 512  # For a network that is built with no observations named.
_SIZES = ("width", "heads", "mlp_width", "encoder_layers", "decoder_layers", "vocab_size", "angle_size")


class SpeakerTask(NavigationTask):
    """Trains the speaker, by maximum likelihood, to write people's instructions for their paths."""

    kind, component, settings_class, detector_class = KIND, NETWORK, NetworkSettings, SpeakerDetector

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.start = pretrained_component(self.scene, "speaker")
        if self.start:
            model = self.start.config
        else:
            # With no observations the network is only lowered, which needs no vocabulary.
            end_id = end_token(self.tokenizer) if self.scene.feature_size else 1
            model = SpeakerConfig(**network_fields(config, self.scene.feature_size), end_id=end_id)
        self.network = Speaker(for_training(model, config), self.dtype, self.remat)

    @cached_property
    def paths(self) -> StepEncoder:
        return self.path_encoder(StepEncoder, self.network.config.steps)

    @cached_property
    def texts(self) -> SpeakerTokenizer:
        return SpeakerTokenizer(self.tokenizer, self.network.config)

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        labels, mask = pad_rows([example["ids"] for example in examples], length)
        counts = mask.sum(axis=1, dtype=np.int32)
        return {"labels": labels, "label_counts": counts} | self.path_batch(examples)

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        log_probs = self.network.run(params, batch, dropout_key).label_log_probs
        real = jnp.arange(log_probs.shape[1]) < batch["label_counts"][:, None]
        nats = -log_probs.sum(axis=1, where=real)
        return nats / _TYPICAL_LENGTH, {"nats": nats, "tokens": batch["label_counts"]}

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        nats, tokens = (sum(float(output[name]) for output in outputs) for name in ("nats", "tokens"))
        return {"perplexity": math.exp(min(nats / tokens, 700))}

    def encode_source(self, source: Source) -> Iterator[Example]:
        for row, route, text in read_correct(source, source.name):
            yield {"ids": self.token_ids(text, source, row)} | route_fields(row, route)


def network_fields(config: ConfigDict, feature_size: int | None, token_types: int = 0) -> dict[str, Any]:
    """Returns the fields that `SpeakerConfig` and `EncoderDecoderConfig` share."""
    model = config.model
    for key in _SIZES:
        if model[key] < 1:
            raise HalluError(f"model.{key} must be at least 1, not {model[key]}")
    for key, divisor in (("width", model.heads), ("width", 2), ("angle_size", 4)):
        if model[key] % divisor:
            raise HalluError(f"model.{key} must be a multiple of {divisor}, not {model[key]}")
    steps = StepsConfig(
        feature_size=feature_size or _CLIP_WIDTH,
        angle_size=model.angle_size,
        motion_size=MOTION_SIZE if model.motion else 0,
        lstm_width=model.width // 2,
    )
    text = EncoderConfig(
        family="t5",
        vocab_size=model.vocab_size,
        layers=model.decoder_layers,
        block=BlockConfig(model.width, model.heads, model.mlp_width, activation="relu", epsilon=1e-6),
        token_types=token_types,
        relative_buckets=32,
        relative_max_distance=128,
    )
    return {"steps": steps, "text": text, "encoder_layers": model.encoder_layers}


def pretrained_component(scene: TrainingScene, architecture: str) -> Component | None:
    if not scene.config.init_from:
        return None
    component = pretrained(scene.config.init_from)
    if component.architecture != architecture or component.tokenizer is None:
        raise HalluError(f"init_from must hold a network of type '{architecture}' with its vocabulary")
    scene.refuse_encoder_change()
    return component


def for_training(model: Any, config: ConfigDict) -> Any:
    """Returns the model with the config's dropout, and with padding masked even for the authors' weights."""
    rates = {"feature_dropout": config.model.feature_dropout, "dropout": config.model.step_dropout}
    if not all(0 <= rate < 1 for rate in rates.values()):
        raise HalluError("model.feature_dropout and model.step_dropout must be at least 0 and below 1")
    steps = dataclasses.replace(model.steps, masked=True, **rates)
    return dataclasses.replace(
        model, steps=steps, text=model.text.with_dropout(config.dropout, config.attention_dropout)
    )


def end_token(tokenizer: Tokenizer) -> int:
    for token in ("</s>", "[SEP]"):
        if (index := tokenizer.token_to_id(token)) is not None:
            return index
    raise HalluError("a speaker's vocabulary needs an end token: </s> or [SEP]")
