"""The small layers that the others are made of."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxformer.config import ModelConfig
from jaxformer.ops.dropout import dropout
from jaxformer.ops.int8 import Weights, plain
from jaxformer.ops.layer_norm import layer_norm
from jaxformer.ops.products import linear


class Linear(nn.Module):
    inputs: int
    outputs: int
    use_bias: bool = True

    def setup(self) -> None:
        self.kernel = self.param("kernel", nn.initializers.xavier_uniform(), (self.inputs, self.outputs))
        self.bias = self.param("bias", nn.initializers.zeros, (self.outputs,)) if self.use_bias else None

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return linear(x, self.kernel, self.bias)


class LayerNorm(nn.Module):
    eps: float

    @nn.compact
    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return layer_norm(x, scale, bias, self.eps)


class Dropout(nn.Module):
    rate: float

    def __call__(self, x: Float[Array, "*shape"], *, train: bool) -> Float[Array, "*shape"]:
        return dropout(x, self.rate, self.make_rng("dropout")) if train and self.rate else x


class Embedding(nn.Module):
    config: ModelConfig
    vocab_size: int
    shared_table: Weights | None = None

    def setup(self) -> None:
        shape, normal = (self.vocab_size, self.config.width), nn.initializers.normal(self.config.width**-0.5)
        self.table = self.param("table", normal, shape) if self.shared_table is None else self.shared_table

    def __call__(self, ids: Int[Array, "batch length"]) -> Float[Array, "batch length width"]:
        vectors = jnp.take(plain(self.table), ids, axis=0)
        # As with PyTorch's `padding_idx`. It matters where the start token is the padding token (Marian).
        vectors = jnp.where((ids == self.config.pad_id)[..., None], jax.lax.stop_gradient(vectors), vectors)
        return vectors * self.config.width**0.5 if self.config.scale_embeddings else vectors
