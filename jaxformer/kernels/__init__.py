"""Loops for the CPU, compiled by Numba, for the few operations that XLA runs slowly there. Only `ops` calls them.

Each has a plain formula in `ops`, which other devices and sizes take. This file says which; it loads no Numba.
"""

from jaxtyping import Array

from jaxformer import devices


def can_run(*arrays: Array, dtypes: tuple[str, ...] = ("bfloat16",)) -> bool:
    """Only decoding asks for float32, so the float32 model's `apply` is plain JAX, open to every transformation."""
    return devices.kind() == "cpu" and all(x.dtype.name in dtypes and x.shape[-1] % 16 == 0 for x in arrays)


def can_multiply(x: Array, *sizes: int) -> bool:
    """`x` by a matrix of these sizes, in bf16. With AMX, XLA's own products have faster instructions."""
    suits_the_cpu = can_run(x) and devices.cpu_has("avx512bf16") and not devices.cpu_has("amx-bf16")
    return suits_the_cpu and all(size % 32 == 0 for size in sizes)


def can_quantize(inputs: int, outputs: int) -> bool:
    return inputs % 16 == 0 and outputs >= 16


def can_train_in_bytes(matrix: Array) -> bool:
    return devices.has_int8_products() and can_multiply(matrix, *matrix.shape)


def can_rank(logits: Array) -> bool:
    """With a toy's vocabulary, a search is over before the kernel has compiled."""
    return devices.kind() == "cpu" and logits.dtype.name == "float32" and logits.shape[-1] >= 512
