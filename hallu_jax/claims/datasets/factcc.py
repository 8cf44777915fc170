"""Builds FactCC, and defines the features that every data set of single claims shares."""

import functools
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from hallu_jax.claims.datasets.tables import checked_records
from hallu_jax.claims.rows import CLAIM_NAMES, CONTEXT_NAMES, read_case
from hallu_jax.errors import HalluError, RowError
from hallu_jax.evaluation.labels import parse_label
from hallu_jax.evaluation.leakage import NearCopies, letters
from hallu_jax.training.datasets import DatasetBuilder, Row

SPLITS = ("train", "dev", "val", "test")
_ROW_FILE = re.compile(r"[^.].*\.(jsonl?|csv|tsv|parquet)(\.gz)?", re.IGNORECASE)
UNKNOWN = (-1, -1)

logger = logging.getLogger(__name__)


class Factcc(DatasetBuilder):
    """Builds FactCC from its generated training claims and its hand-labelled val and test claims."""

    summary = (
        "claims on CNN and Daily Mail articles: generated for training, labelled by people in val and test"
    )
    homepage = "https://github.com/salesforce/factCC"
    terms = "see the publisher's repository; the articles belong to CNN and the Daily Mail"
    credit = "Kryściński, McCann, Xiong and Socher 2020"
    source_help = "a file or folder of the data, paired with its articles; names say train, dev, val or test"

    def features(self) -> Mapping[str, Any]:
        return claim_features()

    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        files = _files_by_split(source)
        splits = {split: _examples(files[split]) for split in SPLITS if split in files}
        if "val" in files and "test" in files:
            splits["val"] = _without_test_articles(splits["val"], files["test"])
        return splits


def _files_by_split(source: Path) -> dict[str, Path]:
    paths = [path for path in sorted(source.rglob("*")) if _ROW_FILE.fullmatch(path.name)]
    files: dict[str, Path] = {}
    for path in paths if source.is_dir() else [source]:
        split = _split_of(path)
        if split is None and path == source:
            raise HalluError(
                f"cannot tell which split {source} is; put one of {', '.join(SPLITS)} in its name"
            )
        if split is None:
            logger.warning("Left out %s: its name does not say which split it is", path)
        elif files.setdefault(split, path) != path:
            raise HalluError(f"both {files[split]} and {path} are the {split} split; keep one under --source")
    return files


def _split_of(path: Path) -> str | None:
    # The labelled sets are published as val/data-dev.jsonl and test/data-dev.jsonl.
    folder = path.absolute().parent.name.lower()
    if path.name.startswith("data-dev") and folder in ("val", "test"):
        return folder
    words = [
        "val" if word in ("valid", "validation") else word for word in re.findall("[a-z]+", path.name.lower())
    ]
    return next((word for word in words if word in SPLITS), None)


def _examples(path: Path) -> Iterator[Row]:
    for row in checked_records(path, [CLAIM_NAMES, ("label",)]):
        if not row.has(*CONTEXT_NAMES):
            raise row.error("it has no text; add the articles with FactCC's data_pairing/pair_data.py")
        if not letters(row.text(*CLAIM_NAMES)):
            logger.warning("Left out row %d of %s: its claim has no words", row.record.row, path)
            continue
        try:
            case, hallucinated = read_case(row.record), parse_label(row.value("label"))
        except RowError as error:
            raise row.error(error) from error
        identifier, operation = (str(row.record.get(name) or "") for name in ("id", "augmentation"))
        yield claim_example(
            identifier, case.claim, case.context, hallucinated=hallucinated, operation=operation
        )


def _without_test_articles(examples: Iterable[Row], test: Path) -> Iterator[Row]:
    """Yields the examples whose articles are not in the test set, since thresholds are fitted on val."""
    in_test = functools.cache(NearCopies(example["context"] for example in _examples(test)).__contains__)
    for position, example in enumerate(examples):
        if in_test(example["context"]):
            logger.warning("Left out row %d of val: its article is a near-copy of one in test", position)
        else:
            yield example


def claim_features() -> dict[str, Any]:
    texts = {name: tfds.features.Text() for name in ("id", "claim", "context", "operation")}
    offsets = dict.fromkeys(("source_start", "source_end", "changed_start", "changed_end"), np.int32)
    return {**texts, "label": np.int32, **offsets}


def claim_example(
    identifier: str,
    claim: str,
    context: str,
    *,
    hallucinated: bool,
    operation: str,
    source: tuple[int, int] = UNKNOWN,
    changed: tuple[int, int] = UNKNOWN,
) -> dict[str, Any]:
    """Returns one example. `source` has offsets in the context, and `changed` in the claim."""
    return {
        "id": identifier,
        "claim": claim,
        "context": context,
        "label": int(hallucinated),
        "operation": operation,
        "source_start": source[0],
        "source_end": source[1],
        "changed_start": changed[0],
        "changed_end": changed[1],
    }
