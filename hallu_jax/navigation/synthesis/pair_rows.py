"""Reads contrastive pairs from a prepared set or the authors' files, or makes them from instructions."""

import contextlib
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hallu_jax.errors import HalluError, RowError
from hallu_jax.io.record import Record, typed_number
from hallu_jax.navigation.graph import Route
from hallu_jax.navigation.labels import read_labels
from hallu_jax.navigation.rows import (
    MARKED_LIST,
    as_list,
    is_given,
    list_items,
    marked_span,
    read_instruction,
    read_route,
)
from hallu_jax.navigation.synthesis.corruptions import ContrastivePair, Recipe, synthesise

MIN_FOLLOWER_SUCCESS = 0.8  # The paper's bar for a model-written instruction.
ROUTE_COLUMNS = (("scan",), ("path",))  # They locate the header of a table.

logger = logging.getLogger(__name__)


class CorrectInstruction(NamedTuple):
    """An instruction that is taken to be free of hallucinations."""

    row: int
    route: Route
    text: str


class RoutedPair(NamedTuple):
    """A contrastive pair, and the route that it is about."""

    row: int  # Of the record that it came from.
    route: Route
    pair: ContrastivePair


@contextlib.contextmanager
def naming_row(source: str, row: int) -> Iterator[None]:
    """Turns a `RowError` into an error that names the row and stops the run, as training skips nothing."""
    try:
        yield
    except RowError as error:
        raise HalluError(f"{source}, row {row}: {error} (rows count from 0)") from error


def read_pairs(
    records: Iterable[Record], source: str, *, count: int, seed: int, nouns: Sequence[str] | None
) -> Iterator[RoutedPair]:
    """Yields the records' own pairs or, if the first holds plain instructions, `count` synthetic ones."""
    records = iter(records)
    first = next(records, None)
    if first is None:
        raise HalluError(f"{source} has no rows")
    records = itertools.chain([first], records)
    if first.name_of("positive", MARKED_LIST) is None:
        yield from make_pairs(read_correct(records, source), count, seed=seed, nouns=nouns)
        return
    for record in records:
        with naming_row(source, record.row):
            pairs = _stated_pairs(record)
            route = read_route(record) if pairs else None
        yield from (RoutedPair(record.row, route, pair) for pair in pairs if route)


def read_correct(records: Iterable[Record], source: str) -> list[CorrectInstruction]:
    """Returns people's instructions, and those of a model that followers could follow."""
    correct, rejected = [], 0
    for record in records:
        with naming_row(source, record.row):
            if not _is_trusted(record):
                rejected += 1
                continue
            for instruction in map(read_instruction, list_items(record)):
                if instruction.spans or record.name_of("label", "labels", "labeled_instr", "id2label"):
                    raise RowError("it is marked or labelled, but pairs are made from correct instructions")
                correct.append(CorrectInstruction(record.row, instruction.route, instruction.text.strip()))
    if rejected:
        logger.info(
            "%s: left out %d rows without a follower_success of %s", source, rejected, MIN_FOLLOWER_SUCCESS
        )
    return correct


def make_pairs(
    correct: Sequence[CorrectInstruction],
    count: int,
    *,
    seed: int,
    recipe: Recipe | None = None,
    nouns: Sequence[str] | None = None,
) -> Iterator[RoutedPair]:
    texts = [each.text for each in correct]
    for index, pair in synthesise(texts, count, seed=seed, recipe=recipe, nouns=nouns):
        yield RoutedPair(correct[index].row, correct[index].route, pair)


def passes_followers(success: float) -> bool:
    return success >= MIN_FOLLOWER_SUCCESS - 1e-6  # 4/5 in float32 or as a running mean.


def _is_trusted(record: Record) -> bool:
    value = record.get("follower_success")
    if not is_given(value):
        if record.name_of("walks"):  # `follow` could not score it.
            return False
        if is_given(record.get("generated_instr")):
            raise RowError("a model-written instruction needs `follower_success`, a share from 0 to 1")
        return True
    if not 0 <= (share := typed_number(value)) <= 1:
        raise RowError(f"`follower_success` must be a share from 0 to 1, not {str(value)[:40]!r}")
    return passes_followers(share)


def _stated_pairs(record: Record) -> list[ContrastivePair]:
    if record.error:
        raise RowError(record.error)
    if record.name_of(MARKED_LIST):
        pairs = _authors_pairs(record)
    else:
        pairs = [
            ContrastivePair(record.get("positive"), record.get("negative"), str(record.get("kind") or ""))
        ]
    for pair in pairs:
        if not all(isinstance(text, str) and marked_span(text) for text in (pair.positive, pair.negative)):
            raise RowError("each instruction of a pair needs one word between [unused0] and [unused1]")
    return pairs


def _authors_pairs(record: Record) -> list[ContrastivePair]:
    """Pairs equally many correct and hallucinated entries in order, and otherwise each with each."""
    if as_list(record.get(MARKED_LIST)) == []:  # The authors' loader skips these too.
        return []
    entries = [read_labels(item, read_instruction(item), None) for item in list_items(record)]
    correct = [entry for entry in entries if not entry.hallucinated[0]]
    wrong = [entry for entry in entries if entry.hallucinated[0]]
    if not (correct and wrong):
        raise RowError("a pair needs both a correct instruction (label 1) and a hallucinated one (label 0)")
    matched = (
        zip(correct, wrong, strict=True) if len(correct) == len(wrong) else itertools.product(correct, wrong)
    )
    return [
        ContrastivePair(good.instruction.text, bad.instruction.text, bad.subset or "")
        for good, bad in matched
    ]
