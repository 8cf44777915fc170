"""Turning SIGTERM and Ctrl-C into a request to save and stop."""

import signal
import threading
from typing import Any, Self

from hallu_jax.errors import RunError


class Stopped(RunError):
    """The run saved and stopped on a signal. The exit status is the shell's for that signal."""

    def __init__(self, number: int, step: int) -> None:
        super().__init__(
            f"stopped by {signal.Signals(number).name} and saved at step {step}; the same command resumes"
        )
        self.exit_status = 128 + number


class StopRequest:
    """While it is entered, `number` holds the signal received, or 0. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.number = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # No other may handle signals.
            self._previous = {n: signal.signal(n, self._receive) for n in (signal.SIGTERM, signal.SIGINT)}
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _receive(self, number: int, frame: object) -> None:
        if number == self.number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = number
