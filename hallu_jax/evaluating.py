"""Measures a detector on labelled rows, and fits its threshold on them."""

import contextlib
import copy
import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from hallu_jax.claims.detector import ClaimDetector
from hallu_jax.claims.labels import labelled_results, read_labels
from hallu_jax.claims.rows import other_fields, read_case
from hallu_jax.errors import HalluError, RowError, RunError
from hallu_jax.evaluation.leakage import LabelledRows, TextAndContext
from hallu_jax.evaluation.metrics import METRICS, LabelledResults
from hallu_jax.evaluation.summary import Evaluation, summarise
from hallu_jax.evaluation.thresholds import NoSeparation, best_threshold, check_separation, threshold_origin
from hallu_jax.inference.detector import Detector
from hallu_jax.io.model_folder import Threshold
from hallu_jax.io.output import as_text
from hallu_jax.io.record import Record, as_records, plain_name
from hallu_jax.navigation.rows import texts_and_paths
from hallu_jax.report.tables import column_value
from hallu_jax.report.terminal import printable, row_name
from hallu_jax.results import Result

logger = logging.getLogger(__name__)

MAX_SUBSETS = 50  # Each gets its own table and bootstrap.
_ERRORS_LISTED = 5

InputRows = Iterable[Mapping[str, Any]] | LabelledRows


def evaluate(
    detector: Detector,
    rows: InputRows,
    *,
    dev: InputRows | None = None,
    by: str | None = None,
    name: str = "the model",
    **options: Any,
) -> Evaluation:
    """Returns the metrics at the detector's threshold or one fitted on `dev`, also `by` a column's values.

    `options` are those of `Detector.score_labelled`, such as `hallucinated_label` and `batch_size`.
    """
    scored = _as_labelled(rows, "the rows", detector)
    check_column(scored, by)
    origin = threshold_origin(detector.folder.threshold)
    if dev is not None:
        dev = _as_labelled(dev, "the development rows", detector)
        scored.check_apart_from(dev)
        detector = copy.copy(detector)
        try:
            origin = calibrate(detector, dev, **options).threshold_origin
        except NoSeparation as error:  # A baseline at chance can still be measured.
            logger.warning("warning: %s keeps its own threshold, since on %s %s", name, dev.name, error)
            origin += f"; none could be fitted on {Path(dev.name).name}"
    if fitted := scored.parts_fitted_on_them(detector.folder):
        logger.warning("warning: the %s of %s was fitted on these very rows", " and ".join(fitted), name)
        origin += "; THESE ARE THE SCORED ROWS, so the figures flatter the model"
    judged = _by_column(_reported(scored, detector.score_labelled(scored.records, **options)), by)
    return summarise(judged, model=name, threshold=detector.threshold, threshold_origin=origin)


def calibrate(detector: Detector, rows: InputRows, *, name: str = "the model", **options: Any) -> Evaluation:
    """Gives the detector and its `folder` the best threshold for these rows. The figures flatter it.

    If the scores do not separate the labels, it raises `NoSeparation` and the threshold stays.
    """
    dev = _as_labelled(rows, "the rows", detector)
    detector.learn(dev.records, hallucinated_label=options.get("hallucinated_label"))
    judged = _reported(dev, detector.score_labelled(dev.records, **options))
    metric = METRICS[detector.threshold_metric].replace("Balanced", "balanced")
    # A model folder is shared, and its maker's paths should not be.
    origin = f"fitted for {metric} on {len(judged.outcomes):,} labels of {Path(dev.name).name}"
    origin += "" if detector.precision == "float32" else f", scored in {detector.precision}"
    value = best_threshold(judged, detector.threshold_metric)
    check_separation(value, **judged.arrays())
    detector.threshold = value
    detector.folder = dataclasses.replace(
        detector.folder, threshold=Threshold(value, origin, dev.fingerprint)
    )
    return summarise(judged, model=name, threshold=detector.threshold, threshold_origin=origin)


