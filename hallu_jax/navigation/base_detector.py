"""The base of all navigation detectors, which reads rows and labels, chooses words and builds results."""

import abc
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from hallu_jax.errors import HalluError, RowError, or_error
from hallu_jax.evaluation.metrics import LabelledResults, Outcome
from hallu_jax.inference.batching import memory_explained, run_by_shape
from hallu_jax.inference.detector import Detector
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.io.record import Record
from hallu_jax.models.base import Batch
from hallu_jax.navigation.candidates import Candidate, find_words_to_score, word_type
from hallu_jax.navigation.graph import Buildings, FloorPlan, floor_plan
from hallu_jax.navigation.inputs.instructions import InstructionEncoder, TextEncoder
from hallu_jax.navigation.inputs.paths import PathEncoder
from hallu_jax.navigation.labels import LabelledInstruction, read_labels
from hallu_jax.navigation.rows import (
    COLUMNS,
    MARKER_PATTERN,
    Instruction,
    Item,
    list_items,
    read_instruction,
    read_route,
)
from hallu_jax.navigation.scene.formats import open_observations
from hallu_jax.navigation.scene.observations import Observations
from hallu_jax.navigation.settings import DetectorSettings, ObservationSettings
from hallu_jax.results import Edit, Result, Span, Word

CAPTION_ENCODER = "caption_encoder"  # The component that embeds captions, in folders that have one.
MAX_CHARACTERS = 51_200  # For detectors with no limit in tokens; no network of 512 positions reads more.


class Finding(NamedTuple):
    """A span's score, from a detector that can also say how to put it right."""

    p_hallucinated: float
    kind: Edit | None = None
    suggestions: tuple[str, ...] | None = None


Assessment = Sequence[float] | Sequence[Finding] | RowError


class NavigationDetector(Detector):
    """Scores the words of route instructions. A subclass writes `assess`."""

    threshold_metric = "f1"
    columns = COLUMNS

    def __init__(self, folder: ModelFolder, *, connectivity: Path, observations: Path | None = None) -> None:
        super().__init__(folder)
        self.buildings = Buildings(connectivity)
        self._nouns = folder.settings_as(DetectorSettings).nouns

    @abc.abstractmethod
    def assess(self, instructions: Sequence[Instruction], batch_size: int | None) -> Sequence[Assessment]:
        """Returns each instruction's `p_hallucinated` for each span, or why it cannot be scored."""

    def row_score(self, words: Sequence[float]) -> float:
        return max(words)

    def validate(self, instruction: Instruction) -> None:
        """Raises a `RowError` for what can be refused cheaply, before any word is tagged."""
        self.buildings.check(instruction.route)
        if len(instruction.text) > MAX_CHARACTERS:
            raise RowError(f"the instruction is longer than the limit of {MAX_CHARACTERS:,} characters")

    def score(self, records: Sequence[Record], threshold: float, batch_size: int | None) -> Iterator[Result]:
        items = [item for record in records for item in list_items(record)]
        return self._results(items, [or_error(self._read, item) for item in items], threshold, batch_size)

    def unscored(self, record: Record) -> list[Result]:
        reason = RowError("it is not scored yet")
        return [self._result(item, (), reason, self.threshold) for item in list_items(record)]

    def score_labelled(
        self,
        records: Sequence[Record],
        *,
        hallucinated_label: str | None = None,
        batch_size: int | None = None,
        advance: Callable[[], None] = lambda: None,
    ) -> LabelledResults:
        read = [
            [(item, or_error(self.read_labelled, item, hallucinated_label)) for item in list_items(record)]
            for record in records
        ]
        results: list[Result] = []
        outcomes: list[Outcome] = []
        for start in range(0, len(read), self.chunk_size):
            chunk = read[start : start + self.chunk_size]
            items, labels = zip(*(pair for pairs in chunk for pair in pairs), strict=True)
            instructions = [each if isinstance(each, RowError) else each.instruction for each in labels]
            scored = self._results(items, instructions, self.threshold, batch_size)
            for labelled, result in zip(labels, scored, strict=True):
                results.append(result)
                if result.status == "ok":
                    outcomes += _outcomes(labelled, result)
            for _ in chunk:
                advance()
        return LabelledResults(results, outcomes)

    def route(self, result: Result) -> FloorPlan:
        """Returns the path of a scored row, for a top-down drawing."""
        return floor_plan(self.buildings, read_route(Record(result.row, result.input)))

    def read_labelled(self, item: Item, hallucinated_label: str | None) -> LabelledInstruction:
        """Reads a labelled instruction, and gives each labelled span its type of word."""
        labelled = read_labels(item, self._read(item), hallucinated_label)
        typed = [Candidate(s.start, s.end, s.text, word_type(s.text)) for s in labelled.instruction.spans]
        return dataclasses.replace(labelled, instruction=labelled.instruction.with_spans(typed))

    def _read(self, item: Item) -> Instruction:
        instruction = read_instruction(item)
        self.validate(instruction)
        return instruction

    def _results(
        self,
        items: Sequence[Item],
        read: Sequence[Instruction | RowError],
        threshold: float,
        batch_size: int | None,
    ) -> Iterator[Result]:
        plain = [each for each in read if isinstance(each, Instruction) and not each.spans]
        # Rows that say what to score need no spaCy model, which is a separate download.
        found = find_words_to_score([each.text for each in plain], self._nouns) if plain else []
        filled: dict[Any, Instruction | RowError] = {
            each: or_error(self._with_words, each, words) for each, words in zip(plain, found, strict=True)
        }
        read = [filled.get(each, each) for each in read]
        ready = list(dict.fromkeys(each for each in read if isinstance(each, Instruction)))
        with memory_explained():
            assessments = dict(zip(ready, self.assess(ready, batch_size), strict=True))
        for item, each in zip(items, read, strict=True):
            if isinstance(each, RowError):
                yield self._result(item, (), each, threshold)
            else:
                yield self._result(item, each.spans, assessments[each], threshold)

    def _with_words(self, instruction: Instruction, words: Sequence[Candidate]) -> Instruction:
        if not words:
            raise RowError("the instruction has no direction word or noun to score")
        return instruction.with_spans(words)

    def _result(self, item: Item, spans: Sequence[Span], assessment: Assessment, threshold: float) -> Result:
        record = item.record
        common: dict[str, Any] = {
            **item.identity,
            "threshold": threshold,
            "input": record.without(record.name_of("id")),
            "text": item.text,
        }
        if isinstance(assessment, RowError):
            return Result(**common, status="error", error=str(assessment))
        findings = [each if isinstance(each, Finding) else Finding(each) for each in assessment]
        if not all(math.isfinite(each.p_hallucinated) for each in findings):
            return Result(**common, status="error", error="the model gave a score that is not a number")
        words = tuple(_word(span, each, threshold) for span, each in zip(spans, findings, strict=True))
        score = self.row_score([each.p_hallucinated for each in findings])
        return Result(**common, p_hallucinated=score, hallucinated=score >= threshold, words=words)


