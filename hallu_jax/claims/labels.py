"""Reads the labels of claim rows, and pairs a detector's results with them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hallu_jax.claims.rows import claim_text, read_spans
from hallu_jax.claims.text.lexical import is_verbatim
from hallu_jax.errors import RowError
from hallu_jax.evaluation.labels import parse_label
from hallu_jax.evaluation.metrics import (
    Confusion,
    LabelledResults,
    Outcome,
    character_confusion,
    flagged_spans,
)
from hallu_jax.io.record import Record, is_missing
from hallu_jax.results import Result


@dataclass(frozen=True)
class Label:
    """Says whether a claim is hallucinated and, if its row tells, where."""

    hallucinated: bool
    spans: Sequence[tuple[int, int]] | None


def read_label(record: Record, hallucinated_label: str | None = None) -> Label:
    """Returns a row's label. A row with `spans` and no `label` is hallucinated if it has any span."""
    label, spans = record.get("label"), read_spans(record, claim_text(record))
    if spans is not None and is_missing(label):
        return Label(bool(spans), spans)
    hallucinated = parse_label(label, hallucinated_label)
    if spans and not hallucinated:
        raise RowError(f"the label {label!r} means faithful, but the row has hallucinated spans")
    return Label(hallucinated, spans)


def read_labels(
    records: Sequence[Record], hallucinated_label: str | None = None
) -> tuple[list[Record], dict[int, Label]]:
    """Returns the records, with an error on each whose label cannot be read, and the labels by row."""
    checked, labels = [], {}
    for record in records:
        try:
            if not record.error:
                labels[record.row], warnings = _label_despite_spans(record, hallucinated_label)
                record = replace(record, warnings=(*record.warnings, *warnings))
            checked.append(record)
        except RowError as error:
            checked.append(Record(record.row, record.fields, str(error)))
    return checked, labels


def _label_despite_spans(record: Record, hallucinated_label: str | None) -> tuple[Label, list[str]]:
    """Returns the label and any warnings, since a file's `spans` column may mean something else."""
    try:
        return read_label(record, hallucinated_label), []
    except RowError as error:
        if is_missing(label := record.get("label")):
            raise
        return Label(parse_label(label, hallucinated_label), None), [f"only its label is used: {error}"]


def labelled_results(results: Sequence[Result], labels: Mapping[int, Label]) -> LabelledResults:
    has_spans = any(label.spans is not None for label in labels.values())
    outcomes = [
        Outcome(
            row=result.row,
            score=result.p_hallucinated,
            hallucinated=labels[result.row].hallucinated,
            group=hashlib.sha256(result.context.encode()).hexdigest()[:16],
            subset="verbatim" if is_verbatim(result.text, result.context) else "not verbatim",
            characters=_characters(result, labels[result.row]) if has_spans else None,
        )
        for result in results
        if result.p_hallucinated is not None
    ]
    return LabelledResults(results, outcomes)


def _characters(result: Result, label: Label) -> Confusion | None:
    """Compares flagged and labelled characters; None for a hallucinated row that has no spans."""
    if label.hallucinated and not label.spans:
        return None
    flagged = flagged_spans(result.text, result.words)
    return character_confusion(len(result.text), labelled=label.spans or (), flagged=flagged)
