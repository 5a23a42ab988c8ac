"""Attention for decoding: one query to a row, each to slots of its own in tables of keys and values that all share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from jaxformer import devices, kernels
from jaxformer.ops.attention import attention

_KERNEL_TYPES = "float32", "uint16"


class Slots(NamedTuple):
    """Each row sees the first `counts` of its `indices`, and at least one."""

    indices: Array  # rows, most
    counts: Array  # rows, or 1 for all


def as_slots(x: Float[Array, "batch heads length size"]) -> Shaped[Array, "slots heads size"]:
    """On a CPU, bf16 is held as its bits. XLA would otherwise widen the whole table at each write."""
    table = x.swapaxes(1, 2).reshape(-1, *x.shape[1::2])
    return table.view(jnp.uint16) if devices.kind() == "cpu" and x.dtype == jnp.bfloat16 else table


def empty_like(table: Shaped[Array, "n heads size"], slots: int) -> Shaped[Array, "slots heads size"]:
    if kernels.can_run(table, dtypes=_KERNEL_TYPES):
        from jaxformer.kernels import slot_attention as kernel

        return kernel.empty_like(table, slots)
    return jax.lax.empty((slots, *table.shape[1:]), table.dtype)


def attention_to_slots(
    queries: Float[Array, "rows heads size"],
    keys: Shaped[Array, "slots heads size"],
    values: Shaped[Array, "slots heads value_size"],
    slots: Slots,
) -> Float[Array, "rows heads value_size"]:
    if kernels.can_run(keys, values, dtypes=_KERNEL_TYPES):
        from jaxformer.kernels import slot_attention as kernel

        return kernel.attention_to_slots(queries, keys, values, *(x.astype(jnp.int32) for x in slots))
    # A slot that a row does not see may hold anything, even NaN, so its first stands in for it.
    visible = jnp.arange(slots.indices.shape[1]) < slots.counts[:, None]
    indices = jnp.where(visible, slots.indices, slots.indices[:, :1])
    own_keys, own_values = (_take(table, indices).view(queries.dtype).swapaxes(1, 2) for table in (keys, values))
    return attention(queries[:, :, None], own_keys, own_values, visible[:, None])[:, :, 0]


def _take(table: Array, indices: Array) -> Array:
    return table.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
