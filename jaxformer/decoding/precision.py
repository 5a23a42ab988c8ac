"""The copy of a model that translates."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxformer import devices
from jaxformer.config import ModelConfig
from jaxformer.errors import JaxformerError
from jaxformer.model import Transformer
from jaxformer.ops.int8 import quantize


def at_precision(model: ModelConfig, params: PyTree, precision: Any, device: Any) -> tuple[Transformer, PyTree]:
    """In int8, only the products read bytes, and all else is as in bfloat16."""
    if precision == "int8" and devices.kind() != "cpu":
        raise JaxformerError("the precision int8 is for CPUs. On this device, use auto or bfloat16.")
    if precision == "int8" or (precision == "auto" and devices.has_int8_products()):
        return Transformer(model, jnp.bfloat16), jax.device_put(jax.tree.map_with_path(_in_bytes, params), device)
    dtype = devices.compute_dtype(precision)
    params = jax.tree.map(lambda x: np.asarray(x, dtype) if x.ndim > 1 else x, params)
    return Transformer(model, dtype), jax.device_put(params, device)


def _in_bytes(path: tuple, weights: Any) -> Any:
    return quantize(weights, transposed=path[-1].key == "table") if weights.ndim > 1 else weights
