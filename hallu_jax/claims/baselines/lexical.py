"""Holds the baselines that compare words and need no network: verbatim, word-count and entity-overlap."""

import re
from collections.abc import Sequence

from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.lexical import absent_words, is_verbatim, restore_case
from hallu_jax.claims.text.sentences import whole
from hallu_jax.inference.spacy_model import load_english
from hallu_jax.io.model_folder import ModelFolder, Threshold
from hallu_jax.results import Word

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
            absent = tuple(
                Word(w.start, w.end, w.text, 1.0, True) for w in absent_words(case.claim, case.context)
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


def verbatim() -> ModelFolder:
    return ModelFolder("claim_verbatim", {}, {}, Threshold(0.5, "the rule's scores are 0 or 1"))


def word_count() -> ModelFolder:
    origin = "10 words or more, fitted for F1 on 3,570 training answers of RAGTruth"
    return ModelFolder("claim_word_count", {}, {}, Threshold(0.487, origin))


def entity_overlap() -> ModelFolder:
    return ModelFolder("claim_entities", {}, {}, Threshold(0.001, "any entity that the context lacks"))
