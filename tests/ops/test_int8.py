import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxformer import devices
from jaxformer.ops.int8 import Quantized, quantize
from jaxformer.ops.products import linear, logits


@pytest.fixture(autouse=True)
def _on_a_cpu():
    if devices.kind() != "cpu":
        pytest.skip("int8 is for CPUs")


@pytest.mark.parametrize(("rows", "width", "vocab"), [(1, 16, 16), (5, 48, 64), (23, 192, 1001)])
def test_it_equals_the_product_of_the_rounded_sides(rows, width, vocab):
    rng = np.random.default_rng(0)
    x = rng.normal(1, 2, (rows, width)).astype(jnp.bfloat16)
    table, bias = rng.normal(size=(vocab, width)).astype(np.float32), rng.normal(size=vocab).astype(np.float32)
    table[3] = 0
    # Rows that span 255 steps of a power of two leave no doubt about how they round.
    x = np.clip(x, -7, 8.9375).astype(jnp.bfloat16)
    x[:, :2] = -7, 8.9375
    found = jax.jit(logits)(x, quantize(table, transposed=True), bias)

    scales = np.maximum(np.abs(table).max(axis=1, keepdims=True) / 127, 1e-30)
    rounded_x = np.rint((x.astype(np.float32) + 7) * 16).astype(float) / 16 - 7
    np.testing.assert_allclose(found, rounded_x @ (np.rint(table / scales) * scales).T + bias, atol=1e-3)


def test_a_row_is_near_the_plain_product_whatever_its_neighbours():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(12, 64)).astype(jnp.bfloat16), rng.normal(size=(64, 48)).astype(np.float32) / 8
    x[0], x[1], x[2] = 0, 3, x[2] * 1000
    multiply = jax.jit(lambda x: linear(x, quantize(kernel), None))
    found, expected = np.asarray(multiply(x), float), x.astype(float) @ kernel
    assert (np.abs(found - expected).max(axis=1) <= 0.03 * np.abs(x.astype(float)).max(axis=1)).all()
    np.testing.assert_array_equal(np.asarray(multiply(x[7:8]), float), found[7:8])


@pytest.mark.parametrize("shape", [(24, 32), (32, 8)])
def test_odd_sizes_stay_plain(shape):
    assert not isinstance(quantize(np.ones(shape, np.float32)), Quantized)
