import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.models.dropout import Dropout, keep_mask

SHAPE = (256, 512)
COUNT = np.prod(SHAPE)
seeds = st.tuples(*[st.integers(0, 2**32 - 1)] * 2)


def mask(seed, rate=0.5):
    return np.asarray(keep_mask(np.array(seed, np.uint32), SHAPE, rate))


@given(seeds, st.sampled_from([0.01, 0.1, 0.5, 0.9]))
def test_every_row_and_column_drops_its_share(seed, rate):
    dropped = ~mask(seed, rate)
    assert abs(dropped.mean() - rate) < 5 * (rate * (1 - rate) / COUNT) ** 0.5
    for axis, size in enumerate(SHAPE):
        assert dropped.sum(axis).var() == pytest.approx(size * rate * (1 - rate), rel=0.45)


@given(st.integers(0, 1000))
def test_no_shift_of_a_mask_predicts_itself_or_the_next_steps(step):
    keys = (jax.random.fold_in(jax.random.key(0), each) for each in (step, step + 1))
    first, second = (np.fft.rfft(2.0 * mask(jax.random.key_data(key)).ravel() - 1) for key in keys)
    own, other = (np.fft.irfft(first * each.conj()) / COUNT**0.5 for each in (first, second))
    assert np.abs(own[1:]).max() < 6.5
    assert np.abs(other).max() < 6.5


def test_the_gradient_uses_the_mask_of_the_forward_pass_and_keeps_the_mean():
    def dropped(x):
        return Dropout(0.25, deterministic=False).apply({}, x, rngs={"dropout": jax.random.key(0)})

    ones = np.ones(SHAPE, np.float32)
    np.testing.assert_array_equal(jax.grad(lambda x: dropped(x).sum())(ones), dropped(ones))
    assert dropped(ones).mean() == pytest.approx(1, abs=0.01)
    assert (dropped(ones) == 0).mean() == pytest.approx(0.25, abs=0.01)
