"""The report: one HTML file that needs no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from hallu_jax.evaluation.comparison import Comparison
from hallu_jax.evaluation.outcome import Outcome
from hallu_jax.evaluation.pooling import Pooled
from hallu_jax.evaluation.summary import Evaluation
from hallu_jax.inference.detector import Detector
from hallu_jax.io.output import to_json, write_whole
from hallu_jax.report import plots, summary, tables
from hallu_jax.report.page_rows import page_rows
from hallu_jax.report.rates import Tally
from hallu_jax.results import Result

if TYPE_CHECKING:
    from hallu_jax.navigation.observe.pictures import Pictures


def write_check_report(
    path: Path,
    results: Sequence[Result],
    tally: Tally,
    detector: Detector,
    *,
    threshold: float,
    name: str,
    facts: Sequence[str],
    pictures: "Pictures | None" = None,
) -> None:
    scores = [result.p_hallucinated for result in results if result.p_hallucinated is not None]
    _write(
        path,
        name=Path(name).name,
        facts=facts,
        tally=tally,
        histogram=plots.score_histogram({"Scored rows": scores}, threshold),
        data=page_rows(results, detector, group_by=tally.column, pictures=pictures)
        | {"threshold": threshold},
    )


def write_evaluation_report(
    path: Path,
    evaluation: Evaluation,
    comparison: Comparison | Pooled | None,
    detector: Detector,
    *,
    name: str,
    group_by: str | None,
    pictures: "Pictures | None" = None,
) -> None:
    """Writes the page of one model's rows, and of how that model compares or is pooled with others."""
    results, outcomes = evaluation.judged.results, evaluation.judged.outcomes
    tally = Tally(group_by)
    for result in results:
        tally.add(result)
    scores = {
        "Labelled faithful": [outcome.score for outcome in outcomes if not outcome.hallucinated],
        "Labelled hallucinated": [outcome.score for outcome in outcomes if outcome.hallucinated],
    }
    sides: list[Sequence[Evaluation]] = [[evaluation]]
    compared = []
    if isinstance(comparison, Pooled):
        sides, compared = [comparison.models, comparison.against], tables.pooled_tables(comparison)
    elif comparison:
        sides, compared = (
            [[evaluation], [comparison.against]],
            tables.comparison_tables(evaluation, comparison),
        )
    others = [each for side in sides for each in side][1:]
    rows = page_rows(
        results, detector, group_by=group_by, outcomes=outcomes, others=others, pictures=pictures
    )
    _write(
        path,
        name=Path(name).name,
        facts=tables.evaluation_lines(evaluation),
        tally=tally,
        histogram=plots.score_histogram(scores, evaluation.threshold),
        data=rows | {"threshold": evaluation.threshold},
        figures=[
            tables.metrics_table("All", evaluation.overall, evaluation.model),
            tables.confusion_table(evaluation),
        ],
        counts_note=_counts_note(tally, outcomes),
        subsets=tables.subset_tables(evaluation),
        curves=plots.curves([(tables.side_name(side), side) for side in sides if side]),
        model=evaluation.model,
        compared=compared,
        other_facts=[*map(tables.evaluation_lines, others)],
    )


def _counts_note(tally: Tally, outcomes: Sequence[Outcome]) -> str | None:
    """Why the metrics and the share flagged are over different numbers, if they are."""
    rows = f"The share flagged counts {tally.overall.scored:,} rows."
    if words := sum(outcome.span is not None for outcome in outcomes):
        whole = f" and {len(outcomes) - words:,} labelled rows" if words < len(outcomes) else ""
        return f"These figures and the distribution of scores count {words:,} labelled words{whole}. {rows}"
    return None


def write_page(path: Path, template: str, **values: Any) -> None:
    loader = jinja2.PackageLoader("hallu_jax.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_function"] = to_json
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    write_whole(path, environment.get_template(template).render(**values))


def _write(path: Path, *, tally: Tally, data: dict[str, Any], **values: Any) -> None:
    write_page(
        path,
        "report.html",
        tally=tally,
        rates=summary.rates_table(tally) if tally.by_value else None,
        warnings=summary.warning_lines(tally),
        has_sentences=any(row["sentences"] for row in data["rows"]),
        has_words=any("p_hallucinated" in word for row in data["rows"] for word in row["words"]),
        has_spans=any(row.get("spans") for row in data["rows"]),
        has_abstentions=any(row["abstained"] for row in data["rows"]),
        data=data,
        **values,
    )
