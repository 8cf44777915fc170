import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hallu_jax.benchmark.sweep import count_flops
from hallu_jax.errors import HalluError
from hallu_jax.inference.batching import pad_batch
from hallu_jax.models import attention, layers
from hallu_jax.models.encoder import Encoder
from hallu_jax.models.layers import Block, BlockConfig
from hallu_jax.models.text import TextModel
from tests.tiny import randomised, tiny_component

pytestmark = pytest.mark.slow

CONFIG = BlockConfig(width=16, heads=2, mlp_width=8)


def inputs(queries, keys):
    rng = np.random.default_rng(0)
    x, memory = (rng.standard_normal(shape, np.float32) for shape in ((2, queries, 16), (2, keys, 20)))
    return x, np.arange(keys) < np.array([[keys], [keys // 2 + 1]]), memory


def assert_close(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4, rtol=1e-3), first, second)


@pytest.mark.parametrize(("queries", "keys"), [(1, 40), (2, 40), (40, 2)])
def test_folding_saves_work_and_changes_no_value_or_gradient(monkeypatch, queries, keys):
    block, arguments = Block(CONFIG, attention_width=24), inputs(queries, keys)
    variables = randomised(jax.eval_shape(block.init, jax.random.key(0), *arguments))

    def measured():
        run = jax.value_and_grad(lambda *given: jnp.sin(block.apply(*given)).sum(), (0, 1, 3))
        return jax.jit(run)(variables, *arguments), count_flops(run, variables, *arguments)

    folded, folded_flops = measured()
    monkeypatch.setattr(layers, "folding_pays", lambda **_: False)
    plain, plain_flops = measured()
    assert_close(folded, plain)
    assert folded_flops < 0.75 * plain_flops


def test_folded_attention_drops_the_biases_with_their_weights():
    x, mask, memory = inputs(3, 7)
    rng = np.random.default_rng(1)
    projections = [
        attention.Projection(*(0.3 * rng.standard_normal(shape, np.float32) for shape in ((width, 16), 16)))
        for width in (16, 20, 20, 16)
    ]
    to_query, to_key, to_value, to_output = projections
    query, key, value = (
        attention.split_heads(each @ layer.kernel + layer.bias, 2)
        for each, layer in zip((x, memory, memory), projections, strict=False)
    )
    options = {"key_mask": mask, "dropout": lambda weights: weights * (np.arange(7) % 3)}
    plain = attention.attend(query, key, value, scale=8**-0.5, **options)
    assert_close(attention.attend_few_queries(query, memory, to_key, to_value, **options), plain)
    output = attention.attend_few_keys(x, key, value, to_query, to_output, **options)
    assert_close(output, plain @ to_output.kernel + to_output.bias)


@pytest.mark.parametrize("family", ["bert", "deberta"])
def test_the_first_position_alone_is_what_it_is_among_all(family):
    component = tiny_component(family, layers=2)
    encoder, variables = Encoder(component.config.encoder), {"params": component.params["encoder"]}
    batch = pad_batch([{"input_ids": np.arange(5, 5 + size)} for size in (24, 9)], 2, 24, 0)
    first, whole = (encoder.apply(variables, batch, first_only=each)[-1] for each in (True, False))
    assert_close(first[:, 0], whole[:, 0])
    assert first.shape[1] == (1 if family == "bert" else 24)


@pytest.mark.parametrize(
    ("changes", "message"), [({"attention_dropout": 0.1}, "no dropout"), ({"heads": 4}, "multiple of 8")]
)
def test_cudnn_refuses_a_block_that_it_would_change(changes, message):
    config = dataclasses.replace(CONFIG.with_dropout(0), **changes)
    block, arguments = Block(config, jnp.bfloat16, train=True, attention_kernel="cudnn"), inputs(8, 8)
    variables = jax.eval_shape(block.init, jax.random.key(0), *arguments)
    with pytest.raises(HalluError, match=message):
        block.apply(randomised(variables), *arguments, rngs={"dropout": jax.random.key(0)})


@pytest.mark.parametrize("family", ["deberta", "mpnet"])
def test_cudnn_refuses_relative_positions(family):
    component = tiny_component(family)
    network = TextModel(component.config, jnp.bfloat16, attention_kernel="cudnn")
    with pytest.raises(HalluError, match="relative positions"):
        network.run(component.params, network.example_batch())
