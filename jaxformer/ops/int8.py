"""Weights rounded to bytes, for decoding on a CPU. `ops.products` takes them wherever it takes a matrix."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxformer import kernels


class Quantized(NamedTuple):
    plain: Any  # first, since Flax checks a parameter's shape on its first array
    panels: Any
    columns: Any


Weights = Float[Array, "m n"] | Quantized


def quantize(weights: Any, *, transposed: bool = False) -> Any:
    """For `x @ weights`, or `x @ weights.T`. A matrix of an odd or tiny size stays as it is."""
    from jaxformer.kernels.int8 import pack

    matrix = np.asarray(weights).T if transposed else np.asarray(weights)
    return Quantized(weights, *pack(matrix)) if kernels.can_quantize(*matrix.shape) else weights


def plain(weights: Weights) -> Float[Array, "m n"]:
    return weights.plain if isinstance(weights, Quantized) else weights
