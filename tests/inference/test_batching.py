from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

from hallu_jax.errors import HalluError, RowError, RunError
from hallu_jax.inference.batching import FixedShapes, run_bucketed, run_by_shape
from hallu_jax.inference.embedding import SentenceEncoder
from hallu_jax.inference.model import Model
from hallu_jax.inference.tokens import TextTokenizer
from tests.tiny import VOCABULARY, tiny_component, tiny_tokenizer


def total(batch):
    return {"total": (batch["input_ids"] * batch["attention_mask"]).sum(axis=1)}


@given(st.lists(st.integers(1, 100), max_size=60), st.none() | st.integers(1, 9))
def test_each_example_gets_its_own_whole_result(lengths, batch_size):
    examples = [{"input_ids": np.arange(length) + index} for index, length in enumerate(lengths)]
    results = run_bucketed(total, examples, pad_id=7, max_length=100, batch_size=batch_size)
    assert [result["total"] for result in results] == [example["input_ids"].sum() for example in examples]


@given(st.lists(st.lists(st.integers(0, 4), max_size=4), max_size=20), st.integers(1, 5))
def test_examples_run_by_shape_and_come_back_to_their_inputs(inputs, batch_size):
    def encode(index):
        if 0 in inputs[index]:
            raise RowError("empty")
        return [{"values": np.full((1, length), index)} for length in inputs[index]]

    def run(batch):
        sizes.add(len(batch["values"]))
        return batch["values"].sum(axis=1)

    sizes = set()
    results = run_by_shape(run, range(len(inputs)), encode, lambda _, rows: rows, batch_size)
    expected = ["empty" if 0 in each else [index * n for n in each] for index, each in enumerate(inputs)]
    assert [str(each) if isinstance(each, RowError) else each for each in results] == expected
    assert len(sizes) <= 1
    assert max(sizes, default=0) <= batch_size


def test_a_sequence_past_the_limit_is_not_cut():
    with pytest.raises(ValueError, match="exceeds"):
        run_bucketed(total, [{"input_ids": np.ones(9)}], pad_id=0, max_length=8)


def test_a_special_token_in_text_stays_text():
    (encoding,) = TextTokenizer(tiny_tokenizer()).encode(["the [SEP] ferry"])
    assert encoding.ids.count(VOCABULARY.index("[SEP]")) == 1


@given(st.integers(1, 80), st.integers(8, 30), st.integers(0, 10))
def test_windows_cover_the_first_text_and_repeat_the_second(words, length, overlap):
    windows = TextTokenizer(tiny_tokenizer()).windows(
        "the " * words, length, second="ferry noon", overlap=overlap
    )
    covered = set()
    for window in windows:
        assert len(window) <= length
        assert window.tokens[-3:] == ["ferry", "noon", "[SEP]"]
        assert window.type_ids == [0] * (len(window) - 3) + [1] * 3
        covered |= {span for span, token in zip(window.offsets, window.tokens, strict=True) if token == "the"}
    assert len(covered) == words


def test_the_end_of_a_long_text_reaches_its_embedding():
    encoder = SentenceEncoder(tiny_component(max_positions=16))
    start = "the ferry leaves at noon " * 6
    first, second, again = encoder.embed([start + "river", start + "museum", start + "river"])
    assert np.linalg.norm(first) == pytest.approx(1)
    assert np.abs(first - second).max() > 1e-4
    np.testing.assert_array_equal(first, again)


def test_a_special_token_stays_text_where_it_is_also_a_unigram_piece():
    pieces = [("[UNK]", 0.0), ("[SEP]", 0.0), ("▁[a]", -1.0), *((letter, -5.0) for letter in "▁[]SEPa")]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.add_special_tokens(["[UNK]", "[SEP]"])
    (encoding,) = TextTokenizer(tokenizer).encode(["[a] a[SEP]"])
    assert encoding.tokens == ["▁[a]", *"▁a[SEP]"]


def test_a_batch_longer_than_the_position_table_is_refused():
    ones = np.ones((1, 17), int)
    with pytest.raises(HalluError, match="reads 16 tokens"):
        Model(tiny_component(max_positions=16))({"input_ids": ones, "attention_mask": ones})


def test_a_full_device_is_explained():
    def exhausted(batch):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    with pytest.raises(RunError, match="smaller batch size"):
        run_bucketed(exhausted, [{"input_ids": np.ones(3)}], pad_id=0, max_length=8)


@given(st.lists(st.integers(1, 512), max_size=300))
def test_on_a_gpu_a_small_job_gets_small_batches_of_shapes_known_beforehand(lengths):
    def run(batch, compile_only=False):
        ran.append(batch["input_ids"].shape[::-1])
        return total(batch)

    ran, examples = [], [{"input_ids": np.arange(length) + index} for index, length in enumerate(lengths)]
    with mock.patch("jax.default_backend", lambda: "gpu"):
        runner = FixedShapes(run, pad_id=7, max_length=512)
    runner.warm_up({"input_ids": np.arange(1)})
    warmed = set(ran)
    assert [each["total"] for each in runner(examples)] == [each["input_ids"].sum() for each in examples]
    assert set(ran) == warmed
    ran.clear()
    runner(examples[:1])
    assert sum(length * rows for length, rows in ran) <= 512


@pytest.mark.parametrize(("backend", "padded"), [("cpu", [256, 208, 192]), ("gpu", [256, 192])])
def test_only_a_cpu_pads_to_the_common_lengths_and_it_compiles_them_beforehand(backend, padded):
    def run(batch, compile_only=False):
        (warmed if compile_only else ran).append(batch["input_ids"].shape[1])
        return total(batch)

    warmed, ran = [], []
    with mock.patch("jax.default_backend", lambda: backend):
        runner = FixedShapes(run, pad_id=7, max_length=256, common_lengths=(208, 288))
    runner.warm_up({"input_ids": np.arange(1)})
    runner([{"input_ids": np.arange(length)} for length in (192, 200, 209)])
    assert sorted(set(ran), reverse=True) == padded
    assert set(warmed) == {64, 128, 192, 256, *padded}
