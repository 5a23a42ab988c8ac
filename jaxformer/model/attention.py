"""Multi-head attention (section 3.2 of the paper)."""

from typing import NamedTuple

import flax.linen as nn
import jax
from jaxtyping import Array, Bool, Float

from jaxformer.config import ModelConfig
from jaxformer.model.layers import Dropout, Linear
from jaxformer.ops.attention import attention, attention_weights, weighted_values
from jaxformer.ops.slot_attention import Slots, as_slots, attention_to_slots


class KeyValues(NamedTuple):
    keys: Array  # batch, heads, length, key size; in a table: slots, heads, key size
    values: Array  # the same, with the value size


class MultiHeadAttention(nn.Module):
    """Applied with `mutable=["intermediates"]`, it also returns its attention weights there."""

    config: ModelConfig

    def setup(self) -> None:
        width, heads, bias = self.config.width, self.config.heads, self.config.attention_bias
        key_size, value_size = self.config.head_sizes
        self.query = Linear(width, heads * key_size, bias)
        self.key = Linear(width, heads * key_size, bias)
        self.value = Linear(width, heads * value_size, bias)
        self.output = Linear(heads * value_size, width, bias)
        self.dropout = Dropout(self.config.attention_dropout)

    def __call__(
        self,
        x: Float[Array, "batch query width"],
        mask: Bool[Array, "#batch #query key"],
        memory: KeyValues | None = None,
        *,
        train: bool = False,
    ) -> Float[Array, "batch query width"]:
        """`x` attends to itself, or to a `memory` made by `remember`."""
        queries, (keys, values) = self._split_heads(self.query(x)), memory or self.remember(x)
        if (train and self.config.attention_dropout) or self.is_mutable_collection("intermediates"):
            weights = attention_weights(queries, keys, mask)
            self.sow("intermediates", "weights", weights)
            return self._join_heads(weighted_values(self.dropout(weights, train=train), values))
        return self._join_heads(attention(queries, keys, values, mask))

    def remember(self, x: Float[Array, "batch key width"]) -> KeyValues:
        return KeyValues(self._split_heads(self.key(x)), self._split_heads(self.value(x)))

    def as_table(self, x: Float[Array, "batch length width"]) -> KeyValues:
        """For decoding: keys and values with a slot for each token, counted along all rows."""

        return jax.tree.map(as_slots, self.remember(x))

    def look_up(self, x: Float[Array, "rows 1 width"], table: KeyValues, slots: Slots) -> Float[Array, "rows 1 width"]:
        """Each row's one token attends to its own `slots` of such a table."""
        queries = self._split_heads(self.query(x))[:, :, 0]
        return self._join_heads(attention_to_slots(queries, *table, slots)[:, :, None])

    def _split_heads(self, x: Array) -> Array:
        return x.reshape(*x.shape[:2], self.config.heads, -1).swapaxes(1, 2)

    def _join_heads(self, x: Array) -> Array:
        return self.output(x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1))