def evaluate_results(
    results: Iterable[Result | Mapping[str, Any]],
    rows: InputRows,
    *,
    threshold: float | None = None,
    by: str | None = None,
    name: str = "the model",
    hallucinated_label: str | None = None,
) -> Evaluation:
    """Returns what `evaluate` would, from the results of `check` on these claim rows, or their JSON.

    Another `threshold` changes which rows are flagged, but not which words.
    """
    scored = _as_labelled(rows, "the rows")
    check_column(scored, by)
    try:
        saved = sorted(TypeAdapter(list[Result]).validate_python(list(results)), key=lambda each: each.row)
    except ValidationError as error:
        raise HalluError(f"result {error.errors()[0]['loc'][0]} is not a result of check") from error
    if [result.row for result in saved] != [record.row for record in scored.records]:
        raise HalluError(
            f"the {len(saved):,} results are not one for each of the {len(scored.records):,} rows"
        )
    records, labels = read_labels(scored.records, hallucinated_label)
    judged = _by_column(_reported(scored, labelled_results([*map(_restored, saved, records)], labels)), by)
    origin = "that of the results" if threshold is None else "given"
    threshold = saved[0].threshold if threshold is None else threshold
    return summarise(judged, model=name, threshold=threshold, threshold_origin=origin)


def labelled_rows(name: str, records: Sequence[Record], *, navigation: bool = False) -> LabelledRows:
    return LabelledRows(name, records, texts_and_paths if navigation else _claims)


def check_column(rows: LabelledRows, column: str | None) -> None:
    if not column:
        return
    values = {as_text(record.get(plain_name(column))) for record in rows.records}
    if not any(values):
        raise HalluError(f"--group-by: no row has a value in a column '{column}'")
    if len(values) > MAX_SUBSETS:
        raise HalluError(f"--group-by: the column has {len(values):,} values; the limit is {MAX_SUBSETS}")


def _as_labelled(rows: InputRows, name: str, detector: Detector | None = None) -> LabelledRows:
    if isinstance(rows, LabelledRows):
        return rows
    return labelled_rows(name, [*as_records(rows)], navigation=not isinstance(detector, ClaimDetector | None))


def _claims(record: Record) -> list[TextAndContext]:
    with contextlib.suppress(RowError):
        case = read_case(record)
        return [(case.claim, case.context)]
    return []


def _restored(result: Result, record: Record) -> Result:
    """Returns the result with the row's texts and columns, which a saved result need not have."""
    try:
        case = read_case(record)
    except RowError as error:
        return Result(
            row=result.row, id=result.id, threshold=result.threshold, status="error", error=str(error)
        )
    if any(
        case.claim[span.start : span.end] != span.text for span in (*(result.sentences or ()), *result.words)
    ):
        raise HalluError(f"the result of row {result.row} is of another claim")
    return dataclasses.replace(result, text=case.claim, context=case.context, input=other_fields(record))


def _reported(rows: LabelledRows, judged: LabelledResults) -> LabelledResults:
    errors = [f"{row_name(result)}: {result.error}" for result in judged.results if result.status == "error"]
    for error in errors[:_ERRORS_LISTED]:
        logger.warning("%s: not scored: %s", rows.name, printable(error))
    if len(errors) > _ERRORS_LISTED:
        logger.warning("%s: %d more rows were not scored", rows.name, len(errors) - _ERRORS_LISTED)
    if not judged.outcomes:
        raise RunError(f"no labelled row of {rows.name} could be scored")
    return judged


def _by_column(judged: LabelledResults, column: str | None) -> LabelledResults:
    if not column:
        return judged
    names = {(r.row, r.item): f"{column} = {column_value(r, column)}" for r in judged.results}
    outcomes = [dataclasses.replace(o, subset=names[o.row, o.item]) for o in judged.outcomes]
    return dataclasses.replace(judged, outcomes=outcomes)
