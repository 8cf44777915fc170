import dataclasses
import resource
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hallu_jax.errors import HalluError
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.training.cache import cached_examples
from tests.tiny import tiny_component


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HALLU_JAX_CACHE", str(tmp_path))
    return tmp_path / "examples"


def rows(count):
    return (
        {"ids": np.arange(row % 7, dtype=np.int16), "text": "é" * 500, "row": row} for row in range(count)
    )


def length_of(example):
    return len(example["ids"])


def test_the_work_is_done_once_for_each_key():
    first = cached_examples(["task", 1], lambda: rows(20), length_of)
    again = cached_examples(["task", 1], pytest.fail, length_of)
    other = cached_examples(["task", 2], lambda: rows(3), length_of)
    assert again.lengths.tolist() == [row % 7 for row in range(20)]
    np.testing.assert_equal([again[row] for row in range(20)], list(rows(20)))
    assert again[-1]["ids"].dtype == np.int16
    assert first.identity == again.identity != other.identity
    assert cached_examples(["task", 3], lambda: rows(3), length_of).identity == other.identity


def test_two_callers_share_the_work():
    both_calling, calls = threading.Barrier(2), []

    def generate():
        calls.append(1)
        return rows(2000)

    def call(_):
        both_calling.wait()
        return len(cached_examples("key", generate, length_of))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(call, range(2))) == [2000, 2000]
    assert len(calls) == 1


def test_a_full_disk_is_named_and_leaves_nothing(cache):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(HalluError, match=r"cannot write .*too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            cached_examples("key", lambda: rows(3000), length_of)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any(path.is_dir() for path in cache.iterdir())


def test_interrupted_work_is_not_taken_for_whole(cache):
    def interrupted():
        yield from rows(5)
        raise HalluError("row 5 is bad")

    with pytest.raises(HalluError, match="row 5"):
        cached_examples("key", interrupted, length_of)
    assert not [path for path in cache.iterdir() if path.is_dir()]
    assert len(cached_examples("key", lambda: rows(9), length_of)) == 9


@pytest.mark.parametrize("name", ["examples.array_record", "lengths.npy", "digest.txt"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-30] + b"1" * 30])
def test_a_damaged_entry_is_made_again(cache, name, damage):
    identity = cached_examples("key", lambda: rows(9), length_of).identity
    (path,) = cache.glob(f"*/{name}")
    sound = path.read_bytes()
    path.write_bytes(damage(sound))
    assert cached_examples("key", lambda: rows(9), length_of).identity == identity
    assert path.read_bytes() == sound


def test_a_cache_that_cannot_be_made_says_how_to_move_it(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.setenv("HALLU_JAX_CACHE", str(tmp_path / "home/cache"))
    with pytest.raises(HalluError, match="set HALLU_JAX_CACHE"):
        cached_examples("key", pytest.fail, length_of)


def test_examples_are_not_held_in_memory():
    tracemalloc.start()
    cached_examples("key", lambda: rows(5000), length_of)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 1000 / 3


def test_a_key_sees_weights_config_and_tokenizer():
    component = tiny_component()
    other_tokenizer = tiny_component().tokenizer
    other_tokenizer.add_tokens(["new"])
    changes = [
        {"params": tiny_component(seed=1).params},
        {"config": dataclasses.replace(component.config, pooling=("cls",))},
        {"tokenizer": other_tokenizer},
    ]
    assert fingerprint(component) == fingerprint(tiny_component())
    assert all(fingerprint(dataclasses.replace(component, **c)) != fingerprint(component) for c in changes)
