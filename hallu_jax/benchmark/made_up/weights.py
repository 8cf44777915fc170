"""Makes random weights in the shapes of the published encoders."""

from pathlib import Path

import jax
import numpy as np
from tokenizers import Tokenizer

from hallu_jax.claims.train import starting_point
from hallu_jax.io.model_folder import Component, ModelFolder, save_model_folder
from hallu_jax.models.base import Network, Params
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.text import TextConfig, TextModel


def _bert(layers: int, width: int, heads: int) -> EncoderConfig:
    return EncoderConfig(vocab_size=30522, layers=layers, block=BlockConfig(width, heads, 4 * width))


BERT_BASE = _bert(12, 768, 12)
# Those that shipped configs start from.
PUBLISHED = {
    "google-bert/bert-base-uncased": BERT_BASE,
    "sentence-transformers/all-MiniLM-L6-v2": _bert(6, 384, 12),
    "google/bert_uncased_L-2_H-128_A-2": _bert(2, 128, 2),
}


def tokenizer() -> Tokenizer:
    """Returns a tokenizer of the most frequent English words."""
    found = starting_point("").tokenizer
    assert found is not None
    return found


def random_params(network: Network) -> Params:
    """Draws parameters on the host, which spares a compilation."""
    rng = np.random.default_rng(0)

    def drawn(path: tuple[jax.tree_util.DictKey, ...], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        return (path[-1].key == "scale") + 0.02 * rng.standard_normal(leaf.shape, np.float32)

    return jax.tree.map_with_path(drawn, network.param_shapes())


def save_random_encoder(encoder: EncoderConfig, path: Path) -> Path:
    config = TextConfig(encoder=encoder, pooler="tanh")
    component = Component("text", config, random_params(TextModel(config)), tokenizer())
    save_model_folder(ModelFolder("encoder", {"encoder": component}), path, replace=True)
    return path
