import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.inference import batching
from hallu_jax.inference.batching import CPU_BATCH_TOKENS, run_bucketed
from hallu_jax.inference.model import Model
from tests.tiny import VOCABULARY, tiny_component


def examples(lengths):
    rng = np.random.default_rng(0)
    return [{"input_ids": rng.integers(2, len(VOCABULARY), length)} for length in lengths]


def batches_of(lengths, **options):
    batches = []

    def run(batch):
        batches.append(batch)
        return batch["attention_mask"].sum(axis=1)

    found = run_bucketed(run, examples(lengths), pad_id=0, max_length=2000, packed=True, **options)
    assert found == list(lengths)
    return batches


@given(st.lists(st.integers(1, 100) | st.integers(1, 2000), max_size=80))
def test_every_real_token_has_a_slot_and_each_length_one_shape(lengths):
    batches = [batch for batch in batches_of(lengths) if "slots" in batch]
    for batch in batches:
        real = np.flatnonzero(batch["attention_mask"])
        assert list(batch["slots"][: len(real)]) == list(real)
    shapes = {(*batch["input_ids"].shape, len(batch["slots"])) for batch in batches}
    assert len(shapes) == len({length for _, length, _ in shapes})


def test_batches_of_real_lengths_are_nearly_full():
    lengths = np.round(np.random.default_rng(0).lognormal(np.log(60), 0.5, 1000)).astype(int).tolist()
    assert sum(lengths) > 0.96 * CPU_BATCH_TOKENS * len(batches_of(lengths))


def test_a_small_job_and_a_given_batch_size_are_not_packed():
    assert not any("slots" in batch for batch in batches_of([20, 30]) + batches_of([90] * 50, batch_size=4))


@pytest.mark.parametrize("family", ["bert", "mpnet", "deberta"])
def test_packing_changes_no_state_of_a_real_token(monkeypatch, family):
    monkeypatch.setattr(batching, "CPU_BATCH_TOKENS", 64)
    component, given = tiny_component(family, layers=2), examples([24, 17, 20, 1, 3, 22, 18, 2])
    model = Model(component)
    packed, padded = (
        run_bucketed(model, given, pad_id=component.config.encoder.pad_id, max_length=24, packed=each)
        for each in (True, False)
    )
    for example, first, second in zip(given, packed, padded, strict=True):
        real = slice(len(example["input_ids"]))
        wanted = [([layer[real] for layer in each.layers], each.embedding) for each in (first, second)]
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), *wanted)
