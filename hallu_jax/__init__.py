"""Find hallucinations in generated text. JAX is imported when a model is first loaded."""

from hallu_jax.api import load, load_model, load_speaker
from hallu_jax.errors import HalluError
from hallu_jax.results import Result, Sentence, Span, Word
from hallu_jax.serving.assertion import assert_supported

__version__ = "0.1.0"
__all__ = [
    "HalluError",
    "Result",
    "Sentence",
    "Span",
    "Word",
    "assert_supported",
    "load",
    "load_model",
    "load_speaker",
]
