"""Defines and reads the flags that several commands share."""

from __future__ import annotations

import argparse
import importlib.util
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hallu_jax import api, registry
from hallu_jax.errors import HalluError

if TYPE_CHECKING:
    from hallu_jax.inference.detector import Detector
    from hallu_jax.navigation.observe.pictures import Pictures

RENAMABLE = ("claim", "context", "question", "instruction", "label", "id")
FILE_HELP = "JSON Lines, JSON, CSV, TSV, Parquet or Excel; - reads standard input"
SPLIT_HELP = f"{FILE_HELP}; or a prepared NAME:SPLIT"
STANDARD_OUTPUT = Path("-")


def add_model_options(parser: argparse.ArgumentParser, *, scene: bool = True, several: bool = False) -> None:
    group = parser.add_argument_group("model")
    group.add_argument(
        "--model",
        metavar="MODEL",
        action="append" if several else "store",
        default=None if several else "default",
        help=f"a model folder, a hub name, a PyTorch checkpoint, or: {', '.join(registry.BUILT_IN_MODELS)}"
        + ("; repeat it to pool several, such as seeds" if several else ""),
    )
    group.add_argument("--batch-size", metavar="N", type=count, help="inputs run through a network at once")
    group.add_argument(
        "--precision",
        choices=api.PRECISIONS,
        default="float32",
        help="of the network's products; the others are faster on some processors (default: float32)",
    )
    if scene:
        group.add_argument("--connectivity", metavar="DIR", help="the buildings' graphs (navigation models)")
        group.add_argument("--observations", metavar="PATH", help="features or captions (navigation models)")


def add_input_options(parser: argparse.ArgumentParser, *, labelled: bool) -> None:
    group = parser.add_argument_group("reading the file", "A nested column has a dotted name: outputs.answer")
    for field in RENAMABLE:
        if labelled or field != "label":
            group.add_argument(f"--{field}-column", metavar="NAME", help=f"the column that holds the {field}")
    if labelled:
        group.add_argument(
            "--hallucinated-label",
            metavar="VALUE",
            help="the label of a hallucination; needed for 0/1 labels",
        )
    add_format_options(group)
    add_data_dir_option(group)


def add_format_options(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--encoding", metavar="NAME", help="such as cp1251 (default: UTF-8, or as Excel saves text)")
    add("--sheet", metavar="NAME", help="the sheet of an Excel file")


def add_data_dir_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--data-dir", metavar="DIR", help="where data sets are kept (default: the cache)")


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", type=Path, help="write a self-contained web page")
    parser.add_argument("--panoramas", metavar="FOLDER", help="pictures, for the view ahead in the report")
    parser.add_argument("--group-by", metavar="COLUMN", help="also give figures for each value of a column")


def output_file(arguments: argparse.Namespace) -> Path | None:
    """Returns the file that --output names for rows, or None if they are printed."""
    return None if arguments.output == STANDARD_OUTPUT else arguments.output


def report_pictures(arguments: argparse.Namespace) -> Pictures | None:
    if arguments.panoramas is None:
        return None
    if not (arguments.report and arguments.connectivity):
        raise HalluError("--panoramas goes with --report and a navigation model")
    require_extra("images", "--panoramas", "py360convert")

    from hallu_jax.navigation.observe.pictures import find_pictures

    return find_pictures(arguments.panoramas)


def load_detector(model: str, arguments: argparse.Namespace) -> Detector:
    scene = {name: getattr(arguments, name, None) for name in ("connectivity", "observations")}
    try:
        return api.load(model, **scene, precision=arguments.precision)
    except api.MissingSceneError as error:
        if "connectivity" in arguments:
            raise
        verb = "serves" if arguments.command == "serve" else "takes"
        raise HalluError(
            f"`hallu-jax {arguments.command}` {verb} claim detectors, and {model} is a navigation model"
        ) from error


def require_extra(extra: str, needed_by: str, *packages: str) -> None:
    if missing := [package for package in packages if not importlib.util.find_spec(package)]:
        raise HalluError(f"{needed_by} needs the extra [{extra}]: pip install {' '.join(missing)}")


def parse_settings(settings: Sequence[str]) -> dict[str, str]:
    if malformed := [setting for setting in settings if "=" not in setting]:
        raise HalluError(f"--set takes KEY=VALUE, not '{malformed[0]}'")
    return dict(setting.split("=", 1) for setting in settings)


def model_title(model: str, detector: Detector) -> str:
    """Returns the name that results give the model."""
    return model if detector.precision == "float32" else f"{model} ({detector.precision})"


def probability(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"must be a number from 0 to 1, not {text!r}")
    return value


def shard(text: str) -> tuple[int, int]:
    index, _, total = text.partition("/")
    if not (index.isdecimal() and total.isdecimal() and int(index) < int(total)):
        raise argparse.ArgumentTypeError(f"must be I/N with I from 0 to N - 1, such as 0/4, not {text!r}")
    return int(index), int(total)


def count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)
