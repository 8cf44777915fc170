"""`hallu-jax check`: score each claim or instruction of a file."""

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
from hallu_jax.errors import HalluError
from hallu_jax.io.output import check_output
from hallu_jax.io.record import Record

if TYPE_CHECKING:
    from hallu_jax.cli.inputs import Input
    from hallu_jax.inference.detector import Detector
    from hallu_jax.io.result_file import ResultFile
    from hallu_jax.report.rates import Tally
    from hallu_jax.results import Result

logger = logging.getLogger(__name__)

_STANDARD_OUTPUT = Path("-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", help=options.FILE_HELP)
    parser.add_argument(
        "--output", metavar="FILE", type=Path, help="write rows as .jsonl or .csv; - prints JSON Lines"
    )
    parser.add_argument("--resume", action="store_true", help="carry on with an interrupted --output")
    parser.add_argument(
        "--threshold",
        metavar="T",
        type=options.probability,
        help="flag scores from T up (default: the model's)",
    )
    options.add_report_options(parser)
    case = parser.add_argument_group("one case instead of a file")
    case.add_argument("--claim", metavar="TEXT", help="the text to check")
    context = case.add_mutually_exclusive_group()
    context.add_argument("--context", metavar="TEXT", help="the text that should support it")
    context.add_argument("--context-file", metavar="FILE", type=Path, help="a plain text file that holds it")
    options.add_model_options(parser)
    options.add_input_options(parser, labelled=False)


def run(arguments: argparse.Namespace) -> int:
    from hallu_jax.cli.inputs import Input
    from hallu_jax.io.result_file import ResultFile
    from hallu_jax.report.rates import Tally

    _check_flags(arguments)
    spare_spacy_pytorch()
    source = Input(arguments.file or "the claim", arguments)
    records, total = source.stream(arguments.group_by) if arguments.file else (_one_case(arguments), 1)
    detector = options.load_detector(arguments.model, arguments)
    threshold = detector.threshold if arguments.threshold is None else arguments.threshold
    to_file = arguments.output not in (None, _STANDARD_OUTPUT)
    output = ResultFile(arguments.output, resume=arguments.resume) if to_file else None

    tally, reported = Tally(arguments.group_by), []
    with _finishing(output, tally):
        for result in _shown(
            _results(arguments, source, records, detector, threshold, output), total, arguments
        ):
            tally.add(result)
            if arguments.report:
                reported.append(result)
    _print_summary(tally, threshold, arguments)
    if arguments.report:
        from hallu_jax.report.page import write_check_report

        origin = options.threshold_origin(detector) if arguments.threshold is None else "given by --threshold"
        facts = [f"Model: {arguments.model}", f"Threshold: {threshold:.4g} ({origin})"]
        write_check_report(arguments.report, reported, tally, detector, name=source.name, facts=facts)
    return 1 if tally.overall.errors else 0


def _check_flags(arguments: argparse.Namespace) -> None:
    from hallu_jax.io.result_formats import FORMATS

    has_context = arguments.context is not None or arguments.context_file is not None
    if bool(arguments.file) == (arguments.claim is not None) or has_context == bool(arguments.file):
        raise HalluError("give either FILE, or --claim with --context or --context-file")
    inputs = [arguments.file, arguments.context_file]
    if arguments.output not in (None, _STANDARD_OUTPUT):
        check_output(arguments.output, flag="--output", suffixes=list(FORMATS), inputs=inputs)
    elif arguments.resume:
        raise HalluError("--resume needs the --output file of the interrupted run")
    if arguments.report:
        check_output(arguments.report, flag="--report", suffixes=[".html", ".htm"], inputs=inputs)


def _one_case(arguments: argparse.Namespace) -> Iterator[Record]:
    from hallu_jax.io.rows import read_text

    path = arguments.context_file
    context = read_text(path, encoding=arguments.encoding) if path else arguments.context
    return iter([Record(0, {"claim": arguments.claim, "context": context})])


def _results(
    arguments: argparse.Namespace,
    source: Input,
    records: Iterator[Record],
    detector: Detector,
    threshold: float,
    output: ResultFile | None,
) -> Iterator[Result]:
    if output and arguments.resume:
        from hallu_jax.cli.resume import resumed

        yield from resumed(output, source, records, detector, threshold)
    for result in detector.stream(records, threshold=threshold, batch_size=arguments.batch_size):
        if output:
            output.write(result)
        yield result


def _shown(results: Iterator[Result], total: int | None, arguments: argparse.Namespace) -> Iterator[Result]:
    from hallu_jax.io.result_formats import JsonLines
    from hallu_jax.report import terminal

    view, log = terminal.plain_console(), terminal.plain_console(stderr=True)
    if view.is_terminal and log.is_terminal:
        view = log  # Only the console that draws the bar can print above it.
    row = None
    with terminal.progress("Checking", total, log) as advance:
        for result in results:
            if arguments.output is None:
                view.print(terminal.result_view(result, all_evidence=not arguments.file), soft_wrap=True)
            elif arguments.output == _STANDARD_OUTPUT:
                sys.stdout.buffer.write(JsonLines().encode(result).encode(errors="backslashreplace"))
                sys.stdout.buffer.flush()
            if result.row != row:
                row = result.row
                advance()
            yield result


@contextlib.contextmanager
def _finishing(output: ResultFile | None, tally: Tally) -> Iterator[None]:
    """Puts a finished output in place. After a failure, says where the scored rows are."""
    if output is None:
        yield
        return
    try:
        with contextlib.closing(output):
            yield
    except BaseException:
        if output.written:
            logger.warning("The rows so far are in %s; add --resume to carry on.", output.working)
        raise
    if tally.overall.scored or output.working == output.path or not output.path.exists():
        output.publish()
    else:
        logger.warning(
            "No row was scored, so %s is unchanged; the errors are in %s.", output.path, output.working
        )


def _print_summary(tally: Tally, threshold: float, arguments: argparse.Namespace) -> None:
    from hallu_jax.report import tables, terminal
    from hallu_jax.report.rates import NO_VALUE

    console = terminal.plain_console(stderr=arguments.output is not None)
    console.print(tables.closing_count(tally.overall, threshold), soft_wrap=True)
    if list(tally.by_value) == [NO_VALUE]:  # A pipe's columns cannot be checked beforehand.
        logger.warning("warning: no row has a value in the --group-by column %r", tally.column)
    elif tally.column:
        tables.rates_table(tally).print(console)
