"""`hallu-jax describe`: a speaker writes an instruction for each path of a file."""

from __future__ import annotations

import argparse
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hallu_jax import api
from hallu_jax.cli import options
from hallu_jax.cli.written_rows import check_rows_output, write_rows
from hallu_jax.errors import HalluError

if TYPE_CHECKING:
    from hallu_jax.io.record import Record
    from hallu_jax.navigation.speaker.descriptions import Row
    from hallu_jax.navigation.speaker.detector import SpeakerModel

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=f"rows with scan, path and heading: {options.FILE_HELP}")
    add("--model", metavar="DIR", required=True, help="a speaker's model folder")
    add("--connectivity", metavar="DIR", required=True, help="the buildings' graphs")
    add("--observations", metavar="PATH", required=True, help="features or captions")
    add("--output", metavar="FILE", type=Path, help="write rows as .jsonl or .csv; - prints JSON Lines")
    add("--bleu", action="store_true", help="print BLEU against the rows' `instructions`, and nothing else")
    add("--max-length", metavar="N", type=options.count, help="stop after this many tokens (default: 200)")
    add("--batch-size", metavar="N", type=options.count, help="instructions written at once")
    add("--encoding", metavar="NAME", help=options.ENCODING_HELP)
    add("--sheet", metavar="NAME", help="the sheet of an Excel file")
    add = parser.add_argument_group("sampling, in place of the likeliest token").add_argument
    add("--samples", metavar="N", type=options.count, help="sample this many instructions for each path")
    add("--temperature", metavar="T", type=float, help="divides the logits (default: 1)")
    add("--top-p", metavar="P", type=float, help="sample within this much probability (default: 1)")
    add("--seed", metavar="N", type=int, help="default: 0")
    add("--rerank", metavar="DIR", action="append", help="keep the sample that these followers follow best")


def run(arguments: argparse.Namespace) -> int:
    from hallu_jax.io.rows import display_name, read_records
    from hallu_jax.navigation.follower.ensemble import Ensemble
    from hallu_jax.navigation.speaker.descriptions import describe_records
    from hallu_jax.navigation.synthesis.pair_rows import ROUTE_COLUMNS

    chosen, name = _checked_options(arguments), display_name(arguments.file)
    reading = {"encoding": arguments.encoding, "sheet": arguments.sheet}
    records = list(read_records(arguments.file, columns=ROUTE_COLUMNS, **reading))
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
    if arguments.output:
        write_rows(_counted(rows, total, counts), arguments.output)
    else:
        _print_texts(_counted(rows, total, counts))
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
    if arguments.rerank and not arguments.samples:
        raise HalluError("--rerank chooses among samples; add --samples N")
    check_rows_output(arguments.output, arguments.file)
    return chosen


def _counted(rows: Iterable[Row], total: int, counts: Counter[str]) -> Iterator[Row]:
    from hallu_jax.report import terminal

    with terminal.progress("Describing", total, terminal.plain_console(stderr=True)) as advance:
        for row in rows:
            counts[row["status"]] += 1
            counts["unfinished"] += row["finished"] is False
            advance()
            yield row


def _print_texts(rows: Iterable[Row]) -> None:
    from hallu_jax.report.terminal import printable

    for row in list(rows):  # After the progress bar is gone.
        name = f"row {row['row']}" + ("" if row["id"] is None else f" ({row['id']})")
        print(printable(f"{name}: {'error: ' + row['error'] if row['error'] else row['instruction']}"))


def _print_bleu(speaker: SpeakerModel, records: list[Record], name: str, chosen: dict[str, Any]) -> None:
    from hallu_jax.navigation.speaker.descriptions import speaker_bleu
    from hallu_jax.report import tables, terminal

    intervals = speaker_bleu(speaker, records, name, **chosen).values()
    row = [f"{len(records):,}", *(f"{each:.1f}" for each in intervals)]
    header = ["Paths", "Right path", "Wrong path", "Paired difference"]
    note = "A wrong path is another in the same building; 95% intervals resample paths."
    tables.Table("BLEU-4 of greedy instructions", header, [row], note).print(terminal.plain_console())
