"""Defines what converters and exporters take and give.

A converter is a module with `recognises(names) -> bool` and `convert(source, options) -> Conversion`.
An exporter is one with `export(component, folder) -> Export`.
"""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from tokenizers import Tokenizer

from hallu_jax.convert.rules import Ledger, Tensors
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold
from hallu_jax.models.base import Batch
from hallu_jax.models.encoder_config import EncoderConfig

_EXAMPLE_LENGTH = 16
_README = """\
# A PyTorch export of a hallu-jax network

{description}

## Running it

It needs `torch` and `transformers` 5, and neither hallu-jax nor JAX. Run this in the folder:

```python
import numpy as np
import torch

{loading}
example = {{name: torch.from_numpy(array) for name, array in np.load("example.npz").items()}}
expected = example.pop("output")
with torch.no_grad():
    output = model(**example){selection}
print("Largest difference from JAX:", float((output - expected).abs().max()))
```

`example.npz` holds random inputs of the right shapes and types, and the `output` that JAX gave for them.
"""


@dataclass(frozen=True)
class Usage:
    """The instructions and the example that let PyTorch run an exported network."""

    description: str  # Of its inputs and its output, in Markdown.
    loading: str  # The lines of Python that make `model`.
    selection: str  # What follows the call, to pick the output.
    example: Batch
    output: np.ndarray
    module: str = ""  # The source of `modeling.py`, where transformers has no class for the network.

    def write(self, folder: Path, notes: Sequence[str]) -> None:
        readme = _README.format(description=self.description, loading=self.loading, selection=self.selection)
        readme += "\n## Notes\n\n" * bool(notes) + "".join(f"- {note}\n" for note in notes)
        (folder / "README.md").write_text(readme, encoding="utf-8")
        np.savez(folder / "example.npz", **self.example, output=self.output)
        if self.module:
            (folder / "modeling.py").write_text(self.module, encoding="utf-8")


def module_usage(name: str, example: Batch, output: np.ndarray, selection: str = "") -> Usage:
    """Returns the usage of a module of `convert.pytorch`, which is read as text since it imports PyTorch."""
    source = resources.files("hallu_jax.convert.pytorch").joinpath(f"{name}.py").read_text(encoding="utf-8")
    loading = 'from modeling import load\n\nmodel = load(".")'
    return Usage(str(ast.get_docstring(ast.parse(source))), loading, selection, example, output, source)


def made_up_tokens(encoder: EncoderConfig, most: int = _EXAMPLE_LENGTH) -> dict[str, np.ndarray]:
    """Returns one unpadded row of random tokens, whose second half is the second text of a pair."""
    length = min(_EXAMPLE_LENGTH, most, encoder.max_length)
    words = np.setdiff1d(np.arange(encoder.vocab_size), [encoder.pad_id])
    ids = np.random.default_rng(0).choice(words, (1, length))
    types = (np.arange(length)[None] >= length // 2) & (encoder.token_types > 1)
    return {"input_ids": ids, "token_type_ids": types.astype(np.int64), "attention_mask": np.ones_like(ids)}


def outputs_of(component: Component, batch: Batch) -> Any:
    """Returns the network's outputs in full float32, on whatever device."""
    with jax.default_matmul_precision("highest"):
        return jax.device_get(jax.jit(component.network().run)(component.params, batch))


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
    config: Any = None  # What reading it back should give, where that is not quite the network's own.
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
