"""The copy of a model that translates."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxformer import devices
from jaxformer.config import ModelConfig
from jaxformer.model import Transformer
from jaxformer.ops.int8 import quantize


def at_precision(model: ModelConfig, params: PyTree, precision: Any, device: Any) -> tuple[Transformer, PyTree]:
    """In int8 only the products read bytes, and all else is as in bfloat16. An accelerator takes it as auto."""
    if (precision == "int8" and devices.kind() == "cpu") or (precision == "auto" and devices.has_int8_products()):
        return Transformer(model, jnp.bfloat16), jax.device_put(_in_bytes(model, params), device)
    dtype = devices.compute_dtype("auto" if precision == "int8" else precision)
    params = jax.tree.map(lambda x: np.asarray(x, dtype) if x.ndim > 1 else x, params)
    return Transformer(model, dtype), jax.device_put(params, device)


def _in_bytes(model: ModelConfig, params: PyTree) -> PyTree:
    tied_table = "embedding/table" if model.share_embeddings else "decoder/embedding/table"
    output_table = tied_table if model.tie_output else "decoder/output/table"

    def convert(path: tuple, weights: Any) -> Any:
        name = "/".join(part.key for part in path)
        if name == output_table:
            # What all tokens' vectors share shifts every logit alike, and would only use up the bytes' range.
            return quantize(np.asarray(weights) - np.asarray(weights).mean(axis=0), weights)
        return quantize(np.asarray(weights).T, weights) if name.endswith("kernel") else weights

    return jax.tree.map_with_path(convert, params)
