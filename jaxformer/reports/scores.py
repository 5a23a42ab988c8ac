"""BLEU and chrF, as sacreBLEU computes them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple


class Scores(NamedTuple):
    bleu: float
    chrf: float
    # Half the width of the 95% confidence interval, from 1,000 resamplings of the sentences.
    bleu_interval: float
    chrf_interval: float
    signature: str
    chrf_signature: str


class Comparison(NamedTuple):
    first: Scores
    second: Scores
    # How often resampling alone gives a difference as large, in sacreBLEU's paired bootstrap.
    bleu_p_value: float
    chrf_p_value: float


def textbook_bleu(translation: str, reference: str) -> float:
    """One sentence's BLEU as "Dive into Deep Learning" defines it for k = 2, from 0 to 1. It is not corpus BLEU."""
    words, wanted = translation.split(), reference.split()
    if len(words) < 2:
        return 0.0
    score = math.exp(min(0, 1 - len(wanted) / len(words)))
    for n in 1, 2:
        found, expected = (Counter(zip(*(x[i:] for i in range(n)), strict=False)) for x in (words, wanted))
        score *= ((found & expected).total() / found.total()) ** 0.5**n
    return score


def bleu_and_chrf(translations: Sequence[str], references: Sequence[str], tokenizer: str) -> tuple[float, float]:
    """Just the two figures, without the time that intervals take."""
    bleu, chrf = _metrics([translations], references, tokenizer)
    return bleu.corpus_score(translations, None).score, chrf.corpus_score(translations, None).score


def corpus_scores(translations: Sequence[str], references: Sequence[str], tokenizer: str) -> Scores:
    return _bootstrap([translations], references, tokenizer)[0][0]


def compare(first: Sequence[str], second: Sequence[str], references: Sequence[str], tokenizer: str) -> Comparison:
    (one, other), (bleu_p_value, chrf_p_value) = _bootstrap([first, second], references, tokenizer)
    # sacreBLEU counts only larger differences, and so finds equal scores significantly different.
    return Comparison(
        one, other, 1.0 if one.bleu == other.bleu else bleu_p_value, 1.0 if one.chrf == other.chrf else chrf_p_value
    )


def _bootstrap(systems: list[Sequence[str]], references: Sequence[str], tokenizer: str) -> tuple[list[Scores], list]:
    """Each system's scores, and the last one's p-values against the first."""
    from sacrebleu.significance import PairedTest

    metrics = _metrics(systems, references, tokenizer)
    signatures = [metric.get_signature().format() for metric in metrics]
    _, results = PairedTest([("", x) for x in systems], dict(zip("bc", metrics, strict=True)), None, test_type="bs")()
    by_system: list[Any] = list(zip(results["BLEU"], results["chrF2"], strict=True))
    scores = [Scores(bleu.score, chrf.score, float(bleu.ci), float(chrf.ci), *signatures) for bleu, chrf in by_system]
    return scores, [result.p_value for result in by_system[-1]]


def _metrics(systems: list[Sequence[str]], references: Sequence[str], tokenizer: str) -> list:
    from sacrebleu.metrics import BLEU, CHRF

    for translations in systems:
        if len(translations) != len(references):  # sacreBLEU would score the shorter list without a word
            raise ValueError(f"{len(translations)} translations for {len(references)} references")
    tokenizer = _tokenizer_for(references) if tokenizer == "auto" else tokenizer
    return [BLEU(tokenize=tokenizer, force=True, references=[references]), CHRF(references=[references])]


def _tokenizer_for(references: Sequence[str]) -> str:
    """sacreBLEU's usual tokeniser splits at spaces, and scores about 0 in scripts that have none."""
    text = "".join(references)
    ideographs = len(re.findall("[\u3400-\u9fff]", text))
    other_unspaced = len(re.findall("[\u3040-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]", text))
    if ideographs + other_unspaced < len(text) / 4:
        return "13a"
    return "char" if other_unspaced > ideographs / 4 else "zh"
