"""Makes texts of random English words, as long as FactCC's."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int
from wordfreq import top_n_list

from hallu_jax.claims.train import TINY_WORDS

SENTENCES, _SENTENCE_WORDS, _CLAIM_WORDS = 28, 19, 16
_CLAIMS_PER_ARTICLE, _COPIED_SHARE = 3, 0.57
_CONTEXT_WORDS, _ANSWER_WORDS = (326, 0.52), (113, 0.55)  # The median, and the deviation of the logarithm.


def pair_lengths(count: int, rng: np.random.Generator) -> Int[np.ndarray, "pairs"]:
    """Draws lengths like those of FactCC's pairs: 52 tokens on average, and 95% under 80."""
    return np.clip(np.round(rng.lognormal(np.log(50), 0.28, count)), 16, 128).astype(int)


def words(count: int, rng: np.random.Generator) -> list[str]:
    """Draws words by Zipf's law. Each is one token of `weights.tokenizer`."""
    vocabulary = _vocabulary()
    return [vocabulary[int(rank) - 1] for rank in len(vocabulary) ** rng.random(count)]


def labelled_pairs(lengths: Iterable[int], rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    for index, length in enumerate(lengths):
        text = words(length - 3, rng)  # [CLS] and two [SEP] make it up.
        claim, evidence = " ".join(text[: len(text) // 3]), " ".join(text[len(text) // 3 :])
        yield {"claim": claim, "evidence": evidence, "label": ("faithful", "hallucinated")[index % 2]}


def reading_times(lengths: Iterable[int], rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    for length in lengths:
        yield {"words": words(length - 2, rng), "durations": rng.random(length - 2).tolist()}


def claim_rows(
    count: int, rng: np.random.Generator, *, sentences: int = SENTENCES
) -> Iterator[dict[str, str]]:
    """Makes rows in which each claim is a piece of its article: a copy, or with a few words changed."""
    for index in range(count):
        if index % _CLAIMS_PER_ARTICLE == 0:
            sizes = np.ceil(rng.gamma(4, _SENTENCE_WORDS / 4, sentences)).astype(int)
            article = [words(size, rng) for size in sizes]
        claim = max((article[each] for each in rng.integers(sentences, size=2)), key=len)[:_CLAIM_WORDS]
        if rng.random() > _COPIED_SHARE:
            others = words(len(claim), rng)
            claim = np.where(np.arange(len(claim)) % 5 == 2, others, claim).tolist()
        yield {"claim": _sentence(claim), "context": " ".join(map(_sentence, article))}


def answer_rows(count: int, rng: np.random.Generator) -> Iterator[dict[str, str]]:
    """Makes rows as long as RAGTruth's. A third of an answer's sentences are copied from its context."""

    def sentences(median_words: int, spread: float) -> list[list[str]]:
        number = max(round(rng.lognormal(np.log(median_words), spread) / _SENTENCE_WORDS), 1)
        return [words(size, rng) for size in np.ceil(rng.gamma(4, _SENTENCE_WORDS / 4, number)).astype(int)]

    for _ in range(count):
        context, answer = sentences(*_CONTEXT_WORDS), sentences(*_ANSWER_WORDS)
        answer[2::3] = [context[index] for index in rng.integers(len(context), size=len(answer[2::3]))]
        yield {"answer": " ".join(map(_sentence, answer)), "context": " ".join(map(_sentence, context))}


def write_rows(rows: Iterable[Mapping[str, Any]], path: Path) -> Path:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path


def _sentence(text: list[str]) -> str:
    return f"{' '.join(text).capitalize()}."


@functools.cache
def _vocabulary() -> list[str]:
    return [
        word for word in top_n_list("en", TINY_WORDS, wordlist="small") if word.isalpha() and word.isascii()
    ]
