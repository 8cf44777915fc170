"""Detects text that is clearly not English, and a model that was made for English alone."""

import functools
import os
import statistics
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import regex
from tokenizers import Tokenizer

_SAMPLE_CHARACTERS = 1000
# How much likelier than English another language must be. Short English text often loses by less.
_ODDS = 100
# A word that is no name, no part of an identifier or an address, and not a field's whole value.
_COMMON_WORD = regex.compile(
    r"(?<![\w/.@'\u2019\\-])(?!(?<=: )\p{L}++[;.])"
    r"[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{Lm}\p{M}]*+(?![\w/@-]|\.\w)"
)
_CASELESS = regex.compile(r"\p{Lo}")
_ENGLISH_ZIPF = 3.3  # Two in a million words. "und" and "ist" are rarer than that in English.
_COMMONEST_WORDS = 1000


def foreign_part(claim: str, context: str) -> str | None:
    """Returns "claim" or "context" if that is clearly not in English."""
    starts = {max(len(context) - _SAMPLE_CHARACTERS, 0) * part // 4 for part in (1, 2, 3)}
    samples = (context[start : start + _SAMPLE_CHARACTERS] for start in starts)
    if all(_is_foreign(sample, copied_from="") for sample in samples):
        return "context"
    return "claim" if _is_foreign(claim[:_SAMPLE_CHARACTERS], copied_from=context) else None


def is_english_only(tokenizer: Tokenizer) -> bool:
    """Returns whether a vocabulary has the commonest words of English, but not those of its neighbours.

    Of those words, BERT, RoBERTa, DeBERTa-v3 and T5 have 0.15 to 0.35, and mBERT and XLM-R about 0.9.
    """
    from wordfreq import top_n_list

    def share(language: str) -> float:
        spaced = (f" {word}" for word in top_n_list(language, _COMMONEST_WORDS))
        encodings = (tokenizer.encode(word, add_special_tokens=False) for word in spaced)
        return statistics.fmean(sum(each.attention_mask) == 1 for each in encodings)

    return share("en") > 0.8 and statistics.median(map(share, ("de", "es", "fr", "it", "pt"))) < 0.6


@functools.lru_cache(maxsize=64)  # Rows often share a context.
def _is_foreign(text: str, *, copied_from: str) -> bool:
    """Returns whether both the identifier and the words say so. Alone, the identifier mistakes tables.

    A word that is copied from an English text, as a title or a species is, does not count.
    """
    probabilities = dict(load_identifier().result().rank(text))
    if max(probabilities.values()) <= _ODDS * probabilities["en"]:
        return False
    from wordfreq import zipf_frequency

    words = _COMMON_WORD.findall(text)
    foreign = {
        word for word in words if zipf_frequency(word, "en") < _ENGLISH_ZIPF and word not in copied_from
    }
    # Chinese and Japanese have no spaces, so a caseless word counts by its letters.
    count = sum(len(_CASELESS.findall(word)) or 1 for word in foreign)
    return count >= 2 and count >= 0.3 * len(words)


@functools.cache
def load_identifier() -> Future[Any]:
    """Starts to unpack the identifier, which takes most of a second that another core can spend."""
    pool = ThreadPoolExecutor(1)
    loading = pool.submit(_identifier)
    pool.shutdown(wait=False)
    os.register_at_fork(before=loading.exception)  # This waits, since a child would not have the thread.
    return loading


def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
