"""Check that this machine's GPU gives the right numbers, then time it, all within twenty minutes.

    python launch/gpu_check.py FOLDER

It needs no download and no data. FOLDER gets parity.json and each benchmark's results and plot.
Parity always runs to its end. Benchmarks get the time that is left, and those it does not reach are named.
"""

import argparse
import dataclasses
import importlib.util
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hallu_jax.benchmark import machine
from hallu_jax.benchmark.made_up.weights import random_params
from hallu_jax.cli.process import configure_process
from hallu_jax.configs.common import base_config
from hallu_jax.convert.checkpoint import convert_checkpoint
from hallu_jax.errors import HalluError
from hallu_jax.inference.model import Model, scoring_precision
from hallu_jax.io.output import to_json, write_whole
from hallu_jax.models.airbert import FULL_SIZE, LOCATION_SIZE, Airbert
from hallu_jax.models.base import Batch, Params

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
HAS_TORCH = importlib.util.find_spec("torch") is not None
GOLDEN_TOLERANCE = 1e-4
TENSORFLOAT32_TOLERANCE = 5e-3  # It keeps 10 bits of a product's inputs, and bfloat16 keeps 7.
BFLOAT16_TOLERANCE = 0.04  # Rounding stays well below it, and a mask that is ignored goes far above.
_SPARE_SECONDS = 20  # For the imports, and the exit.

_CONFIG = ["--fixed-batch", "--devices", "1"]
_ONE_PART = [*_CONFIG, "--batch-sizes", "16", "--config.accumulation_steps=1"]
# The most telling first.
BENCHMARKS = {
    "claims_gaze_fast": [*_CONFIG, "--lengths", "64"],
    "bert_train": ["--eager-peers"],
    "navigation_paper_fast": _ONE_PART,
    "bert_forward": ["--eager-peers"],
    "airbert_exact": ["airbert_one_pass", "--eager-peers"],
    "gaze_train_paper": ["--eager-peers"],
    "navigation_paper": _ONE_PART,
}
REHEARSAL = {"claims_smoke": _CONFIG, "navigation_smoke": _CONFIG}


class Parity(NamedTuple):
    name: str
    difference: float
    tolerance: float


def golden_parity() -> Iterator[Parity]:
    """Against the outputs of the authors' code on tiny checkpoints, run as `check` runs a model."""
    cases = {"airbert_tiny": ("model.safetensors", "score", ("text_mask", "region_mask"))}
    if HAS_TORCH:
        cases["gaze_tiny"] = ("bert-base-uncased_tsm_True_fix_True.pt", "logit", ("attention_mask",))
    for name, (file, output, masks) in cases.items():
        (component,) = convert_checkpoint(FIXTURES / name / file).folder.components.values()
        golden = np.load(FIXTURES / name / "io.npz")
        inputs = ("input_ids", "token_type_ids", "region_features", "region_locations", *masks)
        logit = Model(component)({key: golden[key] for key in inputs if key in golden}).logit
        yield Parity(f"{name}, float32", float(np.abs(logit - golden[output]).max()), GOLDEN_TOLERANCE)


def training_parity(kernels: tuple[str, ...]) -> Iterator[Parity]:
    """Each precision of training against full float32, on one full-width layer of each of Airbert's kinds."""
    text = dataclasses.replace(FULL_SIZE.text, layers=1, vocab_size=100)
    config = dataclasses.replace(FULL_SIZE, text=text, vision_layers=1, schedule=((0, 0),))
    params, batch = random_params(Airbert(config)), _padded_batch()
    with scoring_precision():
        expected = _states_and_gradients(Airbert(config), params, batch)
    products = base_config().matmul_precision
    modes = {f"float32 with {products} products": (Airbert(config), TENSORFLOAT32_TOLERANCE)}
    for kernel in kernels:
        network = Airbert(config, jnp.bfloat16, attention_kernel=kernel)
        modes[f"bfloat16 with {kernel} attention"] = network, BFLOAT16_TOLERANCE
    for mode, (network, tolerance) in modes.items():
        with jax.default_matmul_precision(products):
            found = _states_and_gradients(network, params, batch)
        for part, ours, exact in zip(("states", "gradients"), found, expected, strict=True):
            error = optax.tree.norm(optax.tree.sub(ours, exact)) / optax.tree.norm(exact)
            yield Parity(f"{part}, {mode}", float(error), tolerance)


