"""Questions about a dependency parse, in the labels of spaCy's English pipelines."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.tokens import Token

SUBJECTS = ("nsubj", "nsubjpass")
OBJECTS = ("dobj", "pobj", "attr")
TIMES = ("DATE", "TIME")
PLACES = ("GPE", "LOC", "FAC")
REPORTING_VERBS = frozenset(
    {"say", "tell", "report", "announce", "confirm", "add", "note", "state", "explain", "write"}
)
NEGATIVE_WORDS = frozenset({"not", "n't", "n\u2019t", "no", "never", "none", "nobody", "nothing", "neither"})


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def child(token: Token, *relations: str) -> Token | None:
    return next((each for each in token.children if each.dep_ in relations), None)


def subtree(token: Token, without: Collection[Token] = ()) -> list[Token]:
    """The phrase that `token` heads, less the phrases headed by `without` and any commas at its ends."""
    removed = {each for head in without for each in head.subtree}
    tokens = sorted((each for each in token.subtree if each not in removed), key=lambda each: each.i)
    inner = [at for at, each in enumerate(tokens) if each.tag_ not in (",", ":", ".", "_SP")]
    return tokens[inner[0] : inner[-1] + 1] if inner else []


def noun_phrase(noun: Token) -> list[Token]:
    """The noun with its modifiers, but not the clauses and appositives that describe it."""
    asides = [each for each in noun.subtree if each != noun and each.dep_ in ("relcl", "appos", "acl")]
    return subtree(noun, asides)


def is_verb(token: Token) -> bool:
    return token.pos_ in ("VERB", "AUX")


def is_noun(token: Token) -> bool:
    return token.pos_ in ("NOUN", "PROPN")


def is_plural(noun: Token) -> bool:
    return "Plur" in noun.morph.get("Number") or child(noun, "conj") is not None


def is_negated(verb: Token) -> bool:
    """Whether the verb, or its subject or object, carries a negative word."""
    dependents = [each for each in verb.children if not is_verb(each)]
    nearby = [each for dependent in dependents for each in (dependent, *dependent.lefts)]
    return any(each.lower_ in NEGATIVE_WORDS for each in nearby)


def is_reporting(verb: Token) -> bool:
    return verb.lemma_ in REPORTING_VERBS and is_verb(verb) and not is_negated(verb)


def may_corefer(one: Token, other: Token) -> bool:
    """Whether two nouns may name the same thing, or be listed together, so that either would be true."""
    if _names(one) & _names(other) or other in one.conjuncts:
        return True
    return any(
        (first.dep_ == "appos" and first.head == second)
        or (first.dep_ in ("attr", "oprd") and child(first.head, *SUBJECTS) == second)
        for first, second in ((one, other), (other, one))
    )


def _names(noun: Token) -> set[str]:
    """What the noun is called here: itself, and for a name its other parts, titles and appositives."""
    parts = [each for each in noun.children if each.dep_ in ("compound", "appos") and noun.pos_ == "PROPN"]
    return {each.lemma_.lower() for each in (noun, *parts)}
