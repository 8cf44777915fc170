"""Writes an instruction for each row's path, and measures such instructions by BLEU."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from jaxtyping import Int

from hallu_jax.errors import HalluError, RowError, or_error
from hallu_jax.evaluation.metrics import Interval, Rows, bootstrap_intervals
from hallu_jax.io.record import Record
from hallu_jax.navigation.graph import Route, wrong_routes
from hallu_jax.navigation.rows import as_list, read_route
from hallu_jax.navigation.speaker.detector import Description, SpeakerModel
from hallu_jax.navigation.synthesis.pair_rows import naming_row

Row = dict[str, Any]
_CHUNK = 256  # Instructions written together.
_SAMPLES_PER_SEED = 100_003  # So that neighbouring seeds share no sample.

_ORDERS = 4


def describe_records(
    speaker: SpeakerModel, records: Iterable[Record], *, samples: int = 0, seed: int = 0, **options: Any
) -> Iterator[Row]:
    """Yields a greedy row for each record, or `samples` sampled ones. `options` go to the speaker."""
    wanted = ((record, item) for record in records for item in range(max(samples, 1)))
    while chunk := list(itertools.islice(wanted, _CHUNK)):
        routes = [or_error(read_route, record) for record, _ in chunk]
        valid = [index for index, route in enumerate(routes) if isinstance(route, Route)]
        seeds = [seed * _SAMPLES_PER_SEED + chunk[index][1] for index in valid] if samples else None
        written = iter(speaker.describe([r for r in routes if isinstance(r, Route)], seeds=seeds, **options))
        for (record, item), route in zip(chunk, routes, strict=True):
            yield _row(record, item, route, next(written) if isinstance(route, Route) else route)


def speaker_bleu(
    speaker: SpeakerModel, records: Sequence[Record], name: str, **options: Any
) -> dict[str, Interval]:
    """Returns the BLEU of the speaker's greedy instructions against each record's `instructions`."""
    routes, references = [], []
    for record in records:
        with naming_row(name, record.row):
            routes.append(read_route(record))
            texts = as_list(record.get("instructions"))
            if not (texts and all(isinstance(text, str) for text in texts)):
                raise RowError("BLEU needs people's `instructions`, a list of texts, as in R2R")
        references.append(texts)
    others = wrong_routes(routes)
    written = {}
    for record, route, each in zip(records, routes, speaker.describe(routes, **options), strict=True):
        if isinstance(each, RowError):
            raise HalluError(f"{name}, row {record.row}: {each}")
        written[route] = each.text
    return bleu_intervals([written[r] for r in routes], [written[r] for r in others], references)


def _row(record: Record, item: int, route: Route | RowError, written: Description | RowError) -> Row:
    """Returns a description's output row. It has every field even after an error, as a table needs."""
    if isinstance(written, Description) and not written.text.strip():
        written = RowError("the speaker wrote nothing")
    row: Row = {"row": record.row, "item": item, "id": record.get("id", "instr_id", "path_id")}
    row |= dict.fromkeys(("status", "error", "instruction", "scan", "path", "heading"))
    row |= {"finished": None, "log_probability": None, "words": []}
    if isinstance(route, Route):
        row |= asdict(route)
    if isinstance(written, RowError):
        row |= {"status": "error", "error": str(written)}
    else:
        row |= {"status": "ok", "instruction": written.text, "finished": written.finished}
        row["log_probability"] = written.log_probability
        row["words"] = [asdict(word) | {"probability": written.probability(word)} for word in written.words]
    repeated = [name for name in ("id", "scan", "path", "heading") if row[name] is not None]
    return row | {"input": record.without(*map(record.name_of, repeated))}


def bleu_intervals(
    own: Sequence[str], wrong: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, Interval]:
    """Returns uncased corpus BLEU-4, from 0 to 100, of texts written for the right and for a wrong path."""
    counts = [_counts(texts, references) for texts in (own, wrong)]

    def statistics(rows: Rows) -> dict[str, float]:
        right_path, wrong_path = (_corpus_bleu(each[rows].sum(axis=0).tolist()) for each in counts)
        return {"right_path": right_path, "wrong_path": wrong_path, "difference": right_path - wrong_path}

    return bootstrap_intervals(statistics, groups=range(len(references)))


def _counts(texts: Sequence[str], references: Sequence[Sequence[str]]) -> Int[np.ndarray, "texts 10"]:
    """Returns the counts that corpus BLEU sums, so that a resample needs no second look at the texts."""
    from sacrebleu import BLEU

    metric = BLEU(lowercase=True, effective_order=True)
    scores = map(metric.sentence_score, texts, references)
    return np.array([[*each.counts, *each.totals, each.sys_len, each.ref_len] for each in scores])


def _corpus_bleu(sums: list[int]) -> float:
    from sacrebleu import BLEU

    *grams, length, reference_length = sums
    return BLEU.compute_bleu(grams[:_ORDERS], grams[_ORDERS:], length, reference_length, "exp").score
