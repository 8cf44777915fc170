"""Writes the README and the example with which PyTorch runs an exported network."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hallu_jax.io.model_folder import Component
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
