"""`hallu-jax follow`: followers walk a building by each instruction of a file."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hallu_jax.cli import options
from hallu_jax.cli.written_rows import STANDARD_OUTPUT, check_rows_output, write_rows
from hallu_jax.errors import HalluError
from hallu_jax.io.output import check_output

if TYPE_CHECKING:
    from hallu_jax.io.record import Record
    from hallu_jax.navigation.follower.ensemble import Row, WalkSummary

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=f"instructions with scan, path and heading: {options.FILE_HELP}")
    add(
        "--model", metavar="DIR", required=True, action="append", help="a follower; repeat it for an ensemble"
    )
    add("--connectivity", metavar="DIR", required=True, help="the buildings' graphs")
    add("--observations", metavar="PATH", required=True, help="features or captions")
    add("--output", metavar="FILE", type=Path, help="write rows as .jsonl or .csv; - prints JSON Lines")
    add("--report", metavar="FILE", type=Path, help="draw each walk beside its path, as .html")
    add("--max-moves", metavar="N", type=options.count, help="end a walk after this many (default: 15)")
    add("--batch-size", metavar="N", type=options.count, help="instructions followed at once")
    add("--encoding", metavar="NAME", help=options.ENCODING_HELP)
    add("--sheet", metavar="NAME", help="the sheet of an Excel file")


def run(arguments: argparse.Namespace) -> int:
    from hallu_jax.io.rows import display_name
    from hallu_jax.navigation.follower.ensemble import Ensemble, WalkSummary
    from hallu_jax.navigation.rows import list_items
    from hallu_jax.report import terminal
    from hallu_jax.report.walks import walks_table, write_walks_report

    check_rows_output(arguments.output, arguments.file)
    if arguments.report:
        check_output(arguments.report, flag="--report", suffixes=[".html"], inputs=[arguments.file])
    records = _read(arguments)
    chosen = {name: value for name in ("max_moves", "batch_size") if (value := getattr(arguments, name))}
    scene = {"connectivity": arguments.connectivity, "observations": arguments.observations}
    ensemble = Ensemble.load(arguments.model, scene, **chosen)

    summary, total = WalkSummary(ensemble), sum(len(list_items(record)) for record in records)
    rows: Iterable[Row] = _counted(ensemble.follow_records(records), total, summary)
    kept = list(rows) if arguments.report or not arguments.output else None
    if arguments.output:
        write_rows(rows if kept is None else kept, arguments.output)
    else:
        for row in kept or ():  # After the progress bar is gone.
            _print_unscored(row)
    table = walks_table(summary) if summary.scored else None
    if table:
        table.print(terminal.plain_console(stderr=arguments.output == STANDARD_OUTPUT))
    if arguments.report and kept and summary.errors < summary.rows:
        write_walks_report(
            arguments.report, kept, table, ensemble.buildings, name=display_name(arguments.file)
        )
    logger.info("%d instructions followed, %d errors", summary.rows - summary.errors, summary.errors)
    if summary.unfinished:
        logger.warning("warning: %d walks were ended by --max-moves", summary.unfinished)
    return 1 if summary.errors else 0


def _read(arguments: argparse.Namespace) -> list[Record]:
    from hallu_jax.io.rows import display_name, read_records
    from hallu_jax.navigation.rows import COLUMNS
    from hallu_jax.training.sources import PREPARED, open_source

    if PREPARED.fullmatch(arguments.file) and not Path(arguments.file).exists():
        records = list(open_source(arguments.file))
    else:
        reading = {"encoding": arguments.encoding, "sheet": arguments.sheet}
        records = list(read_records(arguments.file, columns=COLUMNS, **reading))
    if not any(record.error or record.name_of("path") for record in records):
        raise HalluError(f"{display_name(arguments.file)} has no row with a `path`, even of one viewpoint")
    return records


def _counted(rows: Iterable[Row], total: int, summary: WalkSummary) -> Iterator[Row]:
    from hallu_jax.report import terminal

    with terminal.progress("Following", total, terminal.plain_console(stderr=True)) as advance:
        for row in rows:
            advance()
            yield summary.add(row)


def _print_unscored(row: Row) -> None:
    """What the table says nothing of: errors, and walks with no path to be scored against."""
    from hallu_jax.report.terminal import printable

    name = f"row {row['row']}" + ("" if row["item"] is None else f", instruction {row['item']}")
    if row["error"]:
        print(printable(f"{name}: error: {row['error']}"))
    elif row["follower_success"] is None:
        for walk in row["walks"]:
            print(printable(f"{name}, {walk['model']}: {' '.join(walk['trajectory'])}"))
