"""Layer normalisation, forward and backward, each in one visit to a row."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxformer.kernels.bridge import Buffer, Buffers, Part, Shape, call, parts_for, share
from jaxformer.kernels.lanes import LANES, compiled, full, load, store, total


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def layer_norm(eps: float, x: Array, scale: Array, bias: Array) -> Array:
    """As in `ops.layer_norm`, for [rows, width] with a width that is a multiple of 16."""
    return call(_forward, (x, scale, bias, jnp.float32(eps)), [Shape(x.shape, x.dtype)], parts=parts_for(x.size / 2))[0]


def _gradients(eps: float, saved: tuple[Array, Array], grad: Array) -> tuple[Array, ...]:
    x, scale = saved
    parts = parts_for(x.size / 2)
    results = Shape(x.shape, x.dtype), Shape((parts, 2, len(scale)), scale.dtype)
    x_grad, sums = call(_backward, (x, scale, grad, jnp.float32(eps)), results, parts=parts)
    return x_grad, *functools.reduce(jnp.add, sums)


layer_norm.defvjp(lambda eps, x, scale, bias: (layer_norm(eps, x, scale, bias), (x, scale)), _gradients)


def _forward(part: Part, inputs: Buffers, results: Buffers, scratch: Buffers) -> None:
    (x, scale, bias, eps), (y,) = inputs, results
    for row in share(part, len(x), 1):
        mean, gain = _statistics(x, row, eps.item())
        for i in range(0, x.shape[1], LANES):
            store(y, (row, i), (load(x, (row, i)) - mean) * gain * load(scale, (i,)) + load(bias, (i,)))


def _backward(part: Part, inputs: Buffers, results: Buffers, scratch: Buffers) -> None:
    (x, scale, grad, eps), (x_grad, own_sums) = inputs, results
    scale_grad, bias_grad = own_sums[part[0], 0], own_sums[part[0], 1]
    own_sums[part[0]] = 0
    width = x.shape[1]
    for row in share(part, len(x), 1):
        mean, gain = _statistics(x, row, eps.item())
        sums = along_normed = full(0)
        for i in range(0, width, LANES):
            normed, y_grad = (load(x, (row, i)) - mean) * gain, load(grad, (row, i))
            store(scale_grad, (i,), load(scale_grad, (i,)) + y_grad * normed)
            store(bias_grad, (i,), load(bias_grad, (i,)) + y_grad)
            sums += y_grad * load(scale, (i,))
            along_normed += y_grad * load(scale, (i,)) * normed
        shift, slope = total(sums) / width, total(along_normed) / width * gain
        for i in range(0, width, LANES):
            scaled_grad = load(grad, (row, i)) * load(scale, (i,))
            store(x_grad, (row, i), (scaled_grad - shift - (load(x, (row, i)) - mean) * slope) * gain)


@compiled
def _statistics(x: Buffer, row: int, eps: float) -> tuple[float, float]:
    """The row's mean, and one over its standard deviation."""
    sums = squares = full(0)
    for i in range(0, x.shape[1], LANES):
        sums += load(x, (row, i))
    mean = total(sums) / x.shape[1]
    for i in range(0, x.shape[1], LANES):
        centred = load(x, (row, i)) - mean
        squares += centred * centred
    return mean, 1 / math.sqrt(total(squares) / x.shape[1] + eps)
