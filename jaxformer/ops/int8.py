"""Weights rounded to bytes, for a CPU. `ops.products` takes them wherever it takes a matrix."""

from typing import Any, NamedTuple

import jax
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxformer import kernels

# For a smaller matrix, rounding takes as long as the faster products save.
_FEWEST_WEIGHTS_TO_TRAIN = 2**15


class Quantized(NamedTuple):
    plain: Any  # first, since Flax checks a parameter's shape on its first array
    panels: Any = None  # in training, each product rounds the matrix anew
    columns: Any = None


Weights = Float[Array, "m n"] | Quantized


def quantize(turned: Any, plain: Any) -> Any:
    """For decoding with `x @ turned.T` in place of `plain`. A matrix of an odd or tiny size stays as it is."""
    return Quantized(plain, *_pack(turned)) if kernels.can_quantize(*turned.shape[::-1]) else plain


@jax.jit
def _pack(turned: Array) -> tuple[Array, Array]:
    from jaxformer.kernels import int8

    return int8.pack(turned, transposed=True)


def quantize_for_training(matrix: Array, dtype: DTypeLike) -> Weights:
    """Where that is faster, for activations of this type."""
    is_faster = matrix.size >= _FEWEST_WEIGHTS_TO_TRAIN and kernels.can_train_in_bytes(matrix.astype(dtype))
    return Quantized(matrix) if is_faster else matrix


def product(x: Float[Array, "rows m"], matrix: Quantized, bias: Array | None, result: DTypeLike) -> Array:
    """`x @ matrix + bias`."""
    from jaxformer.kernels import int8

    if matrix.panels is None:
        return _differentiable(x, matrix.plain, bias)
    return int8.product(x, matrix.panels, matrix.columns, bias, result, alone=False)


@jax.custom_vjp
def _differentiable(x: Array, matrix: Array, bias: Array | None) -> Array:
    from jaxformer.kernels import int8

    return int8.product(x, *int8.pack(matrix.astype(x.dtype)), bias, x.dtype, alone=True)


def _gradients(operands: tuple, grad: Array) -> tuple:
    """The matrix's gradient sums over tokens, which share no scale, so it stays in bf16 (Wortsman et al. 2023)."""
    from jaxformer.kernels import bf16, int8

    x, matrix, bias = operands
    matrix_grad, bias_grad = bf16.sum_of_outer_products(x, grad)
    x_grad = int8.product(grad, *int8.pack(matrix.astype(x.dtype), transposed=True), None, x.dtype, alone=True)
    return x_grad, matrix_grad, None if bias is None else bias_grad


_differentiable.defvjp(lambda *operands: (_differentiable(*operands), operands), _gradients)


def plain(weights: Weights) -> Float[Array, "m n"]:
    return weights.plain if isinstance(weights, Quantized) else weights