class NetworkDetector(NavigationDetector):
    """A detector with a network, whose encoders set the limits of a row."""

    paths: PathEncoder
    texts: TextEncoder

    def validate(self, instruction: Instruction) -> None:
        self.paths.check(instruction.route)
        self.texts.check_size(instruction.text)

    def _with_words(self, instruction: Instruction, words: Sequence[Candidate]) -> Instruction:
        if unread := [word.text for word in words if not self.texts.can_read(word.text)]:
            raise RowError(
                f"the model's vocabulary cannot spell {', '.join(map(repr, dict.fromkeys(unread)))}"
            )
        return super()._with_words(instruction, words)


class MarkedWordDetector(NetworkDetector):
    """Runs its network once for each span, with markers around that span."""

    texts: InstructionEncoder
    logits: Callable[[Batch], Any]  # High where the marked span is correct.

    def assess(self, instructions: Sequence[Instruction], batch_size: int | None) -> list[Assessment]:
        def encode(instruction: Instruction) -> list[Batch]:
            texts = [self.texts.encode(text) for text in instruction.marked_texts()]
            path = self.paths.padded(instruction.route)
            return [self.texts.pad([ids], self.texts.padded_length(len(ids))) | path for ids in texts]

        def decode(_: Instruction, logits: list[float]) -> list[float]:
            return expit(-np.array(logits, np.float64)).tolist()

        return [*run_by_shape(self.logits, instructions, encode, decode, batch_size or self.paths.batch_size)]


def open_model(
    folder: ModelFolder, name: str, config_class: type, observations: str | Path
) -> tuple[Model, Observations]:
    """Returns the folder's network `name`, and the observations as it reads them."""
    network = folder.component(name)
    if not isinstance(network.config, config_class):
        raise folder.damaged(f"its component '{name}' is a network of type {network.architecture}")
    seen = open_observations(observations, folder.components.get(CAPTION_ENCODER))
    trained_on = folder.settings_as(ObservationSettings).image_encoder
    if trained_on and seen.image_encoder and trained_on.weights != seen.image_encoder.weights:
        raise HalluError(
            f"the model was trained on observations by {trained_on}, "
            f"but {seen.path} was made by {seen.image_encoder}"
        )
    return Model(network), seen


def _outcomes(labelled: LabelledInstruction, result: Result) -> Iterator[Outcome]:
    # An instruction's words fail together, however many rows they are spread over. So do the entries
    # of one record, which are variants of an instruction.
    unmarked = "".join(MARKER_PATTERN.sub("", result.text).split())
    group = f"{labelled.instruction.route} {unmarked}" if result.item is None else f"row {result.row}"
    words = result.words if labelled.of_spans else (None,)
    for word, hallucinated in zip(words, labelled.hallucinated, strict=True):
        score = (word or result).p_hallucinated
        assert score is not None
        yield Outcome(
            row=result.row,
            item=result.item,
            span=Span(word.start, word.end, word.text) if word else None,
            score=score,
            hallucinated=hallucinated,
            group=group,
            subset=labelled.subset or (word.type if word else None),
        )


def _word(span: Span, finding: Finding, threshold: float) -> Word:
    flagged = finding.p_hallucinated >= threshold
    return Word(
        *(span.start, span.end, span.text, finding.p_hallucinated, flagged),
        type=span.type if isinstance(span, Candidate) else "other",
        kind=finding.kind if flagged else None,
        suggestions=finding.suggestions if flagged else None,
    )
