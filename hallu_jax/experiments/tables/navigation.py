"""Reproduces Tables 1, 2 and 5 of Zhao et al. (2023), and scores models for the other navigation tables."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hallu_jax import api
from hallu_jax.evaluation.comparison import compare
from hallu_jax.evaluation.metrics import Interval
from hallu_jax.evaluation.summary import Evaluation, Runs, summarise
from hallu_jax.evaluation.thresholds import best_threshold
from hallu_jax.experiments import sources
from hallu_jax.experiments.figures import Cell, ResultTable, percent, score_all
from hallu_jax.experiments.inputs import Input
from hallu_jax.experiments.plan import Experiment, Prepared, Training, Workspace
from hallu_jax.inference.detector import Detector
from hallu_jax.io.record import Record
from hallu_jax.io.rows import read_records
from hallu_jax.navigation.graph import wrong_routes
from hallu_jax.navigation.rows import COLUMNS, read_route

METRICS = ("f1", "precision", "recall")
LABELS = {"dev": sources.DEV_WORDS, "test": sources.TEST_WORDS}
# The paper's F1, precision and recall.
PUBLISHED = {
    "test": {
        "random-words": (16.6, 13.4, 21.7),
        "speaker": (29.5, 20.9, 50.0),
        "lstm": (38.7, 37.4, 40.2),
        "t5_small": (33.9, 26.5, 46.7),
        "t5_base": (34.9, 25.2, 56.5),
        "navigation": (44.9, 42.3, 47.8),
    },
    "dev": {
        "random-words": (20.4, 20.0, 20.8),
        "speaker": (45.5, 37.3, 58.3),
        "lstm": (34.0, 32.7, 35.4),
        "t5_small": (44.9, 34.4, 64.6),
        "t5_base": (40.0, 28.6, 66.7),
        "navigation": (57.1, 50.0, 66.7),
    },
    "type": {"direction": (48.1, 41.9, 56.4), "room": (38.9, 38.9, 38.9), "object": (38.7, 50.0, 31.6)},
}
UNTRAINED = {"Flag every word": "every-word", "Path-blind regression": "path-blind", "Random": "random-words"}
COSTS = {
    "cpu": "about an hour of one core",
    "paper": "five runs on GPUs, each of which took the authors 48 to 72 GPU-hours; never timed",
}

logger = logging.getLogger(__name__)

Model = Training | str  # Or a built-in detector.
Splits = Mapping[str, Evaluation]


@dataclass(frozen=True)
class Scene:
    """Opens a table's labels, and its models with the buildings and these observations."""

    workspace: Workspace
    observations: Input

    def read(self, file: Input) -> list[Record]:
        return list(read_records(self.workspace.path(file), columns=COLUMNS))

    def load(self, model: Model) -> Detector:
        path = self.workspace.path
        return api.load(
            model if isinstance(model, str) else path(model),
            connectivity=path(sources.CONNECTIVITY),
            observations=path(self.observations),
        )

    def path_blind(self, labels: Input) -> Detector:
        """Returns that baseline, with weights from these labels and a threshold from the dev words."""
        detector = self.load("path-blind")
        detector.learn(self.read(labels))
        detector.threshold = best_threshold(score_all(detector, self.read(sources.DEV_WORDS)), "f1")
        return detector

    def on_wrong_paths(self, records: Sequence[Record], others: Input = sources.R2R_TRAIN) -> list[Record]:
        """Returns the rows, each with another path in its building from among theirs and the `others`."""
        routes = wrong_routes([*map(read_route, records)], [*map(read_route, self.read(others))])
        return [
            replace(record, fields={**record.fields, "path": route.path, "heading": route.heading})
            for record, route in zip(records, routes, strict=True)
        ]


def at_own_thresholds(detectors: Sequence[Detector], records: Sequence[Record]) -> Runs:
    outcomes = [score_all(each, records).outcomes for each in detectors]
    return Runs(outcomes, [each.threshold for each in detectors])


def experiment(size: str) -> Experiment:
    trained, seen = (_cpu_runs(), sources.CAPTIONS) if size == "cpu" else (_paper_runs(), sources.CLIP_VIEWS)
    return Experiment(
        summary="The navigation paper's Tables 1, 2 and 5.",
        cost=COSTS[size],
        needs=[*LABELS.values(), *trained.values()],
        tabulate=lambda workspace: _tabulate({**UNTRAINED, **trained}, seen, workspace),
    )


