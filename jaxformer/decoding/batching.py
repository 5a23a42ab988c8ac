"""Sentences into batches of few shapes, since each new shape is compiled."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

_SHORTEST_ROW, _USUAL_ROW = 16, 64


class PackedSources(NamedTuple):
    ids: np.ndarray  # rows, row length; several sentences to a row
    segments: np.ndarray
    starts: np.ndarray  # of each sentence, counted along all rows
    lengths: np.ndarray  # 0 for the places that no sentence takes


def packed_batches(
    sources: Sequence[Sequence[int]], batch_size: int, room: int = _SHORTEST_ROW, streams: int = 1
) -> Iterator[tuple[list[int], PackedSources]]:
    """Each batch's sentences' places in the list, about longest first, and the batch.

    Up to `batch_size`, a batch takes a power of four of sentences, and has `room` tokens for each. A row's length is a
    power of two. No batch takes more than its share of the work, if `streams` of them run at a time.
    """
    waiting: list[list[int]] = [[] for _ in range(max(map(len, sources), default=0) + 1)]
    for index, sentence in enumerate(sources):
        waiting[len(sentence)].append(index)

    def longest_waiting(most: int) -> int:
        return next((length for length in range(min(most, len(waiting) - 1), 0, -1) if waiting[length]), 0)

    tokens = sum(map(len, sources))
    size = min(_round_up(max(len(sources), tokens // room), 4), batch_size) if len(sources) > 1 else 1
    share = tokens / (streams * max(math.ceil(len(sources) / (size * streams)), 1)) if streams > 1 else tokens
    while longest := longest_waiting(len(waiting)):
        length = row_length(longest if size == 1 else max(longest, min(size * room, _USUAL_ROW)))
        rows = 1 if size == 1 else max(size * room // length, 1)
        (ids, segments), (starts, lengths) = np.zeros((2, rows * length), np.int32), np.zeros((2, size), np.int32)
        indices: list[int] = []
        free = taken = 0
        while longest and len(indices) < size and free < len(ids) and taken < share:
            space = length - free % length
            if fitting := longest_waiting(min(space, longest)):
                starts[len(indices)], lengths[len(indices)] = free, fitting
                indices.append(waiting[fitting].pop())
                ids[free : free + fitting], segments[free : free + fitting] = sources[indices[-1]], len(indices)
            free, taken, longest = free + (fitting or space), taken + fitting, longest_waiting(longest)
        yield indices, PackedSources(ids.reshape(-1, length), segments.reshape(-1, length), starts, lengths)


def batches_by_length(lengths: Sequence[int], batch_size: int) -> Iterator[tuple[list[int], tuple[int, int]]]:
    """For a sentence to a row: each batch's places in the list, and its shape. Long rows come fewer to a batch."""
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
    while waiting:
        length = row_length(lengths[waiting[-1]])
        rows = min(_round_up(len(lengths), 4), batch_size, max(batch_size * _USUAL_ROW // length, 1))
        yield waiting[-rows:], (rows, length)
        del waiting[-rows:]


def padded(sentences: Sequence[Sequence[int]], rows: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Ids and segments, with a sentence to a row."""
    ids, segments = np.zeros((2, rows, length), np.int32)
    for row, sentence in enumerate(sentences):
        ids[row, : len(sentence)], segments[row, : len(sentence)] = sentence, 1
    return ids, segments


def row_length(tokens: int) -> int:
    return max(_round_up(tokens, 2), _SHORTEST_ROW)


def _round_up(number: int, base: int) -> int:
    power = 1
    while power < number:
        power *= base
    return power
