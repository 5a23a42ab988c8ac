"""What a search asks of each row of logits, while the row is in the cache."""

import math

import jax.numpy as jnp
from jaxtyping import Array

from jaxformer.kernels.bridge import Buffer, Buffers, Part, Shape, call
from jaxformer.kernels.lanes import (
    LANES,
    any_at_least,
    below,
    compiled,
    exp,
    full,
    largest,
    load,
    maximum,
    store,
    total,
)


def likeliest(logits: Array, forbidden: Array, k: int) -> list[Array]:
    """As in `ops.top_k`."""
    rows, vocab = logits.shape
    results = Shape((rows, k), jnp.float32), Shape((rows, k), jnp.int32), Shape((rows, 1), jnp.float32)
    return call(_likeliest, (logits, forbidden), results, [Shape((vocab + LANES,), jnp.float32)])


def _likeliest(part: Part, inputs: Buffers, results: Buffers, scratch: Buffers) -> None:
    (logits, forbidden), (best, tokens, log_totals), (own,) = inputs, results, scratch
    vocab, k = logits.shape[1], best.shape[1]
    best.fill(-math.inf)
    tokens.fill(0)
    for row in range(len(logits)):
        store(own, (vocab,), full(-math.inf))
        log_totals[row, 0] = _copy_and_log_total(logits[row], own)
        for token in forbidden[row]:
            own[min(token, vocab)] = -math.inf

        # Each lane's largest is some token's, so the k-th of those is a floor that only a few tokens reach.
        peaks = _peaks(own, vocab)
        for _ in range(k - 1):
            peaks = below(peaks, largest(peaks))
        floor = largest(peaks)
        for start in range(0, vocab, LANES):
            if any_at_least(load(own, (start,)), floor):
                for token in range(start, start + LANES):
                    if own[token] >= floor and own[token] > best[row, k - 1]:
                        _insert(best[row], tokens[row], own[token], token)


@compiled
def _copy_and_log_total(logits: Buffer, own: Buffer) -> float:
    whole = len(logits) - len(logits) % LANES
    for start in range(0, whole, LANES):
        store(own, (start,), load(logits, (start,)))
    for token in range(whole, len(logits)):
        own[token] = logits[token]
    peak, totals = largest(_peaks(own, len(logits))), full(0)
    for start in range(0, len(logits), LANES):
        totals += exp(load(own, (start,)) - peak)
    return peak + math.log(total(totals))


@compiled
def _peaks(own: Buffer, vocab: int) -> object:
    peaks = full(-math.inf)
    for start in range(0, vocab, LANES):
        peaks = maximum(peaks, load(own, (start,)))
    return peaks


@compiled
def _insert(best: Buffer, tokens: Buffer, logit: float, token: int) -> None:
    rank = len(best) - 1
    while rank > 0 and logit > best[rank - 1]:
        best[rank], tokens[rank] = best[rank - 1], tokens[rank - 1]
        rank -= 1
    best[rank], tokens[rank] = logit, token
