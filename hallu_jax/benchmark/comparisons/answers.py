"""Times the default detector, from text to scores, against the same pipeline on each peer's networks."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from transformers import AutoModelForSequenceClassification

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
from hallu_jax.claims.spans.detector import CLASSIFIER, CLOSE_READER, SpanDetector
from hallu_jax.claims.spans.shipped import shipped_folder
from hallu_jax.convert.export import export_component
from hallu_jax.convert.pytorch import span_classifier
from hallu_jax.inference.model import at_precision
from hallu_jax.inference.tokens import Tokens
from hallu_jax.io.model_folder import ModelFolder

ROUNDS, ROWS_PER_ROUND = 4, 6
ONNX, ONNX_INT8 = "ONNX Runtime", "ONNX Runtime, dynamic int8"
OUR_INT8, OUR_BFLOAT16 = "Our int8", "Our bfloat16"

logger = logging.getLogger(__name__)

# What each reader is given.
INPUTS = {
    CLASSIFIER: ("input_ids", "attention_mask", "marks", "line_starts", "word_features"),
    CLOSE_READER: ("input_ids", "attention_mask"),
}
Run = Callable[[dict[str, Tensor]], Tensor]


def answers(options: Options, scratch: Path, folder: ModelFolder | None = None) -> list[dict[str, Any]]:
    """Measures `answers_check` and `answers_check_int8`.

    A round is the next part of the rows; all are run before.
    """
    level_ground()
    parts = parts_of(options, text.answer_rows, ROUNDS, ROWS_PER_ROUND)
    folder = folder or shipped_folder()
    detectors = {OURS: SpanDetector(folder)}
    detectors |= {
        name: SpanDetector(at_precision(folder, precision))
        for name, precision in ((OUR_INT8, "int8"), (OUR_BFLOAT16, "bfloat16"))
    }
    models = _exported(folder, scratch)
    peers, not_run = _peers(models, folder, scratch)
    detectors |= peers
    scores: dict[str, dict[int, list[float]]] = {name: {} for name in detectors}

    def score(name: str, index: int) -> None:
        results = detectors[name].score(parts[index], detectors[name].threshold, None)
        scores[name][index] = [each.p_hallucinated for result in results for each in result.sentences or ()]

    trial = functools.partial(score, "PyTorch", 0)
    trial()
    layers = [*models[CLASSIFIER].backbone.encoder.layer, *models[CLOSE_READER].base_model.encoder.layer]
    choice = pytorch.compile_if_faster(layers, trial, options, rounds=2, dynamic=True)
    with pytorch.stance(choice):
        first = {name: sum(timed(score, name, index) for index in range(len(parts))) for name in detectors}
        seconds = alternate({name: functools.partial(score, name) for name in detectors}, len(parts))
    flat = {name: np.concatenate([*each.values()]) for name, each in scores.items()}
    count = sum(map(len, parts))
    work = f"the default on {count:,} answers " + (f"of {options.file.name}" if options.file else "made up")

    def peer(name: str, tolerance: float) -> Peer:
        difference = agreement(name, flat[name], flat[OURS], tolerance)
        return Peer(name, seconds[name], False, difference, choice if name.startswith("PyTorch") else {})

    fastest_first = sorted(peers, key=lambda name: sum(seconds[name]))
    quantised = [name for name in fastest_first if name.startswith(ONNX_INT8)]
    exact = [peer(name, TOLERANCE) for name in fastest_first if name not in quantised]
    figures = entry(
        "answers_check",
        work,
        seconds=seconds[OURS],
        examples=count,
        peers=exact,
        first_pass_seconds=first[OURS],
    )
    # Rounded scores are not held to agree. How far each side's are from float32's is reported.
    others = [peer(name, np.inf) for name in (*quantised, OUR_BFLOAT16)]
    others.insert(len(quantised), Peer("Our float32", seconds[OURS], True, 0.0))
    rounded = entry(
        "answers_check_int8",
        work,
        seconds=seconds[OUR_INT8],
        examples=count,
        peers=others,
        difference_from_float32=agreement(OUR_INT8, flat[OUR_INT8], flat[OURS], np.inf),
    )
    return [figures | {"not_run": not_run}, rounded]


def _exported(folder: ModelFolder, scratch: Path) -> dict[str, Any]:
    """Returns both readers as `export` gives them to PyTorch."""
    loaders = {
        CLASSIFIER: span_classifier.load,
        CLOSE_READER: AutoModelForSequenceClassification.from_pretrained,
    }
    for name in loaders:
        export_component(folder.component(name), scratch / name)
    return {name: load(scratch / name).to(pytorch.device()) for name, load in loaders.items()}


def _peers(
    models: Mapping[str, Any], folder: ModelFolder, scratch: Path
) -> tuple[dict[str, SpanDetector], dict[str, str]]:
    """Returns the peers that can run here, and why the others cannot."""
    # Each makes the function that runs a reader, from that reader's name and the batches that run at once.
    runtimes: dict[str, Callable[[str, int], Run]] = {
        "PyTorch": lambda name, _: lambda batch: models[name](**batch)["logits"]
    }
    on_cpu = pytorch.device().type == "cpu"
    if reason := pytorch.why_no_onnx():
        logger.warning("%s is left out: %s", ONNX, reason)
    else:
        example = folder.component(CLASSIFIER).network().example_batch()
        example = {key: np.resize(each, (2, 8, *each.shape[2:])) for key, each in example.items()}
        paths = {
            name: pytorch.export_onnx(
                models[name], {k: example[k] for k in keys}, scratch / name, any_shape=True
            )
            for name, keys in INPUTS.items()
        }
        runtimes[ONNX] = lambda name, at_once: pytorch.onnx_session(paths[name], at_once)
        if on_cpu:  # Its dynamic quantisation is for no other device.
            rounded = {name: pytorch.quantised_onnx(path) for name, path in paths.items()}
            runtimes[ONNX_INT8] = lambda name, at_once: pytorch.onnx_session(rounded[name], at_once)
    variants = {"": 1, ", two batches at once": 2} if on_cpu else {"": 1}
    peers = {
        name + suffix: _on_runtime(folder, runtime, at_once)
        for name, runtime in runtimes.items()
        for suffix, at_once in variants.items()
    }
    return peers, {ONNX: reason} if reason else {}


def _on_runtime(folder: ModelFolder, runtime: Callable[[str, int], Run], at_once: int) -> SpanDetector:
    """Returns the default detector, with both readers run by a peer in length-sorted batches."""
    runs = {name: runtime(name, at_once) for name in INPUTS}

    def logits(name: str, examples: Sequence[Tokens]) -> list[np.ndarray]:
        given = [{key: each for key, each in example.items() if key in INPUTS[name]} for example in examples]
        pad_id = folder.component(name).config.encoder.pad_id
        return [
            row for (row,) in pytorch.run_sorted(lambda batch: (runs[name](batch),), given, pad_id, at_once)
        ]

    detector: Any = SpanDetector(folder)
    detector.run = lambda windows, _: [(row, None) for row in logits(CLASSIFIER, windows)]
    detector.close_reader.run = lambda pairs, _: logits(CLOSE_READER, pairs)
    return detector
