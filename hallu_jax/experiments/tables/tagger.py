"""Measures the navigation tagger, as means over seeds that each keep their stored threshold."""

from collections.abc import Mapping, Sequence

import numpy as np

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import Outcome, balanced_accuracy, bootstrap_interval
from hallu_jax.evaluation.summary import Runs
from hallu_jax.experiments import sources
from hallu_jax.experiments.figures import Cell, Figure, ResultTable, require_scored
from hallu_jax.experiments.inputs import Input
from hallu_jax.experiments.plan import Experiment, Prepared, Training, Workspace
from hallu_jax.experiments.tables.navigation import METRICS, PUBLISHED, Scene, at_own_thresholds
from hallu_jax.inference.detector import Detector
from hallu_jax.io.record import Record
from hallu_jax.navigation.synthesis.pair_rows import read_correct
from hallu_jax.navigation.tagger.corrections import (
    Correction,
    fixed_options,
    gold_corrections,
    is_recalled,
    offered_options,
)
from hallu_jax.navigation.tagger.train import odds_sample

SEEDS = (0, 1, 2)
TITLES = {"f1": "F1", "precision": "Precision", "recall": "Recall", "macro_f1": "Macro F1", "roc_auc": "AUC"}
COSTS = {"cpu": "about 50 core-minutes", "paper": "three runs of 4,000 steps of Airbert on GPUs; never timed"}


def experiment(size: str) -> Experiment:
    config, seen = (
        ("navigation_cpu", sources.CAPTIONS) if size == "cpu" else ("navigation_one_pass", sources.REGIONS)
    )
    scene = {"data.connectivity": sources.CONNECTIVITY, "data.observations": seen}
    buildings = Prepared("r2r_buildings", (sources.R2R_TRAIN,))
    settings = {
        "data.train": sources.R2R_TRAIN,
        "data.dev": sources.R2R_VAL_UNSEEN,
        **scene,
        "data.labels": sources.DEV_WORDS,
        "data.blend_labels": sources.DEV_SPANS,
        **({} if size == "cpu" else {"init_from": sources.AIRBERT}),
    }

    def run(seed: int) -> Training:
        follower = Training(f"follower_{seed}", "follower_cpu", (buildings,), {"seed": seed, **scene})
        return Training(
            f"seed_{seed}", config, (), {"seed": seed, "data.blend_followers": follower, **settings}
        )

    runs = [*map(run, SEEDS)]
    return Experiment(
        summary="The one-pass navigation detector on the paper's words and HEAR's spans and corrections.",
        cost=COSTS[size],
        needs=[sources.TEST_WORDS, sources.TEST_SPANS, *runs],
        tabulate=lambda workspace: _tabulate(runs, seen, workspace),
    )


def _tabulate(models: Sequence[Training], seen: Input, workspace: Workspace) -> list[ResultTable]:
    scene = Scene(workspace, seen)
    words, spans = scene.read(sources.TEST_WORDS), scene.read(sources.TEST_SPANS)
    detectors = [*map(scene.load, models)]
    baselines = {
        "Path-blind regression": scene.path_blind(sources.DEV_WORDS),
        "Path-blind, on the blend's labels": scene.path_blind(sources.DEV_SPANS),
        "Flag every word": scene.load("every-word"),
    }

    def runs(records: Sequence[Record]) -> dict[str, Runs]:
        return {
            "Ours": at_own_thresholds(detectors, records),
            "Ours, given a wrong path": at_own_thresholds(detectors, scene.on_wrong_paths(records)),
            **{name: at_own_thresholds([baseline], records) for name, baseline in baselines.items()},
        }

    paper = {
        name: round(it / 100, 3) for name, it in zip(METRICS, PUBLISHED["test"]["navigation"], strict=True)
    }
    return [
        _detection("Words", runs(words), {"The paper's Airbert, with image features (quoted)": paper}),
        _detection("Spans", runs(spans), {}),
        _recall(detectors, spans),
        _whole_rows(detectors, scene),
    ]


