"""Describes the hardware that a measurement ran on, and the GPUs that XLA can compile for without one."""

import contextlib
import importlib
import os
import platform
import re
import resource
import sys
import time
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
from jax.experimental import topologies

from hallu_jax import __version__
from hallu_jax.benchmark.plan import CUDA_PLUGIN
from hallu_jax.benchmark.timing import timed
from hallu_jax.errors import HalluError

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

# What JAX reserves of a GPU's memory, unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise.
_RESERVED_SHARE = 0.75


def describe() -> dict[str, Any]:
    devices = jax.local_devices()
    installed = {each.name: each.version for each in metadata.distributions()}
    return {
        "hardware": {
            "platform": devices[0].platform,
            "device": devices[0].device_kind,
            "devices": len(devices),
            "processor": _processor_detail("model name") or platform.processor(),
            "vector_instructions": vector_instructions(),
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


def vector_instructions() -> list[str]:
    return [each for each in _processor_detail("flags|Features").split() if each in _VECTOR_INSTRUCTIONS]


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
    """Returns the FLOP/s of one device in a large matrix product."""
    size = product_size()
    matrix = jax.random.normal(jax.random.key(0), (size, size), jnp.dtype(precision))
    product = jax.jit(jnp.dot)
    return product_rate(lambda: product(matrix, matrix).block_until_ready())


def product_rate(product: Callable[[], Any]) -> float:
    """Returns the FLOP/s in the fastest of a few calls, each a product of two matrices of `product_size`."""
    return 2 * product_size() ** 3 / min(timed(product) for _ in range(_PRODUCTS))


def peak_memory() -> int:
    """Returns the peak bytes so far of the fullest accelerator or, on a CPU, of the whole process."""
    if jax.default_backend() == "cpu":
        return resident_bytes(resource.getrusage(resource.RUSAGE_SELF))
    return max((device.memory_stats() or {}).get("peak_bytes_in_use", 0) for device in jax.local_devices())


def resident_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _processor_detail(key: str) -> str:
    details = Path("/proc/cpuinfo")
    found = re.search(rf"(?m)^(?:{key})\s*: (.*)", details.read_text()) if details.exists() else None
    return found[1] if found else ""


class Target(NamedTuple):
    """Holds a card's figures, as the CUDA driver reports them."""

    name: str
    memory_bytes: int
    cores: int
    details: str  # More fields of XLA's `GpuDeviceInfoProto`.

    @property
    def usable_bytes(self) -> int:
        return int(_RESERVED_SHARE * self.memory_bytes)


TARGETS = {
    "h100": Target(
        "NVIDIA H100 80GB HBM3",
        84_942_979_072,
        132,
        """shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472 fpus_per_core: 128
        memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
        cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }""",
    ),
    "a100": Target(
        "NVIDIA A100-SXM4-80GB",
        85_100_068_864,
        108,
        """shared_memory_per_block_optin: 166912 shared_memory_per_core: 167936 fpus_per_core: 64
        memory_bandwidth: 2039040000000 l2_cache_size: 41943040 clock_rate_ghz: 1.41
        cuda_compute_capability { major: 8 }""",
    ),
}


def target_devices(name: str, count: int) -> list[jax.Device]:
    """Returns devices that programs can be compiled for, but that hold no array and run nothing."""
    target = TARGETS[name]
    jax.devices()  # Loads JAX's plugins, except one that a command has put off for want of a GPU.
    if CUDA_PLUGIN in sys.modules and not sys.modules[CUDA_PLUGIN].__spec__:
        del sys.modules[CUDA_PLUGIN]
        importlib.import_module(CUDA_PLUGIN).initialize()
    description = f"""
        platform_name: "CUDA" device_description_str: "{target.name}"
        dnn_version_info {{ major: 9 minor: 10 }}
        gpu_device_info {{
            device_memory_size: {target.memory_bytes} core_count: {target.cores} {target.details}
            threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
            block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
            shared_memory_per_block: 49152 registers_per_core_limit: 65536 registers_per_block_limit: 65536
        }}"""
    try:
        topology = topologies.get_topology_desc(
            name, "cuda", target_config=description, topology=f"1x1x{count}"
        )
    except (jax.errors.JaxRuntimeError, NotImplementedError) as error:
        raise HalluError(
            f"--target needs JAX's CUDA compiler, on Linux: pip install 'hallu-jax[estimate]' ({error})"
        ) from error
    return topology.devices


@contextlib.contextmanager
def as_on_a_gpu(device: jax.Device) -> Iterator[None]:
    """Traces programs for a target's device as a machine that had it would."""
    with contextlib.ExitStack() as stack:
        if device.platform != jax.default_backend():
            stack.enter_context(mock.patch("jax.default_backend", lambda: "gpu"))
            # JAX asks the installed cuDNN for its version, but the compiler only emits a call to it.
            check = "jax._src.cudnn.fused_attention_stablehlo.check_cudnn_version"
            stack.enter_context(mock.patch(check, lambda: 91000))
        yield
