"""The Transformer's step function, and the compiled search over it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PyTree

from jaxformer import devices
from jaxformer.decoding.batching import PackedSources
from jaxformer.decoding.beam import beam_search
from jaxformer.decoding.lattice import Lattice
from jaxformer.decoding.rules import SearchRules
from jaxformer.model import DecoderCache, Transformer
from jaxformer.ops.random import fast_key
from jaxformer.ops.slot_attention import Slots


class Room(NamedTuple):
    """The sizes that a search is compiled for."""

    length: int  # of the longest translation
    tokens: int  # of all the sentences' translations together
    rows: int  # hypotheses that the decoder takes at a time
    source_rows: int  # that the encoder takes at a time


@functools.cache
def compiled_search() -> Callable[..., Lattice]:
    options = devices.decoding_compiler_options()
    return jax.jit(search, static_argnames=("module", "room", "rules"), compiler_options=options)


def search(
    module: Transformer,
    params: PyTree,
    sources: PackedSources,
    limits: Int[Array, " batch"],
    room: Room,
    rules: SearchRules,
    seeds: Int[Array, " batch"] | None = None,
) -> Lattice:
    apply = functools.partial(module.apply, {"params": params})

    @jax.jit
    def remember(ids: Array, segments: Array) -> PyTree:
        return apply(method=lambda model: model.decoder.remember(model.encoder(ids, segments)))

    def step(tokens: Array, position: Array, sentences: Array, slots: Array, cache: DecoderCache) -> tuple:
        own_source = sources.starts[sentences, None] + jnp.arange(sources.ids.shape[1])
        places = Slots(slots, position[None] + 1), Slots(own_source, sources.lengths[sentences])
        return apply(method=lambda model: model.decoder.step(tokens, position, *places, cache))

    keys = None if seeds is None else jax.vmap(fast_key)(seeds)
    memory = _for_rows_in_use(remember, sources, room.source_rows)
    cache = DecoderCache.empty(memory, room.rows + rules.beam * room.tokens)
    return beam_search(step, cache, limits, room.length, room.rows, rules, keys)


def _for_rows_in_use(remember: Any, sources: PackedSources, rows: int) -> PyTree:
    """The jitted `remember(ids, segments)`, a few rows at a time, up to the last sentence."""
    if rows >= len(sources.ids):
        return remember(sources.ids, sources.segments)
    length = sources.ids.shape[1]

    def add_rows(turn: Array, tables: PyTree) -> PyTree:
        start = jnp.minimum(turn * rows, len(sources.ids) - rows)
        new = remember(*(jax.lax.dynamic_slice_in_dim(x, start, rows) for x in sources[:2]))
        return jax.tree.map(lambda x, y: jax.lax.dynamic_update_slice_in_dim(x, y, start * length, 0), tables, new)

    shapes = remember.eval_shape(sources.ids[:rows], sources.segments[:rows])
    empty = jax.tree.map(lambda x: jax.lax.empty((sources.ids.size, *x.shape[1:]), x.dtype), shapes)
    return jax.lax.fori_loop(0, sources.starts.max() // (rows * length) + 1, add_rows, empty)
