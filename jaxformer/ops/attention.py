"""Scaled dot-product attention: softmax(QKᵀ / √d) V."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxformer import devices, kernels
from jaxformer.ops.products import matmul

_SHORTEST_FUSED_ROW = 64


def attention_weights(
    queries: Float[Array, "batch heads query size"],
    keys: Float[Array, "batch heads key size"],
    mask: Bool[Array, "#batch #query key"],
) -> Float[Array, "batch heads query key"]:
    """In float32 or better. A query that may see no key gets zeros."""
    odds = _odds(queries, keys, mask)
    return jnp.where(mask[:, None], odds / odds.sum(axis=-1, keepdims=True), 0)


def weighted_values(
    weights: Float[Array, "batch heads query key"], values: Float[Array, "batch heads key size"]
) -> Float[Array, "batch heads query size"]:
    operand = _operand(values)
    return matmul(weights.astype(operand.dtype), operand, values.dtype)


def attention(
    queries: Float[Array, "batch heads query size"],
    keys: Float[Array, "batch heads key size"],
    values: Float[Array, "batch heads key value_size"],
    mask: Bool[Array, "#batch #query key"],
) -> Float[Array, "batch heads query value_size"]:
    """Both steps above, in one kernel where there is one. A query that sees no key gets something finite."""
    if kernels.can_run(queries, keys, values):
        from jaxformer.kernels import attention as kernel

        return kernel.attention(queries.swapaxes(1, 2), keys.swapaxes(1, 2), values.swapaxes(1, 2), mask).swapaxes(1, 2)
    if not _cudnn_supports(queries, keys, values):
        # Dividing after the product saves passes over the weights, forward and backward.
        odds = _odds(queries, keys, mask)
        return (weighted_values(odds, _operand(values)) / odds.sum(axis=-1, keepdims=True)).astype(queries.dtype)
    mask = jnp.broadcast_to(mask, (queries.shape[0], queries.shape[2], keys.shape[2]))
    queries, keys, values = (x.swapaxes(1, 2) for x in (queries, keys, values))
    attended = jax.nn.dot_product_attention(queries, keys, values, mask=mask[:, None], implementation="cudnn")
    return attended.swapaxes(1, 2)


def _odds(queries: Array, keys: Array, mask: Array) -> Array:
    """The softmax's numerators."""
    wide = jnp.promote_types(queries.dtype, jnp.float32)
    scores = matmul(_operand(queries), _operand(keys).mT, wide)
    scores = jnp.where(mask[:, None], scores * queries.shape[-1] ** -0.5, jnp.finfo(wide).min)
    return jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))


def _cudnn_supports(queries: Array, keys: Array, values: Array) -> bool:
    size, lengths = queries.shape[-1], (queries.shape[2], keys.shape[2])
    return (
        devices.is_ampere_or_later()
        and queries.dtype == jnp.bfloat16
        and size == values.shape[-1]
        and size % 8 == 0
        and size <= 128
        and all(length >= _SHORTEST_FUSED_ROW and length % 8 == 0 for length in lengths)
    )


def _operand(x: Array) -> Array:
    """What attention's products read. On a CPU these small batched ones are faster in float32."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32)) if devices.kind() == "cpu" else x
