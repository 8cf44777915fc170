"""`hallu-jax words`: measure how well a claim detector finds the wrong words."""

import argparse
from pathlib import Path

from hallu_jax.cli import options
from hallu_jax.cli.refit import WORD_SETS_HELP, parse_sets


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sets", metavar="NAME=SOURCE[:ROWS]", nargs="+", help=WORD_SETS_HELP)
    parser.add_argument("--held-out", metavar="FILE", type=Path, help="skip near-copies of its documents")
    options.add_model_options(parser, scene=False)


def run(arguments: argparse.Namespace) -> int:
    from hallu_jax.claims.nli.development_sets import held_out_documents, read_word_set
    from hallu_jax.claims.nli.word_figures import METRICS, word_figures
    from hallu_jax.report.tables import Table
    from hallu_jax.report.terminal import plain_console

    held_out = held_out_documents(arguments.held_out)
    sets = {
        name: read_word_set(name, source, rows=rows, held_out=held_out)
        for name, source, rows in parse_sets(arguments.sets)
    }
    detector = options.load_detector(arguments.model, arguments)
    for name, claims in sets.items():
        figures = word_figures(detector, claims, arguments.batch_size)
        documents = len({claim.case.context for claim in claims})
        title = f"{name}: {len(claims):,} claims on {documents:,} documents, with 95% intervals"
        rows = [[method, *map(str, row.values())] for method, row in figures.items()]
        Table(title, ["", *METRICS], rows).print(plain_console())
    return 0