def _padded_batch(tokens: int = 33, regions: int = 101) -> Batch:
    """The padding is loud, so that attending to it shows."""
    rng, shares = np.random.default_rng(0), np.array([[1], [0.7], [0.3], [0.1]])
    text_mask, region_mask = (np.arange(size) < size * shares for size in (tokens, regions))
    features = rng.standard_normal((*region_mask.shape, FULL_SIZE.feature_size), np.float32)
    return {
        "input_ids": rng.integers(1, 100, text_mask.shape) * text_mask,
        "token_type_ids": np.zeros(text_mask.shape, np.int32),
        "text_mask": text_mask,
        "region_features": np.where(region_mask[..., None], features, 1),
        "region_locations": np.zeros((*region_mask.shape, LOCATION_SIZE), np.float32),
        "region_mask": region_mask,
    }


def _states_and_gradients(network: Airbert, params: Params, batch: Batch) -> tuple[Any, Params]:
    def loss(params: Params) -> tuple[jax.Array, Any]:
        outputs = network.run(params, batch)
        states = (
            outputs.sequence_text * batch["text_mask"][..., None],
            outputs.sequence_vision * batch["region_mask"][..., None],
        )
        return sum(jnp.sin(each).sum() for each in states), states

    gradients, states = jax.jit(jax.grad(loss, has_aux=True))(params)
    return states, gradients


def check_parity(folder: Path, kernels: tuple[str, ...]) -> bool:
    found = [*golden_parity(), *training_parity(kernels)]
    results = machine.describe() | {"parity": [each._asdict() for each in found]}
    write_whole(folder / "parity.json", to_json(results, indent=2) + "\n")
    passed = [each.difference <= each.tolerance for each in found]
    for each, within in zip(found, passed, strict=True):
        print(
            f"{'ok    ' if within else 'FAILED'} {each.name}: {each.difference:.1e} of {each.tolerance:.0e}"
        )
    return all(passed)


def benchmark(name: str, flags: list[str], folder: Path, deadline: float) -> str:
    if "--eager-peers" in flags and not HAS_TORCH:
        return "not run, for want of PyTorch"
    if time.monotonic() >= deadline:
        return "not reached in time"
    output = ["--output", str(folder / f"{name}.json")]
    command = [sys.executable, "-m", "hallu_jax", "benchmark", name, *flags, *output]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            return "FAILED" if process.wait(deadline - time.monotonic()) else "measured"
        except subprocess.TimeoutExpired:
            return "not finished in time"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # With the process that it measures in.


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=20, help="for everything (default: 20)")
    parser.add_argument("--rehearse", action="store_true", help="on any device, with tiny configs, no cuDNN")
    arguments = parser.parse_args()
    deadline = time.monotonic() + 60 * arguments.minutes - _SPARE_SECONDS
    configure_process()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The benchmarks run beside this process.
    if jax.default_backend() != "gpu" and not arguments.rehearse:
        raise HalluError("JAX sees no GPU; install the extra [cuda13] or [cuda12], or pass --rehearse")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    plan = REHEARSAL if arguments.rehearse else BENCHMARKS
    has_cudnn = not arguments.rehearse and float(jax.devices()[0].compute_capability) >= 8
    if not has_cudnn:
        print("cuDNN attention is left out: it needs an NVIDIA GPU from Ampere on.")
        plan = {name: flags for name, flags in plan.items() if not name.endswith("_fast")}
    if not check_parity(arguments.folder, ("xla", "cudnn") if has_cudnn else ("xla",)):
        raise HalluError("the outputs are wrong on this device, so nothing was timed")
    outcomes = {name: benchmark(name, flags, arguments.folder, deadline) for name, flags in plan.items()}
    print(*(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    return int("FAILED" in outcomes.values())


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    try:
        sys.exit(main())
    except (HalluError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
