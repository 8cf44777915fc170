"""`hallu-jax prepare` builds a data set, or lists them."""

import argparse
import pkgutil
from pathlib import Path
from typing import Any

from hallu_jax.cli import options
from hallu_jax.errors import HalluError
from hallu_jax.io.output import check_output, encoded, write_whole
from hallu_jax.registry import DATASETS

REGIONS = "regions"  # Observations, not examples, so it has no builder.


def add_prepare_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset", nargs="?", metavar="DATASET", help=f"one of: {', '.join(DATASETS)}, {REGIONS}"
    )
    parser.add_argument("--source", metavar="PATH", help="a local copy of the published files")
    options.add_data_dir_option(parser)
    parser.add_argument(
        "--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="an option of the data set"
    )
    parser.add_argument("--jsonl", metavar="DIR", help="also write a data set of answers there as JSON Lines")


def run_prepare(arguments: argparse.Namespace) -> None:
    from hallu_jax.claims.datasets.answers import AnswerBuilder, jsonl_text
    from hallu_jax.training.datasets import data_folder, prepare
    from hallu_jax.training.settings import unknown_key

    folder = data_folder(arguments.data_dir)
    if arguments.dataset is None:
        if arguments.source or arguments.set or arguments.jsonl:
            raise HalluError(f"name the data set to prepare: {', '.join(DATASETS)}")
        print(f"Data sets in {folder}")
        for path in DATASETS.values():
            print(f"\n{_describe(pkgutil.resolve_name(path), folder)}")
        print(f"\n{REGIONS}: the region features of --source, decoded once for training on GPUs")
        return

    name = arguments.dataset.lower().replace("-", "_")
    if name == REGIONS:
        _prepare_regions(arguments, Path(folder) / REGIONS)
        return
    if name not in DATASETS:
        raise unknown_key(arguments.dataset, [*DATASETS, REGIONS], "a data set")
    settings = options.parse_settings(arguments.set)
    builder = pkgutil.resolve_name(DATASETS[name])
    if arguments.jsonl and not issubclass(builder, AnswerBuilder):
        raise HalluError(f"--jsonl is for data sets of answers, and {name} is not one")
    if arguments.jsonl:
        Path(arguments.jsonl).expanduser().mkdir(parents=True, exist_ok=True)
    sizes = prepare(builder, arguments.source, folder, settings)
    print(f"Prepared in {folder}\n\n{_describe(builder, folder)}")
    files = {
        split: Path(arguments.jsonl, f"{name}{f'_{split}' if len(sizes) > 1 else ''}.jsonl").expanduser()
        for split in (sizes if arguments.jsonl else ())
    }
    texts = {file: jsonl_text(f"{name}:{split}", folder) for split, file in files.items()}
    for file, text in texts.items():
        check_output(file, flag="--jsonl", suffixes=[".jsonl"], inputs=[arguments.source])
        # The user named only the folder, so a file in it may be their own, or these rows with their edits.
        if file.exists() and file.read_bytes() != encoded(text):
            raise HalluError(f"--jsonl would overwrite {file}, which holds other rows; move or delete it")
    for file, text in texts.items():
        write_whole(file, text)
        print(f"Wrote {file}")


def _prepare_regions(arguments: argparse.Namespace, path: Path) -> None:
    from hallu_jax.navigation.scene.formats import open_observations, write_mapped

    if not arguments.source or arguments.set or arguments.jsonl:
        raise HalluError(f"{REGIONS} takes --source, an LMDB store or a TSV file, and no --set or --jsonl")
    write_mapped(open_observations(arguments.source), path)
    print(f"Prepared. Train with --config.data.observations={path}")


def _describe(builder: Any, folder: Any) -> str:
    from hallu_jax.training.datasets import receipt

    facts = receipt(builder.name, folder)
    if facts is None:
        status = "not prepared"
    elif facts["version"] != str(builder.VERSION):
        status = f"out of date (version {facts['version']}, now {builder.VERSION}); prepare it again"
    else:
        status = "ready: " + ", ".join(f"{split} {size:,}" for split, size in facts["sizes"].items())
    chosen = facts["options"] if facts else builder.defaults
    lines = {
        "status": status,
        "published": builder.homepage,
        "--source": builder.source_help + ("; downloaded if not given" if builder.downloads else ""),
        "--set": " ".join(f"{key}={value}" for key, value in chosen.items()),
        "terms": builder.terms,
        "credit": builder.credit,
    }
    details = [f"  {label:<10} {text}" for label, text in lines.items() if text]
    return "\n".join([f"{builder.name}: {builder.summary}", *details])
