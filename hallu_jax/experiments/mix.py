"""Writes the default claim detector's training file, and the development files that combine its readers."""

import itertools
import logging
import random
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from hallu_jax.claims import written
from hallu_jax.claims.nli.development_sets import held_out_documents, read_set
from hallu_jax.claims.rows import PASSAGE_SEPARATOR, read_case
from hallu_jax.claims.text.sentences import split_statements
from hallu_jax.errors import HalluError, RowError
from hallu_jax.evaluation.leakage import NearCopies
from hallu_jax.experiments.recipes import Row, defacto, labelled, read_rows, write_rows
from hallu_jax.io.record import Record
from hallu_jax.io.rows import read_records

# The development samples of `nli-features`, so that the two are compared on the same rows.
SAMPLES = {"factcc": None, "qags": 300, "frank": 200, "defacto": 200, "fool_me_twice": 200, "cg2c": 200}
# These records hold hundreds of numbers and outgrow a window, so their labels would be noise.
LONG_RECORDS = ("openweather", "owid", "d2t-openweather", "d2t-football")
REPEATS = {"ragtruth": 2, "llm_records": 2}  # LLMs' own mistakes, with spans, are the scarcest rows.
# The most rows of sets that would otherwise outnumber those.
LIMITS = {"defacto": 2400, "infotabs": 2500, "synthetic_news": 3000}
FAITHFUL_RAGBENCH_ROWS = 1500
VERBATIM_ROWS, EMPTY_CONTEXT_ROWS = 500, 300
WATCHED_ROWS = 50  # Of each development set, in the file that is scored during training.
FIELDS = ("claim", "context", "question", "label", "spans", "asides", "task")
TRAIN_FILE, DEV_FILE = "train.jsonl", "dev.jsonl"

logger = logging.getLogger(__name__)


def write_mix(files: Mapping[str, Path], tests: Iterable[Path], output: Path) -> None:
    """Writes the mix of the named sets, with no training row on a near-copy of a held-out document."""
    rng = random.Random(0)
    try:
        train, dev = _mix(files, rng)
        tested = [read_case(record).context for path in tests for record in read_records(path)]
        untrained = itertools.chain(written.read_items("test"), *dev.values())
        held_out = NearCopies([*tested, *map(_text, untrained)])
        leaked = {
            text for text in {_text(row) for rows in train.values() for row in rows} if text in held_out
        }
    except (KeyError, RowError) as error:
        raise HalluError(f"a set is not in the layout that the manual gives it: {error!r}") from error

    output.mkdir(parents=True, exist_ok=True)
    kept: list[Row] = []
    for name, rows in train.items():
        clean = [row for row in rows if _text(row) not in leaked]
        logger.info("%s: %d rows; %d left out as near-copies", name, len(clean), len(rows) - len(clean))
        clean = _sample(clean, LIMITS.get(name, len(clean)), rng) * REPEATS.get(name, 1)
        kept += [{**row, "task": name} for row in _with_passages_varied(clean, rng)]
    watched = [
        {**row, "task": name} for name, rows in dev.items() for row in _sample(rows, WATCHED_ROWS, rng)
    ]
    files_rows: dict[str, Sequence[Row]] = {TRAIN_FILE: kept, DEV_FILE: watched}
    files_rows |= {f"dev_{name}.jsonl": rows for name, rows in dev.items()}
    for name, file_rows in files_rows.items():
        write_rows(({field: row.get(field) for field in FIELDS} for row in file_rows), output / name)


def _mix(files: Mapping[str, Path], rng: random.Random) -> tuple[dict[str, list[Row]], dict[str, list[Row]]]:
    train, dev = {}, {name: _published(name, files[name], rows) for name, rows in SAMPLES.items()}
    in_test = held_out_documents(files["factcc_test"])
    dev["factcc"] = [row for row in dev["factcc"] if row["context"] not in in_test]
    dev["wice"] = read_rows(files["wice_dev"])
    records = read_rows(files["quintd"]) + read_rows(files["d2t_eval"])
    items = written.read_items("training")
    for name, rows, share in (
        ("ragtruth", read_rows(files["ragtruth_train"]), 0.12),
        ("records", [row for row in records if row["domain"] not in LONG_RECORDS], 0.1),
        ("llm_records", list(written.with_our_labels(read_rows(files["quintd_dev"]))), 0.15),
        ("llm_tables", list(written.with_our_labels(read_rows(files["table_answers"]))), 0.15),
        ("summedits", read_rows(files["summedits_dev"]), 0.2),
        ("written", [row for item in items for row in written.labelled_answers(item)], 0.1),
    ):
        train[name], dev[name] = _split(rows, share)
    train["verbatim"] = list(_verbatim(train["written"] + train["llm_tables"], rng))
    train["empty_contexts"] = list(_without_context(train["written"], rng))

    train["defacto"] = [*defacto(files["defacto_train"]), *read_rows(files["defacto_test"])]
    train["fool_me_twice"] = _published("fool_me_twice", files["fool_me_twice"]) + read_rows(
        files["fm2_test"]
    )
    train["cg2c"] = _published("cg2c", files["cg2c"])
    train["diasumfact"] = read_rows(files["diasumfact"])
    train["infotabs"] = list(_joined(read_rows(files["infotabs"]), rng))
    # HAGRID's questions recur in AttributionBench, which is kept as a test of transfer.
    answers = [row for row in read_rows(files["ragbench"]) if not row["subset"].startswith("hagrid")]
    wrong, faithful = ([row for row in answers if (row["label"] == "supported") == s] for s in (False, True))
    train["ragbench"] = wrong + _sample(faithful, FAITHFUL_RAGBENCH_ROWS, rng)
    # Most of its passages are merely irrelevant, which is easy to see.
    checked = enumerate(read_rows(files["factcheck_gpt"]))
    train["factcheck_gpt"] = [r for i, r in checked if r["orig_label"] != "irrelevant" or i % 8 == 0]
    train["synthetic_news"] = read_rows(files["synthetic_news"])
    for name in ("defacto", "fool_me_twice", "cg2c", "infotabs", "factcheck_gpt", "synthetic_news"):
        train[name] = [{**row, "asides": []} for row in train[name]]  # Each of their sentences is a claim.
    return train, dev


