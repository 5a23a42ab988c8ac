"""The linear layer from the decoder's features to logits (section 3.4 of the paper)."""

import flax.linen as nn
from jaxtyping import Array, Float, Int

from jaxformer.config import ModelConfig
from jaxformer.ops.cross_entropy import output_cross_entropy
from jaxformer.ops.int8 import Weights, plain
from jaxformer.ops.products import logits


class OutputLayer(nn.Module):
    config: ModelConfig
    tied_table: Weights | None = None

    def setup(self) -> None:
        vocab, width, table = self.config.target_vocab_size, self.config.width, self.tied_table
        if table is None:
            table = self.param("table", nn.initializers.normal(width**-0.5), (vocab, width))
        self.table, self.scale = table, width**-0.5 if self.config.scale_logits else 1
        self.bias = self.param("bias", nn.initializers.zeros, (vocab,)) if self.config.output_bias else None

    def __call__(self, x: Float[Array, "batch target width"]) -> Float[Array, "batch target vocab"]:
        """Logits, in float32 or better."""
        return logits(x * self.scale, self.table, self.bias)

    def loss(
        self,
        x: Float[Array, "rows target width"],
        labels: Int[Array, "batch target"],
        weights: Float[Array, "batch target"],
        smoothing: float,
        r_drop: float = 0.0,
    ) -> Float[Array, ""]:
        """The weighted sum of those logits' cross-entropies. For R-Drop, `x` holds the batch twice."""
        copies = x.reshape(-1, labels.size, self.config.width) * self.scale
        return output_cross_entropy(
            copies, plain(self.table), self.bias, labels.ravel(), weights.ravel(), smoothing, r_drop
        )
