"""`hallu-jax save`: write a run's checkpoint as a model folder."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "checkpoint", metavar="CHECKPOINT", help="WORKDIR/checkpoints/best, or /latest, or /STEP"
    )
    parser.add_argument("destination", metavar="DEST", type=Path, help="the new model folder")


def run(arguments: argparse.Namespace) -> int:
    from hallu_jax.io.model_folder import check_destination, load_model_folder, save_model_folder

    check_destination(arguments.destination)
    folder = load_model_folder(arguments.checkpoint)
    save_model_folder(folder, arguments.destination)
    print(f"Wrote {arguments.destination} from {folder.source}")
    return 0
