"""Carrying on from an interrupted `check`, provided that its rows are what this run would give."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

from hallu_jax.cli.inputs import Input
from hallu_jax.errors import HalluError
from hallu_jax.inference.detector import Detector
from hallu_jax.io.output import as_text
from hallu_jax.io.record import Record
from hallu_jax.io.result_file import ResultFile
from hallu_jax.results import Result

_ROUNDING = 1e-3  # How far another batch size or device may move a score.


def resumed(
    output: ResultFile, source: Input, records: Iterator[Record], detector: Detector, threshold: float
) -> Iterator[Result]:
    """The results of the records that the output has reached, which are taken from `records`."""

    def rescore(record: Record, stored: Sequence[Result]) -> list[Result]:
        fresh = list(detector.stream([record], threshold=threshold))
        if len(stored) > len(fresh) or not all(map(_same_score, stored, fresh)):
            raise _mismatch(output, record.row, "another model or input")
        return fresh

    last = last_scored = None
    for row, group in itertools.groupby(output.earlier(), key=lambda result: result.row):
        stored, record = list(group), next(records, None)
        if record is None or record.row != row:
            raise _mismatch(output, row, "another input")
        if stored[0].threshold != threshold:
            raise _mismatch(output, row, f"the threshold {stored[0].threshold:g}")
        if any(result.status == "error" for result in stored):  # The user may have mended the row.
            restored = rescore(record, stored)[: len(stored)]
        else:
            restored = [
                _restored(r, record, *texts) for r, texts in zip(stored, source.texts(record), strict=False)
            ]
            if len(restored) < len(stored) or not all(_fits(result, record) for result in restored):
                raise _mismatch(output, row, "another input")
            last_scored = (record, stored)
        last = (record, stored)
        yield from restored

    if last_scored and last_scored != last:
        rescore(*last_scored)  # Shows that the model is the same.
    if last:
        for result in rescore(*last)[len(last[1]) :]:  # The run may have stopped between its items.
            output.write(result)
            yield result


def _restored(result: Result, record: Record, text: str, context: str) -> Result:
    """With what output rows leave out, and with the types that CSV loses."""
    fields = {
        name: record.fields.get(name) if as_text(record.fields.get(name)) == as_text(value) else value
        for name, value in result.input.items()
        if name in record.fields or value != ""
    }
    return dataclasses.replace(result, text=text, context=context, input=fields)


def _fits(result: Result, record: Record) -> bool:
    sentences = result.sentences or ()
    spans = [(result.text, span) for span in (*sentences, *result.words)]
    spans += [(result.context, span) for sentence in sentences for span in sentence.evidence]
    kept = {"id": result.id, **result.input} if result.item is None else result.input
    return all(text[span.start : span.end] == span.text for text, span in spans) and all(
        as_text(record.fields[name]) == as_text(value)
        for name, value in kept.items()
        if name in record.fields
    )


def _same_score(stored: Result, fresh: Result) -> bool:
    if stored.p_hallucinated is None or fresh.p_hallucinated is None:
        return stored.status == fresh.status
    return math.isclose(stored.p_hallucinated, fresh.p_hallucinated, abs_tol=_ROUNDING)


def _mismatch(output: ResultFile, row: int, cause: str) -> HalluError:
    made = f"row {row} of {output.working} was made with {cause}"
    return HalluError(f"cannot resume: {made}; leave out --resume to start again")
