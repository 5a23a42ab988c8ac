"""The log-probability of given translations."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from jaxformer.model import Transformer
from jaxformer.model.positions import shifted_right


@functools.partial(jax.jit, static_argnames="module")
def log_probs(
    module: Transformer,
    params: PyTree,
    source: Int[Array, "batch source"],
    source_segments: Int[Array, "batch source"],
    target: Int[Array, "batch target"],
    target_segments: Int[Array, "batch target"],
) -> Float[Array, " batch"]:
    """Of each row's target, in one teacher-forced pass."""
    decoder_input = shifted_right(target, target_segments, module.config.bos_id)
    logits = jnp.asarray(module.apply({"params": params}, source, decoder_input, source_segments))
    chosen = jnp.take_along_axis(logits, target[..., None], axis=-1)[..., 0] - jax.nn.logsumexp(logits, axis=-1)
    return jnp.sum(chosen, axis=1, where=target_segments != 0)
