"""Opens a model by any name that a user might give it, for the layers that start from such a model.

A name may stand for a detector or a run's checkpoint, which only the layers above can make. So `api`, which
is imported with the package, hands its `open_model` to this module.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from hallu_jax.errors import HalluError

if TYPE_CHECKING:
    from hallu_jax.io.model_folder import Component, ModelFolder

_resolver: Callable[[str | Path], ModelFolder]


def set_resolver(resolver: Callable[[str | Path], ModelFolder]) -> None:
    global _resolver
    _resolver = resolver


def named_model(name: str | Path) -> ModelFolder:
    """Returns the model of a folder, a checkpoint of ours or of PyTorch, a built-in name or a hub name."""
    return _resolver(name)


def pretrained(name: str | Path) -> Component:
    """Returns the main network of the named model."""
    if not (components := named_model(name).components):
        raise HalluError(f"{name} is a rule, and has no network to start from")
    return next(iter(components.values()))
