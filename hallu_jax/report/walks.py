"""Makes the table and the page of `hallu-jax follow`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hallu_jax.evaluation.metrics import in_percent
from hallu_jax.navigation.follower.ensemble import SUCCESS_METRES, Row, WalkSummary
from hallu_jax.navigation.graph import Buildings, Route, floor_plan
from hallu_jax.report.page import route_data, write_page
from hallu_jax.report.tables import Table

WALKS_HEADER = ["Follower", "Success, %", "SPL, %", "nDTW, %", "Navigation error, m"]


def walks_table(summary: WalkSummary) -> Table:
    rows = [
        [name, *(f"{in_percent(share):.1f}" for share in shares), f"{error:.2f}"]
        for name, (*shares, error) in zip(summary.names, summary.means(), strict=True)
    ]
    return Table(
        f"One greedy walk by each of {summary.scored:,} instructions",
        WALKS_HEADER,
        rows,
        f"Success is ending within {SUCCESS_METRES:g} m of the goal; 95% intervals resample paths. "
        f"At least 80% of the followers succeed on {summary.passed:,} instructions.",
    )


def write_walks_report(
    path: Path, rows: Sequence[Row], table: Table | None, buildings: Buildings, *, name: str
) -> None:
    plans: dict[Any, int] = {}
    shown = []
    for row in sorted(rows, key=_worst_first):
        shown.append({key: row[key] for key in ("row", "item", "id", "error", "instruction")})
        shown[-1]["walks"] = [walk | {"trajectory": None} for walk in row["walks"]]
        if row["status"] == "ok":
            route = Route(row["scan"], row["path"], row["heading"])
            drawn = floor_plan(buildings, route, [walk["trajectory"] for walk in row["walks"]])
            shown[-1]["route"] = route_data(drawn, plans)
    write_page(
        path, "walks.html", name=Path(name).name, figures=table, data={"rows": shown, "plans": [*plans]}
    )


def _worst_first(row: Row) -> tuple[float, ...]:
    """Orders rows by how many followers succeed, then by the worst walk. Rows with no scores come last."""
    if row["follower_success"] is None:
        return (2, row["status"] == "error")
    return (row["follower_success"], *min((walk["ndtw"], -walk["navigation_error"]) for walk in row["walks"]))
