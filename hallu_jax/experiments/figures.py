"""Scores labelled rows, and holds the figures in tables that Markdown and JSON show alike."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hallu_jax import __version__
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import Confusion, Interval, LabelledResults, Outcome, in_percent
from hallu_jax.evaluation.summary import Runs, common_outcomes
from hallu_jax.inference.detector import Detector
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.io.output import write_whole
from hallu_jax.io.record import Record
from hallu_jax.report.tables import Table
from hallu_jax.results import Result

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Figure:
    """One of our figures with its interval, and how it is printed."""

    interval: Interval
    spec: str = ".3f"


# A bare number, or a mapping of several, is quoted; a list holds each seed's figure.
Cell = str | float | Figure | Mapping[str, float] | list[float] | None


def percent(interval: Interval, spec: str = ".1f") -> Figure:
    return Figure(in_percent(interval), spec)


@dataclass(frozen=True)
class ResultTable:
    """A table of results. The first column names the rows."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str | None = None

    def markdown(self) -> str:
        rows = [[*map(_text, row)] for row in self.rows]
        return Table(self.title, [*self.header], rows, self.note).markdown()

    def to_dict(self) -> dict[str, Any]:
        rows = [dict(zip(self.header, map(_value, row), strict=True)) for row in self.rows]
        return {"title": self.title, "rows": rows, "note": self.note}


def _text(cell: Cell) -> str:
    if isinstance(cell, Figure):
        return format(cell.interval, cell.spec)
    if isinstance(cell, Mapping):
        return " / ".join(map(str, cell.values()))
    if isinstance(cell, list):
        return ", ".join(str(Interval(value)) for value in cell)
    return "-" if cell is None else str(cell)


def _value(cell: Cell) -> Any:
    return asdict(cell.interval) if isinstance(cell, Figure) else cell


FORMAT_VERSION = 1  # Of the JSON files in a table's folder.
PART_ROWS = 128  # The most that an interruption loses.


def require_scored(results: Sequence[Result]) -> Sequence[Result]:
    if failed := [result for result in results if result.error]:
        raise HalluError(f"{len(failed)} rows were not scored; row {failed[0].row}: {failed[0].error}")
    return results


def score_all(detector: Detector, records: Sequence[Record]) -> LabelledResults:
    judged = detector.score_labelled(records)
    require_scored(judged.results)
    return judged


def claim_outcomes(detector: Detector, records: Sequence[Record], store: Path) -> list[Outcome]:
    """Returns each labelled claim's outcome. Scoring is slow, so finished parts are kept in `store`."""
    outcomes: list[Outcome] = []
    for first in range(0, len(records), PART_ROWS):
        part = records[first : first + PART_ROWS]
        key = fingerprint([__version__, detector.checksum, detector.threshold, part])
        path = store / f"{key}.json"
        if path.exists():
            outcomes += stored_outcomes(path)
            continue
        judged = detector.score_labelled(part)
        for result in judged.results:
            if result.error:
                logger.warning("warning: row %d was not scored: %s", result.row, result.error)
        outcomes += judged.outcomes
        stored = {"format_version": FORMAT_VERSION, "outcomes": [*map(asdict, judged.outcomes)]}
        write_whole(path, json.dumps(stored))
        logger.info("Scored %d of %d rows", first + len(part), len(records))
    return outcomes


def stored_outcomes(path: Path) -> list[Outcome]:
    def outcome(row: dict[str, Any]) -> Outcome:
        characters = row.pop("characters")
        return Outcome(**row, characters=Confusion(**characters) if characters else None)

    return [*map(outcome, read_stored(path)["outcomes"])]


def on_common_rows(runs: dict[str, Runs], total: int) -> tuple[dict[str, Runs], str]:
    """Returns each model's outcomes on the rows that all scored, and a sentence that counts them."""
    common = iter(common_outcomes([outcomes for run in runs.values() for outcomes in run.outcomes]))
    runs = {name: Runs([next(common) for _ in run.outcomes], run.thresholds) for name, run in runs.items()}
    kept = next(iter(runs.values())).outcomes[0]
    note = f"{len(kept):,} rows, {sum(outcome.hallucinated for outcome in kept):,} hallucinated"
    left_out = f"; {total - len(kept):,} more are left out, as a model could not score them"
    return runs, f"{note}{left_out if len(kept) < total else ''}."


def read_stored(path: Path) -> dict[str, Any]:
    """Returns one of the JSON files of a table's folder, or nothing if it is not there."""
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        version = stored["format_version"]
    except (ValueError, LookupError, TypeError) as error:
        raise HalluError(f"{path} is damaged; delete it and run the command again") from error
    if version != FORMAT_VERSION:
        raise HalluError(f"{path} was written by another version of hallu_jax; choose another --runs")
    return stored
