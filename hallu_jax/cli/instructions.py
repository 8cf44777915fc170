"""`hallu-jax describe` writes an instruction for each path of a file, and `follow` walks by each one."""

from __future__ import annotations

import argparse
import functools
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hallu_jax import api
from hallu_jax.cli import options
from hallu_jax.cli.options import STANDARD_OUTPUT
from hallu_jax.errors import HalluError
from hallu_jax.io.header import Columns
from hallu_jax.io.output import TEXT_OUTPUT, check_output, encoded, partial_path
from hallu_jax.io.progress import progress
from hallu_jax.io.record import Record
from hallu_jax.io.result_file import FORMATS, plain_lines
from hallu_jax.io.rows import display_name, read_records
from hallu_jax.report.terminal import plain_console, printable

if TYPE_CHECKING:
    from hallu_jax.navigation.speaker.detector import SpeakerModel

logger = logging.getLogger(__name__)

Row = dict[str, Any]


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--connectivity", metavar="DIR", required=True, help="the buildings' graphs")
    add("--observations", metavar="PATH", required=True, help="features or captions")
    add("--output", metavar="FILE", type=Path, help="write rows as .jsonl or .csv; - prints JSON Lines")
    options.add_format_options(parser)


def _check_rows_output(arguments: argparse.Namespace) -> None:
    output = options.output_file(arguments)
    check_output(output, flag="--output", suffixes=list(FORMATS), inputs=[arguments.file])


def _read_file(arguments: argparse.Namespace, columns: Columns) -> list[Record]:
    return list(
        read_records(arguments.file, columns=columns, encoding=arguments.encoding, sheet=arguments.sheet)
    )


def _with_progress(
    title: str, rows: Iterable[Row], total: int, count: Callable[[Row], object]
) -> Iterator[Row]:
    with progress(title, total) as advance:
        for row in rows:
            count(row)
            advance()
            yield row


def _write_rows(rows: Iterable[Row], output: Path) -> None:
    """Writes the rows. A run in which every row fails does not replace an earlier file."""
    if output == STANDARD_OUTPUT:
        sys.stdout.buffer.writelines(map(encoded, plain_lines(rows)))
        return
    output, statuses = output.resolve(), set()

    def noted(row: Row) -> Row:
        statuses.add(row["status"])
        return row

    with partial_path(output).open("w", **TEXT_OUTPUT) as file:
        file.writelines(plain_lines(map(noted, rows), as_csv=output.suffix.lower() == ".csv"))
    if "ok" in statuses or not output.exists():
        partial_path(output).replace(output)
    else:
        logger.warning("%s is unchanged; the errors are in %s", output, partial_path(output))


def add_describe_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=f"rows with scan, path and heading: {options.FILE_HELP}")
    add("--model", metavar="DIR", required=True, help="a speaker's model folder")
    _add_shared_arguments(parser)
    add("--bleu", action="store_true", help="print BLEU against the rows' `instructions`, and nothing else")
    add("--max-length", metavar="N", type=options.count, help="stop after this many tokens (default: 200)")
    add("--batch-size", metavar="N", type=options.count, help="instructions written at once")
    add = parser.add_argument_group("sampling, in place of the likeliest token").add_argument
    add("--samples", metavar="N", type=options.count, help="sample this many instructions for each path")
    add("--temperature", metavar="T", type=float, help="divides the logits (default: 1)")
    add("--top-p", metavar="P", type=float, help="sample within this much probability (default: 1)")
    add("--seed", metavar="N", type=int, help="default: 0")
    add("--rerank", metavar="DIR", action="append", help="keep the sample that these followers follow best")


def run_describe(arguments: argparse.Namespace) -> int:
    from hallu_jax.navigation.follower.ensemble import Ensemble
    from hallu_jax.navigation.speaker.descriptions import describe_records
    from hallu_jax.navigation.synthesis.pair_rows import ROUTE_COLUMNS

    chosen, name = _checked_options(arguments), display_name(arguments.file)
    records = _read_file(arguments, ROUTE_COLUMNS)
    if not any(record.name_of("path") for record in records):
        raise HalluError(f"{name} has no row with a `path`")
    scene = {"connectivity": arguments.connectivity, "observations": arguments.observations}
    speaker = api.load_speaker(arguments.model, **scene)
    if arguments.bleu:
        _print_bleu(speaker, records, name, chosen)
        return 0

    counts: Counter[str] = Counter()
    rows, total = describe_records(speaker, records, **chosen), len(records) * (arguments.samples or 1)
    if arguments.rerank:
        rows, total = Ensemble.load(arguments.rerank, scene).reranked(rows, arguments.samples), len(records)
    shown = _with_progress("Describing", rows, total, functools.partial(_count, counts))
    if arguments.output:
        _write_rows(shown, arguments.output)
    else:
        _print_texts(shown)
    logger.info("%d instructions written, %d errors", counts["ok"], counts["error"])
    if counts["unfinished"]:
        logger.warning("warning: %d of them were stopped by --max-length", counts["unfinished"])
    return 1 if counts["error"] else 0


