"""Cuts text into sentences, and long sentences into pieces that a model can read."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from hallu_jax.results import Span

# A longer "sentence" is usually text with no punctuation.
MAX_PASSAGE_WORDS = 80
WINDOW_WORDS = 48
MAX_STATEMENT_WORDS = 120
# A longer run without a space, such as an encoded image, counts as several words.
_WORD = re.compile(r"\S{1,30}")
_LONG_RUN = re.compile(r"\S{100}")

# spaCy knows most of these only when capitalised, and generated text is often lower case.
_ABBREVIATIONS = (
    "mr mrs ms dr prof rev sen rep gov gen lt col maj sgt capt cpl det supt st mt jr sr inc corp co ltd vs "
    "jan feb aug sept oct nov dec"
)
# Breaks that end a sentence whatever precedes them: a blank line, the start of a list item, a heading or
# a table's row, and the end of the last two.
_BREAK = re.compile(
    r"\n[^\S\n]*\n|\n(?=[^\S\n]*(?:(?:[-*+•]|#{1,6}|\d{1,3}[.)])\s|\|))|^(?:#{1,6} |\|).*\n", re.MULTILINE
)
_LINE = re.compile(r"[^\n]*\n")
_HEADING_CHARACTERS = 50
_OPENING_MARKS = re.compile(r"(?<=\s)[\"'“\u2018`(\[]+$")
_LIST_NUMBER = re.compile(r"\d{1,3}[.)]")


def split_sentences(text: str) -> list[Span]:
    """Returns the sentences that have a letter or digit, without the white space around them."""
    sentences = []
    for start, end in _sentence_bounds(text):
        piece = text[start:end]
        if re.search(r"[^\W_]", piece):
            start += len(piece) - len(piece.lstrip())
            sentences.append(Span(start, start + len(piece.strip()), piece.strip()))
    return sentences


def split_passages(context: str) -> list[Span]:
    """Returns the candidates for evidence. A long sentence's windows overlap, so no short fact is cut."""
    return list(_windows(context, MAX_PASSAGE_WORDS, step=WINDOW_WORDS // 2))


def split_statements(claim: str) -> list[Span]:
    """Returns the parts of a claim that are scored one by one."""
    return list(_windows(claim, MAX_STATEMENT_WORDS, step=WINDOW_WORDS))


def _windows(text: str, limit: int, step: int) -> Iterator[Span]:
    """Yields each sentence or, if it has more than `limit` words, its windows."""
    for sentence in split_sentences(text):
        words = [match.span() for match in _WORD.finditer(text, sentence.start, sentence.end)]
        if len(words) <= limit:
            yield sentence
            continue
        for first in [*range(0, len(words) - WINDOW_WORDS, step), len(words) - WINDOW_WORDS]:
            start, end = words[first][0], words[first + WINDOW_WORDS - 1][1]
            yield Span(start, end, text[start:end])


def _sentence_bounds(text: str) -> Iterator[tuple[int, int]]:
    for offset, block in _blocks(text):
        # spaCy's affix rules take quadratic time on a long run of punctuation.
        sentences = list(_sentencizer()(_LONG_RUN.sub("x" * 99 + " ", block)).sents)
        start = 0
        for sentence in sentences[:-1]:
            if _LIST_NUMBER.fullmatch(block[start : sentence.end_char].strip()):
                continue
            # The sentencizer leaves the next sentence's opening quote with this one.
            opening = _OPENING_MARKS.search(block, max(start, sentence.end_char - 4), sentence.end_char)
            end = opening.start() if opening else sentence.end_char
            yield offset + start, offset + end
            start = end
        yield offset + start, offset + len(block)


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Yields paragraphs, list items and headings. Other line breaks may only wrap a sentence."""
    ends = {len(text), *(match.end() for match in _BREAK.finditer(text))}
    for line in _LINE.finditer(text, 0, text.rfind("\n") + 1):
        if len(line[0]) <= _HEADING_CHARACTERS and text[line.end() : line.end() + 1].isupper():
            ends.add(line.end())
    start = 0
    for end in sorted(ends):
        yield start, text[start:end]
        start = end


@functools.cache
def _sentencizer() -> Any:
    import spacy

    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    nlp.max_length = 2**31 - 1  # Its limit protects the parser's memory, and there is no parser here.
    for word in _ABBREVIATIONS.split():
        for form in (f"{word}.", f"{word.capitalize()}."):
            nlp.tokenizer.add_special_case(form, [{"ORTH": form}])
    return nlp


def whole(text: str) -> Span:
    """Returns all of a text but the white space around it."""
    return Span(len(text) - len(text.lstrip()), len(text.rstrip()), text.strip())
