"""Builds the counts, tables and sentences that the terminal and the web page both show."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from hallu_jax.evaluation.comparison import Comparison, mcnemar
from hallu_jax.evaluation.metrics import TITLES, Interval, rate_interval
from hallu_jax.evaluation.summary import Evaluation, Figures
from hallu_jax.io.output import as_text
from hallu_jax.io.record import Record
from hallu_jax.report.terminal import plain_console, printable
from hallu_jax.results import Result

_ROWS_LISTED = 10


@dataclass(frozen=True)
class Table:
    """Cells of text, to print in a terminal or write as Markdown or HTML."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str | None = None

    def print(self, console: Console | None = None) -> None:
        console = console or plain_console()
        table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in self.header:
            table.add_column(printable(name), overflow="fold")
        for row in self.rows:
            table.add_row(*map(printable, row))
        console.print(f"\n{printable(self.title)}", style="bold")
        console.print(table)
        if self.note:
            console.print(printable(self.note))

    def markdown(self) -> str:
        rows = [f"| {' | '.join(row)} |" for row in (self.header, ["---"] * len(self.header), *self.rows)]
        return "\n".join([f"### {self.title}", "", *rows, "", *([self.note, ""] if self.note else [])])


def show(lines: Sequence[str], tables: Sequence[Table] = ()) -> None:
    console = plain_console()
    console.print("\n".join(map(printable, lines)), soft_wrap=True)
    for table in tables:
        table.print(console)


def evaluation_lines(evaluation: Evaluation) -> list[str]:
    results = evaluation.judged.results
    lines = [
        f"Model: {evaluation.model}",
        f"Threshold: {evaluation.threshold:.4g} ({evaluation.threshold_origin})",
        f"Error rows: {evaluation.error_rows:,} of {len(results):,}, left out of the metrics",
    ]
    if abstained := sum(result.abstained for result in results):
        lines.append(f"Abstentions: {abstained:,}, in the metrics by their scores")
    if warned := [result for result in results if result.warnings]:
        lines.append(f"Rows with a warning: {len(warned):,} (row {warned[0].row}: {warned[0].warnings[0]})")
    return lines


def confusion_table(evaluation: Evaluation) -> Table:
    matrix = evaluation.overall.confusion
    rows = [
        ["Labelled hallucinated", f"TP {matrix.tp:,}", f"FN {matrix.fn:,}"],
        ["Labelled faithful", f"FP {matrix.fp:,}", f"TN {matrix.tn:,}"],
    ]
    return Table("Confusion matrix", [evaluation.model, "Flagged", "Not flagged"], rows)


def metrics_table(name: str, figures: Figures, model: str = "Model") -> Table:
    rows = [
        [TITLES[metric], str(interval), str(figures.flag_everything[metric])]
        for metric, interval in figures.metrics.items()
    ]
    title = (
        f"{name}: {figures.count:,} labels, {figures.hallucinated:,} hallucinated, {figures.groups:,} groups"
    )
    spans = (
        f"Spans are measured by character, on {figures.with_spans:,} rows." if figures.with_spans else None
    )
    note = " ".join(filter(None, [spans, figures.undefined_note()]))
    return Table(title, ["Metric", f"{model} [95% interval]", "Flag everything"], rows, note or None)


def subset_tables(evaluation: Evaluation) -> list[Table]:
    """Returns a table for each subset that is smaller than the whole file."""
    return [
        metrics_table(name, figures, evaluation.model)
        for name, figures in evaluation.subsets.items()
        if figures.count < evaluation.overall.count
    ]


def side_name(models: Sequence[Evaluation]) -> str:
    """Returns a short name for the models that are pooled on one side of a comparison."""
    return models[0].model + (f" and {len(models) - 1} more" if len(models) > 1 else "")


def comparison_tables(comparison: Comparison) -> list[Table]:
    """Returns the models' metrics with their difference, for all the labels and then for each subset."""
    table = _pooled_table if comparison.is_pooled else _paired_table
    subsets = [
        table(name, each) for name, each in comparison.subsets.items() if each.count < comparison.count
    ]
    return [table("All", comparison), *subsets]


def _pooled_table(name: str, pooled: Comparison) -> Table:
    header = ["Metric", "Mean [95% interval]", "SD", "Each model"]
    rows = [
        [
            TITLES[metric],
            str(mean),
            str(Interval(pooled.standard_deviation(metric))),
            ", ".join(str(Interval(value)) for value in pooled.each[metric]),
        ]
        for metric, mean in pooled.mean.items()
    ]
    note = (
        f"The mean is of {', '.join(each.model for each in pooled.models)}, and SD is the standard deviation "
        "between them. Intervals resample groups of labels."
    )
    if pooled.against:
        header += ["Paired difference", f"Against: {side_name(pooled.against)}"]
        for row, metric in zip(rows, pooled.mean, strict=True):
            row += [f"{pooled.difference[metric]:+.3f}", str(pooled.against_mean[metric])]
        note += (
            f" The difference is that mean minus the mean of {', '.join(e.model for e in pooled.against)}."
        )
    return Table(f"{name}: {pooled.count:,} labels that every model scored", header, rows, note)


