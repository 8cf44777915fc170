"""The `nli-features` detector is a logistic regression on an NLI model's readings of the evidence."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib import resources
from typing import Any

import numpy as np
from scipy.special import expit

from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding
from hallu_jax.claims.evidence import EvidenceSelector, EvidenceSettings, Search, evidence_parts
from hallu_jax.claims.nli.model import UNREADABLE, NliModel, NliScores, nli_pair, premise_text
from hallu_jax.claims.nli.words import SentenceWords, WordModel, sentence_words
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.lexical import (
    absent_stems,
    has_absent_number,
    is_abridgement,
    is_verbatim,
    terms,
    words,
)
from hallu_jax.claims.text.sentences import split_statements
from hallu_jax.errors import RowError
from hallu_jax.evaluation.logistic import Logistic
from hallu_jax.io.model_folder import ModelFolder, Threshold
from hallu_jax.io.model_names import pretrained
from hallu_jax.results import Span

MAX_MATCHING_PASSAGES = 3
# Cosines with the statement: below the first a passage is off topic, above the second it may paraphrase it.
RELATED = 0.15
CLOSE = 0.35
_REFERRING_WORDS = "he she it they him her them his its their this that these those i we my our"


@dataclass(frozen=True)
class SupportSettings(Logistic):
    """Holds the logistic model of sentences, with what it reads and the model of words."""

    supported_label: str
    evidence: EvidenceSettings
    words: WordModel | None = None  # Without it, no words are listed.
    aggregation: str = "max"


@dataclass(frozen=True)
class Premises:
    """Holds a statement's two premises: one sentence exposes a splice, and several support a spread fact."""

    narrow: Span
    wide: tuple[Span, ...]  # In the context's order; it includes `narrow`.


def choose_premises(statement: str, context: str, search: Search, method: str) -> Premises:
    best = search.best(method)
    narrow = search.passages[best]
    if is_verbatim(statement, narrow.text):
        return Premises(narrow, (narrow,))

    cosines = search.cosines.mean(axis=0) if len(search.cosines) else search.overlap
    wanted = terms(statement)
    chosen, uncovered = [best], wanted - terms(narrow.text)
    while len(chosen) < MAX_MATCHING_PASSAGES:
        added = search.index.count(uncovered) / max(len(wanted), 1)
        useful = (cosines >= CLOSE) | ((added > 0) & (cosines >= RELATED))
        useful[chosen] = False
        if not useful.any():
            break
        chosen.append(int(np.where(useful, 4 * added + cosines, -np.inf).argmax()))
        uncovered -= terms(search.passages[chosen[-1]].text)
    # The sentence before often names what the best one refers to.
    refers_back = not set(_REFERRING_WORDS.split()).isdisjoint(words(narrow.text))
    if best > 0 and (cosines[best - 1] >= RELATED or refers_back):
        chosen.append(best - 1)
    return Premises(narrow, _merged([search.passages[index] for index in sorted(set(chosen))], context))


def _merged(passages: Sequence[Span], context: str) -> tuple[Span, ...]:
    """Merges the overlapping windows of a long sentence, so that their shared words are read once."""
    merged: list[Span] = []
    for passage in passages:
        start = merged.pop().start if merged and passage.start < merged[-1].end else passage.start
        merged.append(Span(start, passage.end, context[start : passage.end]))
    return tuple(merged)


@dataclass(frozen=True)
class SentenceFeatures:
    """Holds a sentence of a claim, with the inputs of the logistic models for it and for its words."""

    span: Span
    evidence: tuple[Span, ...]
    features: dict[str, float]
    words: SentenceWords | None

    @property
    def is_readable(self) -> bool:
        return not np.isnan(list(self.features.values())).any()


