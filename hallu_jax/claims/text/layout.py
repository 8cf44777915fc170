"""Lays a context out for a model: records and tables as sentences, dates in words, each passage once."""

import functools
from collections.abc import Iterator

from hallu_jax.claims.rows import PASSAGE_SEPARATOR, Case
from hallu_jax.claims.text.records import IMAGE_NAME, record_edits
from hallu_jax.claims.text.rewriting import Bounds, Edit, Rewritten
from hallu_jax.claims.text.tables import table_edits
from hallu_jax.claims.text.values import UNBROKEN, date_edits
from hallu_jax.results import Evidence, Span


class Layout:
    """Holds the laid-out `text` of a case's context, and the way back to the user's own."""

    def __init__(self, case: Case, *, raw: bool = False) -> None:
        self._case, keep_images = case, IMAGE_NAME.search(case.claim) is not None
        self._stages = [Rewritten(case.context)] if raw else _stages(case.context, case.passages, keep_images)
        self.text = self._stages[-1].text

    def evidence(self, span: Span) -> Iterator[Evidence]:
        """Yields a span of `text` as parts of the user's context, one for each passage that it touches."""
        context, passages = self._case.context, self._case.passages
        bounds = span.start, span.end
        for stage in reversed(self._stages):
            if not (earlier := stage.to_source(*bounds)):
                return
            bounds = earlier
        for index, (first, last) in enumerate(_passage_bounds(context, passages)):
            if (start := max(bounds[0], first)) < (end := min(bounds[1], last)):
                yield Evidence(start - first, end - first, context[start:end], index if passages else None)


@functools.lru_cache(maxsize=4)  # Rows that share a context tend to be neighbours.
def _stages(context: str, passages: tuple[str, ...], keep_images: bool) -> list[Rewritten]:
    """Returns the context with its records and tables as sentences, and then with its dates in words."""
    context = context.translate(UNBROKEN)
    edits: list[Edit] = []
    seen: set[str] = set()
    for start, end in _passage_bounds(context, passages):
        if (passage := " ".join(context[start:end].split())) in seen:
            edits.append(Edit(start - len(PASSAGE_SEPARATOR), end))
        else:
            seen.add(passage)
            edits += record_edits(context, start, end, keep_images=keep_images)
            edits += table_edits(context, start, end)
    structured = Rewritten(context, edits)
    return [structured, Rewritten(structured.text, date_edits(structured.text))]


def _passage_bounds(context: str, passages: tuple[str, ...]) -> Iterator[Bounds]:
    start = 0
    for passage in passages or (context,):
        yield start, start + len(passage)
        start += len(passage) + len(PASSAGE_SEPARATOR)
