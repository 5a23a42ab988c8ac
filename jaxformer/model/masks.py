"""Who may attend to whom. In a mask, True means visible.

A row can hold several sentences. Its *segments* number them from 1, and mark padding with 0.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int


def padding_segments(ids: Int[Array, "batch length"], pad_id: int) -> Int[Array, "batch length"]:
    """The segments of rows that hold one sentence each."""
    return (ids != pad_id).astype(jnp.int32)


def segment_mask(
    query_segments: Int[Array, "batch query"], key_segments: Int[Array, "batch key"]
) -> Bool[Array, "batch query key"]:
    """A token sees its own sentence, and nothing sees padding. Padding itself sees the first, to no effect."""
    queries, keys = query_segments[:, :, None], key_segments[:, None, :]
    return keys == jnp.maximum(queries, 1)


def causal_mask(length: int) -> Bool[Array, "1 length length"]:
    """A token sees itself and those before it."""
    return jnp.tri(length, dtype=bool)[None]
