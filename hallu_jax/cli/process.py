"""Settings for a process that runs one command. A program that imports the library keeps its own."""

import atexit
import contextlib
import ctypes
import gc
import importlib.util
import logging
import os
import pkgutil
import platform
import re
import sys
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hallu_jax.benchmark.plan import CUDA_PLUGIN
from hallu_jax.io.downloads import CACHE_ADVICE, cache_dir

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_NVIDIA_DEVICES = ("/dev/nvidia0", "/dev/nvidiactl", "/dev/dxg")  # JAX looks for a GPU only if one exists.
# Left to itself, XLA builds and times dozens of Triton kernels for every matrix product, in every shape.
_QUICK_GPU_COMPILATION = "--xla_gpu_enable_triton_gemm=false --xla_gpu_autotune_level=0"
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_CACHE_WARNING = r"Error (reading|writing) persistent compilation cache entry for '([\w.-]+)': (.*)"


def configure_process() -> None:
    # Through the environment, which JAX reads when it is imported and where a user's setting wins.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_dir("compiled")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    # By default XLA keeps a GPU's autotuning results there too, and dies if it cannot write them.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")
    if _has_nvidia_device():
        os.environ.setdefault("XLA_FLAGS", _QUICK_GPU_COMPILATION)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logger = logging.getLogger("hallu_jax")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    if not isinstance(warnings.showwarning, _CacheRepair):
        warnings.showwarning = _CacheRepair(warnings.showwarning)
    # Orbax logs pages of tracebacks for a failed save, which is then reported in one line.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    sys.unraisablehook = _unless_abandoned
    if _put_off_cuda_plugin() or os.environ.get("JAX_PLATFORMS") == "cpu":
        _keep_freed_memory()
    # The libraries make a million objects, which Python would search for cycles as they load and at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def spare_spacy_pytorch() -> None:
    """Thinc, beneath spaCy, imports PyTorch if it can. That takes seconds, and no pipeline here uses it."""
    if "torch" in sys.modules:
        return
    sys.modules["torch"] = None  # type: ignore[assignment]  # Python's mark for a module that is absent.
    try:
        with contextlib.suppress(ImportError):
            importlib.import_module("thinc.compat")
    finally:
        del sys.modules["torch"]


class _CacheRepair:
    """Shows warnings, and acts on those about JAX's compilation cache, which never replaces an entry."""

    def __init__(self, show: Callable[..., None]) -> None:
        self._show, self._advised = show, False
        warnings.filterwarnings("always", _CACHE_WARNING)

    def __call__(self, message: Warning | str, *details: Any, **named: Any) -> None:
        if not (match := re.match(_CACHE_WARNING, str(message))):
            return self._show(message, *details, **named)
        verb, program, reason = match.groups()
        folder = Path(os.environ["JAX_COMPILATION_CACHE_DIR"])
        with contextlib.suppress(OSError):
            if verb == "reading" and (entries := list(folder.glob(f"{program}-*"))):
                for entry in entries:  # The warning does not say which. JAX now compiles and stores it anew.
                    entry.unlink(missing_ok=True)
                return None
        if not self._advised:
            self._advised = True
            logging.getLogger("hallu_jax").warning(
                "Compiled programs cannot be kept (%s); %s", reason, CACHE_ADVICE
            )


def _unless_abandoned(unraisable: Any) -> None:
    """When one array cannot be read, Orbax closes its event loop under the reads of the others."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def _has_nvidia_device() -> bool:
    return any(Path(each).exists() for each in _NVIDIA_DEVICES)


def _put_off_cuda_plugin() -> bool:
    """Hides the CUDA plugin where it would only log a traceback. Returns whether no plugin is left."""
    spec = importlib.util.find_spec("jax_plugins")
    found = pkgutil.iter_modules(spec.submodule_search_locations or [], "jax_plugins.") if spec else []
    plugins = {each.name for each in found}
    if CUDA_PLUGIN in plugins and not _has_nvidia_device():
        stand_in: Any = types.ModuleType(CUDA_PLUGIN)
        stand_in.initialize = lambda: None
        sys.modules.setdefault(CUDA_PLUGIN, stand_in)
        plugins.remove(CUDA_PLUGIN)
    return not plugins


def _keep_freed_memory() -> None:
    """XLA takes a step's buffers anew each time, and glibc would have the kernel clear every page again."""
    chosen = any(name.startswith("MALLOC_") for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not chosen:
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
