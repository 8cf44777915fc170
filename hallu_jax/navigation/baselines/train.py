"""Trains the LSTM and T5 classifiers of Zhao et al. (2023), appendix A.1."""

from functools import cached_property
from typing import Any

from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.models.base import Params
from hallu_jax.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig
from hallu_jax.navigation.airbert.train import ContrastiveTask
from hallu_jax.navigation.baselines.detectors import (
    KIND,
    NETWORK,
    EncoderDecoderDetector,
    EncoderDecoderSettings,
)
from hallu_jax.navigation.inputs.steps import StepEncoder
from hallu_jax.navigation.speaker.train import for_training, network_fields, pretrained_component


class EncoderDecoderTask(ContrastiveTask):
    """Trains an LSTM or T5 classifier on the contrastive pairs that Airbert learns from."""

    kind, component = KIND, NETWORK
    settings_class, detector_class = EncoderDecoderSettings, EncoderDecoderDetector

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        self.start = pretrained_component(self.scene, "encoder_decoder")
        if self.start:
            model = self.start.config
        elif config.model.cell in ("t5", "lstm"):
            fields = network_fields(
                config, self.scene.feature_size, token_types=2 if config.inputs.span_types else 0
            )
            model = EncoderDecoderConfig(cell=config.model.cell, **fields)
        else:
            raise HalluError(f"model.cell must be t5 or lstm, not '{config.model.cell}'")
        self.span_types = model.text.token_types > 0
        self.network = EncoderDecoder(for_training(model, config), self.dtype, self.remat)

    @cached_property
    def paths(self) -> StepEncoder:
        return self.path_encoder(StepEncoder, self.network.config.steps)

    def model_folder(self, params: Params, **values: Any) -> ModelFolder:
        return super().model_folder(params, span_types=self.span_types, **values)
