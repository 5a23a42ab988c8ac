"""What hardware there is and how to use it. The only file that knows pmap."""

import ctypes
import functools
import logging
import math
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jax.experimental import multihost_utils
from jax.typing import DTypeLike
from jaxtyping import Array, PyTree

from jaxformer.config import Precision
from jaxformer.errors import JaxformerError, install_advice

AXIS = "devices"
_COMPILATION_CACHE_BYTES = 2**30
# With JAX 0.7, bf16 on a CPU is slower than float32, and there are no compilation presets.
_HAS_NEW_CPU_BACKEND = jax.__version_info__ >= (0, 10)


@functools.cache
def prepare() -> None:
    """Process-wide set-up, best done before JAX first computes."""
    _keep_freed_memory()
    logging.getLogger("jax._src.xla_bridge").setLevel(logging.ERROR)  # `unusable_accelerator` says it better
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = platformdirs.user_cache_path("jaxformer") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_compilation_cache_max_size", _COMPILATION_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _keep_freed_memory() -> None:
    """XLA on CPU allocates its scratch memory at each step, and glibc would fault it in anew each time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # from malloc.h
        # Scratch space over 2 GB is still mapped at each step. Kept in the heap, it doubles the process's memory.
        for parameter, value in (trim_threshold, -1), (mmap_threshold, 2**31 - 1), (arena_max, 1):
            ctypes.CDLL(None).mallopt(parameter, value)


def kind() -> str:
    """One of "cpu", "gpu" and "tpu"."""
    return jax.default_backend()


def count() -> int:
    return jax.device_count()


def local_count() -> int:
    return jax.local_device_count()


def work_streams() -> list[Any]:
    """A local device for each thread that should feed them. One stream of small operations keeps just one core busy."""
    streams = min(cores(), 8) if kind() == "cpu" else 2 * local_count()
    return [jax.local_devices()[stream % local_count()] for stream in range(streams)]


@functools.cache
def cores(limit: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Those that this process may use, within its container's quota."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return visible if quota == "max" else min(visible, math.ceil(int(quota) / int(period)))


def host_count() -> int:
    return jax.process_count()


def is_first_host() -> bool:
    return jax.process_index() == 0


def describe() -> str:
    hosts = f" on {host_count()} hosts" if host_count() > 1 else ""
    return f"{count()} x {jax.devices()[0].device_kind}{hosts}"


def unusable_accelerator(dev: Path = Path("/dev")) -> str | None:
    """Advice, if this machine has an accelerator and JAX fell back to the CPU unasked."""
    if kind() != "cpu" or os.environ.get("JAX_PLATFORMS") == "cpu":
        return None
    for name, extra, requirement, present in [
        ("an NVIDIA GPU", "cuda", "jax[cuda13]", any(dev.glob("nvidia[0-9]*"))),
        ("a TPU", "tpu", "jax[tpu]", any(dev.glob("accel[0-9]*")) or "TPU_ACCELERATOR_TYPE" in os.environ),
    ]:
        if present:
            return (
                f"this machine has {name} that JAX cannot use, so this runs on the CPU. "
                f"Another process may hold it, or JAX may lack support for it. {install_advice(requirement, extra)}"
            )
    return None


def join_hosts(coordinator: str | None = None, hosts: int | None = None, index: int | None = None) -> None:
    """Makes this process one of several. On a TPU pod or under Slurm, JAX finds the arguments itself."""
    if len({coordinator is None, hosts is None, index is None}) > 1:
        raise JaxformerError("--coordinator, --hosts and --host-index go together.")
    prepare()
    if "jax_enable_preemption_service" in jax.config.values:  # not in JAX 0.7
        jax.config.update("jax_enable_preemption_service", False)  # it would swallow a SIGTERM during start-up
    try:
        jax.distributed.initialize(
            coordinator,
            hosts,
            index,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator,
        )
    except ValueError as error:
        raise JaxformerError(
            f"cannot join the other hosts: {error} Give --coordinator, --hosts and --host-index."
        ) from None


def max_over_hosts(numbers: list[int]) -> list[int]:
    """Every host calls this at the same point, and waits there for the others."""
    if host_count() == 1:
        return numbers
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(axis=0).tolist()


def is_ampere_or_later() -> bool:
    """Older NVIDIA GPUs, such as Colab's T4, have neither bf16 products nor cuDNN's fused attention."""
    device = jax.local_devices()[0]
    return "cuda" in device.client.platform_version and float(device.compute_capability) >= 8


@functools.cache
def cpu_has(feature: str) -> bool:
    """An x86 feature, by LLVM's name for it, that kernels may use."""
    if "NUMBA_CPU_NAME" in os.environ:
        return f"+{feature}" in os.environ.get("NUMBA_CPU_FEATURES", "").split(",")
    from llvmlite import binding

    return platform.machine() in ("x86_64", "AMD64") and binding.get_host_cpu_features().get(feature, False)


