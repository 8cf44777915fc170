"""How much of a file is flagged, overall and by the values of a column."""

from collections import defaultdict
from dataclasses import dataclass, field

from hallu_jax.evaluation.intervals import Interval, rate_interval
from hallu_jax.io.output import as_text
from hallu_jax.io.record import Record
from hallu_jax.results import Result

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
