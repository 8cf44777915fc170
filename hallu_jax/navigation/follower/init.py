"""The follower that a config describes, and the weights that it starts from."""

import dataclasses
from typing import Any

from hallu_jax.convert.pretrained import pretrained
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.follower import FollowerConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.tracker import TrackerConfig
from hallu_jax.models.vln_bert import VlnBertConfig
from hallu_jax.navigation.training.scene import TrainingScene

_RESNET_WIDTH = 2048  # For a network that is built with no observations named.


def starting_point(scene: TrainingScene) -> Component:
    """A follower in `init_from` brings its whole architecture, and a BERT the text encoder's."""
    config, model = scene.config, scene.config.model
    if small := [key for key, value in model.items() if type(value) is int and value < 1]:
        raise HalluError(f"model.{small[0]} must be at least 1, not {model[small[0]]}")
    if model.directions < 4 or not 0 <= model.view_dropout < 1:
        raise HalluError("model.directions must be at least 4, and model.view_dropout from 0 to below 1")
    start = pretrained(config.init_from) if config.init_from else None
    if start and isinstance(start.config, FollowerConfig):
        scene.refuse_encoder_change()
        return dataclasses.replace(start, config=_with_dropout(start.config, config))

    shared = {key: model[key] for key in ("directions", "use_views", "use_instruction")}
    shared["feature_size"] = scene.feature_size or _RESNET_WIDTH
    if model.network == "tracker" and not start:
        sizes = {key: model[key] for key in ("vocab_size", "width", "layers", "view_width")}
        return Component("tracker", _with_dropout(TrackerConfig(**shared, **sizes), config), {})
    if model.network != "vln_bert" or "cross_layers" not in model:
        raise HalluError(
            "model.network is `tracker` in follower_cpu, whose init_from can only be a follower, "
            "and `vln_bert` in follower_paper"
        )
    if not start:
        if model.width % model.heads:
            raise HalluError(f"model.width must be a multiple of model.heads, not {model.width}")
        block = BlockConfig(model.width, model.heads, model.mlp_width)
        text, params = EncoderConfig(vocab_size=model.vocab_size, layers=model.layers, block=block), {}
    elif start.architecture == "text" and start.config.encoder.family == "bert":
        layers = min(model.layers, start.config.encoder.layers)
        text = dataclasses.replace(start.config.encoder, layers=layers)
        kept = ["embeddings", *(f"layer_{index}" for index in range(layers))]
        params = {"encoder": {name: start.params["encoder"][name] for name in kept}}
    else:
        raise HalluError(f"init_from must be a follower or a BERT, and {config.init_from} is neither")
    network = _with_dropout(VlnBertConfig(**shared, text=text, cross_layers=model.cross_layers), config)
    return Component("vln_bert", network, params, start.tokenizer if start else None)


def _with_dropout(network: Any, config: Any) -> Any:
    network = dataclasses.replace(network, view_dropout=config.model.view_dropout)
    if isinstance(network, TrackerConfig):
        return dataclasses.replace(network, dropout=config.dropout)
    return dataclasses.replace(
        network, text=network.text.with_dropout(config.dropout, config.attention_dropout)
    )