def _detection(title: str, runs: dict[str, Runs], quoted: Mapping[str, Mapping[str, float]]) -> ResultTable:
    (_, ours), *others = runs.items()
    means = [(name, run.mean(), ".3f") for name, run in runs.items()]
    means += [(f"Ours minus: {name}", ours.mean(minus=run), "+.3f") for name, run in others]
    rows: list[list[Cell]] = [[name, *(Figure(mean[m], spec) for m in TITLES)] for name, mean, spec in means]
    rows.append(["Ours, by seed", *map(ours.each, TITLES)])
    rows += [[name, *map(figures.get, TITLES)] for name, figures in quoted.items()]
    return ResultTable(title, ["Model", *TITLES.values()], rows)


def _recall(detectors: Sequence[Detector], records: Sequence[Record]) -> ResultTable:
    gold = [correction for record in records for correction in gold_corrections(record)]
    if all("" in each.answers for each in gold):
        raise HalluError("the spans need HEAR's labels, with replacements in `id2gold_alternative`")
    rows = [each.row for each in gold]
    words = [[r.words[0] for r in require_scored(each.check(rows, threshold=0))] for each in detectors]
    offered = [[*map(offered_options, run)] for run in words]
    subsets = {"All": gold, "To be replaced": [each for each in gold if "" not in each.answers]}

    def recall(runs: Sequence[Sequence[Sequence[str]]], subset: Sequence[Correction]) -> Figure:
        hits = np.mean([[*map(is_recalled, gold, run)] for run in runs], axis=0)
        hits = hits[[each in subset for each in gold]]
        groups = [each.row["instruction"] for each in subset]
        return Figure(bootstrap_interval(lambda drawn: hits[drawn].mean(), groups=groups))

    fixed = [[fixed_options(each.span.text) for each in gold]]
    cells: list[list[Cell]] = [
        [name, len(s), recall(offered, s), recall(fixed, s)] for name, s in subsets.items()
    ]
    removed = np.array(["" in each.answers for each in gold])
    advised = np.array([[word.kind == "remove" for word in run] for run in words])
    kinds = bootstrap_interval(
        lambda drawn: float(
            np.mean([balanced_accuracy(labels=removed[drawn], predictions=run[drawn]) for run in advised])
        ),
        groups=[each.row["instruction"] for each in gold],
    )
    note = f"Balanced accuracy of `kind`: {kinds}; a constant answer has 0.5."
    return ResultTable("Recall@3", ["Hallucinated spans", "Count", "Ours", "Fixed guesses"], cells, note)


def _whole_rows(detectors: Sequence[Detector], scene: Scene) -> ResultTable:
    """Measures row scores on people's own instructions, given their right path and a wrong one."""
    records = scene.read(sources.R2R_VAL_UNSEEN)
    fitted = {each.row for each in odds_sample(read_correct(records, "val_unseen"))}
    unused = [record for record in records if record.row not in fitted]
    sides = unused or records, scene.on_wrong_paths(unused or records, sources.R2R_VAL_UNSEEN)

    def outcomes(detector: Detector) -> list[Outcome]:
        return [
            Outcome(
                row=r.row, item=r.item, score=r.p_hallucinated, hallucinated=bool(wrong), group=str(r.row)
            )
            for wrong, rows in enumerate(sides)
            for r in detector.check(record.fields for record in rows)
            if r.p_hallucinated is not None
        ]

    runs = [*map(outcomes, detectors)]
    thresholds = [each.threshold for each in detectors]

    def flagged(wrong: bool) -> Figure:
        kept = [[each for each in run if each.hallucinated == wrong] for run in runs]
        scores = np.array([[each.score for each in run] for run in kept])
        shares = (scores >= np.array(thresholds)[:, None]).mean(axis=0)
        groups = [each.group for each in kept[0]]
        return Figure(bootstrap_interval(lambda drawn: shares[drawn].mean(), groups=groups))

    ours: list[Cell] = [
        "Ours",
        Figure(Runs(runs, thresholds).mean()["roc_auc"]),
        flagged(False),
        flagged(True),
    ]
    title = "A row's score, on a wrong path against the right one, in unseen buildings"
    note = (
        f"On the {len(unused):,} paths that did not fit the row odds."
        if unused
        else "These fitted the row odds."
    )
    header = ["Model", "AUC", "Flagged on the right path", "Flagged on a wrong path"]
    return ResultTable(title, header, [ours, ["Flag every row", 0.5, 1, 1]], note)
