"""Trains the LSTM and T5 classifiers of Zhao et al. (2023), appendix A.1."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig
from hallu_jax.navigation.airbert.train import Loss, PairData, PairObjective, pair_metrics
from hallu_jax.navigation.baselines.detectors import (
    KIND,
    NETWORK,
    EncoderDecoderDetector,
    EncoderDecoderSettings,
)
from hallu_jax.navigation.inputs.instructions import InstructionEncoder
from hallu_jax.navigation.inputs.steps import StepEncoder
from hallu_jax.navigation.speaker.train import for_training, network_fields, pretrained_component
from hallu_jax.navigation.training.scene import TrainingScene, choose_tokenizer
from hallu_jax.navigation.training.task import TrainingData
from hallu_jax.training.task import Example, Examples, Task


class EncoderDecoderTask(Task):
    """Trains an LSTM or T5 classifier on the contrastive pairs that Airbert learns from."""

    best_metric, best_mode = "roc_auc", "max"

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.scene = TrainingScene(config)
        self.pairs = PairObjective(self.scene)
        self.start = pretrained_component(self.scene, "encoder_decoder")
        model = self.start.config if self.start else classifier_config(config, self.scene.feature_size)
        self.network = EncoderDecoder(for_training(model, config), self.dtype, self.remat)

    @cached_property
    def data(self) -> PairData:
        scene, text, steps = self.scene, self.network.config.text, self.network.config.steps
        paths = StepEncoder(scene.buildings, scene.observations, scene.observations.kind, steps)
        inherited = self.start.tokenizer if self.start else None
        tokenizer = choose_tokenizer(self.config, inherited, text.vocab_size, self.pairs.training_texts())
        texts = InstructionEncoder(tokenizer, text.max_length, span_types=text.token_types > 0)
        return TrainingData(scene, paths, texts, self.pairs.examples)

    def pretrained_params(self) -> Params:
        return self.start.params if self.start else {}

    def examples(self, source: str) -> Examples:
        return self.data.examples(source)

    def data_digests(self) -> dict[str, str]:
        return self.data.digests()

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        return self.pairs.collate(self.data, examples, length)

    def loss(self, params: Params, batch: Batch, dropout_key: jax.Array | None) -> Loss:
        return self.pairs.loss(self.network, params, batch, dropout_key)

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        return pair_metrics(outputs)

    def export(self, params: Params, path: Path) -> None:
        settings = self.scene.settings(EncoderDecoderSettings, span_types=self.data.texts.span_types)
        folder = self.scene.folder(KIND, NETWORK, self.network, params, self.data.texts.tokenizer, settings)
        self.data.labels.export(folder, EncoderDecoderDetector, path)


def classifier_config(config: ConfigDict, feature_size: int | None) -> EncoderDecoderConfig:
    if config.model.cell not in ("t5", "lstm"):
        raise HalluError(f"model.cell must be t5 or lstm, not '{config.model.cell}'")
    fields = network_fields(config, feature_size, token_types=2 if config.inputs.span_types else 0)
    return EncoderDecoderConfig(cell=config.model.cell, **fields)
