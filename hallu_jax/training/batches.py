"""Plans which examples make up each batch, and reads the batches ahead of the devices.

Readers are threads or, since Python's lock keeps threads from sharing the work of collating, processes.
"""

import collections
import contextlib
import functools
import multiprocessing
import pickle
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError, RunError
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.models.base import Batch
from hallu_jax.training.adapters import AdaptedTask
from hallu_jax.training.task import Example, Examples, Task

WINDOW = 64  # The most batches whose examples are grouped by length together.
LENGTH_STEP = 8
READ_AHEAD = 4  # Batches, or one for each worker if that is more.

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class Plan(NamedTuple):
    """Says which examples make up one global batch, and the length that they are padded to."""

    rows: Int[np.ndarray, "B"]
    length: int


class Concatenated:
    """Joins the `Examples` of several sources, one after another."""

    def __init__(self, parts: Sequence[Examples | Sequence[Example]]) -> None:
        self.parts = parts
        self.lengths = np.concatenate([_lengths(part) for part in parts])
        self._starts = np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Example:
        part = int(np.searchsorted(self._starts, index, side="right")) - 1
        return self.parts[part][int(index - self._starts[part])]

    @functools.cached_property
    def identity(self) -> str:
        """Returns a digest of the examples.

        Cached ones have a digest of their content; others are known by their lengths and a sample.
        """
        contents = [
            getattr(part, "identity", None) or [part[i] for i in range(0, len(part), len(part) // 64 + 1)]
            for part in self.parts
        ]
        return fingerprint([self.lengths, contents])


def open_examples(task: Task, sources: Sequence[str]) -> Concatenated:
    parts = []
    for source in sources:
        parts.append(task.examples(source))
        if isinstance(parts[-1], Mapping) or not hasattr(parts[-1], "__getitem__"):
            kind = type(parts[-1]).__name__
            raise HalluError(f"{type(task).__name__}.examples must give a list of dicts, not a {kind}")
        if not len(parts[-1]):
            raise HalluError(f"{source} has no examples")
    return Concatenated(parts)


def bucket_lengths(lengths: Int[np.ndarray, "examples"], count: int) -> Int[np.ndarray, "buckets"]:
    """Returns at most `count` lengths to pad to.

    The first is the longest, and each next one saves the most padding.
    """
    rounded = np.minimum(-(-lengths // LENGTH_STEP) * LENGTH_STEP, lengths.max())
    candidates, frequency = np.unique(rounded, return_counts=True)
    padded = np.full_like(candidates, candidates[-1])
    for _ in range(min(count, len(candidates)) - 1):
        options = [
            np.where(candidates <= length, np.minimum(padded, length), padded) for length in candidates
        ]
        padded = min(options, key=lambda option: option @ frequency)
    return np.unique(padded)


class TrainingPlans:
    """Gives each step's batch as a pure function of the seed and the step, so there is no state to save.

    The examples are shuffled anew for each epoch. A window of that stream is grouped by bucket and
    cut into batches, which are then taken in a random order.
    """

    def __init__(self, lengths: np.ndarray, *, batch_size: int, buckets: int, seed: int) -> None:
        self._lengths, self._batch_size, self._seed = lengths, batch_size, seed
        self.buckets = bucket_lengths(lengths, buckets)
        self._epoch = functools.lru_cache(maxsize=2)(self._make_epoch)
        self._window_steps = min(max(len(lengths) // batch_size, 1), WINDOW)
        self._window = functools.lru_cache(maxsize=4)(self._make_window)

    def __call__(self, index: int) -> Plan:
        """Returns the batch of the update with this index, from 0."""
        window, position = divmod(index, self._window_steps)
        return _plan(self._window(window)[position], self._lengths, self.buckets)

    def _make_epoch(self, epoch: int) -> Int[np.ndarray, "examples"]:
        return self._shuffled(np.arange(len(self._lengths), dtype=np.int32), 0, epoch)

    def _make_window(self, window: int) -> Int[np.ndarray, "steps B"]:
        size = self._window_steps * self._batch_size
        epochs, places = np.divmod(window * size + np.arange(size), len(self._lengths))
        rows = np.concatenate([self._epoch(epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)])
        rows = rows[np.argsort(np.searchsorted(self.buckets, self._lengths[rows]), kind="stable")]
        return self._shuffled(rows.reshape(-1, self._batch_size), 1, window)

    def _shuffled(self, items: np.ndarray, *salt: int) -> np.ndarray:
        # RandomState's streams, unlike Generator's, are the same in every NumPy release.
        return np.random.RandomState([self._seed, *salt]).permutation(items)


def evaluation_plans(lengths: np.ndarray, *, batch_size: int, buckets: int) -> list[Plan]:
    """Plans every example, from the shortest to the longest.

    The last one is repeated to fill the last batch.
    """
    order = np.argsort(lengths, kind="stable")
    batches = np.pad(order, (0, -len(order) % batch_size), mode="edge").reshape(-1, batch_size)
    allowed = bucket_lengths(lengths[batches].max(axis=1), buckets)
    return [_plan(rows, lengths, allowed) for rows in batches]


@contextlib.contextmanager
def read_batches(
    task: Task, examples: Examples, plan_of: Callable[[int], Plan], indices: range, processes: int = 0
) -> Iterator[Iterator[Batch]]:
    """Yields this host's share of each planned batch, collated by background threads or by `processes`.

    Each process builds the task again, and opens its `data.train`, which `examples` must be.
    """
    host, hosts = jax.process_index(), jax.process_count()

    def share(index: int) -> Plan:
        rows, length = plan_of(index)
        return Plan(np.split(rows, hosts)[host], length)

    if processes:
        inner = task.inner if isinstance(task, AdaptedTask) else task
        make = functools.partial(
            _new_reader, type(inner), task.config.to_dict(), fingerprint(examples.lengths)
        )
        with mapped_in_processes(make, map(share, indices), processes) as iterator:
            yield iterator
        return

    import grain  # Here, so that a step can be timed on a machine without it.

    plans = grain.MapDataset.range(indices.start, indices.stop).map(share)
    batches = plans.map(functools.partial(_collated, task, examples))
    workers = task.config.read_workers
    options = grain.ReadOptions(num_threads=workers, prefetch_buffer_size=max(workers, READ_AHEAD))
    with contextlib.closing(iter(batches.to_iter_dataset(options))) as iterator:
        yield iterator


def _collated(task: Task, examples: Examples, plan: Plan) -> Batch:
    return task.collate([examples[int(row)] for row in plan.rows], plan.length)


def _new_reader(task_class: type[Task], settings: dict[str, Any], digest: str) -> Callable[[Plan], Batch]:
    task = task_class(ConfigDict(settings))
    examples = open_examples(task, task.config.data.train)
    if fingerprint(examples.lengths) != digest:
        raise RunError("a reader process found other examples in data.train than the run did")
    return functools.partial(_collated, task, examples)


def _lengths(examples: Any) -> Int[np.ndarray, "examples"]:
    if hasattr(examples, "lengths"):
        return examples.lengths
    if not isinstance(examples[0], Mapping):
        raise HalluError(f"each of a task's examples must be a dict, not a {type(examples[0]).__name__}")
    return np.array([max([1, *map(_length, examples[row].values())]) for row in range(len(examples))])


def _length(value: Any) -> int:
    is_array = bool(getattr(value, "ndim", 0))
    return len(value) if is_array or isinstance(value, list | tuple) else 0


def _plan(rows: np.ndarray, lengths: np.ndarray, buckets: np.ndarray) -> Plan:
    return Plan(rows, int(buckets[np.searchsorted(buckets, lengths[rows].max())]))


@contextlib.contextmanager
def mapped_in_processes(
    make_function: Callable[[], Callable[[Any], Any]], items: Iterable[Any], count: int
) -> Iterator[Iterator[Any]]:
    """Yields each item's result in order. Each of `count` processes makes the function once, for itself.

    Grain's processes would need a task to be pickled, with its weights and open files.
    """
    try:
        recipe = pickle.dumps(make_function)
    except (pickle.PicklingError, AttributeError) as error:
        raise HalluError(
            f"read_processes needs a task that is defined at the top of a module ({error})"
        ) from error
    context, connections = multiprocessing.get_context("spawn"), []
    resource_tracker.ensure_running()  # Starting it later would unblock the signals.
    with contextlib.ExitStack() as stack:
        # The readers inherit the mask. A terminal or Slurm signals them too, and the run has yet to save.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            for _ in range(count):
                ours, theirs = context.Pipe()
                connections.append(stack.enter_context(ours))
                with theirs:
                    (process := context.Process(target=_serve, args=(recipe, theirs))).start()
                stack.callback(process.join)
                stack.callback(process.kill)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        yield _results(connections, iter(items))


def _results(connections: list[Connection], items: Iterator[Any]) -> Iterator[Any]:
    busy = collections.deque[Connection]()

    def assign(connection: Connection) -> None:
        if (item := next(items, None)) is not None:
            connection.send(item)
            busy.append(connection)

    try:
        for connection in connections:
            assign(connection)
        while busy:
            connection = busy.popleft()
            if isinstance(result := connection.recv(), HalluError):
                raise result
            assign(connection)
            yield result
    except (EOFError, ConnectionError) as error:
        raise RunError(
            "a reader process died; if it printed no error, it may have run out of memory"
        ) from error


def _serve(recipe: bytes, connection: Connection) -> None:
    """Answers items until the run closes its end, as the system does if the run is killed."""
    jax.config.update("jax_platforms", "cpu")  # The accelerators are the run's.
    with contextlib.suppress(EOFError, ConnectionError):
        item = connection.recv()
        try:
            function = pickle.loads(recipe)()
            while True:
                connection.send(function(item))
                item = connection.recv()
        except HalluError as error:
            connection.send(error)
