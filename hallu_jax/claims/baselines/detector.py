"""Simple claim detectors to measure others against."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import expit

from hallu_jax.claims.baselines.settings import NliSettings
from hallu_jax.claims.converted.template_model import TemplateModel
from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding
from hallu_jax.claims.evidence.selector import EvidenceSelector
from hallu_jax.claims.gaze.pairs import whole
from hallu_jax.claims.nli_features.nli import UNREADABLE, NliModel
from hallu_jax.claims.nli_features.premises import nli_pair
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.lexical import is_content, is_verbatim, match_key, restore_case, word_spans
from hallu_jax.claims.text.sentences import split_passages, split_statements
from hallu_jax.errors import RowError
from hallu_jax.inference.spacy_model import load_english
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.results import Span, Word

# The tagger takes these into an entity, but they are no part of the name.
_ARTICLE_OR_POSSESSIVE = re.compile(r"^(?:the|an?)\s+|['\u2019]s$", re.IGNORECASE)


class VerbatimDetector(ClaimDetector):
    """Flags every claim that is not in its context, ignoring case and punctuation."""

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        return [
            [Finding(whole(case.claim), float(not is_verbatim(case.claim, case.context)))] for case in cases
        ]


class WordCountDetector(ClaimDetector):
    """Counts the claim's content words that the context lacks, and flags them. n words score n / (n + 10)."""

    reads_english_only = True  # Its stop words and stems are those of English.

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        assessments: list[Assessment] = []
        for case in cases:
            known = {match_key(word.text) for word in word_spans(case.context)}
            absent = tuple(
                Word(word.start, word.end, word.text, 1.0, True)
                for word in word_spans(case.claim)
                if is_content(word.text.casefold()) and match_key(word.text) not in known
            )
            assessments.append([Finding(whole(case.claim), len(absent) / (len(absent) + 10), words=absent)])
        return assessments


class EntityDetector(ClaimDetector):
    """Scores a claim by the share of its named entities that the context lacks.

    An entity is sought whole: a summariser that copies makes wrong names out of the context's own words.
    """

    reads_english_only = True

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        self._nlp = load_english("ner")

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        # The tagger finds few names in lower-case text.
        tagged = self._nlp.pipe(restore_case(case.claim, case.context) for case in cases)
        assessments: list[Assessment] = []
        for case, claim in zip(cases, tagged, strict=True):
            entities = []
            for entity in claim.ents:
                start, end = entity.start_char, entity.end_char
                absent = not is_verbatim(_ARTICLE_OR_POSSESSIVE.sub("", entity.text), case.context)
                entities.append(Word(start, end, case.claim[start:end], float(absent), absent))
            share = sum(bool(entity.hallucinated) for entity in entities) / max(len(entities), 1)
            assessments.append([Finding(whole(case.claim), share, words=tuple(entities))])
        return assessments


class NliDetector(ClaimDetector):
    """One minus the probability of entailment, given the most supportive premise."""

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        self._settings = settings = folder.settings_as(NliSettings)
        network, label = folder.component("classifier"), settings.supported_label
        self._nli = (
            TemplateModel(network, label, settings.template, settings.max_length)
            if settings.template
            else NliModel(network, label, settings.max_length)
        )
        self._selector = EvidenceSelector(self._settings.evidence, folder.components)
        self.reads_raw_context = settings.template is not None  # As the template's makers run their model.

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        split = split_statements if self._settings.claim == "sentences" else lambda text: [whole(text)]
        statements = [(case, span) for case in cases for span in split(case.claim)]
        premises = self._premises(statements, batch_size)
        pairs = [
            # A template's maker gives the model the text as it is.
            (premise.text, span.text) if self._settings.template else nli_pair([premise], span)
            for (_, span), offered in zip(statements, premises, strict=True)
            for premise in offered
        ]
        ends = np.cumsum([len(offered) for offered in premises])
        not_entailed = np.split(self._nli.read(pairs, batch_size)[0].not_entailed, ends[:-1])
        findings: dict[Case, list[Finding]] = {case: [] for case in cases}
        for (case, span), offered, logits in zip(statements, premises, not_entailed, strict=True):
            evidence = () if self._settings.premise == "document" else (offered[logits.argmin()],)
            findings[case].append(Finding(span, expit(logits.min()), evidence))
        unread = {case for case in cases if np.isnan([each.p_hallucinated for each in findings[case]]).any()}
        return [RowError(UNREADABLE) if case in unread else findings[case] for case in cases]

    def _premises(self, statements: Sequence[tuple[Case, Span]], batch_size: int | None) -> list[list[Span]]:
        contexts = [case.context for case, _ in statements]
        if self._settings.premise == "evidence":
            texts = [span.text for _, span in statements]
            return [[best] for best in self._selector.select(texts, contexts, batch_size)]
        split = cache(split_passages) if self._settings.premise == "sentences" else lambda text: [whole(text)]
        return [split(context) for context in contexts]
