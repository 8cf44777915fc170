"""Runs sequences of any lengths in a few fixed shapes, with little padding."""

import contextlib
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from hallu_jax.errors import RowError, RunError, or_error
from hallu_jax.inference.tokens import Tokens
from hallu_jax.models.base import Batch

# Each length is one compilation, so the steps grow with it.
BUCKETS = (
    10, 12, 14, 16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256, 384, 512, 640, 768, 896, 1024, 1280, 1536,
    2048, 3072, 4096, 6144,
)  # fmt: skip
# Enough to reach a processor's matrix-product rate; an accelerator needs more.
CPU_BATCH_TOKENS = 1024
ACCELERATOR_BATCH_TOKENS = 16384
_FIXED_LENGTHS = (*range(64, 512, 64), *(each for each in BUCKETS if each >= 512))
_FIXED_CPU_BATCH_TOKENS = 256  # A single claim pays for this many.
_FULL_TO_FEW = 32  # So that on an accelerator a single claim pays for 512 tokens, or its own if it has more.
_CPU_BATCHES_AT_ONCE = 2  # Attention's small products leave cores waiting, and another batch can use them.
_PACKED_SPREAD = 1.25  # A packed batch's rows hold this many times its real tokens.

Input = TypeVar("Input")
Output = TypeVar("Output")
Key = TypeVar("Key", bound=Hashable)


class _Planned(NamedTuple):
    """Says which examples make up a batch, and gives its shape."""

    indices: list[int]
    rows: int
    length: int
    tokens: int | None = None  # The room for real tokens, if the batch is packed.


@contextlib.contextmanager
def memory_explained() -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        advice = "try a smaller batch size or, if this is a server, fewer rows in a request"
        raise RunError(f"the device ran out of memory; {advice}") from error


@memory_explained()
def run_batches(
    run: Callable[[Batch], Any], batches: Iterable[tuple[Sequence[Key], Batch]]
) -> dict[Key, Any]:
    """Runs the batches, and returns each row of the outputs, as NumPy, under its key.

    A batch's rows beyond its keys are padding.
    """
    # All batches are dispatched before any result is read, so that making them overlaps the computation.
    pending = [(keys, run(batch)) for keys, batch in batches]
    rows: dict[Key, Any] = {}
    for keys, outputs in pending:
        leaves, structure = jax.tree.flatten(jax.device_get(outputs))
        for row, key in enumerate(keys):
            rows[key] = jax.tree.unflatten(structure, [leaf[row] for leaf in leaves])
    return rows


def run_bucketed(
    run: Callable[[Batch], Any],
    examples: Sequence[Tokens],
    *,
    pad_id: int,
    max_length: int,
    batch_size: int | None = None,
    packed: bool = False,
) -> list[Any]:
    """Returns what `run` gives for each example, in order, as NumPy. Per-token outputs keep their padding.

    If `packed`, a job of more than one batch gets `slots`, for an `Encoder` whose padding nothing reads.
    """
    lengths = [len(example["input_ids"]) for example in examples]
    if max(lengths, default=0) > max_length:
        raise ValueError(f"a sequence of {max(lengths)} tokens exceeds the limit of {max_length}")

    def shape(longest: int, waiting: int) -> tuple[int, int]:
        length = bucket_length(longest, max_length)
        rows = batch_size or usual_rows(length)
        return min(rows, next_power_of_two(waiting)) if waiting == len(lengths) else rows, length

    plans = _plan(lengths, shape)
    if packed and not batch_size and len(plans) > 1:
        plans = list(_plan_packed(lengths, max_length))
    return _run_plans(run, examples, plans, pad_id)


