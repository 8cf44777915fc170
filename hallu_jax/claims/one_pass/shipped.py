"""The default detector: adapters that the package holds, over two encoders from the hub."""

import dataclasses
import json
from pathlib import Path

import jax
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors.numpy import load_file

from hallu_jax.claims.one_pass.settings import CLASSIFIER, CLOSE_READER, KIND
from hallu_jax.convert.pretrained import pretrained
from hallu_jax.io.model_folder import ADAPTER_FILE, Component, ModelFolder, Threshold
from hallu_jax.models.adapters import merged
from hallu_jax.models.span_classifier import SpanClassifier, SpanClassifierConfig, WordSaliencyConfig

WEIGHTS = Path(__file__).with_name("weights")


def shipped_folder() -> ModelFolder:
    recipe = json.loads((WEIGHTS / "recipe.json").read_bytes())
    base = _aligned(pretrained(recipe["encoder"]))
    config = SpanClassifierConfig(
        encoder=base.config.encoder, saliency=WordSaliencyConfig(), **recipe["network"]
    )
    params = flatten_dict({"encoder": base.params["encoder"]}, sep="/")
    params |= {name: array.astype("float32") for name, array in load_file(WEIGHTS / ADAPTER_FILE).items()}
    classifier = Component.of(SpanClassifier(config), merged(unflatten_dict(params, sep="/")), base.tokenizer)
    components = {CLASSIFIER: classifier, CLOSE_READER: _aligned(pretrained(recipe["close_reader"]))}
    return ModelFolder(KIND, components, recipe["settings"], Threshold(**recipe["threshold"]))


def _aligned(network: Component) -> Component:
    """Moves the embeddings, which are most of the weights, to memory that a CPU device need not copy."""
    encoder = network.params["encoder"]
    embeddings = jax.device_get(jax.device_put(encoder["embeddings"]))
    return dataclasses.replace(
        network, params={**network.params, "encoder": {**encoder, "embeddings": embeddings}}
    )
