"""GPUs that XLA can compile for without having one."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import NamedTuple
from unittest import mock

import jax
from jax.experimental import topologies

from hallu_jax.benchmark.plan import CUDA_PLUGIN
from hallu_jax.errors import HalluError

# What JAX reserves of a GPU's memory, unless XLA_PYTHON_CLIENT_MEM_FRACTION says otherwise.
_RESERVED_SHARE = 0.75


class Target(NamedTuple):
    """A card's figures, as the CUDA driver reports them."""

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
    """If the device is a target's, programs are traced here as they would be on a machine that had it."""
    with contextlib.ExitStack() as stack:
        if device.platform != jax.default_backend():
            stack.enter_context(mock.patch("jax.default_backend", lambda: "gpu"))
            # JAX asks the installed cuDNN for its version, but the compiler only emits a call to it.
            check = "jax._src.cudnn.fused_attention_stablehlo.check_cudnn_version"
            stack.enter_context(mock.patch(check, lambda: 91000))
        yield
