"""The default detector with its network in transformers. All else is the product's own code."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from hallu_jax.benchmark.peers import pytorch
from hallu_jax.claims.spans.detector import Logits, SpanDetector, answer_logits
from hallu_jax.claims.spans.windows import Window
from hallu_jax.convert.export import export_component
from hallu_jax.convert.pytorch import span_classifier
from hallu_jax.io.model_folder import Component, ModelFolder

INPUTS = ("input_ids", "attention_mask", "marks", "line_starts", "word_features")
Run = Callable[[dict[str, Tensor]], Tensor]


def exported(classifier: Component, scratch: Path) -> torch.nn.Module:
    """Returns the wide reader as `export` gives it to PyTorch."""
    export_component(classifier, scratch / "classifier")
    return span_classifier.load(scratch / "classifier")


class PeerDetector(SpanDetector):
    """It reads its windows with `run`, in length-sorted batches."""

    def __init__(self, folder: ModelFolder, run: Run) -> None:
        super().__init__(folder)
        self._peer = run

    def read(self, windows: Sequence[Window], batch_size: int | None) -> list[Logits]:
        examples = [{name: each for name, each in w.inputs.items() if name in INPUTS} for w in windows]
        outputs = pytorch.run_sorted(
            lambda batch: (self._peer(batch),), examples, self._config.encoder.pad_id
        )
        return [
            answer_logits(window, logits, None) for window, (logits,) in zip(windows, outputs, strict=True)
        ]
