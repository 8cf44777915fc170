"""What a measurement ran on, and what that hardware can do at best."""

import os
import platform
import re
import resource
import sys
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from hallu_jax import __version__
from hallu_jax.benchmark.timing import timed

_PACKAGES = (
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "numpy",
    "torch",
    "transformers",
    "onnxruntime",
    "onnxruntime-gpu",
)
_PRODUCTS = 8
# Those that decide the speed of matrix products, as Linux names them on x86 and Arm.
_VECTOR_INSTRUCTIONS = {
    *("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16"),
    *("asimd", "asimddp", "sve", "i8mm", "bf16"),
}


def describe() -> dict[str, Any]:
    devices = jax.local_devices()
    installed = {each.name: each.version for each in metadata.distributions()}
    return {
        "hardware": {
            "platform": devices[0].platform,
            "device": devices[0].device_kind,
            "devices": len(devices),
            "processor": _processor_detail("model name") or platform.processor(),
            "vector_instructions": [
                each for each in _processor_detail("flags|Features").split() if each in _VECTOR_INSTRUCTIONS
            ],
            "cores": cores(),
            "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
            "system": f"{platform.system()} {platform.machine()}",
            "preloaded": [
                Path(each).name for each in re.findall(r"[^:\s]+", os.environ.get("LD_PRELOAD", ""))
            ],
        },
        "versions": {
            "hallu_jax": __version__,
            "python": platform.python_version(),
            **{name: installed[name] for name in _PACKAGES if name in installed},
        },
    }


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def watch_other_programs() -> Callable[[], float | None]:
    """Returns a function that gives the share of our cores' time that others have taken since, on Linux."""
    if sys.platform != "linux":
        return lambda: None

    def others_seconds() -> float:
        ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
        # The columns user, nice, system, irq, softirq and steal; see proc_stat(5).
        ticks = sum(int(row[column]) for row in rows if row[0] in ours for column in (1, 2, 3, 6, 7, 8))
        return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])

    start, before = time.perf_counter(), others_seconds()
    # The clocks tick a hundred times a second, which would be a large share of a short measurement.
    return lambda: max(others_seconds() - before - 0.02, 0) / (cores() * (time.perf_counter() - start))


def product_size() -> int:
    return 2048 if jax.default_backend() == "cpu" else 8192


def matmul_rate(precision: str = "float32") -> float:
    """FLOP/s of one device in the fastest of a few large matrix products."""
    size = product_size()
    matrix = jax.random.normal(jax.random.key(0), (size, size), jnp.dtype(precision))
    product = jax.jit(jnp.dot)
    return (
        2
        * size**3
        / min(timed(lambda: product(matrix, matrix).block_until_ready()) for _ in range(_PRODUCTS))
    )


def peak_memory() -> int:
    """Bytes so far: of the fullest accelerator or, on a CPU, of the whole process."""
    if jax.default_backend() == "cpu":
        return resident_bytes(resource.getrusage(resource.RUSAGE_SELF))
    return max((device.memory_stats() or {}).get("peak_bytes_in_use", 0) for device in jax.local_devices())


def resident_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _processor_detail(key: str) -> str:
    details = Path("/proc/cpuinfo")
    found = re.search(rf"(?m)^(?:{key})\s*: (.*)", details.read_text()) if details.exists() else None
    return found[1] if found else ""
