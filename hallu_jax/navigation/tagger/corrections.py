"""Suggests corrections from the tagger's outputs, and compares them with those in HEAR."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import log_softmax

from hallu_jax.io.record import Record
from hallu_jax.models.tagger import REMOVE, REPLACE
from hallu_jax.navigation.candidates import DIRECTIONS, find_candidates, normal_form, word_type
from hallu_jax.navigation.labels import span_labels
from hallu_jax.navigation.tagger.inputs import TaggerEncoder, TaggerText
from hallu_jax.results import Edit, Span, Word

MAX_SUGGESTIONS = 3
_MIN_ODDS = 0.02  # Of a suggestion against the best: after "turn left", "turn into" helps nobody.

_COMMONEST_LANDMARKS = ("room", "stairs", "door")  # In R2R's training instructions.


def edit_kind(edits: Float[np.ndarray, "tokens 3"]) -> Edit:
    """Returns "remove" or "replace". Removal takes a whole span, where replacing any one word would do."""
    log_probs = log_softmax(edits, axis=1)
    return "remove" if log_probs[:, REMOVE].mean() > log_probs[:, REPLACE].max() else "replace"


class Suggester:
    """Ranks the model's phrases as corrections: directions for a direction, landmarks for a landmark."""

    def __init__(self, phrases: Sequence[str], encoder: TaggerEncoder) -> None:
        self._phrases = tuple(phrases)
        self._is_direction = [_is_direction(phrase) for phrase in phrases]
        self.tokens: Int[np.ndarray, "phrases"] = np.array([*map(encoder.first_token, phrases)], np.int32)

    def suggest(
        self,
        span: Span,
        text: TaggerText,
        edits: Float[np.ndarray, "T 3"],
        corrections: Float[np.ndarray, "T phrases"],
    ) -> tuple[str, ...]:
        """Returns the span with its likeliest error replaced, best first: "turn right" gives "turn left"."""
        found = find_candidates(span.text, self._phrases)
        parts = [Span(span.start + part.start, span.start + part.end, part.text) for part in found] or [span]
        replace_log_probs = log_softmax(edits, axis=1)[:, REPLACE]
        part = max(parts, key=lambda part: replace_log_probs[text.tokens_of(part)].max())
        phrase, is_direction = normal_form(part.text), _is_direction(part.text)
        logits = corrections[text.tokens_of(part)[0]]
        ranked = [
            index
            for index in np.argsort(-logits, kind="stable")
            if self._is_direction[index] == is_direction and self._phrases[index] != phrase
        ][:MAX_SUGGESTIONS]
        likely = [self._phrases[i] for i in ranked if logits[i] - logits[ranked[0]] > np.log(_MIN_ODDS)]
        before, after = span.text[: part.start - span.start], span.text[part.end - span.start :]
        case = str.capitalize if part.text[0].isupper() else str
        return tuple(before + case(each) + after for each in likely)


def _is_direction(phrase: str) -> bool:
    return word_type(phrase) == "direction"


@dataclass(frozen=True)
class Correction:
    """A hallucinated span, and HEAR's corrections of it."""

    row: dict[str, Any]  # An input row that asks for this span alone.
    span: Span
    answers: frozenset[str]  # Any one will do. The empty string is removal.


def gold_corrections(record: Record) -> Iterator[Correction]:
    """Yields each hallucinated span that has a correction. HEAR separates alternatives with slashes."""
    text, alternatives = record.get("original_instr"), record.get("id2gold_alternative") or {}
    route = {name: record.get(name) for name in ("scan", "path", "heading")}
    for key, label in (record.get("id2label") or {}).items():
        ((span, wrong),) = span_labels({key: label}, text)
        if wrong and alternatives.get(key):
            answers = ("" if each == "REMOVE" else normal_form(each) for each in alternatives[key].split("/"))
            yield Correction(
                route | {"instruction": text, "spans": [[span.start, span.end]]}, span, frozenset(answers)
            )


def offered_options(word: Word) -> list[str]:
    """Returns the three corrections offered for a word. Removal is always possible, so it is the first."""
    return ["", *(word.suggestions or ())][:MAX_SUGGESTIONS]


def fixed_options(text: str) -> list[str]:
    """Returns a baseline's options: removal, then Table 4's other directions or the commonest landmarks."""
    guesses: Sequence[str] = _COMMONEST_LANDMARKS
    if word_type(text) == "direction":
        guesses = [text.replace(word, other) for word in text.split() for other in DIRECTIONS.get(word, ())]
    return ["", *(guess for guess in guesses if guess != text)][:MAX_SUGGESTIONS]


def is_recalled(gold: Correction, offered: Sequence[str]) -> bool:
    return not gold.answers.isdisjoint(map(normal_form, offered))
