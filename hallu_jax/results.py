"""Defines what a detector returns. Offsets count code points in the user's unchanged string."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

WordType = Literal["direction", "room", "object", "other"]
Edit = Literal["replace", "remove"]

# Fields that only some detectors or rows have; the others are written even when null.
_OPTIONAL_FIELDS = frozenset(
    {"item", "error", "sentences", "type", "saliency", "kind", "suggestions", "passage", "fingerprint"}
)


@dataclass(frozen=True)
class Span:
    """A stretch of a text: `whole[start:end] == text`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Evidence(Span):
    """A span of the context or, if that is a list, of the passage whose index is `passage`."""

    passage: int | None = None


@dataclass(frozen=True)
class Sentence(Span):
    """A sentence of a claim. One that seems to assert nothing is not `checkable`, but may be flagged."""

    p_hallucinated: float
    hallucinated: bool
    evidence: tuple[Evidence, ...] = ()
    checkable: bool = True


@dataclass(frozen=True)
class Word(Span):
    """A word or phrase. `saliency` is where a gaze model looks, not a sign of error."""

    p_hallucinated: float | None = None
    hallucinated: bool | None = None
    type: WordType | None = None
    saliency: float | None = None
    # Of a flagged word: what to do with it, and what might stand in its place, best first.
    kind: Edit | None = None
    suggestions: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    """The verdict on one claim or instruction; an error row has no score and no verdict."""

    row: int
    item: int | None = None
    id: Any = None
    status: Literal["ok", "error"] = "ok"
    error: str | None = None
    p_hallucinated: float | None = None
    hallucinated: bool | None = None
    threshold: float
    abstained: bool = False  # No sentence is checkable, as in a refusal. That holds back no flag.
    warnings: tuple[str, ...] = ()  # Reasons to distrust the verdict.
    sentences: tuple[Sentence, ...] | None = None
    words: tuple[Word, ...] = ()
    input: Mapping[str, Any] = field(default_factory=dict)
    # Checksums of the model and of the row's input, by which a resumed run knows its own rows.
    fingerprint: str | None = field(default=None, compare=False)
    # What the offsets index. Views need them; output rows do not repeat them.
    text: str = field(default="", repr=False, compare=False)
    context: str = field(default="", repr=False, compare=False)
    question: str = field(default="", repr=False, compare=False)
    passages: tuple[str, ...] = field(default=(), repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Returns the row as `hallu-jax check --output` writes it."""
        return _plain(self)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    fields = ((f.name, getattr(value, f.name)) for f in dataclasses.fields(value) if f.repr)
    return {name: _plain(item) for name, item in fields if item is not None or name not in _OPTIONAL_FIELDS}


def phrases(result: Result) -> list[Word]:
    """The result's words, with each run of flagged words of a claim joined under its highest score."""
    if not result.sentences:  # Each word of an instruction has a type and a remedy of its own.
        return list(result.words)
    starts = {sentence.start for sentence in result.sentences}
    joined: list[Word] = []
    for word in result.words:
        last = joined[-1] if joined and word.start not in starts else None
        if (
            last
            and last.hallucinated
            and word.hallucinated
            and result.text[last.end : word.start] in (" ", "-")
        ):
            score = max(last.p_hallucinated or 0, word.p_hallucinated or 0)
            joined[-1] = Word(last.start, word.end, result.text[last.start : word.end], score, True)
        else:
            joined.append(word)
    return joined
