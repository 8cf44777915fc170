"""The span classifier that a config describes, and the weights that it starts from."""

from pathlib import Path

from ml_collections import ConfigDict

from hallu_jax.claims.gaze.init import encoder_for_training, starting_point, subtrees, with_text_encoder
from hallu_jax.convert.pretrained import named_model, pretrained
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.base import Params
from hallu_jax.models.span_classifier import SpanClassifierConfig, WordSaliencyConfig

MIN_LENGTH = 32  # Tokens, shared by the context, the question and the answer.


def starting_folder(name: str) -> ModelFolder:
    """Returns the model that `init_from` names. Its first component has a text encoder."""
    if not (name and (folder := named_model(name)).components):
        return ModelFolder("encoder", {"encoder": starting_point(name)})
    with_text_encoder(next(iter(folder.components.values())), name)
    return folder


def classifier_start(
    start: Component, model: ConfigDict, **dropout_rates: float
) -> tuple[SpanClassifierConfig, Params]:
    """From a span classifier, every part carries over; from any other network, its encoder."""
    encoder = encoder_for_training(start.config.encoder, layers=model.layers, **dropout_rates)
    if model.max_length < MIN_LENGTH:
        raise HalluError(f"model.max_length must be at least {MIN_LENGTH}, not {model.max_length}")
    frozen_layers = model.frozen_layers
    if isinstance(start.config, SpanClassifierConfig):
        frozen_layers = start.config.frozen_layers
        if model.frozen_layers not in (0, frozen_layers):
            raise HalluError(
                f"the marks of init_from enter above {frozen_layers} frozen layers, so leave "
                "model.frozen_layers at 0; `frozen` can fix more"
            )
    if not 0 <= frozen_layers < encoder.layers:
        raise HalluError(f"model.frozen_layers must be from 0 to {encoder.layers - 1}, not {frozen_layers}")
    if model.saliency_from and not model.saliency:
        raise HalluError("model.saliency_from has no effect without model.saliency=true")

    params, saliency = subtrees(start.params, "encoder"), WordSaliencyConfig()
    if isinstance(start.config, SpanClassifierConfig):
        params, saliency = start.params, start.config.saliency or saliency
    if model.saliency_from:
        gaze = pretrained(model.saliency_from) if Path(model.saliency_from).expanduser().exists() else None
        if not (gaze and isinstance(gaze.config, WordSaliencyConfig)):
            raise HalluError(
                f"model.saliency_from: {model.saliency_from} is not the WORKDIR/model of answers_saliency"
            )
        params, saliency = {**params, "saliency": gaze.params}, gaze.config
    config = SpanClassifierConfig(
        encoder=encoder,
        saliency=saliency if model.saliency else None,
        # DeBERTa's positions are all relative, so it has no last one.
        max_length=model.max_length
        if encoder.family == "deberta"
        else min(model.max_length, encoder.max_length),
        frozen_layers=frozen_layers,
        asides=model.get("asides", False) or "asides" in params,  # Stored configs may lack the key.
    )
    return config, params
