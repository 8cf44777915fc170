"""Turns publishers' files into the rows that we train and test on."""

import csv
import difflib
import hashlib
import json
import re
import tarfile
import zipfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import ftfy

from hallu_jax.claims.datasets.ragtruth import read_splits
from hallu_jax.claims.nli.development_sets import held_out_documents
from hallu_jax.errors import HalluError
from hallu_jax.io.rows import read_records

Row = Mapping[str, Any]


def read_rows(path: Path) -> list[Row]:
    records = list(read_records(path))
    if failed := [record for record in records if record.error]:
        raise HalluError(f"cannot read {path}: {failed[0].error}")
    return [record.fields for record in records]


def write_rows(rows: Iterable[Row], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)


def as_jsonl(read: Callable[..., Iterable[Row]], **options: Any) -> Callable[..., None]:
    """Returns the `write` of a built input, given a function from its sources to its rows."""

    def write(destination: Path, *sources: Path) -> None:
        write_rows(read(*sources, **options), destination)
        if not destination.stat().st_size:
            raise ValueError("no rows were found")

    return write


def labelled(claim: str, context: str | list[str], hallucinated: bool, **others: Any) -> Row:
    label = "hallucinated" if hallucinated else "supported"
    return {"claim": claim, "context": context, "label": label, **others}


ARTICLE_COUNT = 3_820
MIN_WORDS = 20  # Some stories are highlights alone.


def short_articles(stories: Path, training_addresses: Path) -> list[Row]:
    """Returns the shortest stories of the training split, which FactCC's val and test do not use."""
    names = {hashlib.sha1(line).hexdigest() for line in training_addresses.read_bytes().split()}
    articles = (article for article in _stories(stories, names) if _words(article) >= MIN_WORDS)
    return sorted(articles, key=lambda article: (_words(article), article["id"]))[:ARTICLE_COUNT]


def paired_claims(factcc: Path, *stories: Path, member: str) -> Iterator[Row]:
    """Yields the rows of the file in FactCC's archive that is named `member`, each with its article."""
    with tarfile.open(factcc) as archive:
        files = (archive.extractfile(each) for each in archive if each.name.endswith(f"/{member}"))
        rows = [json.loads(line) for line in next(files, None) or () if line.strip()]
    names = [PurePosixPath(row["filepath"]).stem for row in rows]
    texts = {story["id"]: story["text"] for path in stories for story in _stories(path, set(names))}
    return (row | {"text": texts[name]} for row, name in zip(rows, names, strict=True))


def summac_claims(path: Path) -> Iterator[Row]:
    """Yields the rows of a file of the SummaC benchmark, where 1 is consistent, in FactCC's layout."""
    for row in read_rows(path):
        label = {1: "CORRECT", 0: "INCORRECT"}[row["label"]]
        yield {"claim": row["claim"], "label": label, "text": row["document"]}


def _stories(path: Path, names: Container[str]) -> Iterator[Row]:
    with tarfile.open(path) as archive:
        for member in archive:
            name = PurePosixPath(member.name).stem
            if name in names and (file := archive.extractfile(member)):
                text, *highlights = file.read().decode().split("@highlight")
                summary = " ".join(f"{each.strip().rstrip('.')}." for each in highlights)
                lines = filter(None, map(str.strip, text.split("\n")))
                yield {"id": name, "text": " ".join(lines), "highlights": summary}


def _words(article: Row) -> int:
    return len(article["text"].split())


# In Quintd and d2t-eval: contradicted by the data, and not checkable from it.
_UNSUPPORTED = (0, 1)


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
    """Yields each summary and its correction, which is faithful. What it took out is the summary's error."""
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


def fool_me_twice(claims: Path) -> Iterator[Row]:
    """Yields each claim on its page's title and its gold evidence."""
    for row in read_rows(claims):
        evidence = " ".join(each["text"] for each in row["gold_evidence"])
        yield labelled(row["text"], f"{row['wikipedia_page']}\n{evidence}", row["label"] != "SUPPORTS")


def ragbench(*subsets: Path) -> Iterator[Row]:
    """Yields the answers that have a label, with their unsupported sentences as spans."""
    for path in subsets:
        for row in (row for row in read_rows(path) if row["adherence_score"] is not None):
            answer, context = row["response"], "\n\n".join(row["documents"])
            keys = {key.rstrip(".") for key in row["unsupported_response_sentence_keys"]}  # Some are "a.".
            wrong = [(text, 0) for key, text in row["response_sentences"] if key.rstrip(".") in keys]
            others = {"question": row["question"], "spans": _spans(answer, wrong), "subset": path.stem}
            yield labelled(answer, context, not row["adherence_score"], **others)


def diasumfact(annotations: Path) -> Iterator[Row]:
    """Yields each model's summary of each dialogue, with the errors that people marked in its sentences."""
    for dialogue in json.loads(annotations.read_bytes()).values():
        context, query = "\n".join(dialogue["utterances"]), dialogue["query"]
        for output in dialogue["annotations"].values():
            summary = output["model_prediction"]
            wrong = [
                (error["error_span"], summary.find(each["sentence"]))
                for each in output["sentence_annotations"]
                for error in each["annotation"]
                if error["error_class"] != "No Error"
            ]
            question = None if query == "n/a" else query
            yield labelled(summary, context, bool(wrong), question=question, spans=_spans(summary, wrong))


