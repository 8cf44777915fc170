"""Measures the default claim detector on RAGTruth's test set (Niu et al. 2024), shipped or retrained."""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path

from hallu_jax import api
from hallu_jax.claims.datasets.answers import jsonl_text
from hallu_jax.claims.rows import COLUMNS
from hallu_jax.claims.spans.combine import combine
from hallu_jax.claims.train import starting_point
from hallu_jax.evaluation.summary import Runs, flagged_whole
from hallu_jax.experiments.figures import Cell, Figure, ResultTable, claim_outcomes, on_common_rows, percent
from hallu_jax.experiments.mix import DEV_FILE, TRAIN_FILE, write_mix
from hallu_jax.experiments.mix_sources import MIX_SETS, MIX_TESTS, RAGTRUTH_TEST
from hallu_jax.experiments.plan import Experiment, FileIn, Prepared, Training, Workspace, Written
from hallu_jax.experiments.sources import ARTICLES, GECO, PROVO
from hallu_jax.io.model_folder import save_model_folder
from hallu_jax.io.model_names import named_model
from hallu_jax.io.output import write_whole
from hallu_jax.io.rows import read_records
from hallu_jax.io.staging import staged_folder

TASKS = {"All": None, "QA": "QA", "Summaries": "Summary", "Data-to-text": "Data2txt"}
# From LettuceDetect's tables: the F1 of answers in each of `TASKS`, and of spans in all.
QUOTED = {
    "RAG-HAT": ((83.9, 74.8, 67.6, 91.6), None),
    "LettuceDetect-large": ((79.2, 70.2, 59.7, 88.5), 58.9),
    "LettuceDetect-base": ((76.1, 65.5, 50.5, 87.9), 55.4),
    "TinyLettuce": ((68.5, None, None, None), None),
    "GPT-4-turbo, prompted": ((63.4, 45.6, 47.6, 78.3), 28.3),
}
HEADER = ["Model", "F1 of answers", "AUC", "Faithful answers flagged, %", "F1 of spans"]
COMBINE_ROWS = 200  # The most rows of each development set that fit the layer.
NEWS = Prepared("synthetic_news", (ARTICLES,))

logger = logging.getLogger(__name__)


def shipped(size: str) -> Experiment:
    return Experiment(
        summary="The default claim detector on RAGTruth, with its shipped weights. It has one size.",
        cost="about an hour on two cores, 37 MB of data and 640 MB of weights",
        needs=[RAGTRUTH_TEST],
        tabulate=lambda workspace: _tabulate("default", "default", workspace),
        uses_spacy=False,
    )


def retrained(size: str) -> Experiment:
    sets = {**MIX_SETS, **MIX_TESTS, NEWS.name: NEWS}
    gaze = (Prepared("provo", (PROVO,)), Prepared("geco", (GECO,)))
    mix = Written("answers", _write_mix, settings=sets)
    data = {"data.train": FileIn(mix, TRAIN_FILE), "data.dev": FileIn(mix, DEV_FILE)}
    saliency = Training("saliency", "answers_saliency", gaze)
    wide = Training("wide_reader", "answers_default", settings={**data, "model.saliency_from": saliency})
    close = Training("close_reader", "answers_close_reader", settings=data)
    detector = Written("model", _write_detector, settings={"wide": wide, "close": close, "mix": mix})
    return Experiment(
        summary="The default claim detector on RAGTruth, trained again from public data. It has one size.",
        cost="about 20 core-hours, 300 MB of data besides Quintd's repository, and both readers' weights",
        needs=[RAGTRUTH_TEST, detector],
        tabulate=lambda workspace: _tabulate("retrained", workspace.path(detector), workspace),
    )


def _write_mix(destination: Path, sets: Mapping[str, Path]) -> None:
    with staged_folder(destination) as folder:
        news = folder / f"{NEWS.name}.jsonl"
        write_whole(news, jsonl_text(f"{NEWS.name}:train", sets[NEWS.name].parent))
        write_mix({**sets, NEWS.name: news}, [sets[name] for name in MIX_TESTS], folder)


def _write_detector(destination: Path, parts: Mapping[str, Path]) -> None:
    """Joins the two readers as `hallu-jax combine` does, on the mix's development sets."""
    readers = named_model(parts["wide"]), starting_point(str(parts["close"]))
    folder, _ = combine(*readers, sorted(parts["mix"].glob("dev_*.jsonl")), COMBINE_ROWS)
    save_model_folder(folder, destination, replace=True)


def _tabulate(title: str, model: str | Path, workspace: Workspace) -> list[ResultTable]:
    records = list(read_records(workspace.path(RAGTRUTH_TEST), columns=COLUMNS))
    detectors = {title: api.load(model), "word-count": api.load("word-count")}
    runs = {}
    for name, detector in detectors.items():
        logger.info("Scoring %s", name)
        outcomes = claim_outcomes(detector, records, workspace.scores)
        by_task = [dataclasses.replace(each, subset=records[each.row].get("task")) for each in outcomes]
        runs[name] = Runs([by_task], [detector.threshold])
    runs, count = on_common_rows(runs, len(records))

    tables = []
    for column, (name, task) in enumerate(TASKS.items()):
        of_task = {model: run.subset(task) if task else run for model, run in runs.items()}
        if of_task[title].outcomes[0]:
            rows = _measured(of_task) + [
                [f"{quoted} (quoted)", answers[column], None, None, None if task else spans]
                for quoted, (answers, spans) in QUOTED.items()
                if answers[column]
            ]
            note = f"{count} Quoted models that were trained had all of RAGTruth's training set."
            tables.append(ResultTable(f"RAGTruth test: {name}", HEADER, rows, None if task else note))
    return tables


def _measured(runs: Mapping[str, Runs]) -> list[list[Cell]]:
    (_, ours), (baseline, theirs) = runs.items()
    means = [(name, run.mean(), "") for name, run in runs.items()]
    means.append(("Flagging everything", Runs([[*map(flagged_whole, ours.outcomes[0])]], [0.5]).mean(), ""))
    means.append((f"Paired gain over {baseline}", ours.mean(minus=theirs), "+"))
    return [
        [
            name,
            percent(mean["f1"], f"{sign}.1f"),
            Figure(mean["roc_auc"], f"{sign}.3f"),
            percent(mean["false_positive_rate"], f"{sign}.0f"),
            percent(mean["span_f1"], f"{sign}.1f") if "span_f1" in mean else None,
        ]
        for name, mean, sign in means
    ]
