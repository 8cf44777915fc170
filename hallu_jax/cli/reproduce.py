"""`hallu-jax reproduce` rebuilds published tables, or lists them."""

import argparse
from pathlib import Path

from hallu_jax.errors import HalluError
from hallu_jax.experiments.catalogue import SIZES, TABLES, experiment


def add_reproduce_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help=f"{', '.join(TABLES)}; none lists their inputs and costs")
    add("--data", metavar="DIR", type=_folder, default="data", help="holds the inputs (default: data)")
    add("--runs", metavar="DIR", type=_folder, default="runs", help="for models and results (default: runs)")
    add("--size", choices=SIZES, default="cpu", help="small models, or the papers' own (default: cpu)")
    parser.epilog = "--config.KEY=VALUE changes that key in every run that has it, as in --config.remat=true"
    parser.set_defaults(overrides=[])


def run_reproduce(arguments: argparse.Namespace) -> None:
    overrides = dict(map(_override, arguments.overrides))
    if overrides and not arguments.tables:
        raise HalluError(f"name the tables to reproduce: {', '.join(TABLES)}")

    from hallu_jax.experiments.reproduce import describe, reproduce

    if not arguments.tables:
        print(f"Tables at --size {arguments.size}, with their inputs in {arguments.data}")
        for name in TABLES:
            print(f"\n{describe(name, experiment(name, arguments.size), arguments.data)}")
        return
    places = {"data": arguments.data, "runs": arguments.runs}
    for path in reproduce(arguments.tables, size=arguments.size, overrides=overrides, **places):
        print(path.read_text(encoding="utf-8"), flush=True)


def _folder(text: str) -> Path:
    path = Path(text).expanduser().absolute()
    if path.exists() and not path.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return path


def _override(flag: str) -> tuple[str, str]:
    key, equals, value = flag.partition("=")
    if not (equals and key.startswith("--config.")):
        raise HalluError(f"unknown argument '{flag}'; tables come first, and a setting is --config.KEY=VALUE")
    return key.removeprefix("--config."), value
