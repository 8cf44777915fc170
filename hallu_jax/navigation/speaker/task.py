"""Training the speaker: Zhao et al. (2023), appendix A.1."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict
from tokenizers import Tokenizer

from hallu_jax.models.base import Batch, Params
from hallu_jax.models.speaker import Speaker, SpeakerConfig
from hallu_jax.navigation.inputs.instructions import pad_rows
from hallu_jax.navigation.inputs.steps import StepEncoder
from hallu_jax.navigation.inputs.vocabulary import choose_tokenizer
from hallu_jax.navigation.speaker.detector import SpeakerDetector
from hallu_jax.navigation.speaker.init import end_token, for_training, network_fields, pretrained_component
from hallu_jax.navigation.speaker.settings import KIND, NETWORK, SpeakerSettings
from hallu_jax.navigation.speaker.tokenizer import SpeakerTokenizer
from hallu_jax.navigation.synthesis.pair_rows import naming_row, read_correct
from hallu_jax.navigation.training.data import TrainingData, route_fields
from hallu_jax.navigation.training.scene import TrainingScene
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example, Examples, Task

CACHE_VERSION = 1
# Dividing by a constant, not by each instruction's own length, gives every token the same weight.
_TYPICAL_LENGTH = 32


class SpeakerTask(Task):
    """Trains the speaker, by maximum likelihood, to write people's instructions for their paths."""

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.scene = TrainingScene(config)
        self.start = pretrained_component(self.scene, "speaker")
        if self.start:
            model = self.start.config
        else:
            # With no observations the network is only lowered, which needs no vocabulary.
            end_id = end_token(self.tokenizer) if self.scene.feature_size else 1
            model = SpeakerConfig(**network_fields(config, self.scene.feature_size), end_id=end_id)
        self.network = Speaker(for_training(model, config), self.dtype, self.remat)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if self.start and self.start.tokenizer:
            return self.start.tokenizer
        return choose_tokenizer(self.config, None, self.config.model.vocab_size, self.scene.training_texts())

    @cached_property
    def data(self) -> TrainingData[SpeakerTokenizer]:
        scene, model = self.scene, self.network.config
        paths = StepEncoder(scene.buildings, scene.observations, scene.observations.kind, model.steps)
        return TrainingData(scene, paths, SpeakerTokenizer(self.tokenizer, model), self._cached_examples)

    def pretrained_params(self) -> Params:
        return self.start.params if self.start else {}

    def examples(self, source: str) -> Examples:
        return self.data.examples(source)

    def data_digests(self) -> dict[str, str]:
        return self.data.digests()

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        labels, mask = pad_rows([example["ids"] for example in examples], length)
        counts = mask.sum(axis=1, dtype=np.int32)
        return {"labels": labels, "label_counts": counts} | self.data.path_batch(examples)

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

    def export(self, params: Params, path: Path) -> None:
        settings = self.scene.settings(SpeakerSettings)
        folder = self.scene.folder(KIND, NETWORK, self.network, params, self.tokenizer, settings)
        self.data.labels.export(folder, SpeakerDetector, path)

    def _cached_examples(self, source: Source, texts: SpeakerTokenizer) -> Examples:
        def encode() -> Iterator[Example]:
            for row, route, text in read_correct(source, source.name):
                with naming_row(source.name, row):
                    ids = texts.encode(text)
                yield {"ids": ids} | route_fields(row, route)

        key = [KIND, CACHE_VERSION, source.identity, texts.tokenizer, texts.max_length]
        return cached_examples(key, encode, lambda example: len(example["ids"]))
