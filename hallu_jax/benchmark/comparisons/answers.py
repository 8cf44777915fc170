"""Times the default detector, from text to scores, against the same pipeline on each peer's network."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers.utils import logging as transformers_logging

from hallu_jax.benchmark.comparisons import pytorch
from hallu_jax.benchmark.comparisons.contest import (
    OURS,
    TOLERANCE,
    Peer,
    agreement,
    entry,
    level_ground,
    parts_of,
)
from hallu_jax.benchmark.made_up import text
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.timing import alternate, timed
from hallu_jax.claims.spans.detector import CLASSIFIER, Logits, SpanDetector, answer_logits, shipped_folder
from hallu_jax.claims.spans.windows import Window
from hallu_jax.convert.export import export_component
from hallu_jax.convert.pytorch import span_classifier
from hallu_jax.inference.model import at_precision
from hallu_jax.io.model_folder import Component, ModelFolder

ROUNDS, ROWS_PER_ROUND = 4, 6
ONNX, ONNX_INT8 = "ONNX Runtime", "ONNX Runtime, dynamic int8"
OUR_INT8, OUR_BFLOAT16 = "Our int8", "Our bfloat16"

logger = logging.getLogger(__name__)

INPUTS = ("input_ids", "attention_mask", "marks", "line_starts", "word_features")
Run = Callable[[dict[str, Tensor]], Tensor]


def answers(options: Options, scratch: Path, folder: ModelFolder | None = None) -> list[dict[str, Any]]:
    """Measures `answers_check` and `answers_check_int8`.

    A round is the next part of the rows; all are run before.
    """
    level_ground()
    transformers_logging.disable_progress_bar()
    parts = parts_of(options, text.answer_rows, ROUNDS, ROWS_PER_ROUND)
    folder = folder or shipped_folder()
    detectors = {OURS: SpanDetector(folder)}
    detectors |= {
        name: SpanDetector(at_precision(folder, precision))
        for name, precision in ((OUR_INT8, "int8"), (OUR_BFLOAT16, "bfloat16"))
    }
    model = exported(folder.component(CLASSIFIER), scratch).to(pytorch.device())
    peers, not_run = _peers(model, folder, scratch)
    detectors |= peers
    scores: dict[str, dict[int, list[float]]] = {name: {} for name in detectors}

    def score(name: str, index: int) -> None:
        results = detectors[name].score(parts[index], detectors[name].threshold, None)
        scores[name][index] = [each.p_hallucinated for result in results for each in result.sentences or ()]

    choice = {"compiled": False}
    score("PyTorch", 0)
    if options.compile_peers:
        trial = functools.partial(score, "PyTorch", 0)
        choice = pytorch.compile_if_faster(model.backbone.encoder.layer, trial, rounds=2, dynamic=True)
    with pytorch.stance(choice):
        first = {name: sum(timed(score, name, index) for index in range(len(parts))) for name in detectors}
        seconds = alternate({name: functools.partial(score, name) for name in detectors}, len(parts))
    flat = {name: np.concatenate([*each.values()]) for name, each in scores.items()}
    count = sum(map(len, parts))
    work = f"the default on {count:,} answers " + (f"of {options.file.name}" if options.file else "made up")

    def peer(name: str, tolerance: float) -> Peer:
        difference = agreement(name, flat[name], flat[OURS], tolerance)
        return Peer(name, seconds[name], False, difference, choice if name == "PyTorch" else {})

    exact = [peer(name, TOLERANCE) for name in sorted(peers.keys() - {ONNX_INT8}, key=_total(seconds))]
    figures = entry(
        "answers_check",
        work,
        seconds=seconds[OURS],
        examples=count,
        peers=exact,
        first_pass_seconds=first[OURS],
    )
    # Rounded scores are not held to agree. How far each side's are from float32's is reported.
    others = [peer(name, np.inf) for name in (ONNX_INT8, OUR_BFLOAT16) if name in detectors]
    others.insert(ONNX_INT8 in detectors, Peer("Our float32", seconds[OURS], True, 0.0))
    rounded = entry(
        "answers_check_int8",
        work,
        seconds=seconds[OUR_INT8],
        examples=count,
        peers=others,
        difference_from_float32=agreement(OUR_INT8, flat[OUR_INT8], flat[OURS], np.inf),
    )
    return [figures | {"not_run": not_run}, rounded]


def _peers(
    model: torch.nn.Module, folder: ModelFolder, scratch: Path
) -> tuple[dict[str, SpanDetector], dict[str, str]]:
    """Returns the peers that can run here, and why the others cannot."""
    peers: dict[str, SpanDetector] = {"PyTorch": PeerDetector(folder, lambda batch: model(**batch)["logits"])}
    if reason := pytorch.why_no_onnx():
        logger.warning("%s is left out: %s", ONNX, reason)
        return peers, {ONNX: reason}
    example = folder.component(CLASSIFIER).network().example_batch()
    batch = {name: np.resize(example[name], (2, 8, *example[name].shape[2:])) for name in INPUTS}
    path = pytorch.export_onnx(model, batch, scratch, any_shape=True)
    peers[ONNX] = PeerDetector(folder, pytorch.onnx_session(path))
    if pytorch.device().type == "cpu":  # Its dynamic quantisation is for no other device.
        peers[ONNX_INT8] = PeerDetector(folder, pytorch.onnx_session(pytorch.quantised_onnx(path)))
    return peers, {}


def _total(seconds: Mapping[str, Sequence[float]]) -> Callable[[str], float]:
    return lambda name: sum(seconds[name])


def exported(classifier: Component, scratch: Path) -> torch.nn.Module:
    """Returns the wide reader as `export` gives it to PyTorch."""
    export_component(classifier, scratch / "classifier")
    return span_classifier.load(scratch / "classifier")


class PeerDetector(SpanDetector):
    """The default detector, with its windows read by `run` in length-sorted batches."""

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
