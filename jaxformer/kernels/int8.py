"""`x @ matrix + bias` from bytes: each column of the matrix and each row of `x` is rounded to a scale of its own.

The sums of integers are exact, so a row's result does not depend on the rows beside it.
"""

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array

from jaxformer.kernels.bridge import Buffer, Buffers, Part, Shape, call
from jaxformer.kernels.lanes import (
    LANES,
    Ints,
    add_byte_products,
    compiled,
    largest,
    load,
    maximum,
    minimum,
    prefetch,
    rounded,
    smallest,
    spread,
    store,
    zeros,
)

# The sums that stay in registers: the usual beam of rows, by a panel of this many vectors.
_ROWS, _VECTORS = 5, LANES // 4
_PANEL, _SUMS = _VECTORS * LANES, _ROWS * _VECTORS


def pack(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Panels of [inputs / 4, columns], with four inputs' bytes in each int32; and each column's scale and sum."""
    inputs, outputs = matrix.shape
    scales = np.maximum(matrix.max(axis=0), -matrix.min(axis=0)) / 127
    whole = np.rint(matrix / np.where(scales > 0, scales, 1)).astype(np.int8)
    # Vectors that would run past the last column end on it instead, and repeat some columns.
    starts = np.minimum(np.arange(0, outputs + -outputs % _PANEL, LANES), outputs - LANES)
    columns = (starts[:, None] + np.arange(LANES)).ravel()
    fours = np.ascontiguousarray(whole.T).view(np.int32)[columns]
    panels = np.ascontiguousarray(fours.reshape(-1, _PANEL, inputs // 4).mT)
    return panels, np.stack([scales, scales * whole.sum(axis=0, dtype=np.int32)], dtype=np.float32)


def linear(x: Array, panels: Array, columns: Array, bias: Array, dtype: DTypeLike) -> Array:
    rows = len(x) + -len(x) % _ROWS
    scratch = Shape((rows, x.shape[1]), jnp.uint8), Shape((rows, 2), jnp.float32)
    return call(_linear, (x, panels, columns, bias), [Shape((len(x), len(bias)), dtype)], scratch)[0]


def _linear(part: Part, inputs: Buffers, results: Buffers, scratch: Buffers) -> None:
    (x, panels, columns, bias), (y,), (x_bytes, x_scales) = inputs, results, scratch
    _to_bytes(x, x_bytes, x_scales)
    for panel in range(len(panels)):
        for row in range(0, len(x), _ROWS):
            sums = zeros(_SUMS, Ints)
            for k in range(panels.shape[1]):
                # Each tile asks for its share of the next panel.
                prefetch(panels, (panel + 1, k, row // _ROWS % _VECTORS * LANES))
                for i in range(_ROWS):
                    for j in range(_VECTORS):
                        factors = spread(x_bytes, (row + i, 4 * k)), load(panels, (panel, k, j * LANES))
                        sums[i * _VECTORS + j] = add_byte_products(sums[i * _VECTORS + j], *factors)
            for i in range(_ROWS):
                if row + i < len(x):
                    step, least = spread(x_scales, (row + i, 0)), spread(x_scales, (row + i, 1))
                    for j in range(_VECTORS):
                        n = min(panel * _PANEL + j * LANES, len(bias) - LANES)
                        rest = least * load(columns, (1, n)) + load(bias, (n,))
                        store(y, (row + i, n), sums[i * _VECTORS + j] * step * load(columns, (0, n)) + rest)


@compiled
def _to_bytes(x: Buffer, x_bytes: Buffer, scales: Buffer) -> None:
    """So that a row is about `step * bytes + least`."""
    for row in range(len(x)):
        low = high = load(x, (row, 0))
        for k in range(LANES, x.shape[1], LANES):
            low, high = minimum(low, load(x, (row, k))), maximum(high, load(x, (row, k)))
        least = smallest(low)
        step = max((largest(high) - least) / 255, 1e-30)
        scales[row, 0], scales[row, 1] = step, least
        for k in range(0, x.shape[1], LANES):
            store(x_bytes, (row, k), rounded((load(x, (row, k)) - least) * (1 / step)))
