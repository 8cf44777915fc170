import jax
import numpy as np
import pytest

from hallu_jax.inference.batching import pad_batch
from hallu_jax.inference.model import Model
from hallu_jax.models.text import TextModel
from tests.tiny import tiny_component

pytestmark = pytest.mark.slow

FAMILIES = ["bert", "roberta", "mpnet", "deberta", "t5"]
EXAMPLE = {"input_ids": np.array([5, 9, 20, 11, 30, 6], np.int32)}


@pytest.mark.parametrize("family", FAMILIES)
def test_padding_changes_nothing(family):
    model = Model(tiny_component(family, labels="ab"))
    tight, padded = (model(pad_batch([EXAMPLE], rows, length, 0)) for rows, length in [(1, 6), (3, 40)])
    np.testing.assert_allclose(padded.hidden[0, :6], tight.hidden[0], atol=1e-5)
    np.testing.assert_allclose(padded.logits[0], tight.logits[0], atol=1e-5)
    np.testing.assert_allclose(padded.embedding[0], tight.embedding[0], atol=1e-5)
    assert np.isfinite(padded.logits).all()


@pytest.mark.parametrize("family", ["deberta", "t5"])
def test_remat_keeps_the_gradients_with_dropout_on(family):
    component = tiny_component(family, labels="ab")
    batch = pad_batch([EXAMPLE], 1, 8, 0)

    def gradients(remat, seed):
        network = TextModel(component.config, remat=remat)

        def loss(params):
            rngs = {"dropout": jax.random.key(seed)}
            return network.apply({"params": params}, batch, train=True, rngs=rngs).logits.sum()

        return np.concatenate(
            [leaf.ravel() for leaf in jax.tree.leaves(jax.jit(jax.grad(loss))(component.params))]
        )

    plain = gradients(False, 0)
    np.testing.assert_allclose(gradients(True, 0), plain, atol=1e-5)
    assert np.abs(gradients(False, 1) - plain).max() > 1e-3
