"""Reads the public sets of labelled claims and labelled words, as their publishers ship them."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from hallu_jax.claims.rows import COLUMNS, Case, read_case
from hallu_jax.claims.text.lexical import is_content, word_spans
from hallu_jax.errors import HalluError, RowError
from hallu_jax.evaluation.labels import parse_label
from hallu_jax.evaluation.leakage import NearCopies
from hallu_jax.io.record import Record
from hallu_jax.io.rows import read_records
from hallu_jax.training.sources import open_source

SWAPS = ("entity_swap", "number_swap", "date_swap", "pronoun_swap", "negation")
XSUMFAITH_SPANS = "hallucination_annotations_xsum_summaries.csv"
XSUMFAITH_ARTICLES = "xsumfaith.json"


@dataclass(frozen=True)
class LabelledClaim:
    """Holds a claim and its context, labelled as a whole."""

    case: Case
    hallucinated: bool


def checked_case(claim: str, context: str) -> Case:
    """Returns a case from a published layout, after the checks that any row gets."""
    return read_case(Record(0, {"claim": claim, "context": context}))


def _plain(record: Record) -> Iterator[LabelledClaim]:
    case = read_case(record)
    # In FRANK, stray backslashes occur almost only in wrong claims.
    cleaned = Case(case.claim.replace("\\", ""), case.context.replace("\\", ""))
    yield LabelledClaim(cleaned, parse_label(record.get("label")))


def _qags(record: Record) -> Iterator[LabelledClaim]:
    for sentence in record.fields["summary_sentences"]:
        votes = [response["response"] == "yes" for response in sentence["responses"]]
        case = Case(sentence["sentence"], record.fields["article"])
        yield LabelledClaim(case, 2 * sum(votes) <= len(votes))


def _defacto(record: Record) -> Iterator[LabelledClaim]:
    row = record.fields
    yield LabelledClaim(Case(row["candidate"], row["article"]), parse_label(row["has_error"], "true"))


def _fool_me_twice(record: Record) -> Iterator[LabelledClaim]:
    """Yields a claim on its gold and retrieved evidence, sorted so that position tells nothing."""
    row = record.fields
    passages = sorted({passage["text"] for passage in row["gold_evidence"] + row["retrieved_evidence"]})
    yield LabelledClaim(Case(row["text"], "\n\n".join(passages)), parse_label(row["label"]))


def _cg2c(record: Record) -> Iterator[LabelledClaim]:
    row = record.fields
    yield LabelledClaim(Case(row["text_b"][0], row["text_a"]), parse_label(row["orig_label"], "0"))


# Any other name stands for a file of `claim`, `context` and `label`, as FactCC and FRANK are.
LAYOUTS: dict[str, Callable[[Record], Iterator[LabelledClaim]]] = {
    "qags": _qags,
    "defacto": _defacto,
    "fool_me_twice": _fool_me_twice,
    "cg2c": _cg2c,
}


def read_set(name: str, path: Path, *, rows: int | None, held_out: Container[str]) -> list[LabelledClaim]:
    """Returns a seeded sample of `rows` claims, none of them on a near-copy of a held-out document."""
    claims: list[LabelledClaim] = []
    for record in read_records(path):
        try:
            for claim in LAYOUTS.get(name, _plain)(record):
                checked_case(claim.case.claim, claim.case.context)
                claims.append(claim)
        except (KeyError, TypeError, IndexError, RowError) as error:
            raise HalluError(
                f"row {record.row} of {path} is not in {name}'s layout: {record.error or error}"
            ) from error
    claims = [claim for claim in claims if claim.case.context not in held_out]
    if rows is not None and rows < len(claims):
        claims = [claims[index] for index in sorted(random.Random(0).sample(range(len(claims)), rows))]
    if len({claim.hallucinated for claim in claims}) < 2:
        raise HalluError(f"{path} needs both faithful and hallucinated claims")
    return claims


def held_out_documents(path: Path | None) -> NearCopies:
    """Returns the documents of a test file, without reading its labels."""
    records = read_records(path, columns=COLUMNS) if path else ()
    return NearCopies(read_case(record).context for record in records)


@dataclass(frozen=True)
class LabelledWords:
    """Holds a claim and its context, with the words that are wrong."""

    case: Case
    wrong: frozenset[int]  # Where each wrong word of the claim starts.


def _words_in(claim: str, start: int, end: int) -> frozenset[int]:
    return frozenset(word.start for word in word_spans(claim) if word.start < end and start < word.end)


def _synthetic(source: str, *, swaps: bool) -> Iterator[LabelledWords]:
    for record in open_source(source):
        row = record.fields
        start, end = int(row["changed_start"]), int(row["changed_end"])
        if start >= 0 and (row["operation"] in SWAPS) == swaps:
            yield LabelledWords(
                checked_case(row["claim"], row["context"]), _words_in(row["claim"], start, end)
            )


def _defacto_words(source: str) -> Iterator[LabelledWords]:
    for record in open_source(source):
        row = record.fields
        case = checked_case(row["candidate"], row["article"])
        if not parse_label(row["has_error"], "true"):
            yield LabelledWords(case, frozenset())
        elif wrong := _corrected(case.claim, row["feedback"]["summary"]):
            yield LabelledWords(case, wrong)


def _corrected(claim: str, correction: str) -> frozenset[int]:
    """Returns the words that a correction removes or replaces. A content word that it only moves is right."""
    spans = word_spans(claim)
    before, after = ([word.text.casefold() for word in text] for text in (spans, word_spans(correction)))
    edits = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    edited = (at for kind, first, last, _, _ in edits if kind != "equal" for at in range(first, last))
    return frozenset(spans[at].start for at in edited if not (is_content(before[at]) and before[at] in after))


def _xsumfaith(source: str) -> Iterator[LabelledWords]:
    """Yields XSumFaith's summaries, in which a word is wrong if most annotators marked it."""
    folder = Path(source).expanduser()
    records = read_records(folder / XSUMFAITH_ARTICLES)
    articles = {str(record.fields["bbcid"]): record.fields["document"] for record in records}
    marks: dict[tuple[str, str, str], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for record in read_records(folder / XSUMFAITH_SPANS):
        row = record.fields
        summary = row["summary"].replace("\\", "")
        span = re.sub(r"\\n?", "", row["hallucinated_span"])  # Some run on into an escaped line break.
        marked = marks[row["bbcid"], row["system"], summary][row["worker_id"]]
        if row["hallucination_type"] != "NULL":
            marked |= _located(summary, span.strip(), near=int(row["hallucinated_span_start"]))
    for (article, _, summary), annotators in marks.items():
        if article in articles:
            votes = Counter(start for marked in annotators.values() for start in marked)
            wrong = frozenset(start for start, count in votes.items() if 2 * count > len(annotators))
            yield LabelledWords(checked_case(summary, articles[article].replace("\\", "")), wrong)


def _located(summary: str, span: str, *, near: int) -> frozenset[int]:
    """Returns a span's words. The published offsets are unreliable, so they only pick an occurrence."""
    found = [match.span() for match in re.finditer(re.escape(span), summary)]
    if not found:
        raise RowError(f"the span {span!r} is not in its summary")
    return _words_in(summary, *min(found, key=lambda place: abs(place[0] - near)))


WORD_LAYOUTS: dict[str, Callable[[str], Iterator[LabelledWords]]] = {
    "swaps": partial(_synthetic, swaps=True),
    "splices": partial(_synthetic, swaps=False),
    "defacto": _defacto_words,
    "xsumfaith": _xsumfaith,
}


def read_word_set(
    name: str, source: str, *, rows: int | None, held_out: Container[str]
) -> Sequence[LabelledWords]:
    """Returns a seeded sample of `rows` claims, none of them on a near-copy of a held-out document."""
    if name not in WORD_LAYOUTS:
        raise HalluError(f"a set of labelled words is named {', '.join(WORD_LAYOUTS)}; not '{name}'")
    try:
        claims = list(WORD_LAYOUTS[name](source))
    except (AttributeError, KeyError, TypeError, ValueError, RowError) as error:
        raise HalluError(f"{source} is not in {name}'s layout: {error}") from error
    claims = [claim for claim in claims if claim.case.context not in held_out]
    random.Random(0).shuffle(claims)
    claims = claims[:rows]
    if not any(claim.wrong for claim in claims):
        raise HalluError(f"{source} gives {name} no claim with a wrong word")
    return claims
