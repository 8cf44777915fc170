"""Defines the base class of claim detectors, which prepares rows and turns findings into results."""

import abc
import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, TypeVar

from hallu_jax.claims.labels import labelled_results, read_labels
from hallu_jax.claims.rows import Case, claim_text, other_fields, read_case
from hallu_jax.claims.text.language import foreign_part, is_english_only, load_identifier
from hallu_jax.claims.text.layout import Layout
from hallu_jax.claims.text.lexical import WORD, words
from hallu_jax.claims.text.sentences import split_statements
from hallu_jax.errors import HalluError, RowError, or_error
from hallu_jax.evaluation.metrics import LabelledResults
from hallu_jax.inference.detector import Detector
from hallu_jax.io.model_folder import ModelFolder, Threshold
from hallu_jax.io.record import Record
from hallu_jax.results import Evidence, Result, Sentence, Span, Word

NO_CONTEXT = "No passages were found."  # What a model reads in place of an empty context.
UNFITTED = Threshold(0.5, "not fitted; `hallu-jax calibrate` fits one")

_THOUGHTS = re.compile(r"\s*<think>.*?</think>\s*", re.DOTALL)
# Whole sentences that no question can turn into a claim, as it can "Sure!" or "No problem!".
_ASIDES = """Hello. Hi. Hi there. Good question. Great question. Thanks. Thank you. Thanks for asking.
    You're welcome. I don't know. I do not know. I'm not sure. Here is what I found. Here's what I found.
    Hope this helps. Hope that helps. I hope this helps. I hope that helps. Anything else.
    Let me know if you need anything else. Let me know if you have any other questions.
    Is there anything else I can help you with"""
_ASIDE_WORDS = {tuple(words(sentence)) for sentence in _ASIDES.split(".")}

AnySpan = TypeVar("AnySpan", bound=Span)
_AGGREGATIONS: dict[str, Callable[[Sequence[float]], float]] = {"max": max, "mean": fmean}


@dataclass(frozen=True)
class Finding:
    """Holds a scored part of a claim, before any threshold. Its words' offsets index the whole claim."""

    span: Span
    p_hallucinated: float
    evidence: tuple[Span, ...] = ()
    words: tuple[Word, ...] = ()
    suspects: tuple[Word, ...] = ()  # Words that are listed only if the part is flagged.
    checkable: bool = True  # False if it seems to assert nothing. That never holds back a flag.


def suspects(scores: Mapping[Span, float], threshold: float) -> tuple[Word, ...]:
    """Returns the words that reach the threshold, or else the worst one: a flag should point somewhere."""
    least = min(threshold, max(scores.values(), default=0))
    return tuple(Word(w.start, w.end, w.text, score, True) for w, score in scores.items() if score >= least)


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

    def restore(self, finding: Finding) -> Finding:
        """Returns the finding with offsets into the user's texts. An empty context supports no claim."""
        checkable = finding.checkable and not _is_aside(finding.span)
        evidence = finding.evidence if self.has_context else ()
        return Finding(
            self._in_original(finding.span),
            1.0 if checkable and not self.has_context else finding.p_hallucinated,
            tuple(part for span in evidence for part in self._layout.evidence(span)),
            tuple(map(self._in_original, finding.words)),
            tuple(map(self._in_original, finding.suspects)),
            checkable,
        )

    def _in_original(self, span: AnySpan) -> AnySpan:
        start, end = span.start + self.offset, span.end + self.offset
        return dataclasses.replace(span, start=start, end=end, text=self.original.claim[start:end])


def _is_aside(sentence: Span) -> bool:
    return tuple(words(sentence.text)) in _ASIDE_WORDS


Assessment = Sequence[Finding] | RowError


