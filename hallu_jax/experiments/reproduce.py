"""Lists what an experiment needs, and runs it, carrying on from whatever its folder holds."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

from hallu_jax import __version__
from hallu_jax.errors import HalluError
from hallu_jax.experiments import catalogue
from hallu_jax.experiments.figures import FORMAT_VERSION, read_stored
from hallu_jax.experiments.inputs import (
    Built,
    Input,
    Published,
    directions,
    discrepancy,
    is_present,
    missing_inputs,
    obtain,
)
from hallu_jax.experiments.plan import Experiment, Training, Workspace
from hallu_jax.inference import spacy_model
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.io.output import to_json, write_whole
from hallu_jax.training.config import PREFIX, flat_settings
from hallu_jax.training.settings import unknown_key
from hallu_jax.training.workdir import locked

logger = logging.getLogger(__name__)

MARKDOWN, JSON = "results.md", "results.json"


def reproduce(
    names: list[str], *, size: str, data: Path, runs: Path, overrides: Mapping[str, str]
) -> Iterator[Path]:
    """Yields each table's Markdown file when it is done. Nothing starts until all have their inputs."""
    plans = {}
    for name in names:
        folder = runs / size / name
        workspace = Workspace(folder, data, folder / "datasets", overrides)
        plans[name] = catalogue.experiment(name, size), workspace
    _check_overrides(list(plans.values()), overrides)
    wanted = missing_inputs((item for experiment, _ in plans.values() for item in experiment.inputs), data)
    _check_supplied(wanted, data, uses_spacy=any(each.uses_spacy for each, _ in plans.values()))
    runs.mkdir(parents=True, exist_ok=True)
    obtain(wanted, data)
    for experiment, workspace in plans.values():
        workspace.check_unchanged(experiment.steps)
    for name, (experiment, workspace) in plans.items():
        workspace.folder.mkdir(parents=True, exist_ok=True)
        with locked(workspace.folder):
            _finish(name, size, experiment, workspace)
        yield workspace.folder / MARKDOWN


def _check_overrides(plans: list[tuple[Experiment, Workspace]], overrides: Mapping[str, str]) -> None:
    keys = {
        key
        for experiment, workspace in plans
        for step in experiment.steps
        if isinstance(step, Training)
        for key in flat_settings(workspace.config(step)).keys() - step.settings.keys()
    }
    for key in overrides:
        if key not in keys:
            raise unknown_key(key, sorted(keys), "a config key that these tables leave open")


def _check_supplied(wanted: list[Input], data: Path, *, uses_spacy: bool) -> None:
    published = [item for item in wanted if isinstance(item, Published)]
    missing = [directions(item, data, item.by_hand) for item in published if item.by_hand]
    if uses_spacy and not spacy_model.is_installed():
        missing.append(spacy_model.MISSING)
    if not missing:
        return
    later = [f"{data / item.path} from {item.address}" for item in published if not item.by_hand]
    downloads = ["\n    ".join(["These will then be downloaded:", *later])] if later else []
    opening = f"{len(missing)} input(s) are missing, so nothing was started:"
    raise HalluError("\n\n".join([opening, *missing, *downloads]))


def _finish(name: str, size: str, experiment: Experiment, workspace: Workspace) -> None:
    discrepancies = [note for item in experiment.inputs if (note := discrepancy(item, workspace.path(item)))]
    for note in discrepancies:
        logger.warning("warning: %s It is used as it is.", note)
    key = fingerprint([__version__, [workspace.key(need) for need in experiment.needs]])
    folder = workspace.folder
    if read_stored(folder / JSON).get("key") == key and (folder / MARKDOWN).exists():
        logger.info("%s is done; delete %s to make the table again", name, folder / JSON)
        return
    for stale in (JSON, MARKDOWN):
        (folder / stale).unlink(missing_ok=True)
    workspace.finish(experiment.steps)
    tables = experiment.tabulate(workspace)

    flags = "".join(f" {PREFIX}{key}={value}" for key, value in workspace.overrides.items())
    origin = f"`hallu-jax reproduce {name} --size {size}{flags}`, version {__version__}. Intervals are 95%."
    heading = [f"## {name}", experiment.summary, " ".join([origin, *discrepancies])]
    write_whole(folder / MARKDOWN, "\n\n".join([*heading, "\n".join(table.markdown() for table in tables)]))
    results = {
        "format_version": FORMAT_VERSION,
        "table": name,
        "size": size,
        "version": __version__,
        "overrides": workspace.overrides,
        "inputs": {item.path: workspace.digest(item) for item in experiment.inputs},
        "warnings": discrepancies,
        "key": key,
        "tables": [table.to_dict() for table in tables],
    }
    write_whole(folder / JSON, to_json(results, indent=2) + "\n")
    logger.info("Wrote %s and %s", folder / MARKDOWN, folder / JSON)


def describe(name: str, experiment: Experiment, data: Path) -> str:
    runs = [step.name for step in experiment.steps if isinstance(step, Training)]
    lines = [f"cost    {experiment.cost}", f"trains  {', '.join(runs) or 'nothing'}", "inputs"]
    lines += [f"  {item.path}: {_status(item, data)}" for item in experiment.inputs]
    return "\n".join([f"{name}: {experiment.summary}", *(f"  {line}" for line in lines)])


def _status(item: Input, data: Path) -> str:
    if is_present(data / item.path):
        return "present"
    if isinstance(item, Built):
        downloads = sum(isinstance(source, Published) for source in missing_inputs(item.sources, data))
        return f"to be built, after {downloads} download(s): {item.recipe}"
    return f"{'get it yourself' if item.by_hand else 'to be downloaded'} from {item.address}"
