"""Turns text into arrays of tokens."""

import re
from collections.abc import Sequence

import numpy as np
from tokenizers import Encoding, Regex, Tokenizer, models, pre_tokenizers

from hallu_jax.errors import HalluError

Tokens = dict[str, np.ndarray]  # Arrays with one entry per token, `input_ids` among them.


class TextTokenizer:
    """Tokenizes without truncating.

    A `[SEP]` in a user's text is read as text, unless `special_tokens` is set.
    """

    def __init__(self, tokenizer: Tokenizer | None, *, special_tokens: bool = False) -> None:
        if tokenizer is None:
            raise HalluError("the model has no tokenizer; convert it again with --tokenizer")
        # A copy that shares the vocabulary, which takes half a second to build, and neither cuts nor pads.
        self._tokenizer = Tokenizer(tokenizer.model)
        for part in ("normalizer", "pre_tokenizer", "post_processor", "decoder"):
            setattr(self._tokenizer, part, getattr(tokenizer, part))
        self._tokenizer.add_tokens([each for _, each in sorted(tokenizer.get_added_tokens_decoder().items())])
        self._tokenizer.encode_special_tokens = not special_tokens
        if isinstance(self._tokenizer.model, models.Unigram):
            _break_special_tokens(self._tokenizer)

    def encode(self, texts: Sequence[str] | Sequence[tuple[str, str]]) -> list[Encoding]:
        """Encodes texts or pairs of texts, with the model's special tokens around them."""
        return self._tokenizer.encode_batch(list(texts))

    def decode(self, ids: list[int]) -> str:
        """Returns the text of these tokens, without the special ones."""
        return self._tokenizer.decode(ids)

    def windows(
        self, text: str, length: int, *, second: str | None = None, overlap: int = 0
    ) -> list[Encoding]:
        """Returns all of `text` in sequences of at most `length` tokens, each ending with all of `second`.

        There are none if `second` leaves no room.
        """
        room = length - len(self._tokenizer.encode("", second))
        if room < 1:
            return []
        self._tokenizer.enable_truncation(length, stride=min(overlap, room // 2), strategy="only_first")
        try:
            encoding = self._tokenizer.encode(text, second)
        finally:
            self._tokenizer.no_truncation()
        return [encoding, *encoding.overflowing]


def _break_special_tokens(tokenizer: Tokenizer) -> None:
    """Cuts `[SEP]` and the like after the `[`.

    To a Unigram model, as in DeBERTa, they are also ordinary pieces.
    """
    specials = [token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special]
    if openings := [f"{re.escape(text[0])}(?={re.escape(text[1:])})" for text in specials if text[1:]]:
        cut = pre_tokenizers.Split(Regex("|".join(openings)), "merged_with_previous")
        earlier = tokenizer.pre_tokenizer
        tokenizer.pre_tokenizer = cut if earlier is None else pre_tokenizers.Sequence([earlier, cut])


def token_arrays(encoding: Encoding) -> Tokens:
    return {
        "input_ids": np.array(encoding.ids, np.int32),
        "token_type_ids": np.array(encoding.type_ids, np.int32),
    }
