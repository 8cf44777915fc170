"""A tiny random span detector."""

from hallu_jax.claims.spans.detector import CLASSIFIER, CLOSE_READER, KIND
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.span_classifier import SpanClassifier, SpanClassifierConfig, WordSaliencyConfig
from tests.tiny import randomised, tiny_component


def tiny_folder(family="deberta", max_length=64, layer=None):
    """Given a layer, it has a close reader and the head for asides too."""
    base = tiny_component(family, layers=2, max_positions=64 if family == "deberta" else 512)
    network = SpanClassifier(
        SpanClassifierConfig(
            encoder=base.config.encoder,
            saliency=WordSaliencyConfig(),
            max_length=max_length,
            frozen_layers=1,
            asides=bool(layer),
        )
    )
    classifier = Component.of(network, randomised(network.param_shapes()), base.tokenizer)
    components, settings = {CLASSIFIER: classifier}, {"evidence": {"method": "lexical", "encoders": []}}
    if layer:
        components[CLOSE_READER] = tiny_component("deberta", labels=("entailment", "other"), max_positions=64)
        settings["layer"] = layer
    return ModelFolder(KIND, components, settings)
