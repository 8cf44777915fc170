"""Finds what an assistant had been given before an answer, and the question that it answers."""

import itertools
import re
from collections.abc import Sequence

from hallu_jax.claims.contexts import as_json, passage_texts, saved_passages, with_keys
from hallu_jax.claims.text.sentences import split_sentences
from hallu_jax.errors import RowError
from hallu_jax.io.messages import Block
from hallu_jax.io.record import is_missing

_SHORT_MESSAGE = 200  # In characters. A longer one brings material, whose own questions are part of it.
_LONGEST_QUESTION = 400
# Where a question may start, other than after a full stop: a new line, or the end of pasted data.
_BREAK = re.compile(r"(?<=\n)|(?<=[!?}\]>] )|(?<= )(?=(?:Q|Question):)")
_QUESTION_MARK = re.compile(r"\?[\s!)*]*\Z")  # One within quotes is somebody else's.
# Asking without a question mark, and hearsay. What follows a colon is material: "Explain: the fee is $25."
_UNMARKED = re.compile(
    r"(?:(?:hi|hello|hey|so|and|but|please)\W+)*(?:"
    r"(?:who|what|when|where|which|why|how|is|are|was|were|do|does|did|can|could|will|would|should)\b[^.]*"
    r"(?:\.\d[^.]*)*|(?:tell me|let me know|explain|describe|confirm|verify|check (?:if|whether|that)"
    r"|I (?:have )?(?:heard|read|think|thought|believe|assume|guess|wonder|was told))\b(?!.*:\s).*)\s*",
    re.IGNORECASE | re.DOTALL,
)
# The start of a question that an unknown abbreviation cut in two: "Is it $12 on Oak Ave. today?"
_OPEN_QUESTION = re.compile(r"(?:is|are|was|were|does|did|(?:do|can) (?:I|you|we))\b.*\. ", re.IGNORECASE)
# A question that puts the sentence before it in doubt.
_CONFIRMATION = re.compile(
    r"(?:(?:is|isn.t|was) (?:that|this|it) (?:\w+ )?|am I |(?:can|could) you (?:please )?)?"
    r"(?:right|correct|true|so|accurate|the case|confirm(?: that| this)?|really)\W*",
    re.IGNORECASE,
)


def read_given(blocks: Sequence[Block]) -> tuple[list[str], str]:
    """Returns the evidence and the user's last question. The assistant's words and calls are no evidence."""
    passages, question = [], ""
    for block in blocks:
        if block.kind == "fault":
            raise RowError(f"the chat has {block.value}")
        if block.kind == "text" and block.role == "user":
            asked, told = _asked_and_told(block.value)
            question = asked or question
            passages.append(told)
        elif block.kind == "retrieved":
            passages += as_passages(saved_passages(block.value))
        elif block.kind == "evidence" and isinstance(block.value, str):
            passages.append(with_keys(block.value, block.keys or {}))
        elif block.kind == "evidence":
            passages += as_passages(block.value)
    return [passage for passage in passages if passage.strip()], question


def as_passages(context: object) -> list[str]:
    """Returns a context of any form as passages, so that others can stand beside it."""
    if (passages := passage_texts(context)) is not None:
        return list(passages)
    return [] if is_missing(context) else [context if isinstance(context, str) else as_json(context)]


def _asked_and_told(message: str) -> tuple[str, str]:
    """Splits a user's message. What it asks is no evidence: "Is it $12?" would support "It is $12."."""
    is_short = len(message) <= _SHORT_MESSAGE
    if not is_short and "?" not in message:
        return "", message
    cuts = {0, len(message), *(each.start() for each in _BREAK.finditer(message))}
    cuts |= {each.end + 1 for each in split_sentences(message) if message.startswith(". ", each.end - 1)}
    sentences = [message[start:end] for start, end in itertools.pairwise(sorted(cuts))]
    asks = [
        len(each) <= _LONGEST_QUESTION
        and bool(_QUESTION_MARK.search(each) or (is_short and _UNMARKED.fullmatch(each)))
        for each in sentences
    ]
    for before, place in itertools.pairwise(n for n, each in enumerate(sentences) if each.strip()):
        is_doubted = asks[place] and (
            _CONFIRMATION.fullmatch(sentences[place]) or _OPEN_QUESTION.fullmatch(sentences[before])
        )
        asks[before] |= bool(is_doubted) and len(sentences[before]) <= _LONGEST_QUESTION
    if not is_short and any(asks):  # The user's own questions are in the first line, or come last.
        first_line = next((n for n, each in enumerate(sentences) if each.endswith("\n")), 0)
        start = max(place for place, is_asked in enumerate(asks) if is_asked)
        while start and (asks[start - 1] or not sentences[start - 1].strip()):
            start -= 1
        asks = [is_asked and not first_line < place < start for place, is_asked in enumerate(asks)]
    asked = " ".join(each.strip() for each in itertools.compress(sentences, asks))
    told = "".join(each for each, is_asked in zip(sentences, asks, strict=True) if not is_asked)
    return asked, told.strip() if asked else message
