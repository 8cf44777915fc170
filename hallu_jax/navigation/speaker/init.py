"""The speaker, or the classifier built like it, that a config describes."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict
from tokenizers import Tokenizer

from hallu_jax.convert.pretrained import pretrained
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.steps import StepsConfig
from hallu_jax.navigation.inputs.motion import MOTION_SIZE
from hallu_jax.navigation.training.scene import TrainingScene

_CLIP_WIDTH = 512  # For a network that is built with no observations named.
_SIZES = ("width", "heads", "mlp_width", "encoder_layers", "decoder_layers", "vocab_size", "angle_size")


def network_fields(config: ConfigDict, feature_size: int | None, token_types: int = 0) -> dict[str, Any]:
    """The fields that `SpeakerConfig` and `EncoderDecoderConfig` share."""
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
    """With the config's dropout, and with padding masked even if the weights are the authors'."""
    rates = {"feature_dropout": config.model.feature_dropout, "dropout": config.model.step_dropout}
    if not all(0 <= rate < 1 for rate in rates.values()):
        raise HalluError("model.feature_dropout and model.step_dropout must be at least 0 and below 1")
    steps = dataclasses.replace(model.steps, masked=True, **rates)
    return dataclasses.replace(
        model, steps=steps, text=model.text.with_dropout(config.dropout, config.get("attention_dropout"))
    )


def end_token(tokenizer: Tokenizer) -> int:
    for token in ("</s>", "[SEP]"):
        if (index := tokenizer.token_to_id(token)) is not None:
            return index
    raise HalluError("a speaker's vocabulary needs an end token: </s> or [SEP]")
