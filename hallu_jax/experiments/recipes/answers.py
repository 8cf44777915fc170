"""The labelled sets behind the default detector, from their publishers' layouts to ours."""

import difflib
import hashlib
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from hallu_jax.claims.datasets.ragtruth import read_splits
from hallu_jax.claims.nli_features.development_sets import held_out_documents
from hallu_jax.experiments.recipes.rows import Row, labelled, read_rows

# In Quintd and d2t-eval: contradicted by the data, and not checkable from it.
_UNSUPPORTED = (0, 1)
_QUINTD_OUTPUT = re.compile(r".*/quintd-1/outputs/test/\w+/default/[^/]+\.json")
_QUINTD_LABELS = re.compile(r".*/quintd-1/annotations/human/[^/]+\.jsonl")


def ragtruth(responses: Path, source_info: Path, *, split: str) -> list[Row]:
    return read_splits(responses, source_info)[split]


def summedits(*domains: Path, split: str) -> Iterator[Row]:
    for row in (row for path in domains for row in read_rows(path) if row["split"] == split):
        group = hashlib.sha256(row["doc"].encode()).hexdigest()[:12]
        yield labelled(row["summary"], row["doc"], row["label"] != 1, group=group)


def wice(claims: Path) -> Iterator[Row]:
    for row in read_rows(claims):
        yield labelled(row["claim"], "\n".join(row["evidence"]), row["label"] != "supported")


def factcheck_gpt(stances: Path) -> Iterator[Row]:
    for row in read_rows(stances):
        stance = row["stance"]
        yield labelled(row["claim"], row["evidence"], stance != "completely-support", orig_label=stance)


def defacto(summaries: Path) -> Iterator[Row]:
    """A corrected summary is faithful, and what the correction took out of the original is its error."""
    for row in read_rows(summaries):
        summary, corrected = row["candidate"], row["feedback"]["summary"] if row["has_error"] else ""
        spans = []
        if corrected:
            yield labelled(corrected, row["article"], False)
            words = list(re.finditer(r"\w+", summary))
            matcher = difflib.SequenceMatcher(None, [w[0] for w in words], re.findall(r"\w+", corrected))
            edits = [(i, j) for tag, i, j, _, _ in matcher.get_opcodes() if tag in ("replace", "delete")]
            spans = [(words[i].start(), words[j - 1].end()) for i, j in edits]
        yield labelled(summary, row["article"], row["has_error"], spans=spans)


def qags(votes: Path, factcc_test: Path) -> Iterator[Row]:
    in_test = held_out_documents(factcc_test)
    return (row for row in read_rows(votes) if row["article"] not in in_test)


def frank(votes: Path, factcc_test: Path) -> Iterator[Row]:
    """A summary is faithful if most of its labellers find no error in each sentence."""
    in_test = held_out_documents(factcc_test)
    for row in read_rows(votes):
        if row["split"] == "valid" and row["article"] not in in_test:
            sentences = [each.values() for each in row["summary_sentences_annotations"]]
            faithful = all(2 * sum("NoE" in vote for vote in each) > len(each) for each in sentences)
            yield labelled(row["summary"], row["article"], not faithful)


def quintd(repository: Path) -> Iterator[Row]:
    """The record is the one that the model's prompt showed, between fences."""
    with zipfile.ZipFile(repository) as archive:
        names = sorted(archive.namelist())
        files = [json.loads(archive.read(name)) for name in names if _QUINTD_OUTPUT.fullmatch(name)]
        lines = b"\n".join(archive.read(name) for name in names if _QUINTD_LABELS.fullmatch(name))
    outputs = {(file["dataset"], file["model"]): file["generated"] for file in files}
    labels = map(json.loads, filter(None, lines.splitlines()))
    for (domain, index, model), marks in _first_labels(labels, "table_idx", "model").items():
        output = outputs[domain, model][index]
        record = output["in"].split("```")[1].strip()
        yield _marked(output["out"], record, marks, domain=domain, group=f"quintd-{domain}-{index}")


def d2t_eval(labels: Path, records: Path, *outputs: Path) -> Iterator[Row]:
    """The outputs of several models on one domain's records."""
    inputs, marks = read_rows(records), _first_labels(read_rows(labels), "example_idx", "setup_id")
    for row in (row for path in outputs for row in read_rows(path)):
        domain, index, _ = key = row["dataset"], row["example_idx"], row["setup_id"]
        if key in marks:
            record = json.dumps(inputs[index], ensure_ascii=False)
            yield _marked(row["output"], record, marks[key], domain=domain, group=f"{domain}-{index}")


def _first_labels(rows: Iterable[Row], index: str, model: str) -> dict[tuple[str, int, str], list[Row]]:
    """Some outputs were labelled twice."""
    first: dict[tuple[str, int, str], list[Row]] = {}
    for row in rows:
        first.setdefault((row["dataset"], row[index], row[model]), row["annotations"])
    return first


def _marked(text: str, record: str, marks: list[Row], **others: str) -> Row:
    """A mark that is not where it says still makes the text hallucinated."""
    wrong = [(mark["start"], mark["text"]) for mark in marks if mark["type"] in _UNSUPPORTED]
    spans = {(start, start + len(words)) for start, words in wrong if words and text.startswith(words, start)}
    return labelled(text, record, bool(wrong), spans=sorted(spans), **others)
