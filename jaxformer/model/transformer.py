"""The encoder and the decoder together."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, Int, PyTree

from jaxformer.config import ModelConfig
from jaxformer.model.decoder import TransformerDecoder
from jaxformer.model.encoder import TransformerEncoder
from jaxformer.model.layers import Embedding
from jaxformer.model.masks import padding_segments
from jaxformer.ops.random import fast_key


class Transformer(nn.Module):
    config: ModelConfig
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        table = None
        if self.config.share_embeddings:
            self.embedding = Embedding(self.config, self.config.target_vocab_size)
            table = self.embedding.table
        self.encoder = TransformerEncoder(self.config, self.dtype, table)
        self.decoder = TransformerDecoder(self.config, self.dtype, table)

    def __call__(
        self,
        source_ids: Int[ArrayLike, "batch source"],
        decoder_input_ids: Int[ArrayLike, "batch target"],
        source_segments: Int[Array, "batch source"] | None = None,
        target_segments: Int[Array, "batch target"] | None = None,
        *,
        train: bool = False,
    ) -> Float[Array, "batch target vocab"]:
        """Logits for the token after each decoder input. Give segments only for packed rows (see `masks`)."""
        source, target = jnp.asarray(source_ids), jnp.asarray(decoder_input_ids)
        memory = self.encoder(source, source_segments, train=train)
        if source_segments is None:
            source_segments = padding_segments(source, self.config.pad_id)
        return self.decoder(target, memory, source_segments, target_segments, train=train)


@functools.partial(jax.jit, static_argnums=0)
def init_params(config: ModelConfig, seed: ArrayLike = 0) -> PyTree:
    """Fresh float32 weights."""
    ids = jnp.zeros((1, 1), jnp.int32)
    return Transformer(config).init(fast_key(seed), ids, ids)["params"]


@functools.cache
def param_shapes(config: ModelConfig) -> PyTree:
    """The weights' tree, with a shape and type for each, without computing any."""
    # A stack's blocks are alike, and tracing them all would slow every start.
    shapes = init_params.eval_shape(config.replace(encoder_layers=1, decoder_layers=1), 0)
    for stack, layers in ("encoder", config.encoder_layers), ("decoder", config.decoder_layers):
        shapes[stack] |= {f"blocks_{n}": shapes[stack]["blocks_0"] for n in range(layers)}
    return jax.tree.map(lambda shape: shape, shapes)  # a copy, in key order
