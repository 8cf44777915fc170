import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hallu_jax.benchmark.flops import count_flops
from hallu_jax.benchmark.made_up import text, weights
from hallu_jax.benchmark.timing import alternate, ratio_of_totals


@pytest.mark.parametrize("rounds", [2, 4, 10])
def test_the_interval_covers_the_true_ratio_95_times_in_100(rounds):
    rng = np.random.default_rng(0)
    work = rng.uniform(1, 2, (2000, 1, rounds))
    times = work * rng.lognormal(0, 0.1, (2000, 2, rounds)) * [[1.3], [1]]
    low, high = np.array([ratio_of_totals(*pair).interval for pair in times]).T
    assert np.mean((low < 1.3) & (high > 1.3)) == pytest.approx(0.95, abs=0.02)


def test_runs_take_turns_at_going_first():
    calls = []
    seconds = alternate({name: lambda index, name=name: calls.append(f"{name}{index}") for name in "ab"}, 3)
    assert calls == ["a0", "b0", "b1", "a1", "a2", "b2"]
    assert [len(each) for each in seconds.values()] == [3, 3]


def test_flops_count_each_turn_of_a_loop_and_no_unused_product():
    def run(x, kernel):
        _ = x @ kernel
        return jax.lax.scan(lambda carry, _: (jax.jit(jnp.dot)(carry, kernel), None), x, length=5)[0]

    assert count_flops(run, np.ones((3, 7)), np.ones((7, 7))) == 5 * 2 * 3 * 7 * 7


def test_made_up_pairs_have_factccs_lengths_to_the_token():
    rng = np.random.default_rng(0)
    lengths = text.pair_lengths(5000, rng)
    assert (lengths.mean(), np.percentile(lengths, 95)) == pytest.approx((52, 80), abs=1.5)
    pairs = [(row["evidence"], row["claim"]) for row in text.labelled_pairs(lengths[:200], rng)]
    assert [len(each) for each in weights.tokenizer().encode_batch(pairs)] == list(lengths[:200])
