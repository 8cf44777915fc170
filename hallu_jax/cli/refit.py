"""`hallu-jax refit`: fit the default claim detector's weights and threshold."""

import argparse
import json
import re
from pathlib import Path

from hallu_jax.errors import HalluError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sets",
        metavar="NAME=FILE[:ROWS]",
        nargs="+",
        help="labelled claims, or a sample; qags, defacto, fool_me_twice and cg2c are read as published",
    )
    parser.add_argument("--held-out", metavar="FILE", type=Path, help="skip near-copies of its documents")
    parser.add_argument("--nli", metavar="NAME_OR_DIR", help="another inference model")
    parser.add_argument("--evidence", metavar="SELECTOR", help="another evidence selector")
    parser.add_argument(
        "--save", metavar="DIR", type=Path, help="write the fitted detector as a model folder"
    )
    parser.add_argument(
        "--output", metavar="FILE.json", type=Path, help="write the numbers, as the package ships them"
    )


def run(arguments: argparse.Namespace) -> int:
    from hallu_jax.claims.built_in import default_recipe, support_folder
    from hallu_jax.claims.development_sets import held_out_shingles, read_set
    from hallu_jax.claims.fit import FOLDS, Pool
    from hallu_jax.claims.support import SupportDetector
    from hallu_jax.io.model_folder import check_destination, save_model_folder
    from hallu_jax.report.tables import Table
    from hallu_jax.report.terminal import plain_console

    if arguments.save:
        check_destination(arguments.save)
    if arguments.output and not arguments.output.absolute().parent.is_dir():
        raise HalluError(f"cannot write {arguments.output}: its folder does not exist")
    held_out = held_out_shingles(arguments.held_out) if arguments.held_out else set()
    sets = {
        name: read_set(name, path, rows=rows, held_out=held_out)
        for name, path, rows in map(_parse_set, arguments.sets)
    }
    if len(sets) < len(arguments.sets):
        raise HalluError("each set needs a name of its own")
    recipe = default_recipe()
    recipe |= {key: getattr(arguments, key) for key in ("nli", "evidence") if getattr(arguments, key)}

    pool = Pool.measure(SupportDetector(support_folder(recipe)), sets)
    fit = pool.fit()
    recipe["settings"] |= {"intercept": fit.intercept, "weights": fit.weights}
    recipe["threshold"] = {"value": fit.threshold, "origin": f"balanced accuracy over {', '.join(sets)}"}
    numbers = json.dumps(recipe, indent=2)
    print(numbers)
    if arguments.output:
        arguments.output.write_text(numbers + "\n", encoding="utf-8")
    if arguments.save:
        save_model_folder(support_folder(recipe), arguments.save)

    figures = pool.cross_validate()
    rows = [[name, *map(str, row.values())] for name, row in figures.items()]
    header = ["set", *next(iter(figures.values()))]
    Table(f"{FOLDS}-fold cross-validation by document, with 95% intervals", header, rows).print(
        plain_console()
    )
    return 0


def _parse_set(argument: str) -> tuple[str, Path, int | None]:
    match = re.fullmatch(r"([^=]+)=(.+?)(?::(\d+))?", argument)
    if not match:
        raise HalluError(f"a set is written NAME=FILE or NAME=FILE:ROWS, not '{argument}'")
    return match[1], Path(match[2]).expanduser(), int(match[3]) if match[3] else None
