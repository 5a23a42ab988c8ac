"""The encoder: the left half of the paper's figure 1."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jaxformer.config import ModelConfig
from jaxformer.model.add_norm import AddNorm
from jaxformer.model.attention import MultiHeadAttention
from jaxformer.model.feed_forward import PositionWiseFFN
from jaxformer.model.layers import Embedding, LayerNorm
from jaxformer.model.masks import padding_segments, segment_mask
from jaxformer.model.positions import PositionalEncoding, positions_in_segments
from jaxformer.ops.int8 import Weights


class EncoderBlock(nn.Module):
    """Self-attention, then a position-wise feed-forward network, each inside an AddNorm."""

    config: ModelConfig

    def setup(self) -> None:
        self.attention = MultiHeadAttention(self.config)
        self.attention_norm = AddNorm(self.config)
        self.ffn = PositionWiseFFN(self.config)
        self.ffn_norm = AddNorm(self.config)

    def __call__(
        self,
        x: Float[Array, "batch source width"],
        mask: Bool[Array, "#batch #source source"],
        *,
        train: bool = False,
    ) -> Float[Array, "batch source width"]:
        attended = self.attention(self.attention_norm.before(x), mask, train=train)
        x = self.attention_norm(x, attended, train=train)
        return self.ffn_norm(x, self.ffn(self.ffn_norm.before(x), train=train), train=train)


class TransformerEncoder(nn.Module):
    """From source ids to one vector for each of them."""

    config: ModelConfig
    dtype: DTypeLike = jnp.float32
    shared_table: Weights | None = None

    def setup(self) -> None:
        self.embedding = Embedding(self.config, self.config.source_vocab_size, self.shared_table)
        self.positional_encoding = PositionalEncoding(self.config)
        self.blocks = [EncoderBlock(self.config) for _ in range(self.config.encoder_layers)]
        self.norm = LayerNorm(self.config.norm_eps)

    def __call__(
        self,
        ids: Int[Array, "batch source"],
        segments: Int[Array, "batch source"] | None = None,
        *,
        train: bool = False,
    ) -> Float[Array, "batch source width"]:
        if segments is None:
            positions, segments = None, padding_segments(ids, self.config.pad_id)
        else:
            positions = positions_in_segments(segments)
        mask = segment_mask(segments, segments)

        x = self.positional_encoding(self.embedding(ids), positions, train=train).astype(self.dtype)
        if self.config.stack_norm_place == "input":
            x = self.norm(x)
        for block in self.blocks:
            x = block(x, mask, train=train)
        return self.norm(x) if self.config.stack_norm_place == "output" else x
