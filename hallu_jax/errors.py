"""Defines the failures that a user can act on. The command line prints them without a traceback."""

import errno
import os
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
# PyPI's build brings a cuDNN and an NCCL, whose files would overwrite those that JAX's GPU build needs.
INSTALL_TORCH = "pip install 'torch>=2.6' --index-url https://download.pytorch.org/whl/cpu"


class HalluError(Exception):
    """The work could not start: a bad file, flag, config or model."""

    exit_status = 2


class RunError(HalluError):
    """The work started and broke down."""

    exit_status = 1


class RowError(HalluError):
    """One row cannot be used; a detector reports it and scores the others."""


def one_line(error: BaseException) -> str:
    """Returns a library's exception, cut to fit in a message.

    TensorStore buries a full disk in a long one.
    """
    text = f"{type(error).__name__}: {error}"
    full = (os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
    return next((reason for reason in full if reason in text), text.splitlines()[0][:300])


def or_error(function: Callable[..., T], *arguments: Any) -> T | RowError:
    """Returns the function's result, or the `RowError` that it raises."""
    try:
        return function(*arguments)
    except RowError as error:
        return error