class FixedShapes:
    """Runs as `run_bucketed` does, in shapes that no job changes, so that all can be compiled beforehand.

    A CPU's time goes with the padded length and it compiles quickly, so it also has the `common_lengths`.
    """

    def __init__(
        self, run: Callable[..., Any], *, pad_id: int, max_length: int, common_lengths: Sequence[int] = ()
    ) -> None:
        self._run, self._pad_id, self._on_cpu = run, pad_id, jax.default_backend() == "cpu"
        lengths = {*_FIXED_LENGTHS, *(common_lengths if self._on_cpu else ())}
        self._lengths = [*sorted(each for each in lengths if each < max_length), max_length]

    def __call__(self, examples: Sequence[Tokens], batch_size: int | None = None) -> list[Any]:
        batch_size = batch_size and min(batch_size, next_power_of_two(len(examples)))

        def shape(longest: int, waiting: int) -> tuple[int, int]:
            length = min(each for each in self._lengths if each >= longest)
            full, few = self._rows(length, batch_size)
            return full if waiting > full // 8 else few, length

        plans = _plan([len(example["input_ids"]) for example in examples], shape)
        at_once = _CPU_BATCHES_AT_ONCE if self._on_cpu and len(plans) > 1 else 1
        return _run_plans(self._run, examples, plans, self._pad_id, at_once)

    def warm_up(self, example: Tokens) -> None:
        """Compiles every shape that is used without a `batch_size`, for examples like this short one."""
        for length in self._lengths:
            for rows in set(self._rows(length)):
                self._run(pad_batch([example], rows, length, self._pad_id), compile_only=True)

    def _rows(self, length: int, batch_size: int | None = None) -> tuple[int, int]:
        """Returns the rows of a full batch, and of one for a small job or a job's end."""
        tokens = _FIXED_CPU_BATCH_TOKENS if self._on_cpu else ACCELERATOR_BATCH_TOKENS
        full = batch_size or max(tokens // length, 1)
        return full, full if self._on_cpu else max(full // _FULL_TO_FEW, 1)  # A CPU's are small already.


def run_by_shape(
    run: Callable[[Batch], Any],
    inputs: Sequence[Input],
    encode: Callable[[Input], Sequence[Batch]],
    decode: Callable[[Input, list[Any]], Output],
    batch_size: int | Callable[[Batch], int],
) -> list[Output | RowError]:
    """Runs inputs that are too large to encode all at once.

    One that raises a `RowError` gives it as its result.
    `encode` turns an input into examples, each a padded batch of one, and `decode` is given their outputs.
    Examples of one shape run together, as soon as there are `batch_size` of them.
    """
    counts: list[int | RowError] = []  # Of each input's examples.
    size_of = batch_size if callable(batch_size) else lambda _: batch_size

    def batches() -> Iterator[tuple[list[tuple[int, int]], Batch]]:
        groups: dict[Hashable, dict[tuple[int, int], Batch]] = defaultdict(dict)
        for index, each in enumerate(inputs):
            examples = or_error(encode, each)
            counts.append(examples if isinstance(examples, RowError) else len(examples))
            for number, example in enumerate(() if isinstance(examples, RowError) else examples):
                shape = tuple(array.shape for array in example.values())
                groups[shape][index, number] = example
                if len(groups[shape]) == size_of(example):
                    yield _stacked(groups.pop(shape), size_of(example))
        job_size = next_power_of_two(sum(count for count in counts if isinstance(count, int)))
        for group in groups.values():
            yield _stacked(group, min(size_of(next(iter(group.values()))), job_size))

    rows = run_batches(run, batches())
    return [
        or_error(decode, each, [rows[index, n] for n in range(count)]) if isinstance(count, int) else count
        for index, (each, count) in enumerate(zip(inputs, counts, strict=True))
    ]


def usual_rows(length: int) -> int:
    budget = CPU_BATCH_TOKENS if jax.default_backend() == "cpu" else ACCELERATOR_BATCH_TOKENS
    return max(budget // length, 1)


def next_power_of_two(count: int) -> int:
    """Returns the power of two that holds a whole job. A small job should not pay for a large batch."""
    return 1 << max(count - 1, 0).bit_length()


def bucket_length(length: int, max_length: int) -> int:
    return min(next((bucket for bucket in BUCKETS if bucket >= length), max_length), max_length)


def pad_batch(examples: Sequence[Tokens], rows: int, length: int, pad_id: int) -> dict[str, np.ndarray]:
    """Returns the examples as arrays of [rows, length, ...], and their `attention_mask`."""
    batch = {
        name: np.full((rows, length, *array.shape[1:]), pad_id if name == "input_ids" else 0, array.dtype)
        for name, array in examples[0].items()
    }
    batch["attention_mask"] = np.zeros((rows, length), np.int32)
    for row, example in enumerate(examples):
        count = len(example["input_ids"])
        batch["attention_mask"][row, :count] = 1
        for name, array in example.items():
            batch[name][row, :count] = array
    return batch


def _stacked(group: dict[Key, Batch], size: int) -> tuple[list[Key], Batch]:
    examples = list(group.values())
    examples += examples[-1:] * (size - len(examples))
    return list(group), {name: np.concatenate([each[name] for each in examples]) for name in examples[0]}


def _run_plans(
    run: Callable[[Batch], Any],
    examples: Sequence[Tokens],
    plans: list[_Planned],
    pad_id: int,
    threads: int = 1,
) -> list[Any]:
    """Pads and runs the planned batches, and returns each example's outputs in the examples' order."""
    batches = ((plan.indices, _batch(examples, plan, pad_id)) for plan in plans)
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            parts = pool.map(lambda batch: run_batches(run, [batch]), batches)
            rows = {index: row for part in parts for index, row in part.items()}
    else:
        rows = run_batches(run, batches)
    return [rows[index] for index in range(len(examples))]


def _batch(examples: Sequence[Tokens], plan: _Planned, pad_id: int) -> Batch:
    batch = pad_batch([examples[index] for index in plan.indices], plan.rows, plan.length, pad_id)
    if plan.tokens:
        slots = np.flatnonzero(batch["attention_mask"]).astype(np.int32)
        batch["slots"] = np.pad(slots, (0, plan.tokens - len(slots)))
    return batch


def _plan(lengths: Sequence[int], shape: Callable[[int, int], tuple[int, int]]) -> list[_Planned]:
    """Plans batches from the longest examples down, so that only the last batch is part full.

    `shape` gives a batch's rows and length, from its longest example and the number still waiting.
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    plans, start = [], 0
    while start < len(order):
        rows, length = shape(lengths[order[start]], len(order) - start)
        plans.append(_Planned(order[start : start + rows], rows, length))
        start += rows
    return plans


def _plan_packed(lengths: Sequence[int], max_length: int) -> Iterator[_Planned]:
    """Fills each batch with the longest examples that still fit. Its shape depends on its length alone."""
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
    while waiting:
        length = bucket_length(lengths[waiting[-1]], max_length)
        tokens = room = max(usual_rows(1), length)
        rows, indices = math.ceil(_PACKED_SPREAD * tokens / length), list[int]()
        while len(indices) < rows and (fitting := bisect_right(waiting, room, key=lengths.__getitem__)):
            indices.append(waiting.pop(fitting - 1))
            room -= lengths[indices[-1]]
        yield _Planned(indices, rows, length, tokens)
