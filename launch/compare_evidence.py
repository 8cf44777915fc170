"""How often evidence selectors choose a known sentence.

    python launch/compare_evidence.py FILE SELECTOR...

FILE is the gaze paper's FactCC test file, with `most_voted_sent`, or Fool Me Twice, with `gold_evidence`.
"""

import sys

from hallu_jax.claims.evidence import EvidenceSelector, evidence_parts
from hallu_jax.claims.nli.development_sets import LAYOUTS
from hallu_jax.claims.rows import Case, read_case
from hallu_jax.claims.text.lexical import is_verbatim
from hallu_jax.claims.text.sentences import split_passages
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import rate_interval
from hallu_jax.io.record import Record
from hallu_jax.io.rows import read_records


def case_and_answers(record: Record) -> tuple[Case, list[str]]:
    if record.get("gold_evidence") is None:
        if "most_voted_sent" not in record.fields:
            raise HalluError(f"row {record.row} has neither `most_voted_sent` nor `gold_evidence`")
        return read_case(record), [record.fields["most_voted_sent"]]
    (labelled,) = LAYOUTS["fool_me_twice"](record)
    return labelled.case, [passage["text"] for passage in record.fields["gold_evidence"]]


def main(file: str, *selectors: str) -> None:
    cases, answers = zip(*map(case_and_answers, read_records(file)), strict=True)
    claims, contexts = [case.claim for case in cases], [case.context for case in cases]
    chosen = {"the first sentence": [split_passages(context)[0] for context in contexts]}
    chosen |= {name: EvidenceSelector(*evidence_parts(name)).select(claims, contexts) for name in selectors}
    for name, spans in chosen.items():
        # Sentence splitters differ, so it is enough that one contains the other.
        hits = [
            any(is_verbatim(span.text, text) or is_verbatim(text, span.text) for text in known)
            for span, known in zip(spans, answers, strict=True)
        ]
        print(f"{rate_interval(flags=hits, groups=contexts)}  {name}")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except HalluError as error:
        sys.exit(f"error: {error}")
