"""Defines what converters and exporters take and give.

A converter is a module with `recognises(names) -> bool` and `convert(source, options) -> Conversion`.
An exporter is one with `export(component, folder) -> Export`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from tokenizers import Tokenizer

from hallu_jax.convert.rules import Ledger, Tensors
from hallu_jax.convert.usage import Usage
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import ModelFolder, Threshold

Value = TypeVar("Value")


@dataclass(frozen=True)
class TorchCheckpoint:
    """A checkpoint: unwrapped, without `module.` prefixes, and with `gamma` and `beta` renamed."""

    tensors: Tensors
    directory: Path
    config: Mapping[str, Any] | None  # From --config or the config.json beside it.
    tokenizer: Tokenizer | None  # From --tokenizer or the vocabulary beside it.
    name: str = ""  # Of its hub repository or its folder.


@dataclass(frozen=True)
class Conversion:
    """A converted model, with the account of what became of each tensor."""

    folder: ModelFolder
    ledger: Ledger
    notes: tuple[str, ...] = ()  # What had to be assumed.
    # Each layer's largest relative difference from PyTorch; None if transformers lacks the architecture.
    verify: Callable[[], dict[str, float]] | None = None


@dataclass(frozen=True)
class Export:
    """An account of what an exporter wrote."""

    layout: str  # Whose it is, in words.
    settings: Mapping[str, str] = field(default_factory=dict)  # The `--set` values that read it back.
    notes: tuple[str, ...] = ()
    usage: Usage | None = None
    converts_back: bool = True  # If it does not, its config.json has a `format_version`.


@dataclass
class Options:
    """The `--set` values. It records each choice, so that defaults are printed and typos refused."""

    given: Mapping[str, str] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)  # A peer's, which come before a converter's.

    def get(
        self,
        key: str,
        default: Value,
        parse: Callable[[str], Value],
        choices: Collection[Value] | None = None,
    ) -> Value:
        text = self.given.get(key, self.defaults.get(key))
        try:
            value = default if text is None else parse(text)
        except ValueError as error:
            raise HalluError(f"--set {key}={text}: {error}") from error
        if choices is not None and value not in choices:
            listed = dict.fromkeys(str(choice) for choice in choices if choice is not None)
            raise HalluError(f"--set {key}={value}: choose from {', '.join(listed)}")
        self.chosen[key] = value
        return value

    def threshold(self, default: float, origin: str) -> Threshold:
        value = self.get("threshold", default, float)
        if not 0 <= value <= 1:
            raise HalluError(f"--set threshold={value}: it must be from 0 to 1")
        return Threshold(value, "set at conversion" if "threshold" in self.given else origin)

    def refuse_unknown(self) -> None:
        if unknown := [key for key in self.given if key not in self.chosen]:
            known = ", ".join(self.chosen) or "none"
            raise HalluError(f"--set {unknown[0]} does not apply to this checkpoint; its settings: {known}")

    def describe(self) -> list[str]:
        return [
            f"{key} = {value}".replace("\n", r"\n")
            + ("" if key in self.given else f" (default; change it with --set {key}=...)")
            for key, value in self.chosen.items()
        ]
