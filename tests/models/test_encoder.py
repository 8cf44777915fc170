from dataclasses import replace

import jax
import numpy as np
import pytest

from hallu_jax.errors import HalluError
from hallu_jax.models import layers
from hallu_jax.models.attention import HIDDEN_BIAS
from hallu_jax.models.encoder import Encoder, stacked
from hallu_jax.models.encoder_config import EncoderConfig, RotaryConfig
from tests.tiny import randomised

LENGTH = 8
BATCH = {"input_ids": np.arange(2, 18).reshape(2, LENGTH), "attention_mask": np.ones((2, LENGTH), bool)}


def tiny_encoder(family):
    block = layers.BlockConfig(width=16, heads=2, mlp_width=32)
    config = EncoderConfig(
        family=family, vocab_size=20, layers=2, block=block, relative_buckets=8, relative_max_distance=64
    )
    if family == "modernbert":
        rotary = RotaryConfig(global_every=2, radius=2, global_base=1e4, local_base=1e3)
        config = replace(config, block=replace(block, pre_norm=True), rotary=rotary)
    encoder = Encoder(config)
    return encoder, randomised(jax.eval_shape(encoder.init, jax.random.key(0), BATCH)["params"])


def last_states(encoder, params, batch=BATCH, bias=None):
    run = jax.jit(lambda params, bias: encoder.apply({"params": params}, batch, attention_bias=bias)[-1])
    return np.asarray(run(params, bias))


@pytest.mark.parametrize("family", ["bert", "mpnet", "deberta", "t5", "modernbert"])
def test_a_bias_that_hides_keys_is_the_same_as_masking_them(family):
    encoder, params = tiny_encoder(family)
    seen = np.arange(LENGTH) != [[2], [5]]
    masked = last_states(encoder, params, BATCH | {"attention_mask": seen})
    biased = last_states(encoder, params, bias=np.where(seen, 0, HIDDEN_BIAS)[:, None, None])
    np.testing.assert_allclose(biased, masked, atol=1e-5)


def test_the_bias_is_added_after_scaling():
    """A bias of log 2 weighs a key as if it were there twice, which needs a model without positions."""
    encoder, params = tiny_encoder("deberta")
    params["relative_norm"] = jax.tree.map(np.zeros_like, params["relative_norm"])
    bert, bert_params = tiny_encoder("bert")
    bert_params["embeddings"]["positions"]["embedding"] *= 0
    twice, once = (
        {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)))}
        for ids in ([3, 4, 4], [3, 4])
    )
    for model in ((encoder, params), (bert, bert_params)):
        biased = last_states(*model, once, np.log([1, 2]).reshape(1, 1, 1, 2))
        np.testing.assert_allclose(biased, last_states(*model, twice)[:, :2], atol=1e-5)


@pytest.mark.parametrize(
    ("family", "shape"), [("bert", (2, 1, 1, LENGTH)), ("deberta", (2, 2, LENGTH, LENGTH))]
)
def test_stacked_layers_take_the_same_bias(family, shape, monkeypatch):
    monkeypatch.setattr(layers, "_BY_HEAD_FROM", LENGTH)
    encoder, params = tiny_encoder(family)
    bias = np.random.default_rng(0).normal(size=shape)
    looped = last_states(encoder, stacked(params, encoder.config), bias=bias)
    np.testing.assert_allclose(looped, last_states(encoder, params, bias=bias), atol=1e-4)


@pytest.mark.parametrize("shape", [(2, LENGTH), (2, 3, 1, LENGTH), (2, 1, LENGTH, 1)])
def test_a_bias_of_another_shape_is_refused(shape):
    with pytest.raises(HalluError, match="attention_bias must have shape"):
        last_states(*tiny_encoder("bert"), bias=np.zeros(shape))
