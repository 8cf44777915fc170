"""CNN and Daily Mail stories: the articles that we synthesise from, and those that FactCC's claims are on."""

import hashlib
import json
import tarfile
from collections.abc import Container, Iterator
from pathlib import Path, PurePosixPath

from hallu_jax.experiments.recipes.rows import Row, read_rows

ARTICLES = 3_820
MIN_WORDS = 20  # Some stories are highlights alone.


def short_articles(stories: Path, training_addresses: Path) -> list[Row]:
    """The shortest stories of the training split, which holds none of FactCC's val and test articles."""
    names = {hashlib.sha1(line).hexdigest() for line in training_addresses.read_bytes().split()}
    articles = (article for article in _stories(stories, names) if _words(article) >= MIN_WORDS)
    return sorted(articles, key=lambda article: (_words(article), article["id"]))[:ARTICLES]


def paired_claims(factcc: Path, *stories: Path, member: str) -> Iterator[Row]:
    """The rows of the file in FactCC's archive whose name ends in `member`, each with its article."""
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
