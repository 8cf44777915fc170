"""`hallu-jax probe` measures a navigation model on contrastive pairs, with right and wrong paths."""

import argparse

from hallu_jax.cli import options
from hallu_jax.errors import HalluError

_SYNTHETIC_PAIRS = 5_000


def add_probe_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pairs",
        metavar="PAIRS",
        help="a prepared NAME:SPLIT, a file of pairs, or a file of correct instructions to corrupt",
    )
    options.add_data_dir_option(parser)
    options.add_model_options(parser)


def run_probe(arguments: argparse.Namespace) -> None:
    from hallu_jax.navigation.baselines.wrong_path import probe
    from hallu_jax.navigation.settings import DetectorSettings
    from hallu_jax.navigation.synthesis.pair_rows import ROUTE_COLUMNS, read_pairs
    from hallu_jax.report import tables
    from hallu_jax.training.sources import open_source

    if not arguments.connectivity:
        raise HalluError("probe needs a navigation --model, with --connectivity and --observations")
    source = open_source(arguments.pairs, arguments.data_dir, columns=ROUTE_COLUMNS)
    detector = options.load_detector(arguments.model, arguments)
    nouns = detector.folder.settings_as(DetectorSettings).nouns
    pairs = list(read_pairs(source, source.name, count=_SYNTHETIC_PAIRS, seed=0, nouns=nouns))
    if not pairs:
        raise HalluError(f"{source.name} gives no pairs")
    rows = [
        [kind, f"{each.pairs:,}", f"{each.right_path}", f"{each.wrong_path}", f"{each.difference:+.3f}"]
        for kind, each in probe(detector, pairs, arguments.batch_size).items()
    ]
    header = ["Corruption", "Pairs", "Right path", "Wrong path", "Paired difference"]
    note = "Chance is 0.5. A wrong path is another in the same building; 95% intervals resample paths."
    tables.Table("ROC AUC of pooled scores", header, rows, note).print()
