"""Reproduces Figure 2 of Zhao et al. (2023): what pre-training and the contrastive loss each give Airbert."""

from collections.abc import Mapping, Sequence
from typing import Any

from hallu_jax.evaluation.summary import Runs
from hallu_jax.experiments import sources
from hallu_jax.experiments.figures import Cell, ResultTable, percent
from hallu_jax.experiments.inputs import Input
from hallu_jax.experiments.plan import Experiment, FileIn, Prepared, Training, Workspace
from hallu_jax.experiments.tables.navigation import Scene, at_own_thresholds

OURS, WRONG_PATH, PATH_BLIND = (
    "Pre-trained, both losses",
    "The same, given a wrong path",
    "Path-blind regression",
)
# Whether each row is pre-trained, its loss, and the paper's F1.
ROWS: dict[str, tuple[bool, str, Cell]] = {
    OURS: (True, "both", None),
    "Pre-trained, contrastive": (True, "contrastive", 44.9),
    "Pre-trained, likelihood": (True, "likelihood", 40.0),
    "From scratch, contrastive": (False, "contrastive", "as its LSTM, 38.7"),
    "From scratch, likelihood": (False, "likelihood", None),
}
EFFECTS = {
    "Pre-training, under the contrastive loss": ("Pre-trained, contrastive", "From scratch, contrastive"),
    "Pre-training, under likelihood": ("Pre-trained, likelihood", "From scratch, likelihood"),
    "Contrastive over likelihood, pre-trained": ("Pre-trained, contrastive", "Pre-trained, likelihood"),
    "Contrastive over likelihood, from scratch": ("From scratch, contrastive", "From scratch, likelihood"),
    "The right path over a wrong one": (OURS, WRONG_PATH),
    "The first row over path-blind": (OURS, PATH_BLIND),
}
SEEDS = {"cpu": (0, 1, 2), "paper": (1,)}
COSTS = {
    "cpu": "about 15 core-hours, or under an hour on one GPU",
    "paper": "five runs on GPUs, each of which took the authors 48 to 72 GPU-hours; never timed",
}


def experiment(size: str) -> Experiment:
    seen = sources.CAPTIONS if size == "cpu" else sources.REGIONS
    scene = {"data.connectivity": sources.CONNECTIVITY, "data.observations": seen}
    instructions = sources.R2R_TRAIN, sources.R2R_VAL_UNSEEN
    pretrained: dict[str, Any]
    scratch: dict[str, Any] = {"init_from": ""}
    if size == "cpu":
        buildings = Prepared("r2r_buildings", (sources.R2R_TRAIN,))
        start = Training("pretraining", "navigation_pretraining_small", (buildings,), scene)
        shares = {"shared_insertions": 0.5, "landmarks": 0.5, "repetitions": 0.2}
        pairs = Prepared("r2r_pairs", instructions, shares)
        config, pretrained = "navigation_small", {"init_from": start}
        scratch["inputs.tokenizer"] = FileIn(start, "airbert/tokenizer.json")
        scratch["optimizer.learning_rate"] = 1e-3  # As in pre-training, which also starts at random.
    else:
        pairs = Prepared("r2r_pairs", instructions)
        config, pretrained = "navigation_paper", {"init_from": sources.AIRBERT}

    def run(is_pretrained: bool, loss: str, seed: int) -> Training:
        name, start = ("pretrained", pretrained) if is_pretrained else ("scratch", scratch)
        settings = {"seed": seed, "loss": loss, "data.labels": sources.DEV_WORDS, **scene, **start}
        return Training(f"{name}_{loss}_{seed}", config, (pairs,), settings)

    models = {
        title: [run(start, loss, seed) for seed in SEEDS[size]] for title, (start, loss, _) in ROWS.items()
    }
    return Experiment(
        summary="The navigation paper's Figure 2: Airbert with and without pre-training, under each loss.",
        cost=COSTS[size],
        needs=[sources.TEST_WORDS, *(run for seeds in models.values() for run in seeds)],
        tabulate=lambda workspace: _tabulate(models, seen, workspace),
    )


def _tabulate(
    models: Mapping[str, Sequence[Training]], seen: Input, workspace: Workspace
) -> list[ResultTable]:
    scene = Scene(workspace, seen)
    words, runs = scene.read(sources.TEST_WORDS), dict[str, Runs]()
    for title, seeds in models.items():
        detectors = [*map(scene.load, seeds)]
        runs[title] = at_own_thresholds(detectors, words)
        if title == OURS:
            runs[WRONG_PATH] = at_own_thresholds(detectors, scene.on_wrong_paths(words))
    runs[PATH_BLIND] = at_own_thresholds([scene.path_blind(sources.DEV_WORDS)], words)
    runs["Flag every word"] = at_own_thresholds([scene.load("every-word")], words)

    def cells(run: Runs, minus: Runs | None = None) -> list[Cell]:
        mean = run.mean(minus)
        return [percent(mean[metric], "+.1f" if minus else ".1f") for metric in ("f1", "roc_auc")]

    published = {title: f1 for title, (*_, f1) in ROWS.items()}
    return [
        ResultTable(
            "Figure 2: test words, mean over seeds",
            ["Model", "F1", "AUC", "AUC by seed", "Paper F1"],
            [[title, *cells(run), run.each("roc_auc"), published.get(title)] for title, run in runs.items()],
        ),
        ResultTable(
            "Paired differences",
            ["Effect of", "F1", "AUC"],
            [[title, *cells(runs[first], runs[second])] for title, (first, second) in EFFECTS.items()],
        ),
    ]