class ClaimDetector(Detector):
    """Checks claims against contexts. `settings["aggregation"]` pools the scores of a row's sentences."""

    threshold_metric = "balanced_accuracy"
    # Whether `assess` judges every sentence itself. Others are spared a few, such as "Great question!".
    reads_whole_answers: ClassVar[bool] = False
    # Whether it gets the user's own context and passages, as a published model does, and not our layout.
    reads_raw_context = False
    nan_error: ClassVar[str] = "the model's score is not a number"  # Of a row with a finding that is NaN.

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        aggregation = str(folder.settings.get("aggregation", "max"))
        if aggregation not in _AGGREGATIONS:
            raise HalluError(f"the aggregation must be {' or '.join(_AGGREGATIONS)}, not '{aggregation}'")
        self._aggregate = _AGGREGATIONS[aggregation]
        load_identifier()

    def unscored(self, record: Record) -> list[Result]:
        if isinstance(case := or_error(read_case, record), RowError):
            return []
        texts = {"context": case.context, "question": case.question, "passages": case.passages}
        fields: dict = {"id": record.get("id"), "input": other_fields(record), "text": case.claim, **texts}
        return [Result(row=record.row, threshold=self.threshold, **fields)]

    @abc.abstractmethod
    def assess(self, cases: Sequence[Case], batch_size: int | None) -> Sequence[Assessment]:
        """Returns, for each case, findings that cover its claim or the reason why it cannot be scored."""

    @functools.cached_property
    def reads_english_only(self) -> bool:
        tokenizers = (each.tokenizer for each in self.folder.components.values() if each.tokenizer)
        return (tokenizer := next(tokenizers, None)) is not None and is_english_only(tokenizer)

    def score(self, records: Sequence[Record], threshold: float, batch_size: int | None) -> Iterator[Result]:
        prepare = functools.cache(self.prepare)
        read = [or_error(lambda record: prepare(read_case(record)), record) for record in records]
        prepared = (each for each in read if isinstance(each, PreparedCase))
        cases = list(dict.fromkeys(each.case for each in prepared if self._needs_model(each)))
        assessments = dict(zip(cases, self.assess(cases, batch_size) if cases else [], strict=True))
        for record, each in zip(records, read, strict=True):
            row = Result(
                row=record.row,
                id=record.get("id"),
                threshold=threshold,
                input=other_fields(record),
                text=claim_text(record),
            )
            if isinstance(each, RowError):
                yield _failed(row, str(each))
            elif self._needs_model(each):
                yield self._scored(row, each, assessments[each.case])
            else:
                yield self._scored(row, each, [Finding(s, 0.0) for s in split_statements(each.case.claim)])

    def prepare(self, case: Case) -> PreparedCase:
        """Returns the case as this detector reads it, or raises the `RowError` that says why it cannot."""
        prepared = PreparedCase(case, whole=self.reads_whole_answers, raw_context=self.reads_raw_context)
        context = prepared.case.context if prepared.has_context else ""
        if (part := foreign_part(prepared.case.claim, context)) and self.reads_english_only:
            raise RowError(f"the {part} is not in English, the only language that this model reads")
        return prepared

    def score_labelled(
        self,
        records: Sequence[Record],
        *,
        hallucinated_label: str | None = None,
        batch_size: int | None = None,
        advance: Callable[[], None] = lambda: None,
    ) -> LabelledResults:
        checked, labels = read_labels(records, hallucinated_label)
        results = []
        for result in self.stream(checked, batch_size=batch_size):
            results.append(result)
            advance()
        return labelled_results(results, labels)

    def _needs_model(self, prepared: PreparedCase) -> bool:
        return prepared.has_claim and (prepared.has_context or self.reads_whole_answers)

    def _scored(self, row: Result, prepared: PreparedCase, assessment: Assessment) -> Result:
        if isinstance(assessment, RowError):
            return _failed(row, str(assessment))
        if any(math.isnan(finding.p_hallucinated) for finding in assessment):
            return _failed(row, self.nan_error)  # It would pass any threshold.
        if prepared.has_claim and not assessment:
            return _failed(row, "the model scored no part of the claim")
        findings, case = [prepared.restore(each) for each in assessment], prepared.original
        scores = [finding.p_hallucinated for finding in findings]
        score = float(self._aggregate(scores)) if scores else 0.0
        sentences = [_sentence(finding, row.threshold) for finding in findings] + prepared.spared()
        return dataclasses.replace(
            row,
            context=case.context,
            question=case.question,
            passages=case.passages,
            p_hallucinated=score,
            hallucinated=bool(findings) and score >= row.threshold,
            abstained=not any(sentence.checkable for sentence in sentences),
            sentences=tuple(sorted(sentences, key=lambda sentence: sentence.start)),
            words=_words(findings, row.threshold),
        )


def _failed(row: Result, error: str) -> Result:
    return dataclasses.replace(row, status="error", error=error, sentences=())


def _words(findings: Sequence[Finding], threshold: float) -> tuple[Word, ...]:
    flagged = [finding for finding in findings if finding.p_hallucinated >= threshold]
    # The last two parts of a long sentence overlap, and a word is listed once.
    by_start = {word.start: word for finding in flagged for word in finding.suspects}
    listed = (word for finding in findings for word in finding.words)
    return (*listed, *(by_start[start] for start in sorted(by_start)))


def _sentence(finding: Finding, threshold: float) -> Sentence:
    span, score = finding.span, float(finding.p_hallucinated)
    evidence = tuple(each for each in finding.evidence if isinstance(each, Evidence))
    return Sentence(span.start, span.end, span.text, score, score >= threshold, evidence, finding.checkable)
