"""Selects the passages of a context to read: the gaze paper's global attention bias (section 4.1.1)."""

from collections import Counter, OrderedDict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from hallu_jax.claims.text.lexical import TermIndex, terms
from hallu_jax.claims.text.sentences import split_passages
from hallu_jax.errors import HalluError
from hallu_jax.inference.embedding import SentenceEncoder
from hallu_jax.io.model_folder import Component
from hallu_jax.io.model_names import pretrained
from hallu_jax.results import Span

# Documents are kept for later rows until their passages number this many.
REMEMBERED_PASSAGES = 20_000
# Similarities are rounded, so that a tie does not turn on the shape of the batch that embedded it.
_DECIMALS = 4


@dataclass(frozen=True)
class EvidenceSettings:
    """Says how passages are ranked, and which components of the folder embed them."""

    method: Literal["lexical", "vote", "mean", "hybrid"]
    encoders: list[str]


@dataclass(frozen=True)
class Document:
    """Holds a context, prepared for searching."""

    passages: list[Span]
    embeddings: list[Float[np.ndarray, "passages E"]]  # One array for each encoder.
    index: TermIndex


@dataclass(frozen=True)
class Search:
    """Records how well each passage of a context matches one claim."""

    passages: list[Span]
    cosines: Float[np.ndarray, "encoders passages"]
    overlap: Float[np.ndarray, "passages"]  # The share of the claim's terms that the passage has.
    index: TermIndex

    def best(self, method: str) -> int:
        """Returns the index of the best passage, or of the first one in a tie."""
        if method == "vote":
            return vote(self.cosines, [passage.text for passage in self.passages])
        return int(self.scores(method).argmax())

    def scores(self, method: str) -> Float[np.ndarray, "passages"]:
        if method == "lexical":
            return self.overlap
        return self.cosines.mean(axis=0) + (self.overlap if method == "hybrid" else 0)


def vote(cosines: Float[np.ndarray, "encoders passages"], texts: Sequence[str]) -> int:
    """Returns the passage that most encoders put first. A tie goes to the choice of the earliest encoder."""
    choices = cosines.argmax(axis=1).tolist()
    votes = Counter(texts[choice] for choice in choices)
    return max(choices, key=lambda choice: votes[texts[choice]])


class EvidenceSelector:
    """Ranks the passages of a context for a claim. It takes what `evidence_parts` returns."""

    def __init__(
        self,
        settings: EvidenceSettings,
        components: Mapping[str, Component],
        encoders: Sequence[SentenceEncoder] = (),
    ) -> None:
        if not encoders and (absent := set(settings.encoders) - components.keys()):
            raise HalluError(f"the model folder is damaged (it lacks the component '{min(absent)}')")
        self.method = settings.method
        self._encoders = encoders or [SentenceEncoder(components[name]) for name in settings.encoders]
        self._documents: OrderedDict[str, Document] = OrderedDict()

    def forget(self) -> None:
        self._documents.clear()

    def select(
        self, claims: Sequence[str], contexts: Sequence[str], batch_size: int | None = None
    ) -> list[Span]:
        """Returns the best passage of each claim's context. Every context must have a word."""
        return [
            search.passages[search.best(self.method)] for search in self.search(claims, contexts, batch_size)
        ]

    def search(
        self, claims: Sequence[str], contexts: Sequence[str], batch_size: int | None = None
    ) -> list[Search]:
        new = {each: split_passages(each) for each in dict.fromkeys(contexts) if each not in self._documents}
        texts = [passage.text for passages in new.values() for passage in passages]
        # Together, so that they share batches, and a claim that is a copy of a passage costs nothing.
        embeddings = [encoder.embed([*texts, *claims], batch_size) for encoder in self._encoders]
        start = 0
        for context, passages in new.items():
            rows, start = slice(start, start + len(passages)), start + len(passages)
            index = TermIndex(texts[rows])
            self._documents[context] = Document(passages, [array[rows].copy() for array in embeddings], index)
        self._evict(keep=dict.fromkeys(contexts))
        queries = [array[len(texts) :] for array in embeddings]
        searches = []
        for row, (claim, context) in enumerate(zip(claims, contexts, strict=True)):
            document, wanted = self._documents[context], terms(claim)
            cosines = [keys @ query[row] for keys, query in zip(document.embeddings, queries, strict=True)]
            overlap = document.index.count(wanted) / max(len(wanted), 1)
            searches.append(Search(document.passages, np.round(cosines, _DECIMALS), overlap, document.index))
        return searches

    def _evict(self, keep: Collection[str]) -> None:
        """Drops the least recently used documents until the rest fit in memory."""
        for context in keep:
            self._documents.move_to_end(context)
        held = sum(len(document.passages) for document in self._documents.values())
        while held > REMEMBERED_PASSAGES and len(self._documents) > len(keep):
            held -= len(self._documents.popitem(last=False)[1].passages)


def evidence_parts(spec: str) -> tuple[EvidenceSettings, dict[str, Component]]:
    """Returns the selector's settings, and its sentence encoders as components.

    `spec` is `lexical`, one encoder, `vote:A,B,...`, `mean:A,B,...`, `hybrid:A,...` or `paper`.
    """
    method, names = parse_evidence(spec)
    components = {f"evidence_{index}": pretrained(name) for index, name in enumerate(names)}
    for name, component in zip(names, components.values(), strict=True):
        if component.architecture != "text" or component.tokenizer is None:
            raise HalluError(f"{name} cannot select evidence: it is not a text encoder with a tokenizer")
    return EvidenceSettings(method, list(components)), components


def parse_evidence(spec: str) -> tuple[Any, list[str]]:
    if spec == "lexical":
        return spec, []
    if spec == "paper":
        lines = resources.files("hallu_jax.configs").joinpath("evidence_paper.txt").read_text("utf-8")
        return "vote", [line for line in lines.splitlines() if not line.startswith("#")]
    method, _, listed = spec.partition(":")
    if method not in ("vote", "mean", "hybrid"):
        method, listed = "mean", spec
    names = [name.strip() for name in listed.split(",") if name.strip()]
    if not names:
        raise HalluError(f"the evidence selector '{spec}' names no encoder")
    return method, names
