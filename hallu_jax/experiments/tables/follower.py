"""Measures the follower in R2R's unseen buildings, also without views and without the instruction."""

import logging
from collections.abc import Mapping, Sequence

from hallu_jax.errors import HalluError
from hallu_jax.experiments import sources
from hallu_jax.experiments.figures import Cell, Figure, ResultTable, percent
from hallu_jax.experiments.inputs import Input
from hallu_jax.experiments.plan import Experiment, Prepared, Training, Workspace
from hallu_jax.io.rows import read_records
from hallu_jax.navigation.follower.ensemble import Ensemble, WalkSummary
from hallu_jax.navigation.rows import COLUMNS
from hallu_jax.report.walks import WALKS_HEADER

SEEDS = (0, 1, 2)
ABLATIONS = {"Without views": "views", "Without the instruction": "instruction"}
QUOTED: Sequence[Cell] = ["Recurrent VLN-BERT, Hong et al. 2021 (quoted)", 63, 57, None, 3.93]
COSTS = {
    "cpu": "about 25 core-minutes",
    "paper": "five runs of 300,000 steps of VLN-BERT on GPUs; never timed",
}

logger = logging.getLogger(__name__)


def experiment(size: str) -> Experiment:
    seen = sources.CAPTIONS if size == "cpu" else sources.PLACES_VIEWS
    buildings = Prepared("r2r_buildings", (sources.R2R_TRAIN,))
    scene = {"data.connectivity": sources.CONNECTIVITY, "data.observations": seen}

    def run(name: str, settings: Mapping[str, object]) -> Training:
        return Training(name, f"follower_{size}", (buildings,), {**scene, **settings})

    runs = {f"Seed {seed}": run(f"seed_{seed}", {"seed": seed}) for seed in SEEDS}
    runs |= {
        title: run(f"no_{part}", {"seed": 0, f"model.use_{part}": False}) for title, part in ABLATIONS.items()
    }
    return Experiment(
        summary="The follower's walks in R2R's unseen buildings, with its ablations.",
        cost=COSTS[size],
        needs=[sources.R2R_VAL_UNSEEN, *runs.values()],
        tabulate=lambda workspace: _tabulate(runs, seen, workspace),
        uses_spacy=False,
    )


def _tabulate(runs: Mapping[str, Training], seen: Input, workspace: Workspace) -> list[ResultTable]:
    logger.info("Following the instructions of val_unseen")
    scene = {"connectivity": sources.CONNECTIVITY, "observations": seen}
    ensemble = Ensemble.load(
        [str(workspace.path(run)) for run in runs.values()],
        {name: str(workspace.path(item)) for name, item in scene.items()},
    )
    summary = WalkSummary(ensemble)
    for row in ensemble.follow_records(read_records(workspace.path(sources.R2R_VAL_UNSEEN), columns=COLUMNS)):
        if summary.add(row)["error"]:
            raise HalluError(f"row {row['row']} of val_unseen cannot be followed: {row['error']}")
    if not summary.scored:
        raise HalluError(f"{workspace.path(sources.R2R_VAL_UNSEEN)} has no path to score a walk against")
    rows: list[list[Cell]] = [
        [title, *map(percent, shares), Figure(error, ".2f")]
        for title, (*shares, error) in zip([*runs, "Random walker"], summary.means(), strict=True)
    ]
    note = (
        f"One greedy walk by each of {summary.scored:,} instructions. The ablations have seed 0. "
        "The quoted model sees images, and is pre-trained on navigation."
    )
    return [ResultTable("R2R val_unseen", WALKS_HEADER, [*rows, QUOTED], note)]
