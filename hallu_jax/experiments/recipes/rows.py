"""Reading a publisher's rows, and writing ours."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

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
    """The `write` of a built input, from a function of its sources that gives its rows."""

    def write(destination: Path, *sources: Path) -> None:
        write_rows(read(*sources, **options), destination)
        if not destination.stat().st_size:
            raise ValueError("no rows were found")

    return write


def labelled(claim: str, context: str | list[str], hallucinated: bool, **others: Any) -> Row:
    label = "hallucinated" if hallucinated else "supported"
    return {"claim": claim, "context": context, "label": label, **others}
