"""`hallu-jax gaze` analyses IITB-HGC, or scores a saliency model on reading times."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hallu_jax.api import load_model
from hallu_jax.cli import options
from hallu_jax.io.output import check_output, to_json, write_whole

FORMAT_VERSION = 1  # Of the JSON that --output writes.


def add_gaze_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    summary = "how people read claims in IITB-HGC, and which encoders find the sentence they fixate most"
    analyse = commands.add_parser("analyse", help=summary, description=summary, allow_abbrev=False)
    analyse.add_argument("file", type=Path, metavar="FILE", help="IITB_HGC.jsonl")
    analyse.add_argument(
        "--evidence",
        default="lexical",
        metavar="ENCODERS",
        help="sentence encoders to compare, as A,B,... or 'paper' for its five (default: none)",
    )
    analyse.add_argument(
        "--report", type=Path, metavar="FILE.html", help="the tables, and a heat map of each trial"
    )

    summary = "a saliency model's correlation with reading times, beside word length and frequency"
    score = commands.add_parser("score", help=summary, description=summary, allow_abbrev=False)
    score.add_argument("data", nargs="+", metavar="NAME:SPLIT", help="prepared data, such as zuco:test")
    score.add_argument("--model", required=True, metavar="DIR", help="a model with a saliency module")
    score.add_argument(
        "--fit",
        default="provo:train,geco:train",
        metavar="NAME:SPLIT,...",
        help="what the baseline is fitted on (default: %(default)s)",
    )
    options.add_data_dir_option(score)

    for command in (analyse, score):
        command.add_argument("--output", type=Path, metavar="FILE.json", help="also write the figures")


def run_gaze(arguments: argparse.Namespace) -> None:
    output = arguments.output
    check_output(output, flag="--output", suffixes=[".json"], inputs=[getattr(arguments, "file", None)])
    figures = _analyse(arguments) if arguments.action == "analyse" else _score(arguments)
    if output:
        write_whole(output, to_json({"format_version": FORMAT_VERSION, **figures}, indent=2) + "\n")


def _analyse(arguments: argparse.Namespace) -> dict[str, Any]:
    from hallu_jax.claims.datasets.trials import read_trials
    from hallu_jax.claims.evidence import EvidenceSelector, evidence_parts, parse_evidence
    from hallu_jax.claims.gaze.analysis import fixated_histogram, reading_figures, selection_accuracy
    from hallu_jax.report.gaze import analysis_tables, write_heat_maps
    from hallu_jax.report.tables import show

    check_output(arguments.report, flag="--report", suffixes=[".html"], inputs=[arguments.file])
    trials = read_trials(arguments.file)
    selector = EvidenceSelector(*evidence_parts(arguments.evidence))
    accuracy = selection_accuracy(trials, selector, parse_evidence(arguments.evidence)[1])
    figures, histogram = reading_figures(trials), fixated_histogram(trials)

    tables = analysis_tables(figures, histogram, accuracy)
    show([f"{len(trials):,} trials, {sum(histogram):,} readings"], tables)
    if arguments.report:
        write_heat_maps(arguments.report, arguments.file.name, tables, trials)
    return {
        "trials": len(trials),
        "reading": {name: asdict(interval) for name, interval in figures.items()},
        "words_fixated_histogram": histogram,
        "sentence_accuracy": {name: asdict(interval) for name, interval in accuracy.items()},
    }


def _score(arguments: argparse.Namespace) -> dict[str, Any]:
    from hallu_jax.claims.gaze.analysis import score_saliency
    from hallu_jax.report.gaze import correlation_table

    held_out, fit = _specs(*arguments.data), _specs(arguments.fit)
    results = score_saliency(lambda: load_model(arguments.model), held_out, fit, arguments.data_dir)
    correlation_table(results, arguments.fit).print()
    spearman = {spec: asdict(result) for spec, result in results.items()}
    return {"model": arguments.model, "fit": arguments.fit, "spearman": spearman}


def _specs(*lists: str) -> list[str]:
    return [spec.strip() for listed in lists for spec in listed.split(",")]
