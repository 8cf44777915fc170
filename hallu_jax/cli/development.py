"""`hallu-jax refit`, `words` and `combine` fit and measure claim detectors on development sets."""

import argparse
import json
import re
from collections.abc import Sequence
from pathlib import Path

from hallu_jax.cli import options
from hallu_jax.errors import HalluError
from hallu_jax.io.output import lock_output, write_whole

WORD_SETS_HELP = "claims whose wrong words are known, or a sample; NAME: swaps, splices, defacto or xsumfaith"


def add_refit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sets",
        metavar="NAME=FILE[:ROWS]",
        nargs="*",
        help="labelled claims, or a sample; qags, defacto, fool_me_twice and cg2c are read as published",
    )
    parser.add_argument("--words", metavar="NAME=SOURCE[:ROWS]", nargs="+", default=[], help=WORD_SETS_HELP)
    parser.add_argument("--held-out", metavar="FILE", type=Path, help="skip near-copies of its documents")
    parser.add_argument("--nli", metavar="NAME_OR_DIR", help="another inference model")
    parser.add_argument("--evidence", metavar="SELECTOR", help="another evidence selector")
    parser.add_argument(
        "--save", metavar="DIR", type=Path, help="write the fitted detector as a model folder"
    )
    parser.add_argument(
        "--output", metavar="FILE.json", type=Path, help="write the numbers, as the package ships them"
    )


def run_refit(arguments: argparse.Namespace) -> None:
    from hallu_jax.claims.nli.detector import support_folder
    from hallu_jax.claims.nli.development_sets import held_out_documents, read_set, read_word_set
    from hallu_jax.claims.nli.fit import FOLDS, refit
    from hallu_jax.io.model_folder import check_destination, save_model_folder
    from hallu_jax.report.tables import Table

    if not (arguments.sets or arguments.words):
        raise HalluError("give labelled sets to fit the sentences' numbers, or --words to fit the words'")
    if arguments.save:
        check_destination(arguments.save)
    if arguments.output and not arguments.output.absolute().parent.is_dir():
        raise HalluError(f"cannot write {arguments.output}: its folder does not exist")
    if arguments.output:
        lock_output(arguments.output)
    held_out = held_out_documents(arguments.held_out)
    sets = {
        name: read_set(name, Path(path).expanduser(), rows=rows, held_out=held_out)
        for name, path, rows in parse_sets(arguments.sets)
    }
    word_sets = {
        name: read_word_set(name, source, rows=rows, held_out=held_out)
        for name, source, rows in parse_sets(arguments.words)
    }
    recipe, regression = refit(sets, word_sets, nli=arguments.nli, evidence=arguments.evidence)
    numbers = json.dumps(recipe, indent=2)
    print(numbers)
    if arguments.output:
        write_whole(arguments.output, numbers + "\n")
    if arguments.save:
        save_model_folder(support_folder(recipe), arguments.save)

    if regression:
        figures = regression.cross_validate()
        rows = [[name, *map(str, row.values())] for name, row in figures.items()]
        title = f"{FOLDS}-fold cross-validation by document, with 95% intervals"
        Table(title, ["set", *next(iter(figures.values()))], rows).print()


def parse_sets(arguments: Sequence[str]) -> list[tuple[str, str, int | None]]:
    """Returns the name, source and sample size of each `NAME=SOURCE[:ROWS]`."""
    sets = []
    for argument in arguments:
        match = re.fullmatch(r"([^=]+)=(.+?)(?::(\d+))?", argument)
        if not match:
            raise HalluError(f"a set is written NAME=FILE or NAME=FILE:ROWS, not '{argument}'")
        sets.append((match[1], match[2], int(match[3]) if match[3] else None))
    if len({name for name, _, _ in sets}) < len(sets):
        raise HalluError("each set needs a name of its own")
    return sets


def add_words_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sets", metavar="NAME=SOURCE[:ROWS]", nargs="+", help=WORD_SETS_HELP)
    parser.add_argument("--held-out", metavar="FILE", type=Path, help="skip near-copies of its documents")
    options.add_model_options(parser, scene=False)


def run_words(arguments: argparse.Namespace) -> None:
    from hallu_jax.claims.nli.development_sets import held_out_documents, read_word_set
    from hallu_jax.claims.nli.word_figures import METRICS, word_figures
    from hallu_jax.report.tables import Table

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
        Table(title, ["", *METRICS], rows).print()


def add_combine_arguments(parser: argparse.ArgumentParser) -> None:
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
    parser.add_argument(
        "--hallucinated-label", metavar="VALUE", help="the label of a hallucination; needed for 0/1 labels"
    )
    parser.add_argument("--save", metavar="DIR", type=Path, required=True, help="the new model folder")


def run_combine(arguments: argparse.Namespace) -> None:
    from hallu_jax.claims.spans.combine import combine, left_out_figures
    from hallu_jax.claims.train import starting_point
    from hallu_jax.io.model_folder import check_destination, save_model_folder
    from hallu_jax.io.model_names import named_model
    from hallu_jax.report.tables import Table

    check_destination(arguments.save)
    readers = named_model(arguments.model), starting_point(arguments.close_reader)
    folder, sets = combine(*readers, arguments.files, arguments.rows, arguments.hallucinated_label)
    save_model_folder(folder, arguments.save)
    print(json.dumps(folder.settings["layer"], indent=2))
    figures = left_out_figures(sets)
    rows = [[name, str(len(sets[name])), *map(str, row.values())] for name, row in figures.items()]
    title = "Each set under a layer fitted on the others, with 95% intervals"
    Table(title, ["set", "rows", *next(iter(figures.values()))], rows).print()
