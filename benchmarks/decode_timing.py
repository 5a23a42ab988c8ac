"""How both engines are timed: text in, text out."""

import time
from collections.abc import Callable

Translate = Callable[[list[str]], list[str]]


def throughput(translate: Translate, sentences: list[str], seconds: float = 10) -> float:
    """Sentences a second, in the best of as many passes as fit in about this long."""
    passes: list[float] = []
    while sum(passes) <= seconds:
        start = time.perf_counter()
        translate(sentences)
        passes.append(time.perf_counter() - start)
    return len(sentences) / min(passes)


def latency(translate: Translate, sentences: list[str], seconds: float = 10) -> float:
    """The mean milliseconds for one sentence alone, over a tenth of them."""
    some = sentences[::10]
    return 1000 / throughput(lambda lines: [translate([line])[0] for line in lines], some, seconds)