def _published(name: str, path: Path, rows: int | None = None) -> list[Row]:
    claims = read_set(name, path, rows=rows, held_out=())
    return [labelled(each.case.claim, each.case.context, each.hallucinated) for each in claims]


def _text(row: Row) -> str:
    context = row["context"]
    return (
        context
        if isinstance(context, str)
        else read_case(Record(0, {"claim": "-0", "context": context})).context
    )


def _sample(rows: Sequence[Row], count: int, rng: random.Random) -> list[Row]:
    return rng.sample(rows, min(count, len(rows)))


def _split(rows: list[Row], share: float) -> tuple[list[Row], list[Row]]:
    """Returns training rows, and about this share of whole groups for development."""
    held = [zlib.crc32(str(row["group"]).encode()) < share * 2**32 for row in rows]
    train, dev = ([row for row, h in zip(rows, held, strict=True) if h == side] for side in (False, True))
    return train, dev


def _joined(sentences: Iterable[Row], rng: random.Random) -> Iterator[Row]:
    """Yields two answers for each table: some of its true sentences, and the same with a false one."""
    by_table: dict[str, list[Row]] = defaultdict(list)
    for row in sentences:
        by_table[row["group"]].append(row)
    for rows in by_table.values():
        true, false = ([r for r in rows if (r["label"] == "supported") == side] for side in (True, False))
        if true and false:
            texts, wrong = (
                [r["claim"] for r in _sample(true, rng.randint(1, 3), rng)],
                rng.choice(false)["claim"],
            )
            yield labelled(" ".join(texts), rows[0]["context"], False)
            texts[rng.randrange(len(texts))] = wrong
            start = (claim := " ".join(texts)).index(wrong)
            yield labelled(claim, rows[0]["context"], True, spans=[(start, start + len(wrong))])


def _verbatim(rows: Sequence[Row], rng: random.Random) -> Iterator[Row]:
    """Yields answers that are their whole context, be it prose, a table or a record."""
    short = list({text: row for row in rows if 0 < len(text := _text(row)) < 1200}.values())
    for row in _sample(short, VERBATIM_ROWS, rng):
        yield labelled(_text(row), row["context"], False)


def _without_context(rows: Sequence[Row], rng: random.Random) -> Iterator[Row]:
    """Yields answers after a retrieval that found nothing, where all but their asides are unsupported."""
    for row in _sample(
        [row for row in rows if row.get("asides") and not row["spans"]], EMPTY_CONTEXT_ROWS, rng
    ):
        sentences = ((each.start, each.end) for each in split_statements(row["claim"]))
        spans = [
            (a, b) for a, b in sentences if not any(start < b and a < end for start, end in row["asides"])
        ]
        yield {**row, **labelled(row["claim"], [], bool(spans), spans=spans)}


def _with_passages_varied(rows: Sequence[Row], rng: random.Random) -> Iterator[Row]:
    """Yields the rows with their passages shuffled, and at times with irrelevant or repeated ones.

    `check` drops the repeats in a list, so they are made in lists that are joined as one text.
    """
    lists = [row for row in rows if _has_passages(row)]
    for row in rows:
        if not _has_passages(row) or rng.random() < 0.4:
            yield row
            continue
        passages = list(row["context"])
        strangers = (
            each
            for each in _sample(lists, rng.choice((0, 0, 1, 1, 3)), rng)
            if each.get("group") != row.get("group")
        )
        passages += itertools.chain.from_iterable(each["context"] for each in strangers)
        is_joined = all(isinstance(each, str) for each in passages) and rng.random() < 0.3
        passages += rng.sample(passages, rng.randint(0, len(passages))) if is_joined else []
        rng.shuffle(passages)
        yield {**row, "context": PASSAGE_SEPARATOR.join(passages) if is_joined else passages}


def _has_passages(row: Row) -> bool:
    context = row["context"]
    return (
        isinstance(context, list)
        and bool(context)
        and all(isinstance(p, str) or "text" in p for p in context)
    )