def _paired_table(name: str, comparison: Comparison) -> Table:
    model, other = comparison.models[0].model, comparison.against[0].model
    rows = [
        [TITLES[metric], str(comparison.mean[metric]), str(comparison.against_mean[metric]), f"{gap:+.3f}"]
        for metric, gap in comparison.difference.items()
    ]
    won, lost = comparison.wins()
    note = (
        f"Of {comparison.count:,} labels that both scored, only {model} is right on {won:,} and only "
        f"{other} on {lost:,}. McNemar's exact test: p = {mcnemar(won, lost):.3g}."
    )
    return Table(
        f"{name}: {model} against {other}", ["Metric", model, other, "Paired difference"], rows, note
    )


def disagreements_table(evaluation: Evaluation, comparison: Comparison) -> Table:
    texts = {(result.row, result.item): result.text for result in evaluation.judged.results}
    names = [evaluation.model, comparison.against[0].model]
    rows = [
        [
            f"{ours.row}" + ("" if ours.item is None else f".{ours.item}"),
            "hallucinated" if ours.hallucinated else "faithful",
            f"{ours.score:.2f}",
            f"{other.score:.2f}",
            names[0] if evaluation.is_right(ours) else names[1],
            _shortened(ours.span.text if ours.span else texts[ours.row, ours.item]),
        ]
        for ours, other in comparison.disagreements[:_ROWS_LISTED]
    ]
    more = len(comparison.disagreements) - len(rows)
    note = f"And {more:,} more; --output and --report have them all." if more else None
    return Table("Rows where they differ", ["Row", "Label", *names, "Right", "Text"], rows, note)


def _shortened(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:77]}..."


NO_VALUE = "(none)"


@dataclass
class Rate:
    """The share of scored rows that are flagged. Abstentions are among them, and errors are not."""

    flags: list[bool] = field(default_factory=list)  # One for each scored row.
    sources: list[int] = field(default_factory=list)  # The document, chat or path of each.
    errors: int = 0
    abstained: int = 0

    def add(self, result: Result) -> None:
        if result.status == "error":
            self.errors += 1
        else:
            self.abstained += result.abstained
            self.flags.append(bool(result.hallucinated))
            path = as_text(Record(result.row, result.input).get("path"))
            context = result.context if result.item is None else ""  # A chat's grows with each turn.
            self.sources.append(hash(context or path or result.row))

    @property
    def scored(self) -> int:
        return len(self.flags)

    @property
    def flagged(self) -> int:
        return sum(self.flags)

    @property
    def interval(self) -> Interval:
        return rate_interval(flags=self.flags, groups=self.sources)


class Tally:
    """Counts results as they stream past, without keeping them."""

    def __init__(self, column: str | None) -> None:
        self.column = column
        self.overall = Rate()
        self.by_value: defaultdict[str, Rate] = defaultdict(Rate)
        self.warned: defaultdict[str, list[int]] = defaultdict(list)  # The rows that have each warning.

    def add(self, result: Result) -> None:
        self.overall.add(result)
        for warning in result.warnings:
            self.warned[warning].append(result.row)
        if self.column:
            self.by_value[column_value(result, self.column)].add(result)


def column_value(result: Result, column: str) -> str:
    fields = Record(result.row, {"id": result.id, **result.input})
    return as_text(fields.get(column.strip().lower())).strip() or NO_VALUE


_WARNINGS_LISTED = 5


def closing_count(rate: Rate, threshold: float) -> str:
    share = f" ({rate.interval:.1%})" if rate.scored > 1 else ""
    abstained = f"{rate.abstained:,} abstained; " if rate.abstained else ""
    return (
        f"{rate.flagged:,} of {rate.scored:,} scored rows flagged{share} at threshold {threshold:.3g}; "
        f"{abstained}{rate.errors:,} not scored."
    )


def warning_lines(tally: Tally) -> list[str]:
    """Returns the commonest warnings, each with the rows that have it."""
    common = sorted(tally.warned.items(), key=lambda warned: -len(warned[1]))
    lines = [
        f"{len(rows):,} rows (first: row {rows[0]}): {text}" if len(rows) > 1 else f"row {rows[0]}: {text}"
        for text, rows in common[:_WARNINGS_LISTED]
    ]
    if others := {row for _, rows in common[_WARNINGS_LISTED:] for row in rows}:
        lines.append(f"other warnings on {len(others):,} rows")
    return lines


def rates_table(tally: Tally) -> Table:
    rows = [
        [value, f"{rate.scored:,}", f"{rate.flagged:,}", f"{rate.interval:.1%}", f"{rate.errors:,}"]
        + ([f"{rate.abstained:,}"] if tally.overall.abstained else [])
        for value, rate in sorted(tally.by_value.items())
    ]
    header = [tally.column or "", "Scored", "Flagged", "Share [95% interval]", "Not scored", "Abstained"]
    return Table(f"Share flagged by {tally.column}", header[: len(rows[0])], rows)
