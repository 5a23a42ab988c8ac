"""What a search may write, and how it ranks what it wrote."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int


class Sampling(NamedTuple):
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None


class SearchRules(NamedTuple):
    beam: int
    bos_id: int
    eos_id: int
    banned_ids: tuple[int, ...] = ()
    min_length: int = 0  # tokens before the end token
    length_penalty: float = 1.0
    length_offset: float = 0.0
    n_best: int = 1
    prune_margin: float | None = None
    no_repeat_ngram: int | None = None
    sampling: Sampling | None = None  # then each beam is a sample of its own

    @property
    def candidates(self) -> int:
        """How many extensions of each hypothesis are considered."""
        return 1 if self.sampling else self.beam

    def score(self, log_prob: Any, length: Any) -> Any:
        """What finished hypotheses are ranked by. `length` counts the end token."""
        return log_prob / (length + self.length_offset) ** self.length_penalty

    def forbidden(self, read: Int[Array, "rows length"], position: Array, vocab: int) -> Int[Array, "rows n"]:
        """The tokens that may not follow those `read` so far, filled up with `vocab`."""
        too_early = jnp.where(position < self.min_length, self.eos_id, vocab)
        always = jnp.tile(jnp.array([*self.banned_ids, too_early]), (len(read), 1))
        if not self.no_repeat_ngram:
            return always
        return jnp.hstack([always, jnp.where(_follows_suffix(read, position, self.no_repeat_ngram - 1), read, vocab)])

    def worth_extending(self, log_probs: Array, length: Array, limits: Array, best_scores: Array) -> Array:
        """Of each sentence's unfinished hypotheses, given the scores of the best finished ones."""
        if self.sampling:
            return log_probs > -jnp.inf
        # A log-probability only falls, so a hypothesis can do no better than keep it up to the limit.
        can_win = self.score(log_probs, limits[:, None]) > best_scores[:, -1:]
        if self.prune_margin is None:
            return can_win
        helped = log_probs + self.prune_margin
        return can_win & (helped > log_probs.max(axis=1, keepdims=True)) & (self.score(helped, length) > best_scores)


def _follows_suffix(read: Array, position: Array, n: int) -> Array:
    """Where a token was written after the same n tokens that its hypothesis now ends with."""
    places = jnp.arange(read.shape[1])
    matches = jnp.broadcast_to((places > n) & (places <= position), read.shape)
    for back in range(1, n + 1):
        matches &= jnp.roll(read, back, axis=1) == read[:, position + 1 - back, None]
    return matches
