"""The decoder: the right half of the paper's figure 1."""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jaxformer.config import ModelConfig
from jaxformer.model.add_norm import AddNorm
from jaxformer.model.attention import KeyValues, MultiHeadAttention
from jaxformer.model.feed_forward import PositionWiseFFN
from jaxformer.model.layers import Embedding, LayerNorm
from jaxformer.model.masks import causal_mask, segment_mask
from jaxformer.model.output import OutputLayer
from jaxformer.model.positions import PositionalEncoding, positions_in_segments
from jaxformer.ops.int8 import Weights
from jaxformer.ops.slot_attention import Slots, empty_like


class DecoderCache(NamedTuple):
    """What decoding keeps between steps: for each block, tables of keys and values that all hypotheses share."""

    past: tuple[KeyValues, ...]
    memory: tuple[KeyValues, ...]

    @classmethod
    def empty(cls, memory: tuple[KeyValues, ...], slots: int) -> "DecoderCache":
        """With room for this many tokens, of all hypotheses together."""
        return cls(jax.tree.map(partial(empty_like, slots=slots), memory), memory)


class DecoderBlock(nn.Module):
    """Causal self-attention, attention to the source, then a feed-forward network, each inside an AddNorm."""

    config: ModelConfig

    def setup(self) -> None:
        self.attention = MultiHeadAttention(self.config)
        self.attention_norm = AddNorm(self.config)
        self.cross_attention = MultiHeadAttention(self.config)
        self.cross_attention_norm = AddNorm(self.config)
        self.ffn = PositionWiseFFN(self.config)
        self.ffn_norm = AddNorm(self.config)

    def __call__(
        self,
        x: Float[Array, "batch target width"],
        mask: Bool[Array, "#batch target target"],
        memory: Float[Array, "batch source width"],
        memory_mask: Bool[Array, "#batch #target source"],
        *,
        train: bool = False,
    ) -> Float[Array, "batch target width"]:
        attended = self.attention(self.attention_norm.before(x), mask, train=train)
        x = self.attention_norm(x, attended, train=train)
        remembered = self.cross_attention.remember(memory)
        attended = self.cross_attention(self.cross_attention_norm.before(x), memory_mask, remembered, train=train)
        x = self.cross_attention_norm(x, attended, train=train)
        return self.ffn_norm(x, self.ffn(self.ffn_norm.before(x), train=train), train=train)

    def step(
        self, x: Array, past: KeyValues, own: Slots, free_slot: Array, memory: KeyValues, source: Slots
    ) -> tuple[Array, KeyValues]:
        """The same for one new token to a row. Their keys and values join `past`, from `free_slot` on."""
        new = self.attention_norm.before(x)
        write = partial(jax.lax.dynamic_update_slice_in_dim, start_index=free_slot, axis=0)
        past = jax.tree.map(write, past, self.attention.as_table(new))
        x = self.attention_norm(x, self.attention.look_up(new, past, own))
        attended = self.cross_attention.look_up(self.cross_attention_norm.before(x), memory, source)
        x = self.cross_attention_norm(x, attended)
        return self.ffn_norm(x, self.ffn(self.ffn_norm.before(x))), past


class TransformerDecoder(nn.Module):
    """From the target so far, and the encoder's output (the memory), to logits for each next token."""

    config: ModelConfig
    dtype: DTypeLike = jnp.float32
    shared_table: Weights | None = None

    def setup(self) -> None:
        self.embedding = Embedding(self.config, self.config.target_vocab_size, self.shared_table)
        self.positional_encoding = PositionalEncoding(self.config)
        self.blocks = [DecoderBlock(self.config) for _ in range(self.config.decoder_layers)]
        self.norm = LayerNorm(self.config.norm_eps)
        self.output = OutputLayer(self.config, self.embedding.table if self.config.tie_output else None)

    def __call__(
        self,
        ids: Int[Array, "batch target"],
        memory: Float[Array, "batch source width"],
        memory_segments: Int[Array, "batch source"] | None = None,
        segments: Int[Array, "batch target"] | None = None,
        *,
        train: bool = False,
    ) -> Float[Array, "batch target vocab"]:
        return self.output(self.features(ids, memory, memory_segments, segments, train=train))

    def features(
        self, ids: Array, memory: Array, memory_segments: Array | None, segments: Array | None, *, train: bool
    ) -> Float[Array, "batch target width"]:
        """What the output layer reads. Without segments a row is one sentence, with any padding at its end."""
        if segments is None:
            positions, segments = None, jnp.ones_like(ids)
        else:
            positions = positions_in_segments(segments)
        if memory_segments is None:
            memory_segments = jnp.ones(memory.shape[:2], jnp.int32)
        mask = segment_mask(segments, segments) & causal_mask(ids.shape[1])
        memory_mask = segment_mask(segments, memory_segments)

        x = self._enter(self.positional_encoding(self.embedding(ids), positions, train=train))
        for block in self.blocks:
            x = block(x, mask, memory, memory_mask, train=train)
        return self._leave(x)

    def remember(self, memory: Float[Array, "batch source width"]) -> tuple[KeyValues, ...]:
        """For each block, the keys and values of the source, which stay the same while a translation is written."""
        return tuple(block.cross_attention.as_table(memory) for block in self.blocks)

    def step(
        self, ids: Int[Array, " rows"], position: Int[Array, ""], own: Slots, source: Slots, cache: DecoderCache
    ) -> tuple[Float[Array, "rows vocab"], DecoderCache]:
        """Logits after one more token of each hypothesis.

        The cache is never reordered: `own` says where a hypothesis's tokens are in it, and `source` where its
        sentence is. The new tokens go to consecutive slots, from the one that `own` gives for the first row.
        """
        embedded, length = self.embedding(ids[:, None]), own.indices.shape[1]
        x = self._enter(self.positional_encoding(embedded, position[None, None], max_length=length))
        pasts = []
        for block, past, memory in zip(self.blocks, cache.past, cache.memory, strict=True):
            x, past = block.step(x, past, own, own.indices[0, position], memory, source)
            pasts.append(past)
        return self.output(self._leave(x))[:, 0], cache._replace(past=tuple(pasts))

    def _enter(self, x: Array) -> Array:
        x = x.astype(self.dtype)
        return self.norm(x) if self.config.stack_norm_place == "input" else x

    def _leave(self, x: Array) -> Array:
        return self.norm(x) if self.config.stack_norm_place == "output" else x
