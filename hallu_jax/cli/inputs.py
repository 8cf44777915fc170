"""Reads a command's input file. Whatever is wrong with it as a whole comes out before a model is loaded."""

import argparse
import contextlib
import itertools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hallu_jax.claims import rows as claim_rows
from hallu_jax.claims.labels import read_label
from hallu_jax.claims.rows import CONTEXT_NAMES, RETRIEVAL_NAMES, CompetingColumnsError, find_parts
from hallu_jax.cli.options import RENAMABLE
from hallu_jax.errors import HalluError, RowError, or_error
from hallu_jax.evaluating import labelled_rows
from hallu_jax.evaluation.leakage import LabelledRows
from hallu_jax.io.header import Columns, missing_columns, no_header
from hallu_jax.io.messages import holds_messages
from hallu_jax.io.progress import progress
from hallu_jax.io.record import Record, plain_name
from hallu_jax.io.rows import STANDARD_INPUT, display_name, read_records
from hallu_jax.navigation import rows as navigation_rows
from hallu_jax.training.sources import PREPARED, open_source

logger = logging.getLogger(__name__)


class Input:
    """A file of claims or instructions, read as the command's flags say."""

    def __init__(self, path: str, arguments: argparse.Namespace, *, labelled: bool = False) -> None:
        self.path = path
        self.name = display_name(path)
        self._arguments = arguments
        self._navigation = bool(arguments.connectivity or arguments.observations)
        self._columns: Columns = navigation_rows.COLUMNS if self._navigation else claim_rows.COLUMNS
        if labelled and not self._navigation:
            self._columns = (*self._columns, ("label", "spans"))
        chosen = {field: getattr(arguments, f"{field}_column", None) for field in RENAMABLE}
        self._rename = {field: name for field, name in chosen.items() if name}
        if len(set(map(plain_name, self._rename.values()))) < len(self._rename):
            raise HalluError("two of the --...-column flags name the same column")

    def stream(self, group_by: str | None) -> tuple[Iterator[Record], int | None]:
        """Returns the records and their number. A pipe can be read only once, so its length is unknown."""
        if is_prepared(self.path) or (self.path != STANDARD_INPUT and Path(self.path).is_file()):
            total = self._survey(self._read(), group_by)
            return self._read(), total
        records = self._read()
        first = list(itertools.islice(records, 1))
        if not first:
            raise HalluError(f"{self.name} has no rows")
        return itertools.chain(first, records), None

    def labelled_rows(self, group_by: str | None = None) -> LabelledRows:
        records = list(self._read(warn=True))
        self._survey(records, group_by)
        if not self._navigation:
            self._check_labels(records)
        return labelled_rows(self.name, records, navigation=self._navigation)

    def _read(self, *, warn: bool = False) -> Iterator[Record]:
        encoding, sheet, rename = self._arguments.encoding, self._arguments.sheet, self._rename
        if is_prepared(self.path):
            if encoding or sheet or rename:
                raise HalluError(f"{self.name} is prepared, and takes no --encoding, --sheet or --...-column")
            return map(self._with_label_in_words, open_source(self.path, self._arguments.data_dir))
        return read_records(
            self.path, columns=self._columns, encoding=encoding, sheet=sheet, rename=rename, warn=warn
        )

    def _with_label_in_words(self, record: Record) -> Record:
        """Spells out a prepared claim's label, where 1 is hallucinated whatever the flags say of files."""
        if self._navigation or record.fields.get("label") not in (0, 1, "hallucinated"):
            return record
        hallucinated = getattr(self._arguments, "hallucinated_label", None) or "hallucinated"
        label = hallucinated if record.fields["label"] else "supported"
        return Record(record.row, {**record.fields, "label": label})

    def _survey(self, records: Iterable[Record], group_by: str | None) -> int:
        names: dict[str, None] = {}
        total, first_error, competing = 0, None, None
        layouts: set[frozenset[str]] = set()
        for record in records:
            total += 1
            first_error = first_error or record.error
            names |= dict.fromkeys(record.fields)
            if holds_messages(record.get("input")) or holds_messages(record.get("output")):
                names["messages"] = None  # The Responses API's names, which alone would not tell a chat.
            if record.fields and len(layouts) < 2 and not self._navigation:
                layouts.add(frozenset(record.fields))
                competing = competing or _competing_columns(record)
            if group_by and group_by not in names and record.get(plain_name(group_by)) is not None:
                names[group_by] = None  # It may be nested.
        if not names:
            raise HalluError(
                f"{self.name} has no rows" + (f" that can be read: {first_error}" if first_error else "")
            )
        if absent := [theirs for ours, theirs in self._rename.items() if ours not in names]:
            raise HalluError(f"cannot read {self.name}: {no_header([list(names)], [absent[:1]])}")
        if missing_columns(names, self._columns):
            raise HalluError(f"cannot read {self.name}: {no_header([list(names)], self._columns)}")
        if competing and len(layouts) == 1:  # Among rows of several layouts, it is a fault of those rows.
            raise HalluError(f"cannot read {self.name}: {competing}")
        if group_by and missing_columns(names, [[group_by]]):
            raise HalluError(f"--group-by: {no_header([list(names)], [[group_by]])}")
        context = Record(0, names).name_of(*CONTEXT_NAMES, *RETRIEVAL_NAMES)
        if group_by and context and not self._navigation and plain_name(context) == plain_name(group_by):
            raise HalluError(f"--group-by: '{context}' holds the context; group by a column that names it")
        return total

    def _check_labels(self, records: list[Record]) -> None:
        chosen = self._arguments.hallucinated_label
        labels, problems = set(), []
        for record in records:
            try:
                labels.add(read_label(record, chosen).hallucinated)
            except RowError as error:
                problems.append(f"row {record.row}: {record.error or error}")
        if not labels:
            raise HalluError(f"{self.name} has no usable label ({problems[0]})")
        if chosen is not None and True not in labels:
            logger.warning("warning: no row of %s has the label %r", self.name, chosen)


def is_prepared(name: str) -> bool:
    """Returns whether a FILE argument is a prepared `NAME:SPLIT`. A file of that name comes first."""
    return bool(PREPARED.fullmatch(name)) and not Path(name).exists()


def _competing_columns(record: Record) -> CompetingColumnsError | None:
    found = or_error(find_parts, record)
    return found if isinstance(found, CompetingColumnsError) else None


@contextlib.contextmanager
def scoring(arguments: argparse.Namespace, total: int) -> Iterator[dict[str, Any]]:
    """Shows a progress bar, and gives the options of `Detector.score_labelled`."""
    with progress("Scoring", total) as advance:
        yield {
            "hallucinated_label": arguments.hallucinated_label,
            "batch_size": arguments.batch_size,
            "advance": advance,
        }
