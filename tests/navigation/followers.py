"""Tiny followers with random weights, and a config for the example building."""

from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.base import network_class
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.tracker import TrackerConfig
from hallu_jax.models.vln_bert import VlnBertConfig
from hallu_jax.navigation.follower.model import KIND, NETWORK
from hallu_jax.training.config import load_config
from tests.navigation.scenes import BUILDING, CAPTIONS, CONNECTIVITY
from tests.tiny import VOCABULARY, randomised, tiny_tokenizer

_TEXT = EncoderConfig(vocab_size=len(VOCABULARY), layers=1, block=BlockConfig(8, 2, 8), max_positions=64)


def tiny_follower(architecture="tracker", seed=0, **changes):
    shared = {"feature_size": 256, "directions": 4} | changes
    if architecture == "tracker":
        config = TrackerConfig(vocab_size=len(VOCABULARY), width=8, layers=1, view_width=4, **shared)
    else:
        config = VlnBertConfig(text=_TEXT, cross_layers=1, **shared)
    params = randomised(network_class(architecture)(config).param_shapes(), seed)
    component = Component(architecture, config, params, tiny_tokenizer())
    return ModelFolder(KIND, {NETWORK: component}, {"observations": "captions"})


def cottage_follower_config(**changes):
    settings = {"data.connectivity": CONNECTIVITY, "data.observations": CAPTIONS}
    settings |= {"data.train": BUILDING / "train.json", "data.dev": "", "data.buckets": 1, "num_devices": 1}
    settings |= {"inputs.caption_encoder": "", "model.vocab_size": 200, "model.width": 16}
    settings |= {"model.layers": 1, "model.view_width": 24, "model.view_dropout": 0, "dropout": 0}
    settings |= {"num_steps": 200, "batch_size": 16, "optimizer.learning_rate": 2e-2}
    flags = [f"--config.{key}={value}" for key, value in (settings | changes).items()]
    return load_config("follower_cpu", flags)
