"""A PyTorch model, exported to ONNX Runtime."""

import importlib.util
import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from hallu_jax.benchmark.peers import pytorch
from hallu_jax.models.base import Batch


def why_unusable() -> str | None:
    if missing := [
        name for name in ("onnxruntime", "onnx", "onnxscript") if not importlib.util.find_spec(name)
    ]:
        return f"{', '.join(missing)} not installed"
    import onnxruntime

    return None if _provider()[0] in onnxruntime.get_available_providers() else "this build has no CUDA"


def exported(model: torch.nn.Module, batch: Batch, folder: Path) -> Callable[[], np.ndarray]:
    """A call that gives the model's output for this batch. The graph is optimised for its shapes."""
    import onnxruntime

    inputs, path = pytorch.tensors(batch), folder / "model.onnx"
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (), path, kwargs=inputs, dynamo=True, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Between calls its threads would otherwise spin, on the cores that the next contestant needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=[_provider()])
    feed = {each.name: inputs[each.name].cpu().numpy() for each in session.get_inputs()}
    return lambda: session.run(None, feed)[0]


def _provider() -> tuple[str, dict[str, int]]:
    on_gpu = pytorch.device().type == "cuda"
    return ("CUDAExecutionProvider", {"use_tf32": 0}) if on_gpu else ("CPUExecutionProvider", {})
