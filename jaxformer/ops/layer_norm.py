"""Layer normalisation, with a backward pass that stores nothing wider than its input."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxformer import kernels
from jaxformer.ops.products import sum_rows


def layer_norm(
    x: Float[Array, "*batch width"], scale: Float[Array, " width"], bias: Float[Array, " width"], eps: float
) -> Float[Array, "*batch width"]:
    """`(x - mean) / sqrt(variance + eps) * scale + bias`, computed in float32 and returned in the type of `x`."""
    rows = x.reshape(-1, x.shape[-1])
    if kernels.can_run(x):
        from jaxformer.kernels import layer_norm as kernel

        return kernel.layer_norm(eps, rows, scale, bias).reshape(x.shape)
    return _layer_norm(eps, rows, scale, bias).reshape(x.shape)


def _forward(eps: float, x: Array, scale: Array, bias: Array) -> tuple[Array, tuple]:
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    mean = wide.mean(axis=1, keepdims=True)
    gain = jax.lax.rsqrt(jnp.square(wide - mean).mean(axis=1, keepdims=True) + eps)
    return ((wide - mean) * gain * scale + bias).astype(x.dtype), (x, mean, gain, scale)


def _backward(eps: float, saved: tuple, grad: Array) -> tuple[Array, Array, Array]:
    # The barriers make XLA normalise again in each pass, rather than keep a float32 copy between them.
    x, mean, gain, scale, grad = jax.lax.optimization_barrier((*saved, grad))
    normed, scaled_grad = (x - mean) * gain, grad * scale
    along_normed = (scaled_grad * normed).mean(axis=1, keepdims=True)
    x_grad = gain * (scaled_grad - scaled_grad.mean(axis=1, keepdims=True) - normed * along_normed)

    x, mean, gain, grad = jax.lax.optimization_barrier((x, mean, gain, grad))
    return x_grad.astype(x.dtype), sum_rows(grad * ((x - mean) * gain), scale.dtype), sum_rows(grad, scale.dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _layer_norm(eps: float, x: Array, scale: Array, bias: Array) -> Array:
    return _forward(eps, x, scale, bias)[0]


_layer_norm.defvjp(_forward, _backward)
