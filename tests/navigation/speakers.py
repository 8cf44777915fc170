"""Tiny speakers and encoder-decoder classifiers."""

import dataclasses

from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.encoder_decoder import EncoderDecoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.speaker import SpeakerConfig, StepsConfig
from hallu_jax.training.config import load_config
from tests.navigation.scenes import BUILDING, CAPTIONS, CONNECTIVITY
from tests.tiny import VOCABULARY

SCENE = {"connectivity": CONNECTIVITY, "observations": CAPTIONS}
SCENE_FLAGS = [f"--{name}={path}" for name, path in SCENE.items()]
_TEXT = EncoderConfig(
    family="t5",
    vocab_size=len(VOCABULARY),
    layers=1,
    block=BlockConfig(width=8, heads=2, mlp_width=8, activation="relu"),
    max_positions=64,
    relative_buckets=8,
    relative_max_distance=16,
)


def tiny_speaker_config(feature_size=256):
    steps = StepsConfig(feature_size=feature_size, angle_size=4, motion_size=16, lstm_width=4)
    text = dataclasses.replace(_TEXT, layers=2)
    return SpeakerConfig(steps=steps, text=text, encoder_layers=1, end_id=VOCABULARY.index("[SEP]"))


def tiny_classifier_config(cell, feature_size=256):
    steps = tiny_speaker_config(feature_size).steps
    return EncoderDecoderConfig(cell=cell, steps=steps, text=_TEXT, encoder_layers=1)


def cottage_config(name, **changes):
    """A shipped config, shrunk for the example building."""
    settings = {f"data.{key}": path for key, path in SCENE.items()}
    settings |= {"data.train": BUILDING / "train.json", "data.dev": "", "data.labels": BUILDING / "dev.json"}
    settings |= {"inputs.caption_encoder": "", "inputs.nouns": "fridge,couch,table,stove"}
    settings |= {"model.width": 32, "model.mlp_width": 32, "model.decoder_layers": 1, "model.vocab_size": 200}
    settings |= {"num_devices": 1, "data.buckets": 1}
    return load_config(name, [f"--config.{key}={value}" for key, value in (settings | changes).items()])