def _checked_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("samples", "temperature", "top_p", "seed", "max_length", "batch_size")
    chosen = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if not arguments.samples and chosen.keys() & {"temperature", "top_p", "seed"}:
        raise HalluError("--temperature, --top-p and --seed apply only with --samples")
    if arguments.bleu and (arguments.samples or arguments.output):
        raise HalluError("--bleu measures greedy instructions and writes none; drop --samples and --output")
    if arguments.bleu:
        options.require_extra("speaker", "--bleu", "sacrebleu")
    if arguments.rerank and not arguments.samples:
        raise HalluError("--rerank chooses among samples; add --samples N")
    _check_rows_output(arguments)
    return chosen


def _count(counts: Counter[str], row: Row) -> None:
    counts[row["status"]] += 1
    counts["unfinished"] += row["finished"] is False


def _print_texts(rows: Iterable[Row]) -> None:
    for row in list(rows):  # After the progress bar is gone.
        name = f"row {row['row']}" + ("" if row["id"] is None else f" ({row['id']})")
        print(printable(f"{name}: {'error: ' + row['error'] if row['error'] else row['instruction']}"))


def _print_bleu(speaker: SpeakerModel, records: list[Record], name: str, chosen: dict[str, Any]) -> None:
    from hallu_jax.navigation.speaker.descriptions import speaker_bleu
    from hallu_jax.report import tables

    intervals = speaker_bleu(speaker, records, name, **chosen).values()
    row = [f"{len(records):,}", *(f"{each:.1f}" for each in intervals)]
    header = ["Paths", "Right path", "Wrong path", "Paired difference"]
    note = "A wrong path is another in the same building; 95% intervals resample paths."
    tables.Table("BLEU-4 of greedy instructions", header, [row], note).print()


def add_follow_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=f"instructions with scan, path and heading: {options.FILE_HELP}")
    add(
        "--model", metavar="DIR", required=True, action="append", help="a follower; repeat it for an ensemble"
    )
    _add_shared_arguments(parser)
    add("--report", metavar="FILE", type=Path, help="draw each walk beside its path, as .html")
    add("--max-moves", metavar="N", type=options.count, help="end a walk after this many (default: 15)")
    add("--batch-size", metavar="N", type=options.count, help="instructions followed at once")


def run_follow(arguments: argparse.Namespace) -> int:
    from hallu_jax.navigation.follower.ensemble import Ensemble, WalkSummary
    from hallu_jax.navigation.rows import list_items
    from hallu_jax.report.walks import walks_table, write_walks_report

    _check_rows_output(arguments)
    check_output(arguments.report, flag="--report", suffixes=[".html"], inputs=[arguments.file])
    records = _read_instructions(arguments)
    chosen = {name: value for name in ("max_moves", "batch_size") if (value := getattr(arguments, name))}
    scene = {"connectivity": arguments.connectivity, "observations": arguments.observations}
    ensemble = Ensemble.load(arguments.model, scene, **chosen)

    summary, total = WalkSummary(ensemble), sum(len(list_items(record)) for record in records)
    rows: Iterable[Row] = _with_progress("Following", ensemble.follow_records(records), total, summary.add)
    kept = list(rows) if arguments.report or not arguments.output else None
    if arguments.output:
        _write_rows(rows if kept is None else kept, arguments.output)
    else:
        for row in kept or ():  # After the progress bar is gone.
            _print_unscored(row)
    table = walks_table(summary) if summary.scored else None
    if table:
        table.print(plain_console(stderr=arguments.output == STANDARD_OUTPUT))
    if arguments.report and kept and summary.errors < summary.rows:
        write_walks_report(
            arguments.report, kept, table, ensemble.buildings, name=display_name(arguments.file)
        )
    logger.info("%d instructions followed, %d errors", summary.rows - summary.errors, summary.errors)
    if summary.unfinished:
        logger.warning("warning: %d walks were ended by --max-moves", summary.unfinished)
    return 1 if summary.errors else 0


def _read_instructions(arguments: argparse.Namespace) -> list[Record]:
    from hallu_jax.cli.inputs import is_prepared
    from hallu_jax.navigation.rows import COLUMNS
    from hallu_jax.training.sources import open_source

    file = arguments.file
    records = list(open_source(file)) if is_prepared(file) else _read_file(arguments, COLUMNS)
    if not any(record.error or record.name_of("path") for record in records):
        raise HalluError(f"{display_name(file)} has no row with a `path`, even of one viewpoint")
    return records


def _print_unscored(row: Row) -> None:
    """Prints what the table leaves out: errors, and walks with no path to be scored against."""
    name = f"row {row['row']}" + ("" if row["item"] is None else f", instruction {row['item']}")
    if row["error"]:
        print(printable(f"{name}: error: {row['error']}"))
    elif row["follower_success"] is None:
        for walk in row["walks"]:
            print(printable(f"{name}, {walk['model']}: {' '.join(walk['trajectory'])}"))
