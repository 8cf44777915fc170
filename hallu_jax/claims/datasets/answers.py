"""Defines how a data set of answers with labelled spans is stored, and exports one as JSON Lines."""

import abc
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from hallu_jax.io.record import spelled_value
from hallu_jax.training.datasets import DatasetBuilder, Row, open_split

FIELDS = ("claim", "context", "question", "label", "spans", "group", "task")


class AnswerBuilder(DatasetBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds a data set of answers. Every field is stored as text, with lists and records as JSON."""

    @abc.abstractmethod
    def rows(self, source: Path) -> Mapping[str, Iterable[Row]]:
        """Returns each split's rows, with the `FIELDS` as plain Python values."""

    def features(self) -> Mapping[str, Any]:
        return {name: tfds.features.Text() for name in FIELDS}

    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        names = list(self.features())
        return {split: (_example(row, names) for row in rows) for split, rows in self.rows(source).items()}


def jsonl_text(spec: str, data_dir: Path) -> str:
    """Returns the prepared split `NAME:SPLIT` as the rows that it was made from, in JSON Lines."""
    rows = map(_row, open_split(spec, data_dir))
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


def _row(example: Row) -> dict[str, Any]:
    context = spelled_value(example["context"])
    return {name: example[name] for name in (*FIELDS, *example)} | {
        "context": context if isinstance(context, list | dict) else example["context"],
        "question": example["question"] or None,
        "spans": json.loads(example["spans"]),
    }


def _example(row: Row, names: Iterable[str]) -> dict[str, str]:
    values = {name: "" if row[name] is None else row[name] for name in names}
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
    }