def infotabs(repository: Path) -> Iterator[Row]:
    """Yields each sentence on its table, as JSON. Neutral and contradicted sentences are hallucinated."""
    with zipfile.ZipFile(repository) as archive:
        tables = _members(archive, r".*/data/tables/json/(\w+)\.json")
        splits = _members(archive, r".*/data/maindata/(\w+)\.tsv")
    for split in splits.values():
        for row in csv.DictReader(ftfy.guess_bytes(split)[0].split("\n"), delimiter="\t"):
            table = json.loads(tables[row["table_id"]])
            record = {key: values[0] if len(values) == 1 else values for key, values in table.items()}
            context = json.dumps(record, ensure_ascii=False)
            yield labelled(row["hypothesis"].strip(), context, row["label"] != "E", group=row["table_id"])


def table_answers(tables: Path, *outputs: Path) -> Iterator[Row]:
    """Yields the distinct answers of several models to each of FeTaQA's questions, with no label."""
    models = [json.loads(path.read_bytes()) for path in outputs]
    for row in json.loads(tables.read_bytes()).values():
        table = {"page": row["page_title"], "section": row["section_title"], "table": row["table"]}
        context, group = json.dumps(table, ensure_ascii=False), f"fetaqa-{row['feta_id']}"
        distinct = dict.fromkeys(answers[str(row["feta_id"])].strip() for answers in models)
        for answer in filter(None, distinct):
            yield {"claim": answer, "context": context, "question": row["question"], "group": group}


def qags(votes: Path, factcc_test: Path) -> Iterator[Row]:
    in_test = held_out_documents(factcc_test)
    return (row for row in read_rows(votes) if row["article"] not in in_test)


def frank(votes: Path, factcc_test: Path) -> Iterator[Row]:
    """Yields the validation summaries. One is faithful if most labellers find no error in each sentence."""
    in_test = held_out_documents(factcc_test)
    for row in read_rows(votes):
        if row["split"] == "valid" and row["article"] not in in_test:
            sentences = [each.values() for each in row["summary_sentences_annotations"]]
            faithful = all(2 * sum("NoE" in vote for vote in each) > len(each) for each in sentences)
            yield labelled(row["summary"], row["article"], not faithful)


def quintd(repository: Path) -> Iterator[Row]:
    """Yields the texts of Quintd's test split, with the spans that people marked."""
    with zipfile.ZipFile(repository) as archive:
        outputs = _quintd_outputs(archive, "test")
        lines = b"\n".join(_members(archive, r".*/quintd-1/annotations/human/([^/]+)\.jsonl").values())
    labels = map(json.loads, filter(None, lines.splitlines()))
    for (domain, index, model), marks in _first_labels(labels, "table_idx", "model").items():
        text, record = outputs[domain, index, model]
        yield _marked(text, record, marks, domain=domain, group=f"quintd-{domain}-{index}")


def quintd_dev(repository: Path) -> Iterator[Row]:
    """Yields the texts of Quintd's development split, which has no labels."""
    with zipfile.ZipFile(repository) as archive:
        outputs = _quintd_outputs(archive, "dev")
    for (domain, index, _), (text, record) in outputs.items():
        yield {"claim": text.strip(), "context": record, "group": f"quintd-dev-{domain}-{index}"}


def d2t_eval(labels: Path, records: Path, *outputs: Path) -> Iterator[Row]:
    """Yields the outputs of several models on one domain's records."""
    inputs, marks = read_rows(records), _first_labels(read_rows(labels), "example_idx", "setup_id")
    for row in (row for path in outputs for row in read_rows(path)):
        domain, index, _ = key = row["dataset"], row["example_idx"], row["setup_id"]
        if key in marks:
            record = json.dumps(inputs[index], ensure_ascii=False)
            yield _marked(row["output"], record, marks[key], domain=domain, group=f"{domain}-{index}")


def _members(archive: zipfile.ZipFile, pattern: str) -> dict[str, bytes]:
    """Returns the files whose names match, each under the text of the pattern's group."""
    matches = (re.fullmatch(pattern, name) for name in sorted(archive.namelist()))
    return {match[1]: archive.read(match[0]) for match in matches if match}


def _quintd_outputs(archive: zipfile.ZipFile, split: str) -> dict[tuple[str, int, str], tuple[str, str]]:
    """Returns each text by domain, index and model, with the record that its prompt showed between fences."""
    files = _members(archive, rf".*/quintd-1/outputs/{split}/(\w+/default/[^/]+)\.json")
    return {
        (file["dataset"], index, file["model"]): (output["out"], output["in"].split("```")[1].strip())
        for file in map(json.loads, files.values())
        for index, output in enumerate(file["generated"])
    }


def _spans(text: str, quotes: Iterable[tuple[str, int]]) -> list[tuple[int, int]] | None:
    """Returns where each quote first occurs from its offset on, as whole words; None if one does not."""
    spans = set()
    for quote, offset in quotes:
        words = r"\s+".join(map(re.escape, quote.split()))  # A quote may have spaces for line breaks.
        if not (words and (found := re.compile(rf"(?<!\w){words}(?!\w)").search(text, offset))):
            return None
        spans.add(found.span())
    return sorted(spans)


def _first_labels(rows: Iterable[Row], index: str, model: str) -> dict[tuple[str, int, str], list[Row]]:
    """Returns the first labeller's marks on each output, since some were labelled twice."""
    first: dict[tuple[str, int, str], list[Row]] = {}
    for row in rows:
        first.setdefault((row["dataset"], row[index], row[model]), row["annotations"])
    return first


def _marked(text: str, record: str, marks: list[Row], **others: str) -> Row:
    """Returns the labelled row. A mark that is not where it says still makes the text hallucinated."""
    wrong = [(mark["start"], mark["text"]) for mark in marks if mark["type"] in _UNSUPPORTED]
    spans = {(start, start + len(words)) for start, words in wrong if words and text.startswith(words, start)}
    return labelled(text, record, bool(wrong), spans=sorted(spans), **others)
