"""`hallu-jax combine`: join a wide and a close reader into a detector like the default."""

import argparse
import json
from pathlib import Path

from hallu_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help="labelled development sets")
    parser.add_argument("--model", required=True, help="the wide reader: a model of answers_default")
    parser.add_argument(
        "--close-reader",
        metavar="MODEL",
        required=True,
        help="an inference model, or one of answers_close_reader",
    )
    parser.add_argument(
        "--rows", metavar="N", type=options.count, default=200, help="the most rows of a set (default: 200)"
    )
    parser.add_argument("--save", metavar="DIR", type=Path, required=True, help="the new model folder")


def run(arguments: argparse.Namespace) -> int:
    from hallu_jax.claims.spans.combine import combine, left_out_figures
    from hallu_jax.claims.train import starting_point
    from hallu_jax.convert.pretrained import named_model
    from hallu_jax.io.model_folder import check_destination, save_model_folder
    from hallu_jax.report.tables import Table
    from hallu_jax.report.terminal import plain_console

    check_destination(arguments.save)
    readers = named_model(arguments.model), starting_point(arguments.close_reader)
    folder, sets = combine(*readers, arguments.files, arguments.rows)
    save_model_folder(folder, arguments.save)
    print(json.dumps(folder.settings["layer"], indent=2))
    figures = left_out_figures(sets)
    rows = [[name, str(len(sets[name])), *map(str, row.values())] for name, row in figures.items()]
    title = "Each set under a layer fitted on the others, with 95% intervals"
    Table(title, ["set", "rows", *next(iter(figures.values()))], rows).print(plain_console())
    return 0