def has_int8_products() -> bool:
    return kind() == "cpu" and cpu_has("avx512vnni" if cpu_has("avx512bw") else "avxvnni")


def has_bf16_products() -> bool:
    if kind() == "cpu":
        return _HAS_NEW_CPU_BACKEND and cpu_has("avx512bf16")
    return kind() == "tpu" or is_ampere_or_later()


def training_flops() -> float:
    """Roughly what training sustains on all devices. From a table, so that the same command makes the same choices."""
    if kind() == "cpu":
        return (2.6e11 if has_bf16_products() else 1e11) * cores() ** 0.75 * host_count()
    return (4e13 if has_bf16_products() else 3e12) * count()


def compute_dtype(precision: Precision) -> DTypeLike:
    """The type of activations and products: for "auto", bf16 where that is the faster one."""
    if precision == "auto":
        return jnp.dtype("bfloat16" if has_bf16_products() else "float32")
    return jnp.dtype(precision)


def sum_over_devices(tree: PyTree) -> PyTree:
    return jax.lax.psum(tree, AXIS)


def device_index() -> Array:
    return jax.lax.axis_index(AXIS)


def on_every_device(function: Callable[..., Any], *, donate_first: bool = False) -> Callable[..., Any]:
    """Runs `function` once per device. Arguments and results have a leading device axis and fixed shapes."""
    mapped = jax.pmap(function, AXIS, donate_argnums=(0,) if donate_first else ())
    if host_count() > 1:
        return mapped  # compiling ahead of time, the only way to give pmap options, fails across hosts
    compiled = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = mapped.lower(*arguments).compile(training_compiler_options())
        return compiled(*arguments)

    return call


def training_compiler_options() -> dict[str, Any]:
    if kind() == "gpu":
        return {
            "xla_gpu_enable_triton_gemm": False,  # cuBLAS is faster at training sizes, and needs no compiling
            "xla_gpu_dot_merger_threshold_mb": 0,  # one product for Q, K and V loses more in splitting than it gains
        }
    if kind() == "cpu" and _HAS_NEW_CPU_BACKEND:
        return {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}  # up to a third sooner, and steps are as fast
    return {}


def decoding_compiler_options() -> dict[str, Any]:
    # XLA would hand the smallest gather from a large table to other threads, and wait for them.
    return {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"} if kind() == "cpu" else {}


def replicate(tree: PyTree) -> PyTree:
    """One copy for each local device, on a leading axis."""
    return jax.tree.map(lambda x: np.broadcast_to(x, (local_count(), *np.shape(x))), tree)


def place(replicated: PyTree) -> PyTree:
    """On the devices, laid out as a step returns its results. Otherwise the second step would compile again."""
    return jax.pmap(lambda tree: tree, AXIS)(replicated)


def local_rows(rows: int, micro_batches: int = 1) -> range:
    """This host's part of a batch. Every device gets as many rows, so the last parts may run past the end."""
    share = math.ceil(rows / (count() * micro_batches)) * micro_batches * local_count()
    return range(jax.process_index() * share, (jax.process_index() + 1) * share)


def unreplicate(tree: PyTree) -> PyTree:
    """The first device's copy, on the host, sharing no memory that a later step could be given."""
    return jax.tree.map(lambda x: np.array(x.addressable_data(0)).reshape(x.shape[1:]), tree)