def _run(name: str, config: str, seen: Input, pairs: Prepared | None, **others: Any) -> Training:
    """Returns a training run. Without pairs, it trains on the instructions themselves."""
    settings = {"data.connectivity": sources.CONNECTIVITY, "data.observations": seen}
    settings |= {"data.labels": sources.DEV_WORDS, **others}
    if pairs is None:
        settings |= {"data.train": sources.R2R_TRAIN, "data.dev": sources.R2R_VAL_UNSEEN}
    return Training(name, config, (pairs,) if pairs else (), settings)


def _cpu_runs() -> dict[str, Training]:
    pairs = Prepared("r2r_pairs", (sources.R2R_TRAIN, sources.R2R_VAL_UNSEEN), {"shared_insertions": 0.5})
    data = sources.CAPTIONS, pairs
    return {
        "Speaker probability": _run("speaker", "speaker_cpu", sources.CAPTIONS, None),
        "LSTM": _run("lstm", "navigation_lstm_cpu", *data),
        "T5 (paper: T5-small)": _run("t5", "navigation_t5_cpu", *data),
        "Airbert": _run("navigation", "navigation_paper_cpu", *data),
    }


def _paper_runs() -> dict[str, Training]:
    pairs = Prepared("r2r_pairs", (sources.R2R_TRAIN, sources.R2R_VAL_UNSEEN))
    views, regions = (sources.CLIP_VIEWS, pairs), (sources.REGIONS, pairs)
    return {
        "Speaker probability": _run("speaker", "speaker_paper", sources.CLIP_VIEWS, None),
        "LSTM": _run("lstm", "navigation_lstm", *views),
        "T5-small": _run("t5_small", "navigation_t5_small", *views),
        "T5-base": _run("t5_base", "navigation_t5_base", *views),
        "Airbert": _run("navigation", "navigation_paper", *regions, init_from=sources.AIRBERT),
    }


def _name(model: Model) -> str:
    return model if isinstance(model, str) else model.name


def _evaluated(model: Model, observations: Input, workspace: Workspace) -> Splits:
    """Evaluates the model on both splits, with the threshold that is best on dev."""
    logger.info("Scoring %s", _name(model))
    scene = Scene(workspace, observations if isinstance(model, str) else model.settings["data.observations"])
    records, detector = {split: scene.read(file) for split, file in LABELS.items()}, scene.load(model)
    detector.learn(records["dev"])
    judged = {split: score_all(detector, each) for split, each in records.items()}
    threshold = best_threshold(judged["dev"], "f1")
    return {
        split: summarise(each, model=_name(model), threshold=threshold, threshold_origin="dev")
        for split, each in judged.items()
    }


def _tabulate(models: Mapping[str, Model], observations: Input, workspace: Workspace) -> list[ResultTable]:
    results = {title: _evaluated(model, observations, workspace) for title, model in models.items()}
    test, dev = ({title: splits[split] for title, splits in results.items()} for split in ("test", "dev"))
    blind = test["Path-blind regression"]
    ours, paper = ["F1", "Precision", "Recall", "AUC"], "Paper F1 / P / R"
    return [
        ResultTable(
            "Table 1: test",
            ["Model", *ours, "F1 minus path-blind", paper],
            [
                [title, *_cells(each.overall.metrics), _gain(each, blind), _published("test", each.model)]
                for title, each in test.items()
            ],
        ),
        ResultTable(
            "Table 2: Airbert on test, by word type",
            ["Type", "Words", "Hallucinated", *ours[:3], "F1 of flagging all", paper],
            [
                [
                    *(kind, each.count, each.hallucinated, *_cells(each.metrics, METRICS)),
                    *(percent(each.flag_everything["f1"]), _published("type", kind)),
                ]
                for kind, each in test["Airbert"].subsets.items()
            ],
        ),
        ResultTable(
            "Table 5: dev, on which the thresholds and the path-blind weights were fitted",
            ["Model", *ours, paper],
            [[title, *_cells(it.overall.metrics), _published("dev", it.model)] for title, it in dev.items()],
        ),
    ]


def _cells(metrics: Mapping[str, Interval], names: Sequence[str] = (*METRICS, "roc_auc")) -> list[Cell]:
    return [percent(metrics[name]) for name in names]


def _gain(model: Evaluation, against: Evaluation) -> Cell:
    return None if model is against else percent(compare([model], [against]).difference["f1"], "+.1f")


def _published(table: str, row: str) -> Cell:
    figures = PUBLISHED[table].get("t5_small" if row == "t5" else row)
    return dict(zip(METRICS, figures, strict=True)) if figures else None
