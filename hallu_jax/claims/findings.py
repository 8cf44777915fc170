"""What a claim detector is given to read, what it finds, and the way back to the user's text."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.layout import Layout
from hallu_jax.claims.text.lexical import WORD, words
from hallu_jax.claims.text.sentences import split_statements
from hallu_jax.errors import RowError
from hallu_jax.results import Sentence, Span, Word

NO_CONTEXT = "No passages were found."  # What a model reads in place of an empty context.

_THOUGHTS = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)
# Whole sentences that no question can turn into a claim, as it can "Sure!" or "No problem!".
_ASIDES = """Hello. Hi. Hi there. Good question. Great question. Thanks. Thank you. Thanks for asking.
    You're welcome. I don't know. I do not know. I'm not sure. Here is what I found. Here's what I found.
    Hope this helps. Hope that helps. I hope this helps. I hope that helps. Anything else.
    Let me know if you need anything else. Let me know if you have any other questions.
    Is there anything else I can help you with"""
_ASIDE_WORDS = {tuple(words(sentence)) for sentence in _ASIDES.split(".")}

AnySpan = TypeVar("AnySpan", bound=Span)


@dataclass(frozen=True)
class Finding:
    """A scored part of a claim, before any threshold. Its words' offsets index the whole claim."""

    span: Span
    p_hallucinated: float
    evidence: tuple[Span, ...] = ()
    words: tuple[Word, ...] = ()
    suspects: tuple[Word, ...] = ()  # Words that are listed only if the part is flagged.
    checkable: bool = True  # False if it seems to assert nothing. That never holds back a flag.


class PreparedCase:
    """Holds a user's case and `case`, which a detector reads: the answer as written, on the laid-out context.

    A leading <think> block is no part of the answer. Unless the detector reads `whole` answers, a few
    fixed sentences are blanked too.
    """

    def __init__(self, original: Case, *, whole: bool, raw_context: bool = False) -> None:
        self.original, self._layout = original, Layout(original, raw=raw_context)
        self.offset = thoughts.end() if (thoughts := _THOUGHTS.match(original.claim)) else 0
        answer = original.claim[self.offset :]
        if not WORD.search(answer):
            raise RowError("the claim has no words after its <think> block")
        self._blanked = [] if whole else [each for each in split_statements(answer) if _is_aside(each)]
        for aside in self._blanked:
            answer = answer[: aside.start] + "\n" * len(aside.text) + answer[aside.end :]
        self.has_claim = WORD.search(answer) is not None
        self.has_context = WORD.search(self._layout.text) is not None
        context = self._layout.text if self.has_context else NO_CONTEXT
        self.case = Case(answer, context, original.question, original.passages if raw_context else ())

    def spared(self) -> list[Sentence]:
        """Returns the sentences that were blanked."""
        spans = map(self._in_original, self._blanked)
        return [Sentence(span.start, span.end, span.text, 0.0, False, checkable=False) for span in spans]

    def restore(self, findings: Sequence[Finding]) -> list[Finding]:
        """Returns the findings with offsets into the user's texts. An empty context supports no claim."""
        restored = []
        for finding in findings:
            checkable = finding.checkable and not _is_aside(finding.span)
            evidence = finding.evidence if self.has_context else ()
            restored.append(
                Finding(
                    self._in_original(finding.span),
                    1.0 if checkable and not self.has_context else finding.p_hallucinated,
                    tuple(part for span in evidence for part in self._layout.evidence(span)),
                    tuple(map(self._in_original, finding.words)),
                    tuple(map(self._in_original, finding.suspects)),
                    checkable,
                )
            )
        return restored

    def _in_original(self, span: AnySpan) -> AnySpan:
        start, end = span.start + self.offset, span.end + self.offset
        return dataclasses.replace(span, start=start, end=end, text=self.original.claim[start:end])


def _is_aside(sentence: Span) -> bool:
    return tuple(words(sentence.text)) in _ASIDE_WORDS
