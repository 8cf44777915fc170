"""`hallu-jax export`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a model folder, a run's checkpoint, a built-in name or a hub name"
    )
    parser.add_argument("destination", metavar="DEST", help="the folder to write")
    parser.add_argument(
        "--component", metavar="NAME", help="one network of the model, or a part of it, as classifier.encoder"
    )


def run(arguments: argparse.Namespace) -> int:
    from hallu_jax.exporting import export_model

    export = export_model(arguments.model, arguments.destination, component=arguments.component)
    print(
        f"Wrote {arguments.destination} in the layout of {export.layout}; its README.md shows how to run it"
    )
    for note in export.notes:
        print(note)
    if export.settings:
        print("To convert it back, pass --set", *(f"{key}={value}" for key, value in export.settings.items()))
    return 0
