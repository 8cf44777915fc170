"""Builds a classifier's input from its maker's template, in as many windows as the premise needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool
from tokenizers import Tokenizer

from hallu_jax.claims.text.tokens import Indices
from hallu_jax.inference.tokens import TextTokenizer, Tokens, token_arrays

WINDOW_OVERLAP = 64
_FIELD = re.compile(r"\{(\w+)\}")


def fields_of(template: str) -> list[str]:
    return _FIELD.findall(template)


def filled(template: str, **values: str) -> str:
    """Fills a template. Unlike `str.format`, it leaves other braces alone and reads no attributes."""
    return _FIELD.sub(lambda field: values.get(field[1], field[0]), template)


@dataclass(frozen=True)
class Prompt:
    """Holds a whole input, however long, and which of its tokens are the premise's and the second text's."""

    tokens: Tokens
    premise: Indices
    second: Indices

    def __len__(self) -> int:
        return len(self.tokens["input_ids"])

    def windows(self, max_length: int, part: Indices | None = None) -> Iterator[Bool[np.ndarray, "T"]]:
        """Yields masks of each window's tokens: the template's, `part` of the second text, and some premise.

        There are none if the premise would get less than a quarter of the room.
        """
        fixed = np.ones(len(self), bool)
        fixed[self.premise] = fixed[self.second] = False
        fixed[self.second if part is None else part] = True
        room = max_length - int(fixed.sum())
        if room < min(len(self.premise), max(max_length // 4, 1)):
            return
        step = max(room - min(WINDOW_OVERLAP, room // 2), 1)
        for start in range(0, max(len(self.premise) - room, 0) + step, step):
            kept = fixed.copy()
            kept[self.premise[start : start + room]] = True
            yield kept

    def window(self, kept: Bool[np.ndarray, "T"]) -> Tokens:
        return {name: array[kept] for name, array in self.tokens.items()}


class PromptTokenizer:
    """Tokenizes filled templates. A `</s>` in a template is that token, and in a user's text is text."""

    def __init__(self, tokenizer: Tokenizer | None) -> None:
        self._tokenizer = TextTokenizer(tokenizer, special_tokens=True)
        added = tokenizer.get_added_tokens_decoder().values() if tokenizer else ()
        self._specials = [token.content for token in added if token.special and token.content[1:]]

    def encode(self, template: str, premise: str, second: Indices | None = None, **values: str) -> Prompt:
        """Tokenizes the filled template, as the first of a pair if the ids of a `second` text are given."""
        values = {name: self._as_text(value) for name, value in values.items()}
        before, _, after = template.partition("{premise}")
        before, premise = filled(before, **values), self._as_text(premise)
        first = before + premise + filled(after, **values)
        (encoding,) = self._tokenizer.encode([first] if second is None else [(first, "a")])
        sides = np.array([-1 if side is None else side for side in encoding.sequence_ids])
        ends = np.array(encoding.offsets)[:, 1] - len(before)
        inside = np.flatnonzero((sides == 0) & (ends > 0) & (ends <= len(premise)))
        if second is None:
            return Prompt(token_arrays(encoding), inside, inside[:0])

        # The "a" shows where the second text goes, and its token type.
        start, copies = int(np.argmax(sides == 1)), (sides != 1).astype(int)
        copies[start] = len(second)
        tokens = {name: np.repeat(array, copies) for name, array in token_arrays(encoding).items()}
        positions = start + np.arange(len(second))
        tokens["input_ids"][positions] = second
        return Prompt(tokens, inside, positions)

    def _as_text(self, text: str) -> str:
        """Puts a space after the first character of each special token."""
        for special in self._specials:
            text = text.replace(special, f"{special[0]} {special[1:]}")
        return text
