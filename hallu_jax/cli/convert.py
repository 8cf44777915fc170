"""`hallu-jax convert` reads a PyTorch checkpoint, and `export` writes one."""

import argparse
import sys
from collections.abc import Mapping

from hallu_jax.cli import options
from hallu_jax.errors import RunError


def add_convert_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a checkpoint file, a folder with one, or a hub name"
    )
    parser.add_argument("destination", metavar="DEST", help="the model folder to write")
    parser.add_argument("--config", metavar="FILE", help="default: the config.json beside the checkpoint")
    parser.add_argument("--tokenizer", metavar="NAME_OR_DIR", help="default: the vocabulary beside it")
    parser.add_argument(
        "--set",
        dest="settings",
        metavar="KEY=VALUE",
        nargs="+",
        action="extend",
        default=[],
        help="what weights cannot tell: threshold, supported_label, peer, template, premise, evidence and "
        "others. Those that apply are printed",
    )
    parser.add_argument("--verify", action="store_true", help="compare each layer with PyTorch")


def run_convert(arguments: argparse.Namespace) -> None:
    from hallu_jax.api import convert_model
    from hallu_jax.io.model_folder import check_destination, save_model_folder

    settings = options.parse_settings(arguments.settings)
    check_destination(arguments.destination)
    conversion = convert_model(
        arguments.source, config=arguments.config, tokenizer=arguments.tokenizer, settings=settings
    )
    ledger = conversion.ledger
    print(f"{len(ledger.used)} tensors used, {len(ledger.dropped)} dropped, {len(ledger.new)} parameters new")
    for line in [*(f"dropped: {name}" for name in ledger.dropped), *(f"new: {name}" for name in ledger.new)]:
        print(f"  {line}")
    for note in conversion.notes:
        print(note)
    if conversion.folder.kind == "encoder" and (
        labels := conversion.folder.component("encoder").config.labels
    ):
        print(f"It is a network, not a detector. --set supported_label=... chooses from: {', '.join(labels)}")
    if any(component.tokenizer is None for component in conversion.folder.components.values()):
        print(
            "No vocabulary was found, so the model cannot read text; --tokenizer adds one.", file=sys.stderr
        )
    if arguments.verify and conversion.verify:
        _report_differences(conversion.verify())
    elif arguments.verify:
        print("Not verified: transformers does not have this architecture.")
    save_model_folder(conversion.folder, arguments.destination)
    print(f"Wrote {arguments.destination} (kind: {conversion.folder.kind})")


def _report_differences(differences: Mapping[str, float]) -> None:
    from hallu_jax.convert.verify import TOLERANCE

    print("Largest difference from PyTorch, relative to the layer's scale:")
    for name, difference in differences.items():
        print(f"  {name:<20}{difference:.1e}")
    if failed := [name for name, difference in differences.items() if not difference <= TOLERANCE]:
        raise RunError(f"{failed[0]} differs from PyTorch by more than {TOLERANCE:g}; nothing was written")
    print(
        f"Verified: all of these are within {TOLERANCE:g}. Dropped tensors are not compared. "
        "The merge of a LoRA adapter, if any, is not checked: PyTorch is given the already merged tensors."
    )


def add_export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a model folder, a run's checkpoint, a built-in name or a hub name"
    )
    parser.add_argument("destination", metavar="DEST", help="the folder to write")
    parser.add_argument(
        "--component", metavar="NAME", help="one network of the model, or a part of it, as classifier.encoder"
    )


def run_export(arguments: argparse.Namespace) -> None:
    from hallu_jax.convert.export import export_model

    export = export_model(arguments.model, arguments.destination, component=arguments.component)
    print(
        f"Wrote {arguments.destination} in the layout of {export.layout}; its README.md shows how to run it"
    )
    for note in export.notes:
        print(note)
    if export.settings:
        print("To convert it back, pass --set", *(f"{key}={value}" for key, value in export.settings.items()))
