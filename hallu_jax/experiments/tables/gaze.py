"""Reproduces Table 2 of Maharaj et al. (2023): balanced accuracy on FactCC's test set."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hallu_jax import api
from hallu_jax.claims.rows import COLUMNS, read_case
from hallu_jax.evaluation.leakage import NearCopies
from hallu_jax.evaluation.metrics import LabelledResults
from hallu_jax.evaluation.summary import Runs
from hallu_jax.evaluation.thresholds import best_threshold
from hallu_jax.experiments.figures import Cell, Figure, ResultTable, claim_outcomes, on_common_rows
from hallu_jax.experiments.plan import Experiment, Prepared, Training, Workspace
from hallu_jax.experiments.sources import (
    ARTICLES,
    FACTCC_TEST,
    FACTCC_TRAIN,
    FACTCC_VAL,
    GECO,
    IITB_HGC,
    PROVO,
)
from hallu_jax.io.rows import read_records

SEEDS = (0, 1, 2)
TRAINED = {"gaze": "GAB+LAB+Gaze", "lab": "GAB+LAB", "gab": "GAB"}
# The paper's own rows: as printed, and recomputed from the one confusion matrix that fits each.
PUBLISHED = {"GAB+LAB+Gaze": (0.871, 0.586), "GAB+LAB": (0.864, 0.578), "GAB": (0.695, 0.555)}
QUOTED = {
    "BERT MNLI": 0.515,
    "BERT FEVER": 0.521,
    "FEQA": 0.536,
    "NER overlap": 0.55,
    "MNLI-doc": 0.613,
    "QuestEval": 0.666,
    "ChatGPT-ZS": 0.747,
    "DAE": 0.759,
    "FactCC-CLS": 0.759,
    "ChatGPT-COT": 0.795,
    "SummaC-ZS": 0.838,
    "SummaC-Conv": 0.895,
}
# Built-in detectors, and the row of the paper that each stands beside.
BASELINES = {
    "verbatim": None,
    "entity-overlap": "NER overlap",
    "nli-document": "MNLI-doc",
    "qa-overlap": "FEQA",
    "summac-zs": "SummaC-ZS",
    "summac-conv": "SummaC-Conv",
    "nli-features": None,
    "default": None,
}
COSTS = {
    "cpu": "about 3 core-hours, 250 MB of data and 1.2 GB of weights",
    "paper": "nine runs of 23,516 steps of BERT-base on GPUs, and 5 GB of data; never timed",
}

logger = logging.getLogger(__name__)


def experiment(size: str) -> Experiment:
    runs = _runs(size)
    return Experiment(
        summary="The gaze paper's Table 2: its three models and its baselines on FactCC.",
        cost=COSTS[size],
        needs=[FACTCC_VAL, FACTCC_TEST, *(run for seeds in runs.values() for run in seeds)],
        tabulate=lambda workspace: _tabulate(runs, BASELINES, workspace),
    )


def with_bert_base(size: str) -> Experiment:
    runs = _runs("base", ("gaze", "gab"))
    return Experiment(
        summary="The gaze paper's model with all 12 layers of BERT-base, trained on synthetic claims.",
        cost="seven runs of BERT-base at either size, each of a few minutes on one GPU with 24 GB",
        needs=[FACTCC_VAL, FACTCC_TEST, *(run for seeds in runs.values() for run in seeds)],
        tabulate=lambda workspace: _tabulate(runs, ["verbatim"], workspace),
    )


def _runs(size: str, rows: Iterable[str] = TRAINED) -> dict[str, list[Training]]:
    gaze: tuple[Prepared, ...] = (Prepared("provo", (PROVO,)), Prepared("geco", (GECO,)))
    if size != "paper":
        claims, suffix = Prepared("synthetic_claims", (ARTICLES,)), f"_{size}"
        saliency = Training("saliency", f"saliency{suffix}", gaze)
    else:
        claims, suffix = Prepared("factcc", (FACTCC_TRAIN, FACTCC_VAL, FACTCC_TEST)), ""
        gaze += (Prepared("iitb_hgc", (IITB_HGC,), {"factcc_val": FACTCC_VAL, "factcc_test": FACTCC_TEST}),)
        saliency = Training("saliency", "saliency_gaze", gaze)
    starts = {"gaze": {"model.saliency_from": saliency}}
    return {
        row: [
            Training(
                f"{row}_{seed}", f"claims_{row}{suffix}", (claims,), {"seed": seed, **starts.get(row, {})}
            )
            for seed in SEEDS
        ]
        for row in rows
    }


def _tabulate(
    models: Mapping[str, Sequence[Training]], baselines: Iterable[str], workspace: Workspace
) -> list[ResultTable]:
    """Scores each seed of the trained models at its best threshold on val, and the baselines at their own."""
    val, test, store = workspace.path(FACTCC_VAL), workspace.path(FACTCC_TEST), workspace.scores
    tested = list(read_records(test, columns=COLUMNS))
    held_out = NearCopies(read_case(record).context for record in tested)
    fitted = [each for each in read_records(val, columns=COLUMNS) if read_case(each).context not in held_out]

    def scored(names: Sequence[str | Path], *, fit: bool) -> Runs:
        outcomes, thresholds = [], []
        for name in names:
            logger.info("Scoring %s", name)
            detector = api.load(name)
            on_val = LabelledResults((), claim_outcomes(detector, fitted, store)) if fit else None
            thresholds.append(best_threshold(on_val, "balanced_accuracy") if on_val else detector.threshold)
            outcomes.append(claim_outcomes(detector, tested, store))
        return Runs(outcomes, thresholds)

    runs = {TRAINED[row]: scored([*map(workspace.path, seeds)], fit=True) for row, seeds in models.items()}
    runs, count = on_common_rows(runs | {name: scored([name], fit=False) for name in baselines}, len(tested))
    return [_figures(runs, count), _differences(runs)]


def _figures(runs: Mapping[str, Runs], count: str) -> ResultTable:
    rows: list[list[Cell]] = []
    for title, run in runs.items():
        mean, rephrased, theirs = run.mean(), run.subset("not verbatim").mean(), BASELINES.get(title)
        rows.append(
            [
                f"{title} (paper: {theirs})" if theirs else title,
                Figure(mean["balanced_accuracy"]),
                run.each("balanced_accuracy") if title in PUBLISHED else None,
                Figure(mean["roc_auc"]),
                Figure(rephrased["roc_auc"]),
                *PUBLISHED.get(title, (QUOTED.get(theirs or ""), None)),
            ]
        )
    beside = {BASELINES.get(title) for title in runs}
    rows += [[f"{name} (quoted)", *[None] * 4, it, None] for name, it in QUOTED.items() if name not in beside]
    header = [
        "Model",
        "Balanced accuracy",
        "By seed",
        "AUC",
        "AUC, not verbatim",
        "Paper",
        "Paper, recomputed",
    ]
    note = (
        f"{count} The trained models are means over seeds, each with its threshold from val; the others "
        "keep their own. For its own rows the paper prints the mean of the precisions, not of the recalls."
    )
    return ResultTable("FactCC test", header, rows, note)


def _differences(runs: Mapping[str, Runs]) -> ResultTable:
    (name, full), *others = runs.items()
    gains = {title: full.mean(minus=run) for title, run in others}
    rows: list[list[Cell]] = [
        [title, Figure(gain["balanced_accuracy"], "+.3f"), Figure(gain["roc_auc"], "+.3f")]
        for title, gain in gains.items()
    ]
    return ResultTable("Paired differences", [f"{name} minus", "Balanced accuracy", "AUC"], rows)
