"""`hallu-jax check` scores each claim or instruction of a file."""

from __future__ import annotations

import argparse
import contextlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hallu_jax.cli import options
from hallu_jax.cli.process import spare_spacy_pytorch
from hallu_jax.errors import HalluError, RunError
from hallu_jax.io.output import check_output, encoded, writing
from hallu_jax.io.progress import progress
from hallu_jax.io.record import Record
from hallu_jax.io.result_file import FORMATS, JsonLines
from hallu_jax.io.rows import read_text
from hallu_jax.report import terminal
from hallu_jax.results import Result

if TYPE_CHECKING:
    from hallu_jax.report.tables import Rate, Tally

logger = logging.getLogger(__name__)

_TOO_MANY_FLAGGED, _SOME_UNSCORED = 3, 1


def add_check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", help=options.SPLIT_HELP)
    parser.add_argument(
        "--output", metavar="FILE", type=Path, help="write rows as .jsonl or .csv; - prints JSON Lines"
    )
    parser.add_argument("--resume", action="store_true", help="carry on with an interrupted --output")
    parser.add_argument("--every-turn", action="store_true", help="check each assistant turn of a chat")
    parser.add_argument(
        "--threshold",
        metavar="T",
        type=options.probability,
        help="flag scores from T up (default: the model's)",
    )
    parser.add_argument(
        "--fail-above",
        metavar="RATE",
        type=options.probability,
        help="exit with 3 if the share of flagged rows is above RATE, such as 0.05",
    )
    parser.add_argument(
        "--shard",
        metavar="I/N",
        type=options.shard,
        default=(0, 1),
        help="check every Nth record from record I, counted from 0",
    )
    options.add_report_options(parser)
    case = parser.add_argument_group("one case instead of a file")
    case.add_argument("--claim", metavar="TEXT", help="the text to check")
    case.add_argument("--question", metavar="TEXT", help="what it answers")
    context = case.add_mutually_exclusive_group()
    context.add_argument("--context", metavar="TEXT", help="the text that should support it")
    context.add_argument("--context-file", metavar="FILE", type=Path, help="a plain text file that holds it")
    options.add_model_options(parser)
    options.add_input_options(parser, labelled=False)


def run_check(arguments: argparse.Namespace) -> int:
    from hallu_jax.cli.inputs import Input
    from hallu_jax.evaluation.thresholds import threshold_origin
    from hallu_jax.report.tables import Tally

    _check_flags(arguments)
    spare_spacy_pytorch()
    pictures = options.report_pictures(arguments)
    source = Input(arguments.file or "the claim", arguments)
    records, total = source.stream(arguments.group_by) if arguments.file else (_one_case(arguments), 1)
    first, shards = arguments.shard
    detector = options.load_detector(arguments.model, arguments)
    threshold = detector.threshold if arguments.threshold is None else arguments.threshold

    from hallu_jax.inference.detector import check_records

    results = check_records(
        detector,
        (record for record in records if record.row % shards == first),
        threshold=threshold,
        batch_size=arguments.batch_size,
        output=options.output_file(arguments),
        resume=arguments.resume,
        every_turn=arguments.every_turn,
    )
    tally, reported = Tally(arguments.group_by), []
    with contextlib.closing(results):
        for result in _shown(results, total and len(range(first, total, shards)), arguments):
            tally.add(result)
            if arguments.report:
                reported.append(result)
    _print_summary(tally, threshold, arguments)
    if arguments.report:
        from hallu_jax.report.page import write_check_report

        given = arguments.threshold is not None
        origin = "given by --threshold" if given else threshold_origin(detector.folder.threshold)
        facts = [
            f"Model: {options.model_title(arguments.model, detector)}",
            f"Threshold: {threshold:.4g} ({origin})",
        ]
        facts += [f"Shard {first}/{shards}"] if shards > 1 else []
        write_check_report(
            arguments.report,
            reported,
            tally,
            detector,
            threshold=threshold,
            name=source.name,
            facts=facts,
            pictures=pictures,
        )
    return _exit_status(tally.overall, arguments.fail_above)


def _check_flags(arguments: argparse.Namespace) -> None:
    has_context = arguments.context is not None or arguments.context_file is not None
    if bool(arguments.file) == (arguments.claim is not None) or has_context == bool(arguments.file):
        raise HalluError("give either FILE, or --claim with --context or --context-file")
    if arguments.file and arguments.question is not None:
        raise HalluError("--question goes with --claim; for a file, there is --question-column")
    output, inputs = options.output_file(arguments), [arguments.file, arguments.context_file]
    if arguments.resume and not output:
        raise HalluError("--resume needs the --output file of the interrupted run")
    check_output(output, flag="--output", suffixes=list(FORMATS), inputs=inputs)
    check_output(arguments.report, flag="--report", suffixes=[".html", ".htm"], inputs=inputs)


def _one_case(arguments: argparse.Namespace) -> Iterator[Record]:
    path = arguments.context_file
    context = read_text(path, encoding=arguments.encoding) if path else arguments.context
    question = {"question": arguments.question} if arguments.question else {}
    return iter([Record(0, {"claim": arguments.claim, "context": context, **question})])


def _shown(results: Iterator[Result], total: int | None, arguments: argparse.Namespace) -> Iterator[Result]:
    view, log = terminal.plain_console(), terminal.plain_console(stderr=True)
    if view.is_terminal and log.is_terminal:
        view = log  # Only the console that draws the bar can print above it.
    row = None
    with progress("Checking", total, log) as advance:
        for result in results:
            with _printing():
                if arguments.output is None:
                    view.print(terminal.result_view(result, all_evidence=not arguments.file), soft_wrap=True)
                elif arguments.output == options.STANDARD_OUTPUT:
                    sys.stdout.buffer.write(encoded(JsonLines().encode(result)))
                    sys.stdout.buffer.flush()
            if result.row != row:
                row = result.row
                advance()
            yield result


@contextlib.contextmanager
def _printing() -> Iterator[None]:
    try:
        with writing("standard output"):
            yield
    except RunError:
        with contextlib.suppress(OSError):  # Or Python would try the write again as it exits.
            sys.stdout.close()
        raise


def _print_summary(tally: Tally, threshold: float, arguments: argparse.Namespace) -> None:
    from hallu_jax.report import tables

    console = terminal.plain_console(stderr=arguments.output is not None)
    with _printing():
        console.print(tables.closing_count(tally.overall, threshold), soft_wrap=True)
        for line in tables.warning_lines(tally):
            console.print(f"warning: {terminal.printable(line)}", style="yellow", soft_wrap=True)
        if list(tally.by_value) == [tables.NO_VALUE]:  # A pipe's columns cannot be checked beforehand.
            logger.warning("warning: no row has a value in the --group-by column %r", tally.column)
        elif tally.by_value:
            tables.rates_table(tally).print(console)


def _exit_status(rate: Rate, fail_above: float | None) -> int:
    if fail_above is not None and not rate.scored:
        logger.error("No row was scored, so --fail-above cannot pass.")
        return _SOME_UNSCORED
    if fail_above is not None and (share := rate.flagged / rate.scored) > fail_above:
        logger.error("The share flagged, %.4g, is above --fail-above %g.", share, fail_above)
        return _TOO_MANY_FLAGGED
    return _SOME_UNSCORED if rate.errors else 0