class SupportDetector(ClaimDetector):
    """Scores each sentence by logistic regression on NLI scores and lexical features."""

    def __init__(
        self, folder: ModelFolder, *, nli: NliModel | None = None, selector: EvidenceSelector | None = None
    ) -> None:
        """Uses `nli` and `selector`, if given, in place of the folder's own, as the benchmark does."""
        super().__init__(folder)
        self.settings = folder.settings_as(SupportSettings)
        self._nli = nli or NliModel(folder.component("classifier"), self.settings.supported_label)
        self.selector = selector or EvidenceSelector(self.settings.evidence, folder.components)

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        return [
            [self._finding(sentence) for sentence in sentences]
            if all(sentence.is_readable for sentence in sentences)
            else RowError(UNREADABLE)
            for sentences in self.features(cases, batch_size)
        ]

    def features(self, cases: Sequence[Case], batch_size: int | None = None) -> list[list[SentenceFeatures]]:
        statements = [(row, span) for row, case in enumerate(cases) for span in split_statements(case.claim)]
        texts = [premise_text([span]) for _, span in statements]
        contexts = [cases[row].context for row, _ in statements]
        searches = self.selector.search(texts, contexts, batch_size)
        premises = [
            choose_premises(text, context, search, self.selector.method)
            for text, context, search in zip(texts, contexts, searches, strict=True)
        ]
        pairs = [
            nli_pair(passages, span)
            for (_, span), chosen in zip(statements, premises, strict=True)
            for passages in ([chosen.narrow], chosen.wide)
        ]
        scores, tokens = self._nli.read(pairs, batch_size, per_token=True)

        by_case: list[list[SentenceFeatures]] = [[] for _ in cases]
        for index, (row, span) in enumerate(statements):
            chosen, nli = premises[index], NliScores(*(each[2 * index : 2 * index + 2] for each in scores))
            features = _features(span.text, chosen, searches[index], nli)
            read = [each for each in tokens[2 * index : 2 * index + 2] if each]
            of_words = sentence_words(span, premise_text(chosen.wide), searches[index].index.stems, read)
            by_case[row].append(SentenceFeatures(span, _evidence(chosen, nli), features, of_words))
        return by_case

    def _finding(self, sentence: SentenceFeatures) -> Finding:
        model, score = self.settings.words, self.settings.probability(sentence.features)
        # A copy is wrong only for what it leaves out, so none of its words is to blame.
        is_copy = is_verbatim(sentence.span.text, sentence.evidence[0].text)
        words = model.flagged_words(sentence.words) if model and sentence.words and not is_copy else ()
        return Finding(sentence.span, score, sentence.evidence, suspects=words)


def _features(statement: str, premises: Premises, search: Search, nli: NliScores) -> dict[str, float]:
    """Returns a sentence's features. `nli` has the scores of the narrow premise and of the wide one."""
    not_entailed = nli.not_entailed.min()
    absent = absent_stems(statement, search.index.stems)
    return {
        "doubt": not_entailed,  # The key under which folders store its weight.
        "contradiction": nli.contradiction[1],
        # A copy counts only as far as it is entailed: "he left" is in "it is untrue that he left".
        "entailed_copy": is_verbatim(statement, premises.narrow.text) * expit(-not_entailed),
        "entailed_abridgement": is_abridgement(statement, premises.narrow.text) * expit(-not_entailed),
        "similarity": float(search.cosines.max(initial=0)),
        "absent_number": float(has_absent_number(statement, premise_text(premises.wide))),
        "absent_words": np.log1p(len(absent)),
    }


def _evidence(premises: Premises, nli: NliScores) -> tuple[Span, ...]:
    """Returns the best sentence first, and the others only where they lend more support than it."""
    narrow = premises.narrow
    if nli.not_entailed[0] <= max(nli.not_entailed[1], 0):
        return (narrow,)
    return tuple(sorted(premises.wide, key=lambda span: not span.start <= narrow.start < span.end))


def default_recipe() -> dict[str, Any]:
    """Returns the shipped networks' names and fitted weights, as `hallu-jax refit --output` writes them."""
    return json.loads(resources.files(__package__).joinpath("fitted.json").read_bytes())


def support_folder(recipe: dict[str, Any] | None = None) -> ModelFolder:
    recipe = recipe or default_recipe()
    evidence, encoders = evidence_parts(recipe["evidence"])
    settings = {"supported_label": "entailment", "evidence": asdict(evidence), **recipe["settings"]}
    components = {"classifier": pretrained(recipe["nli"]), **encoders}
    return ModelFolder("claim_support", components, settings, Threshold(**recipe["threshold"]))
