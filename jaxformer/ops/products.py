"""Matrix products that run at the precision of their activations and accumulate in float32."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxformer import devices, kernels
from jaxformer.ops import int8
from jaxformer.ops.int8 import Quantized, Weights


def einsum(subscripts: str, left: Array, right: Array, result: DTypeLike) -> Array:
    if devices.kind() != "cpu":
        return jnp.einsum(subscripts, left, right, preferred_element_type=result)
    # XLA's fast bf16 kernels for CPU all write float32. Where there are none, it refuses some such products.
    wide = jnp.promote_types(result, jnp.float32)
    if not devices.has_bf16_products():
        left, right = left.astype(wide), right.astype(wide)
    return jnp.einsum(subscripts, left, right, preferred_element_type=wide).astype(result)


def sum_of_outer_products(
    left: Float[Array, "*batch rows m"], right: Float[Array, "*batch rows n"], result: DTypeLike
) -> Float[Array, "*batch m n"]:
    """`left.mT @ right`, the form of every weight gradient."""
    if devices.kind() != "cpu":
        return einsum("...rm,...rn->...mn", left, right, result)
    if left.ndim == 2 and kernels.can_run(right) and kernels.can_multiply(left, left.shape[1], right.shape[1]):
        from jaxformer.kernels import bf16

        return bf16.sum_of_outer_products(left, right)[0].astype(result)
    # XLA's CPU kernels take no transposed left side, so transpose the smaller side first.
    if left.shape[-1] > right.shape[-1]:
        return sum_of_outer_products(right, left, result).mT
    return jax.lax.optimization_barrier(einsum("...mr,...rn->...mn", row_major(left.mT), right, result))


def multiplier(matrix: Array, dtype: DTypeLike, *, transposed: bool = False) -> Callable[[Array, DTypeLike], Array]:
    """`times(x, result)` gives `x @ matrix`, or `x @ matrix.T`, for many `x` of this type. It has no gradient."""
    matrix = matrix.astype(dtype)
    if not kernels.can_multiply(matrix, *matrix.shape):
        return lambda x, result: einsum("mk,nk->mn" if transposed else "mk,kn->mn", x, matrix, result)
    from jaxformer.kernels import bf16

    panels = bf16.pack(matrix, transposed=transposed)
    return lambda x, result: bf16.product(x, panels, None, result)


def row_major(x: Array) -> Array:
    """`x`, in a form that XLA cannot see as a transposition. On a CPU it would widen a product with one to float32."""
    return jax.lax.optimization_barrier(x.ravel()).reshape(x.shape)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(left: Array, right: Array, result: DTypeLike) -> Array:
    """`left @ right` in the type of `left`, with gradients at that precision too."""
    return einsum("...mk,...kn->...mn", left, right.astype(left.dtype), result)


def _matmul_backward(result: DTypeLike, operands: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # Autodiff would widen these products to float32, or round a float32 weight's gradient to bf16.
    left, right = operands
    grad = grad.astype(left.dtype)
    left_grad = einsum("...mn,...kn->...mk", grad, right.astype(left.dtype), left.dtype)
    return left_grad, sum_of_outer_products(left, grad, right.dtype)


matmul.defvjp(lambda left, right, result: (matmul(left, right, result), (left, right)), _matmul_backward)


def linear(
    x: Float[Array, "*batch inputs"],
    kernel: Weights,
    bias: Float[Array, " outputs"] | None,
) -> Float[Array, "*batch outputs"]:
    """`x @ kernel + bias` in the type of `x`."""
    if isinstance(kernel, Quantized):
        return _from_bytes(x, kernel, bias, x.dtype)
    if kernels.can_multiply(x, *kernel.shape):
        from jaxformer.kernels import bf16

        return bf16.linear(x.reshape(-1, x.shape[-1]), kernel, bias).reshape(*x.shape[:-1], -1)
    y = matmul(x.reshape(-1, x.shape[-1]), kernel, x.dtype)
    return (y if bias is None else _add_bias(y, bias)).reshape(*x.shape[:-1], -1)


def logits(
    x: Float[Array, "*batch width"], table: Weights, bias: Float[Array, " vocab"] | None
) -> Float[Array, "*batch vocab"]:
    """`x @ table.T + bias`, in float32 or better."""
    wide = jnp.promote_types(x.dtype, jnp.float32)
    if isinstance(table, Quantized):
        return _from_bytes(x, table, bias, wide)
    y = einsum("tw,vw->tv", x.reshape(-1, x.shape[-1]), table.astype(x.dtype), wide).reshape(*x.shape[:-1], -1)
    return y if bias is None else y + bias


def _from_bytes(x: Array, matrix: Quantized, bias: Array | None, result: DTypeLike) -> Array:
    return int8.product(x.reshape(-1, x.shape[-1]), matrix, bias, result).reshape(*x.shape[:-1], -1)


def sum_rows(x: Float[Array, "rows n"], result: DTypeLike) -> Float[Array, " n"]:
    """`x.sum(axis=0)`, the form of every bias gradient."""
    if devices.kind() == "cpu":
        # XLA's reduction down the columns is ten times slower there than this product.
        return einsum("mr,rn->mn", jax.lax.optimization_barrier(jnp.ones((2, len(x)), x.dtype)), x, result)[0]
    # In one stage, XLA gives a few thousand narrow rows to a handful of a GPU's cores.
    partial_sums = x.reshape(math.gcd(len(x), 128), -1, x.shape[1]).sum(axis=1, dtype=result)
    return jax.lax.optimization_barrier(partial_sums).sum(axis=0)


@jax.custom_vjp
def _add_bias(x: Array, bias: Array) -> Array:
    return x + bias.astype(x.dtype)


_add_bias.defvjp(lambda x, bias: (_add_bias(x, bias), bias), lambda bias, grad: (grad, sum_rows(grad, bias.dtype)))
