"""Loops for the CPU, compiled by Numba, for the few operations that XLA runs slowly there. Only `ops` calls them.

Each has a plain formula in `ops`, which other devices run. This file loads no Numba; the others do.
"""

from jaxtyping import Array

from jaxformer import devices


def take(*arrays: Array, dtypes: tuple[str, ...] = ("bfloat16",)) -> bool:
    """Whether there are kernels for these. The float32 model has none, so all of JAX's transformations apply to it."""
    return devices.kind() == "cpu" and all(x.dtype.name in dtypes and x.shape[-1] % 16 == 0 for x in arrays)


def multiply(x: Array, *sizes: int) -> bool:
    """Whether there are products for this left side and a matrix of these sizes. With AMX, XLA's own are faster."""
    return (
        take(x) and devices.cpu_has("avx512bf16") and not devices.cpu_has("amx-bf16") and not any(n % 32 for n in sizes)
    )
