"""`hallu-jax evaluate` measures a detector on a labelled file, and `calibrate` fits its threshold on one."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from hallu_jax.cli import options
from hallu_jax.io.output import check_output, to_json, write_whole

if TYPE_CHECKING:
    from hallu_jax.evaluation.summary import Evaluation
    from hallu_jax.inference.detector import Detector
    from hallu_jax.navigation.observe.pictures import Pictures


def add_evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=options.SPLIT_HELP)
    parser.add_argument("--dev", metavar="FILE", help="fit the threshold on this other labelled file")
    parser.add_argument(
        "--against",
        metavar="MODEL",
        action="append",
        default=[],
        help="a model to compare with on the same rows",
    )
    parser.add_argument("--output", metavar="FILE.json", type=Path, help="write all figures and scores")
    options.add_report_options(parser)
    options.add_model_options(parser, several=True)
    options.add_input_options(parser, labelled=True)


def run_evaluate(arguments: argparse.Namespace) -> int:
    from hallu_jax.cli.inputs import Input, scoring
    from hallu_jax.evaluating import check_column, evaluate

    # The files come first, so that their faults show before a model is loaded.
    inputs = [arguments.file, arguments.dev]
    check_output(arguments.output, flag="--output", suffixes=[".json"], inputs=inputs)
    check_output(arguments.report, flag="--report", suffixes=[".html", ".htm"], inputs=inputs)
    scored = Input(arguments.file, arguments, labelled=True).labelled_rows(arguments.group_by)
    check_column(scored, arguments.group_by)
    dev = Input(arguments.dev, arguments, labelled=True).labelled_rows() if arguments.dev else None
    if dev:
        scored.refuse_if_within(dev)
    pictures = options.report_pictures(arguments)

    models = arguments.model or ["default"]
    loaded = [(name, options.load_detector(name, arguments)) for name in (*models, *arguments.against)]
    detectors = [(options.model_title(name, detector), detector) for name, detector in loaded]
    total = len(detectors) * sum(len(rows.records) for rows in (scored, dev) if rows)
    with scoring(arguments, total) as scoring_options:
        runs = [
            evaluate(detector, scored, dev=dev, by=arguments.group_by, name=name, **scoring_options)
            for name, detector in detectors
        ]
    _show(arguments, scored.name, runs[: len(models)], runs[len(models) :], detectors[0][1], pictures)
    return 1 if any(each.error_rows for each in runs) else 0


def _show(
    arguments: argparse.Namespace,
    name: str,
    models: list[Evaluation],
    against: list[Evaluation],
    detector: Detector,
    pictures: Pictures | None,
) -> None:
    from hallu_jax.evaluation.comparison import compare, evaluation_document
    from hallu_jax.report import tables

    evaluation = models[0]
    comparison = compare(models, against, by_subset=True) if against or len(models) > 1 else None
    if arguments.output:
        document = evaluation_document(name, evaluation, comparison)
        write_whole(arguments.output, to_json(document, indent=1) + "\n")
    if arguments.report:
        from hallu_jax.report.page import write_evaluation_report

        write_evaluation_report(
            arguments.report,
            evaluation,
            comparison,
            detector,
            name=name,
            group_by=arguments.group_by,
            pictures=pictures,
        )
    lines = [line for each in models for line in tables.evaluation_lines(each)]
    other_lines = [line for each in against for line in ("", "Against:", *tables.evaluation_lines(each))]
    if comparison and comparison.is_pooled:
        tables.show(lines + other_lines, tables.comparison_tables(comparison))
        return
    overall = tables.metrics_table("All", evaluation.overall, evaluation.model)
    tables.show(lines, [tables.confusion_table(evaluation), overall, *tables.subset_tables(evaluation)])
    if comparison:
        shown = tables.comparison_tables(comparison)
        shown += [tables.disagreements_table(evaluation, comparison)] if comparison.disagreements else []
        tables.show(other_lines, shown)


def add_calibrate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=f"development data: {options.SPLIT_HELP}")
    parser.add_argument("--save", metavar="DIR", type=Path, required=True, help="the new model folder")
    options.add_model_options(parser)
    options.add_input_options(parser, labelled=True)


def run_calibrate(arguments: argparse.Namespace) -> int:
    from hallu_jax.cli.inputs import Input, scoring
    from hallu_jax.evaluating import calibrate
    from hallu_jax.io.model_folder import check_destination, save_model_folder
    from hallu_jax.report import tables

    check_destination(arguments.save)
    dev = Input(arguments.file, arguments, labelled=True).labelled_rows()
    detector = options.load_detector(arguments.model, arguments)
    before = detector.threshold
    with scoring(arguments, len(dev.records)) as scoring_options:
        fitted = calibrate(
            detector, dev, name=options.model_title(arguments.model, detector), **scoring_options
        )
    save_model_folder(detector.folder, arguments.save)

    table = tables.metrics_table("On the fitted rows, which flatters the model", fitted.overall)
    tables.show(tables.evaluation_lines(fitted), [table])
    tables.show(["", f"Saved to {arguments.save}; the threshold was {before:.4g}."])
    return 1 if fitted.error_rows else 0
