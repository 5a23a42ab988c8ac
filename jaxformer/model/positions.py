"""Sinusoidal positions (section 3.5 of the paper)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxformer.config import ModelConfig
from jaxformer.model.layers import Dropout


def sinusoids(length: int, width: int, layout: str = "interleaved") -> Float[np.ndarray, "length width"]:
    """sin and cos of position / 10000^(2i / width), in float64 so that late positions keep their digits."""
    features = np.arange(width)
    angles = np.arange(length)[:, None] / 10000 ** (2 * (features // 2) / width)
    table = np.where(features % 2 == 0, np.sin(angles), np.cos(angles))
    return table if layout == "interleaved" else np.concatenate([table[:, 0::2], table[:, 1::2]], axis=1)


def positions_in_segments(segments: Int[Array, "batch length"]) -> Int[Array, "batch length"]:
    """Counts from 0 again wherever a new sentence starts."""
    columns = jnp.arange(segments.shape[1])
    starts = segments != jnp.roll(segments, 1, axis=1)
    return columns - jax.lax.cummax(jnp.where(starts, columns, 0), axis=1)


def shifted_right(
    target: Int[Array, "batch length"], segments: Int[Array, "batch length"], start_id: int
) -> Int[Array, "batch length"]:
    """What the decoder reads under teacher forcing: each true sentence, behind a start token."""
    return jnp.where(jnp.diff(segments, axis=1, prepend=0) != 0, start_id, jnp.roll(target, 1, axis=1))


class PositionalEncoding(nn.Module):
    """Adds each token's position to its embedding, then applies dropout."""

    config: ModelConfig

    def setup(self) -> None:
        self.dropout = Dropout(self.config.dropout)

    def __call__(
        self,
        x: Float[Array, "batch length width"],
        positions: Int[Array, "#batch #length"] | None = None,
        *,
        max_length: int | None = None,
        train: bool = False,
    ) -> Float[Array, "batch length width"]:
        """`positions` default to 0, 1, 2, ... and stay below `max_length`, by default the length of a row."""
        if self.config.positions != "none":
            table = jnp.asarray(sinusoids(max_length or x.shape[1], x.shape[2], self.config.positions), x.dtype)
            x += table[: x.shape[1]] if positions is None else table[positions]
        return self.dropout(x, train=train)
