from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.errors import HalluError
from hallu_jax.training.batches import TrainingPlans, bucket_lengths, evaluation_plans, open_examples
from tests.training.toy import ToyTask, get_config

some_lengths = st.lists(st.integers(1, 200), min_size=1, max_size=120).map(np.array)


@given(some_lengths, st.integers(1, 9), st.integers(1, 4), st.integers(0, 2**31 - 1))
def test_a_batch_depends_only_on_seed_and_step_and_fits_its_rows(lengths, batch_size, buckets, seed):
    forward, backward = (
        TrainingPlans(lengths, batch_size=batch_size, buckets=buckets, seed=seed) for _ in "ab"
    )
    plans = [forward(step) for step in range(30)]
    for step in reversed(range(30)):
        rows, length = backward(step)
        assert (rows.tolist(), length) == (plans[step].rows.tolist(), plans[step].length)
        assert len(rows) == batch_size
        assert lengths[rows].max() <= length <= lengths.max()
    assert len({plan.length for plan in plans}) <= buckets


def test_each_epoch_takes_every_example_once_in_a_new_order():
    lengths = np.random.default_rng(0).integers(1, 100, 1024)
    plans = TrainingPlans(lengths, batch_size=8, buckets=4, seed=0)
    epochs = np.array([plans(step).rows for step in range(256)]).reshape(2, -1)
    assert (np.sort(epochs) == np.arange(1024)).all()
    assert (epochs[0] != epochs[1]).mean() > 0.9
    assert (TrainingPlans(lengths, batch_size=8, buckets=4, seed=1)(0).rows != plans(0).rows).any()


def test_no_example_is_left_out_when_batches_do_not_divide_the_data():
    plans = TrainingPlans(np.arange(1, 24), batch_size=5, buckets=3, seed=0)
    counts = Counter(row for step in range(92) for row in plans(step).rows)
    assert counts == dict.fromkeys(range(23), 20)


def test_a_few_long_examples_do_not_pad_the_rest():
    lengths = np.array([30] * 900 + [60] * 90 + [509] * 10)
    assert bucket_lengths(lengths, 3).tolist() == [32, 64, 509]
    plans = TrainingPlans(lengths, batch_size=10, buckets=3, seed=0)
    assert np.mean([plans(step).length for step in range(200)]) < 1.3 * lengths.mean()


@given(some_lengths, st.integers(1, 9))
def test_evaluation_covers_every_row(lengths, batch_size):
    plans = evaluation_plans(lengths, batch_size=batch_size, buckets=2)
    rows = np.concatenate([plan.rows for plan in plans])
    assert sorted(rows[: len(lengths)]) == list(range(len(lengths)))
    assert all(len(plan.rows) == batch_size and plan.length >= lengths[plan.rows].max() for plan in plans)


def test_sources_are_concatenated():
    task = ToyTask(get_config())
    examples = open_examples(task, ["3", "2/1"])
    assert [examples[index]["row"] for index in range(len(examples))] == [0, 1, 2, 0, 1]
    assert examples.lengths.tolist() == [len(examples[index]["tokens"]) for index in range(5)]
    with pytest.raises(HalluError, match="0 has no examples"):
        open_examples(task, ["3", "0"])
