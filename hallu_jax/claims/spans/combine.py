"""Joins a wide and a close reader into one detector, by fitting a layer on development sets."""

import dataclasses
import logging
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hallu_jax.claims.labels import read_label
from hallu_jax.claims.rows import COLUMNS, Case, read_case
from hallu_jax.claims.spans.detector import (
    CLOSE_READER,
    KIND,
    PerSentence,
    SpanDetector,
    doubtful,
    layer_inputs,
)
from hallu_jax.claims.text.lexical import absent_words
from hallu_jax.errors import HalluError, RowError
from hallu_jax.evaluation.logistic import Logistic, fit_on_worst_parts
from hallu_jax.evaluation.metrics import Interval, metric_intervals
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold
from hallu_jax.io.rows import read_records

logger = logging.getLogger(__name__)


class ReadAnswer(NamedTuple):
    """Holds what both readers made of a labelled answer."""

    wide: PerSentence
    close: PerSentence
    absent_words: int  # The content words that the context lacks, as a baseline.
    hallucinated: bool
    context: str


Sets = Mapping[str, Sequence[ReadAnswer]]


def combine(
    wide: ModelFolder,
    close: Component,
    files: Sequence[Path],
    rows: int,
    hallucinated_label: str | None = None,
) -> tuple[ModelFolder, Sets]:
    """Returns the detector, and its readings of a seeded sample of `rows` answers from each file."""
    if wide.kind != KIND:
        raise HalluError(f"{wide.source} is not a model of answers_default or answers_finetune")
    if len({path.stem for path in files}) < max(len(files), 2):
        raise HalluError("give two or more development files, each with a name of its own")
    folder = dataclasses.replace(wide, components={**wide.components, CLOSE_READER: close})
    detector = SpanDetector(folder)
    samples = {path.stem: _sample(detector, path, rows, hallucinated_label) for path in files}
    sets = {name: _read(detector, name, sample) for name, sample in samples.items()}
    settings = {**wide.settings, "layer": dataclasses.asdict(fit_layer(sets))}
    threshold = Threshold(
        0.5, f"even odds on {len(sets)} development sets, with their classes weighted equally"
    )
    return dataclasses.replace(folder, settings=settings, threshold=threshold), sets


def _sample(
    detector: SpanDetector, path: Path, rows: int, hallucinated_label: str | None
) -> list[tuple[Case, bool]]:
    """Returns a seeded sample of a file's labelled cases, with up to half of `rows` from each class."""
    by_label: dict[bool, list[Case]] = {False: [], True: []}
    for record in read_records(path, columns=COLUMNS):
        try:
            prepared = detector.prepare(read_case(record))
            if not prepared.has_context:
                raise RowError("its context is empty, so the layer would not decide its score")
            by_label[read_label(record, hallucinated_label).hallucinated].append(prepared.case)
        except RowError as error:
            logger.warning("warning: row %d of %s is left out: %s", record.row, path.name, error)
    if not all(by_label.values()):
        raise HalluError(f"{path} needs both faithful and hallucinated rows")
    return [
        (case, label)
        for label, cases in by_label.items()
        for case in random.Random(0).sample(cases, min(len(cases), max(rows // 2, 1)))
    ]


def _read(detector: SpanDetector, name: str, sample: Sequence[tuple[Case, bool]]) -> list[ReadAnswer]:
    logger.info("Reading %s", name)
    readings = detector.skim([case for case, _ in sample], None)
    detector.read_closely(readings, None, None)
    if any(np.isnan(reading.wide).any() for reading in readings):
        raise HalluError(f"a reader's score in {name} is not a number, so no layer can be fitted")
    return [
        ReadAnswer(
            reading.wide, reading.close, len(absent_words(case.claim, case.context)), label, case.context
        )
        for (case, label), reading in zip(sample, readings, strict=True)
    ]


def fit_layer(sets: Sets) -> Logistic:
    """Returns the layer under which each set, and each of its two classes, counts equally."""
    answers = [answer for each in sets.values() for answer in each]
    counts = Counter((name, answer.hallucinated) for name, each in sets.items() for answer in each)
    weights = [1 / counts[name, answer.hallucinated] for name, each in sets.items() for answer in each]
    inputs = [layer_inputs(each.wide, each.close) for each in answers]
    return fit_on_worst_parts(
        {name: np.concatenate([each[name] for each in inputs]) for name in inputs[0]},
        np.cumsum([0, *(len(each.wide) for each in answers[:-1])]),
        np.array([each.hallucinated for each in answers]),
        np.array(weights),
    )


def left_out_figures(sets: Sets) -> dict[str, dict[str, Interval]]:
    """Returns each set's figures under a layer that was fitted on the other sets alone."""
    figures = {}
    for name, answers in sets.items():
        layer = fit_layer({other: each for other, each in sets.items() if other != name})
        both = _metrics(answers, [score(answer, layer) for answer in answers])
        figures[name] = {
            "balanced accuracy": both["balanced_accuracy"],
            "AUC": both["roc_auc"],
            "AUC of the wide reader": _metrics(answers, [expit(a.wide.max()) for a in answers])["roc_auc"],
            "AUC of counting words": _metrics(answers, [a.absent_words for a in answers])["roc_auc"],
        }
    return figures


def score(answer: ReadAnswer, layer: Logistic) -> float:
    """Returns the score that `check` gives the answer, which does without the readings that it skips."""
    close = np.where(doubtful(answer.wide, layer), answer.close, np.nan)
    return float(layer.probability(layer_inputs(answer.wide, close)).max())


def _metrics(answers: Sequence[ReadAnswer], scores: Sequence[float]) -> dict[str, Interval]:
    labels, groups = [each.hallucinated for each in answers], [each.context for each in answers]
    return metric_intervals(labels=labels, scores=scores, threshold=0.5, groups=groups)
