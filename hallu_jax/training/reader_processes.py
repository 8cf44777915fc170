"""Collating batches in other processes, since Python's lock keeps threads from sharing that work."""

import collections
import contextlib
import multiprocessing
import pickle
import signal
from collections.abc import Callable, Iterable, Iterator
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

import jax

from hallu_jax.errors import HalluError, RunError

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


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
