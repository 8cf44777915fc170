"""Tiny random models that need no download."""

import string

import jax
import numpy as np
from tokenizers import BertWordPieceTokenizer, Tokenizer

from hallu_jax.io.model_folder import Component
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.text import TextConfig, TextModel

_LETTERS = string.ascii_lowercase + string.digits
_WORDS = "the a is was at in on to of and not ferry leaves noon nine bridge opened river museum closed"
VOCABULARY = list(
    dict.fromkeys(
        [
            *("[PAD]", "[unused0]", "[unused1]", "[unused2]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
            *_WORDS.split(),
            *_LETTERS,
            *(f"##{letter}" for letter in _LETTERS),
            *string.punctuation,
        ]
    )
)


def tiny_tokenizer():
    """Uncased WordPiece that can spell any English word."""
    return Tokenizer.from_str(
        BertWordPieceTokenizer({piece: i for i, piece in enumerate(VOCABULARY)}).to_str()
    )


def randomised(shapes, seed=0):
    """Parameters with no zeros or ones, which would hide a swapped bias or scale."""
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape).astype(np.float32), shapes)


def tiny_component(family="bert", *, labels=(), max_positions=512, layers=1, seed=0):
    encoder = EncoderConfig(
        family=family,
        vocab_size=len(VOCABULARY),
        layers=layers,
        block=BlockConfig(width=16, heads=2, mlp_width=32),
        max_positions=max_positions,
        token_types=2 if family == "bert" else 0,
        relative_buckets=8,
        relative_max_distance=64,
    )
    config = TextConfig(encoder=encoder, pooler="tanh", labels=tuple(labels))
    return Component("text", config, randomised(TextModel(config).param_shapes(), seed), tiny_tokenizer())
