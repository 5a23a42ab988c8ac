"""The peer: CTranslate2 at its best. Reads a case as JSON, and writes its figures.

Given a folder, a setting and a length, it is a whole command instead, which translates standard input.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import ctranslate2
import sentencepiece

from benchmarks.decode_timing import Translate, latency, throughput

_DEVICE = "cuda" if ctranslate2.get_cuda_device_count() else "cpu"
_CORES = os.cpu_count() or 1


def engine(folder: str, setting: dict, forced_length: int, beam: int = 5) -> Translate:
    (inter, intra), pieces = setting["threads"], sentencepiece.SentencePieceProcessor(str(Path(folder, "joint.model")))
    model = ctranslate2.Translator(
        folder, _DEVICE, compute_type=setting["type"], inter_threads=inter, intra_threads=intra
    )
    lengths = {"min_decoding_length": forced_length, "max_decoding_length": forced_length} if forced_length else {}
    lengths["length_penalty"] = setting["length_penalty"]

    def translate(lines: list[str]) -> list[str]:
        sources = [pieces.encode(line, out_type=str) for line in lines]
        found = model.translate_batch(sources, beam_size=beam, max_batch_size=setting["batch"], **lengths)
        return [pieces.decode(result.hypotheses[0]) for result in found]

    return translate


def best_setting(speed: Callable[[dict], float], choices: dict[str, list]) -> dict:
    """One choice at a time, from the first of each."""
    best = {name: options[0] for name, options in choices.items()}
    fastest = speed(best)
    for name, options in choices.items():
        for option in options[1:]:
            if (found := speed(best | {name: option})) > fastest:
                best, fastest = best | {name: option}, found
    return best


def measure(
    exported: str, warm_up: list[str], timed: list[str], forced_length: int, length_penalty: float, **_: object
) -> dict:
    def warm(setting: dict) -> Translate:
        translate = engine(exported, setting, forced_length)
        translate(warm_up[:4])
        return translate

    supported = ctranslate2.get_supported_compute_types(_DEVICE)
    types = [x for x in ("float16", "int8_float16", "int8", "bfloat16", "float32") if x in supported]
    choices = {"type": types, "threads": [(_CORES, 1), (1, _CORES)], "length_penalty": [length_penalty]}
    batches = [32, 16, 64, 128] if _DEVICE == "cpu" else [256, 64, 1024]
    bulk = best_setting(lambda x: throughput(warm(x), warm_up, seconds=0), choices | {"batch": batches})
    single = best_setting(lambda x: 1 / latency(warm(x), warm_up[:40], seconds=1), choices | {"batch": [1]})
    translate = warm(bulk)
    return {
        "setting": bulk,
        "sentences_per_second": throughput(translate, timed),
        "one_sentence_setting": single,
        "one_sentence_ms": latency(warm(single), timed),
        "translations": [] if forced_length else translate(timed),
        "greedy": [] if forced_length else engine(exported, bulk | {"type": "float32"}, 0, beam=1)(timed),
    }


if __name__ == "__main__":
    if sys.argv[1:]:
        folder, setting, length = sys.argv[1:]
        print(*engine(folder, json.loads(setting), int(length))(sys.stdin.read().splitlines()), sep="\n")
    else:
        print(json.dumps(measure(**json.load(sys.stdin))))
