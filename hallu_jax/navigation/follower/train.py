"""Trains a follower by imitation."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component
from hallu_jax.io.model_names import pretrained
from hallu_jax.models.airbert import text_stream_params
from hallu_jax.models.base import Batch, Params, network_class
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.follower import TURNS, FollowerConfig, options_taken
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.tracker import Tracker, TrackerConfig
from hallu_jax.models.vln_bert import VlnBertConfig
from hallu_jax.navigation.candidates import mirror_text
from hallu_jax.navigation.follower.inputs import ChoiceEncoder, FollowerTextEncoder, pad_texts
from hallu_jax.navigation.follower.model import KIND, NETWORK
from hallu_jax.navigation.settings import ObservationSettings
from hallu_jax.navigation.synthesis.pair_rows import read_correct
from hallu_jax.navigation.training.scene import TrainingScene, projected_words, whitening_layer
from hallu_jax.navigation.training.task import NavigationTask, route_fields, route_of
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example

_TYPICAL_STEPS = 6  # Losses are sums over steps, divided by this.

_RESNET_WIDTH = 2048  # For a network that is built with no observations named.


class FollowerTask(NavigationTask):
    """Trains a follower on the cross-entropy of each move along the described path, and of stopping."""

    kind, component, settings_class = KIND, NETWORK, ObservationSettings
    start: Component

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.start = starting_point(self.scene)
        self.network = self.new_network(network_class(self.start.architecture), self.start.config)

    @cached_property
    def paths(self) -> ChoiceEncoder:
        return self.path_encoder(ChoiceEncoder, self.network.config)

    @cached_property
    def texts(self) -> FollowerTextEncoder:
        return FollowerTextEncoder(self.tokenizer, self.network.config)

    def pretrained_params(self) -> Params:
        """Returns the weights of `init_from`, or a new tracker's whitening of views and matching words."""
        model = self.network.config
        if self.start.params or not (isinstance(self.network, Tracker) and model.use_views):
            return self.start.params
        projection = whitening_layer(self.feature_sample(), model.view_width)
        looks = projected_words(self.word_vectors, projection, model.vocab_size)
        return {"observer": {"projection": projection}, "reader": {"looks": looks}}

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        paths = [self.encoded_path(route_of(example)) for example in examples]
        steps = max(self.longest_path, *map(len, paths))
        batch = ChoiceEncoder.pad(paths, steps, self._most_options)
        for name in TURNS:
            batch[name][[bool(example["mirrored"]) for example in examples]] *= -1
        batch["step_mask"] = np.arange(steps) < np.array([[len(path)] for path in paths])
        return batch | pad_texts([example["ids"] for example in examples], length)

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        output, real = self.network.run(params, batch, dropout_key), batch["step_mask"]
        right = (output.log_probs.argmax(axis=-1) == options_taken(batch)) & real
        loss = -output.log_likelihood(batch) / _TYPICAL_STEPS
        return loss, {"right": right.sum(axis=1), "steps": real.sum(axis=1)}

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        """Returns the accuracy of steps, and the share of greedy walks that would be the described path."""
        right, steps = (np.array([output[name] for output in outputs]) for name in ("right", "steps"))
        return {
            "step_accuracy": float(right.sum() / steps.sum()),
            "exact_walks": float(np.mean(right == steps)),
        }

    @cached_property
    def _most_options(self) -> int:
        """Returns the number of options that every batch is padded to, so that they share one compilation."""
        graph = self.scene.buildings.graph
        return 1 + max(graph(route.scan).degree[each] for route in self.routes for each in route.path)

    def encode_source(self, source: Source) -> Iterator[Example]:
        mirroring, _ = self.recipe(source)
        for row, route, text in read_correct(source, source.name):
            for mirrored in (False, True)[: 1 + mirroring]:
                ids = self.token_ids(mirror_text(text) if mirrored else text, source, row)
                yield {"ids": ids, "mirrored": mirrored} | route_fields(row, route)

    def recipe(self, source: Source) -> list[Any]:
        data = self.config.data
        return [data.mirror and source.name in data.train, self.network.config.use_instruction]


def starting_point(scene: TrainingScene) -> Component:
    """Returns the network to start from. A follower in `init_from` sets every size, and a BERT the text's."""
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
        params = {"encoder": text_stream_params(start.params["encoder"], layers)}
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
