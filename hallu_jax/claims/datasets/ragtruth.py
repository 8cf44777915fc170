"""Builds RAGTruth: answers by six language models, in which people marked the hallucinated spans."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from hallu_jax.claims.datasets.answers import AnswerBuilder
from hallu_jax.claims.datasets.tables import CheckedRow, checked_records
from hallu_jax.claims.rows import FULL_PROMPT, read_spans
from hallu_jax.errors import HalluError, RowError
from hallu_jax.io.record import Record
from hallu_jax.training.datasets import Row

RESPONSES, SOURCES = "response.jsonl", "source_info.jsonl"


class Ragtruth(AnswerBuilder):
    """Joins each of the publisher's responses to its source, in the publisher's splits."""

    VERSION = tfds.core.Version("1.1.0")
    summary = "answers, summaries and descriptions of records by language models, with people's span labels"
    homepage = "https://github.com/ParticleMedia/RAGTruth"
    terms = "MIT; the source texts (MS MARCO, Yelp, news) have their own terms"
    credit = "Niu et al. 2024"
    source_help = f"the folder with {RESPONSES} and {SOURCES}, or the repository that holds it"

    def features(self) -> Mapping[str, Any]:
        return {**super().features(), FULL_PROMPT: tfds.features.Text()}

    def rows(self, source: Path) -> Mapping[str, Iterable[Row]]:
        folder = source / "dataset" if (source / "dataset").is_dir() else source
        if missing := [name for name in (RESPONSES, SOURCES) if not (folder / name).is_file()]:
            raise HalluError(f"{source} has no {' or '.join(missing)}; --source is {self.source_help}")
        return read_splits(folder / RESPONSES, folder / SOURCES)


def read_splits(responses: Path, source_info: Path) -> dict[str, list[Row]]:
    sources: dict[str, Row] = {}
    for row in checked_records(source_info, [("source_id",), ("task_type",), ("source_info",)]):
        if row.text("source_id") in sources:
            raise row.error(f"source {row.text('source_id')} is there twice")
        sources[row.text("source_id")] = _source(row)
    splits: dict[str, list[Row]] = {"train": [], "test": []}
    for row in checked_records(responses, [("source_id",), ("response",), ("labels",), ("split",)]):
        if row.text("source_id") not in sources:
            raise row.error(f"{SOURCES} has no source {row.text('source_id')}")
        if row.text("split") not in splits:
            raise row.error(f"split must be train or test, not '{row.text('split')[:40]}'")
        splits[row.text("split")].append({**sources[row.text("source_id")], **_response(row)})
    return splits


def _source(row: CheckedRow) -> Row:
    task, context, question = row.text("task_type"), row.value("source_info"), None
    if task == "QA":
        if not isinstance(context, dict) or not {"question", "passages"} <= context.keys():
            raise row.error("the source_info of a QA source must have a question and passages")
        context, question = context["passages"], context["question"]
    if not context:
        raise row.error("its source_info is empty")
    return {
        "context": context,
        "question": question,
        "group": f"ragtruth-{row.text('source_id')}",
        "task": task,
        FULL_PROMPT: row.record.get("prompt") or "",
    }


def _response(row: CheckedRow) -> dict[str, Any]:
    claim = row.value("response")  # Not stripped: the offsets count its leading spaces.
    if not isinstance(claim, str):
        raise row.error("its response must be text")
    try:
        spans = read_spans(Record(row.record.row, {"spans": row.value("labels")}), claim)
    except RowError as error:
        raise row.error(f"in its labels, {error}") from error
    if spans is None:
        raise row.error("its labels must be a list")
    return {"claim": claim, "spans": sorted(set(spans)), "label": "hallucinated" if spans else "supported"}
