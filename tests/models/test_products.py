import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from hallu_jax.models.attention import scores_by_distance
from hallu_jax.models.encoder import Encoder
from hallu_jax.models.products import product
from tests.tiny import tiny_component


def value_and_gradients(function, *arrays):
    def total(*arrays):
        result = function(*arrays)
        return (result * jnp.sin(jnp.arange(result.size)).reshape(result.shape)).sum(), result

    return jax.jit(jax.grad(total, range(len(arrays)), has_aux=True))(*arrays)


@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_a_bfloat16_product_and_its_gradients_are_the_plain_ones(batch):
    rng = np.random.default_rng(0)
    a, b = (jnp.asarray(rng.normal(size=(*batch, *shape)), jnp.bfloat16) for shape in ((40, 64), (64, 33)))
    found = value_and_gradients(product, a, b)
    expected = value_and_gradients(jnp.matmul, a.astype("float32"), b.astype("float32"))
    jax.tree.map(lambda x, y: np.testing.assert_allclose(np.float32(x), y, atol=0.1), found, expected)


@pytest.mark.parametrize("length", [1, 5, 257, 300, 600])
def test_scores_by_distance_and_their_gradients_are_those_of_a_lookup(length):
    rng = np.random.default_rng(0)
    x, table = (rng.standard_normal(s, np.float32) for s in ((2, 2, length, 4), (2, 2 * length - 1, 4)))
    distances = np.arange(length) - np.arange(length)[:, None] + length - 1
    expected = value_and_gradients(lambda x, t: jnp.einsum("NBTH,NTSH->NBTS", x, t[:, distances]), x, table)
    found = value_and_gradients(scores_by_distance, x, table)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), found, expected)


@pytest.mark.parametrize("length", [64, 512])
def test_scores_by_distance_in_bfloat16_compile_to_no_float32_product(length):
    x, table = (jnp.ones(shape, jnp.bfloat16) for shape in ((2, 2, length, 32), (2, 2 * length - 1, 32)))
    step = jax.value_and_grad(lambda x, table: (scores_by_distance(x, table) ** 2).sum(), (0, 1))
    program = jax.jit(step).lower(x, table).compile().as_text()
    types = dict(re.findall(r"(%\S+) = (\w+)\[", program))
    operands = re.findall(r" dot\((%\S+), (%\S+)\)", program)
    assert {types[name] for pair in operands for name in pair} == {"bf16"}


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "deberta", "modernbert"])
def test_an_encoder_that_is_wide_enough_for_the_kernel_has_nearly_the_float32_gradient(family):
    """XLA fails as it runs a bfloat16 product into which it has folded a transposition."""
    config = tiny_component(family, layers=1).config.encoder
    block = dataclasses.replace(config.block, width=64, heads=2, mlp_width=128)
    config = dataclasses.replace(config, block=block)
    batch = {"input_ids": np.arange(80).reshape(2, 40) % 20 + 2, "attention_mask": np.ones((2, 40), bool)}
    variables = jax.jit(Encoder(config).init)(jax.random.key(0), batch)
    exact, rounded = (
        value_and_gradients(lambda v, dtype=dtype: Encoder(config, dtype).apply(v, batch)[-1], variables)[0]
        for dtype in (jnp.float32, jnp.bfloat16)
    )
    assert optax.tree.norm(optax.tree.sub(exact, rounded)) < 0.03 * optax.tree.norm(exact)
