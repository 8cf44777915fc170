"""Runs a PyTorch model on the same hardware at its own best settings, itself or in ONNX Runtime."""

import importlib.util
import logging
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from torch import Tensor

from hallu_jax.benchmark import machine
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.timing import alternate, timed
from hallu_jax.errors import HalluError
from hallu_jax.inference.batching import pad_batch, usual_rows
from hallu_jax.inference.tokens import Tokens
from hallu_jax.models.base import Batch

logger = logging.getLogger(__name__)


def device() -> torch.device:
    platform = jax.default_backend()
    if platform == "cpu":
        return torch.device("cpu")
    if platform != "gpu" or not torch.cuda.is_available():
        raise HalluError(
            f"JAX runs on a {platform} and this PyTorch cannot; JAX_PLATFORMS=cpu compares on the CPU"
        )
    return torch.device("cuda")


def tensors(batch: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
    wide = {name: each.astype(np.int64) if each.dtype.kind == "i" else each for name, each in batch.items()}
    return {name: torch.as_tensor(each, device=device()) for name, each in wide.items()}


def arrays(model: torch.nn.Module) -> dict[str, np.ndarray]:
    """Returns copies of the parameters, which later training leaves as they are."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in model.state_dict().items()}


@torch.no_grad()
def randomised(model: torch.nn.Module) -> Any:
    """Randomises the parameters, since biases of 0 and scales of 1 would hide a difference between models."""
    for name, parameter in model.named_parameters():
        parameter.normal_(float("LayerNorm" in name and name.endswith("weight")), 0.02)
    return model.to(device())


def matmul_rate() -> float:
    size = machine.product_size()
    matrix = torch.randn(size, size, device=device())
    return machine.product_rate(lambda: float((matrix @ matrix)[0, 0]))


def compile_if_faster(
    layers: Iterable[torch.nn.Module],
    trial: Callable[[], Any],
    options: Options,
    *,
    rounds: int,
    dynamic: bool = False,
) -> dict[str, Any]:
    """Times `trial` with the layers compiled and not, and returns which was faster, for `stance`.

    Layers of one class share their compiled code, so this takes a fraction of a whole model's time.
    """
    if not options.compile_peers:
        return {"compiled": False}
    for layer in layers:
        layer.compile(dynamic=dynamic)
    try:
        compile_seconds = timed(trial)
    except torch._dynamo.exc.BackendCompilerFailed as error:  # As where there is no C++ compiler.
        reason = str(error).splitlines()[0]
        logger.warning("torch.compile does not work here (%s), so PyTorch runs without it", reason)
        return {"compiled": False, "compile_error": reason}

    def run(compiled: bool) -> None:
        with stance({"compiled": compiled}):
            trial()

    seconds = alternate({"eager": lambda _: run(False), "compiled": lambda _: run(True)}, rounds)
    best = {name: min(times) for name, times in seconds.items()}
    return {
        "compiled": best["compiled"] < best["eager"],
        "trial_seconds": best,
        "first_call_seconds": compile_seconds,
    }


def stance(choice: Mapping[str, Any]) -> Any:
    """Returns a context in which compiled layers run as `compile_if_faster` chose."""
    return torch.compiler.set_stance("default" if choice.get("compiled") else "force_eager")


def run_sorted(
    run: Callable[[dict[str, Tensor]], tuple[Tensor, ...]],
    examples: Sequence[Tokens],
    pad_id: int,
    at_once: int = 1,
) -> list[Any]:
    """Runs the examples from the longest down, each batch padded only to its own longest row.

    With several batches `at_once`, each gets its share of the cores.
    """
    waiting, batches = sorted(range(len(examples)), key=lambda index: -len(examples[index]["input_ids"])), []
    while waiting:
        rows = usual_rows(len(examples[waiting[0]]["input_ids"]))  # Larger batches are no faster.
        batches.append(waiting[:rows])
        del waiting[:rows]

    @torch.no_grad()
    def run_one(indices: list[int]) -> dict[int, Any]:
        chosen = [examples[index] for index in indices]
        outputs = run(tensors(pad_batch(chosen, len(chosen), len(chosen[0]["input_ids"]), pad_id)))
        return dict(zip(indices, zip(*(each.cpu().numpy() for each in outputs), strict=True), strict=True))

    threads = torch.get_num_threads()
    if at_once > 1 and len(batches) > 1:
        share = (max(threads // at_once, 1),)
        with ThreadPoolExecutor(at_once, initializer=torch.set_num_threads, initargs=share) as pool:
            results = ChainMap(*pool.map(run_one, batches))
        torch.set_num_threads(threads)
    else:
        results = ChainMap(*map(run_one, batches))
    return [results[index] for index in range(len(examples))]


def why_no_onnx() -> str | None:
    if missing := [
        name for name in ("onnxruntime", "onnx", "onnxscript") if not importlib.util.find_spec(name)
    ]:
        return f"{', '.join(missing)} not installed"
    import onnxruntime

    return None if _provider()[0] in onnxruntime.get_available_providers() else "this build has no CUDA"


def export_onnx(model: torch.nn.Module, batch: Batch, folder: Path, *, any_shape: bool = False) -> Path:
    """Exports the model to ONNX.

    The graph is optimised for this batch's shapes or, with `any_shape`, takes any rows and length.
    """
    inputs, path = tensors(batch), folder / "model.onnx"
    free = {name: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for name in inputs} if any_shape else None
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (), path, kwargs=inputs, dynamic_shapes=free, dynamo=True, verbose=False)
    return path


def quantised_onnx(path: Path) -> Path:
    """Quantises only the products with weights to int8, as hallu_jax does."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    model, output = onnx.load(path), path.with_stem("int8")
    del model.graph.value_info[:]  # The quantiser infers the shapes anew, and refuses the exporter's.
    # Without VNNI its x86 kernel's 16-bit sums saturate, so its manual advises weights of 7 bits there.
    instructions = machine.vector_instructions()
    saturates = "avx2" in instructions and not any("vnni" in each for each in instructions)
    quantize_dynamic(model, output, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=saturates)
    return output


def onnx_session(path: Path, at_once: int = 1) -> Callable[[Mapping[str, torch.Tensor]], torch.Tensor]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = max(torch.get_num_threads() // at_once, 1)
    # Between calls its threads would otherwise spin, on the cores that the next contestant needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    runtime = onnxruntime.InferenceSession(path, options, providers=[_provider()])

    def run(batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        feed = {each.name: batch[each.name].cpu().numpy() for each in runtime.get_inputs()}
        return torch.from_numpy(runtime.run(None, feed)[0])

    return run


def _provider() -> tuple[str, dict[str, int]]:
    on_gpu = device().type == "cuda"
    return ("CUDAExecutionProvider", {"use_tf32": 0}) if on_gpu else ("CPUExecutionProvider", {})
