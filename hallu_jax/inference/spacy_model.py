"""Loads spaCy's small English pipeline, which is a separate download."""

from __future__ import annotations

import functools
import importlib.util
from typing import TYPE_CHECKING

from hallu_jax.errors import HalluError

if TYPE_CHECKING:
    from spacy.language import Language

MODEL = "en_core_web_sm"
MISSING = f"spaCy's English model is not installed; get it with `python -m spacy download {MODEL}`"

_COMPONENTS = ("tok2vec", "tagger", "parser", "senter", "attribute_ruler", "lemmatizer", "ner")
# What gives `token.pos_` and `token.tag_`; it runs three times as fast as the whole pipeline.
TAGGER = ("tok2vec", "tagger", "attribute_ruler")


def is_installed() -> bool:
    return importlib.util.find_spec(MODEL) is not None


@functools.cache
def load_english(*components: str) -> Language:
    """Returns the pipeline with only the named components, or with all of them. Loaded once."""
    if not is_installed():
        raise HalluError(MISSING)
    import spacy

    unwanted = [name for name in _COMPONENTS if name not in components] if components else []
    return spacy.load(MODEL, exclude=unwanted)
