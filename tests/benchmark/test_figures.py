import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hallu_jax.benchmark.made_up import text, weights
from hallu_jax.benchmark.made_up.configs import make_self_contained
from hallu_jax.benchmark.report import conclusions
from hallu_jax.benchmark.runner import best_settings
from hallu_jax.benchmark.sweep import count_flops
from hallu_jax.benchmark.timing import alternate, ratio_of_totals
from hallu_jax.errors import HalluError
from hallu_jax.training.config import load_config, shipped_configs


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


@pytest.mark.parametrize(("other_cpu_share", "busy"), [(None, False), (0.02, False), (0.4, True)])
def test_the_best_setting_comes_with_those_that_may_be_as_fast(other_cpu_share, busy):
    def entry(batch_size, rate, length=64):
        common = {"config": "c", "mode": "training", "precision": "float32", "devices": 1}
        return common | {
            **{"batch_size": batch_size, "length": length, "padded_lengths": [length]},
            **{"examples_per_second": rate, "examples_per_second_interval": (rate - 5, rate + 5)},
            "other_cpu_share": other_cpu_share,
        }

    entries = [entry(8, 70), entry(16, 100), entry(32, 95), entry(8, 300, length=16)]
    lines = [*conclusions({"best": best_settings(entries), "configs": entries, "estimates": []})]
    assert lines[:3] == [
        "The best of 3 for training is c: 16 x 64, float32, 1 device(s), at 100 examples a second.",
        "  Within the noise of it is c: 32 x 64, float32, 1 device(s), at 95.",
        "The only setting for training is c: 8 x 16, float32, 1 device(s), at 300 examples a second.",
    ]
    assert ["up to 40% of its cores" in line for line in lines[3:]] == [True] * busy


@pytest.mark.parametrize("length", [None, 32])
@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_takes_made_up_data(monkeypatch, tmp_path, name, length):
    monkeypatch.setattr(weights, "save_random_encoder", lambda encoder, path: path)
    config = load_config(name, [])
    if length and name == "summac_conv":
        with pytest.raises(HalluError, match="leave out --lengths"):
            make_self_contained(config, tmp_path, length, rows=8)
        return
    make_self_contained(config, tmp_path, length, rows=8)
    assert [*map(str, config.data.train)] == [str(tmp_path / "train.jsonl")]
