"""Reproduces Tables 1, 2 and 5 and Figure 2 of Zhao et al. (2023)."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hallu_jax import api
from hallu_jax.evaluation.comparison import compare
from hallu_jax.evaluation.metrics import Interval
from hallu_jax.evaluation.summary import Evaluation, summarise
from hallu_jax.evaluation.thresholds import best_threshold
from hallu_jax.experiments import sources
from hallu_jax.experiments.figures import Cell, ResultTable, percent, score_all
from hallu_jax.experiments.inputs import Input
from hallu_jax.experiments.plan import Experiment, Prepared, Training, Workspace
from hallu_jax.io.rows import read_records
from hallu_jax.navigation.rows import COLUMNS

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
PUBLISHED_ABLATIONS: list[Cell] = [44.9, 40.0, "as its LSTM, 38.7"]
UNTRAINED = {"Flag every word": "every-word", "Path-blind regression": "path-blind", "Random": "random-words"}
COSTS = {
    "cpu": "about 75 core-minutes",
    "paper": "seven runs on GPUs, each of which took the authors 48 to 72 GPU-hours; never timed",
}

logger = logging.getLogger(__name__)

Model = Training | str  # Or a built-in detector.
Splits = Mapping[str, Evaluation]


@dataclass(frozen=True)
class Rows:
    """The models of each table, by title."""

    compared: Mapping[str, Model]
    ablations: Mapping[str, Training]  # The others are compared with the first.
    observations: Input  # For the models that are not trained.

    @property
    def models(self) -> dict[str, Model]:
        return {_name(model): model for model in (*self.compared.values(), *self.ablations.values())}


def experiment(size: str) -> Experiment:
    rows = _cpu_rows() if size == "cpu" else _paper_rows()
    return Experiment(
        summary="The navigation paper's Tables 1, 2 and 5, and the ablations of its Figure 2.",
        cost=COSTS[size],
        needs=[*LABELS.values(), *(each for each in rows.models.values() if isinstance(each, Training))],
        tabulate=lambda workspace: _tabulate(rows, workspace),
    )


def _run(name: str, config: str, seen: Input, pairs: Prepared | None, **others: Any) -> Training:
    """Returns a training run. Without pairs, it trains on the instructions themselves."""
    settings = {"data.connectivity": sources.CONNECTIVITY, "data.observations": seen}
    settings |= {"data.labels": sources.DEV_WORDS, **others}
    if pairs is None:
        settings |= {"data.train": sources.R2R_TRAIN, "data.dev": sources.R2R_VAL_UNSEEN}
    return Training(name, config, (pairs,) if pairs else (), settings)


def _cpu_rows() -> Rows:
    pairs = Prepared("r2r_pairs", (sources.R2R_TRAIN, sources.R2R_VAL_UNSEEN), {"shared_insertions": 0.5})
    data, bert = (sources.CAPTIONS, pairs), "navigation_bert_cpu"
    trained = {
        "Speaker probability": _run("speaker", "speaker_cpu", sources.CAPTIONS, None),
        "LSTM": _run("lstm", "navigation_lstm_cpu", *data),
        "T5 (paper: T5-small)": _run("t5", "navigation_t5_cpu", *data),
        "Airbert": _run("navigation", "navigation_paper_cpu", *data),
    }
    ablations = {
        "BERT text stream, contrastive": _run("bert", bert, *data),
        "BERT text stream, maximum likelihood": _run("likelihood", bert, *data, loss="likelihood"),
        "Random text stream, contrastive": _run("scratch", bert, *data, init_from=""),
    }
    return Rows({**UNTRAINED, **trained}, ablations, sources.CAPTIONS)


def _paper_rows() -> Rows:
    pairs = Prepared("r2r_pairs", (sources.R2R_TRAIN, sources.R2R_VAL_UNSEEN))
    views, regions = (sources.CLIP_VIEWS, pairs), (sources.REGIONS, pairs)
    trained = {
        "Speaker probability": _run("speaker", "speaker_paper", sources.CLIP_VIEWS, None),
        "LSTM": _run("lstm", "navigation_lstm", *views),
        "T5-small": _run("t5_small", "navigation_t5_small", *views),
        "T5-base": _run("t5_base", "navigation_t5_base", *views),
        "Airbert": _run("navigation", "navigation_paper", *regions, init_from=sources.AIRBERT),
    }
    ablations = {
        "Pre-trained, contrastive": trained["Airbert"],
        "Pre-trained, maximum likelihood": _run(
            "likelihood", "navigation_paper", *regions, init_from=sources.AIRBERT, loss="likelihood"
        ),
        "No pre-training, contrastive": _run("scratch", "navigation_paper_scratch", *regions),
    }
    return Rows({**UNTRAINED, **trained}, ablations, sources.CLIP_VIEWS)


def _name(model: Model) -> str:
    return model if isinstance(model, str) else model.name


def _evaluated(model: Model, observations: Input, workspace: Workspace) -> Splits:
    """Evaluates the model on both splits, with the threshold that is best on dev."""
    logger.info("Scoring %s", _name(model))
    records = {split: [*read_records(workspace.path(it), columns=COLUMNS)] for split, it in LABELS.items()}
    seen = observations if isinstance(model, str) else model.settings["data.observations"]
    detector = api.load(
        model if isinstance(model, str) else workspace.path(model),
        connectivity=workspace.path(sources.CONNECTIVITY),
        observations=workspace.path(seen),
    )
    detector.learn(records["dev"])
    judged = {split: score_all(detector, each) for split, each in records.items()}
    threshold = best_threshold(judged["dev"], "f1")
    return {
        split: summarise(each, model=_name(model), threshold=threshold, threshold_origin="dev")
        for split, each in judged.items()
    }


def _tabulate(rows: Rows, workspace: Workspace) -> list[ResultTable]:
    results = {name: _evaluated(model, rows.observations, workspace) for name, model in rows.models.items()}
    compared = {title: results[_name(model)] for title, model in rows.compared.items()}
    test, dev = ({title: splits[split] for title, splits in compared.items()} for split in ("test", "dev"))
    ablations = {title: results[run.name]["test"] for title, run in rows.ablations.items()}
    blind, full = results["path-blind"]["test"], next(iter(ablations.values()))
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
        ResultTable(
            "Figure 2: ablations, on test",
            ["Model", "F1", "AUC", "F1 minus the first row", "AUC minus the first row", "Paper F1"],
            [
                [
                    *(title, *_cells(each.overall.metrics, ("f1", "roc_auc"))),
                    *(_gain(each, full), _gain(each, full, "roc_auc"), published),
                ]
                for (title, each), published in zip(ablations.items(), PUBLISHED_ABLATIONS, strict=True)
            ],
        ),
    ]


def _cells(metrics: Mapping[str, Interval], names: Sequence[str] = (*METRICS, "roc_auc")) -> list[Cell]:
    return [percent(metrics[name]) for name in names]


def _gain(model: Evaluation, against: Evaluation, metric: str = "f1") -> Cell:
    return None if model is against else percent(compare([model], [against]).difference[metric], "+.1f")


def _published(table: str, row: str) -> Cell:
    figures = PUBLISHED[table].get("t5_small" if row == "t5" else row)
    return dict(zip(METRICS, figures, strict=True)) if figures else None
