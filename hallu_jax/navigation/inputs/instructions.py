"""Encodes instructions as token ids. Nothing is cut off."""

import abc
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from tokenizers import Tokenizer

from hallu_jax.errors import HalluError, RowError
from hallu_jax.navigation.rows import BEGIN, END, MARKER_PATTERN, MARKERS

NOTHING_TO_READ = "a span to score holds nothing that the model can read"
# WordPiece reads at most 100 characters into a token, so longer text is refused without tokenising it.
_MAX_CHARACTERS_PER_TOKEN = 100


class TextEncoder(abc.ABC):
    """Tokenises instructions for a network that reads up to `max_length` tokens."""

    tokenizer: Tokenizer  # As a model folder stores it.
    max_length: int

    def check_size(self, text: str) -> None:
        """Refuses, before any costly work, text that cannot fit whatever is marked in it."""
        if len(text) > _MAX_CHARACTERS_PER_TOKEN * self.max_length or len(text.split()) > self.max_length:
            raise RowError(f"the instruction is longer than the model's limit of {self.max_length} tokens")

    def check_length(self, count: int, what: str = "tokens") -> None:
        if count > self.max_length:
            raise RowError(f"the instruction has {count} {what}; the model's limit is {self.max_length}")

    def can_read(self, word: str) -> bool:
        """Returns whether the network would see the word, and not the token for unknown text."""
        unknown = {self.tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
        return unknown.isdisjoint(self.encode(word).tolist())

    def padded_length(self, count: int) -> int:
        return min(bucket(count), self.max_length)

    @abc.abstractmethod
    def encode(self, text: str) -> Int[np.ndarray, "T"]: ...


class InstructionEncoder(TextEncoder):
    """Encodes [CLS], the word pieces and markers, and [SEP]. With `span_types` the marked span has type 1."""

    def __init__(self, tokenizer: Tokenizer | None, max_length: int, span_types: bool = False) -> None:
        if tokenizer is None:
            raise HalluError(
                "the model has no vocabulary; convert it again with --tokenizer google-bert/bert-base-uncased"
            )
        self.tokenizer, self.max_length, self.span_types = tokenizer, max_length, span_types
        self._tokenizer = Tokenizer.from_str(tokenizer.to_str())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # A "[SEP]" in an instruction is text.
        self._ids = {token: tokenizer.token_to_id(token) for token in ("[CLS]", "[SEP]", *MARKERS)}
        if missing := [token for token, index in self._ids.items() if index is None]:
            raise HalluError(f"the vocabulary lacks {', '.join(missing)}; use one like bert-base-uncased's")

    def encode(self, text: str) -> Int[np.ndarray, "T"]:
        ids = [self._ids["[CLS]"]]
        for part in MARKER_PATTERN.split(text):
            if part == END and ids[-1] == self._ids[BEGIN]:
                raise RowError(NOTHING_TO_READ)
            if part in MARKERS:
                ids.append(self._ids[part])
            else:
                ids += self._tokenizer.encode(part, add_special_tokens=False).ids
        ids.append(self._ids["[SEP]"])
        self.check_length(len(ids), "tokens with its markers")
        return np.array(ids, np.int32)

    def pad(self, instructions: Sequence[Int[np.ndarray, "_"]], length: int) -> dict[str, np.ndarray]:
        input_ids, mask = pad_rows(instructions, length)
        types = np.zeros_like(input_ids)
        if self.span_types:
            begins, ends = input_ids == self._ids[BEGIN], input_ids == self._ids[END]
            types += mask & (begins.cumsum(axis=1) > ends.cumsum(axis=1) - ends)
        return {"input_ids": input_ids, "text_mask": mask, "token_type_ids": types}


def pad_rows(rows: Sequence[np.ndarray], length: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows padded with zeros, and the mask of their real entries."""
    padded = np.zeros((len(rows), length, *rows[0].shape[1:]), rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded, np.arange(length) < np.array([[len(row)] for row in rows])


def bucket(length: int) -> int:
    """Rounds a length up to one of a few, since each pair of a text's and a path's is one compilation."""
    return 32 if length <= 32 else round_up(length, 64)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
