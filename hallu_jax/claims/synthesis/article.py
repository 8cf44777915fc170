"""Prepares an article for parsing, and queries its parse in the labels of spaCy's English pipelines."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span, Token


SENTENCE_TOKENS = range(8, 71)
_DATELINE = re.compile(r"[^.()\n]{0,60}\((CNN[^()]*|\w+\.com|Reuters|AP)\)\s*(--|\u2014)?")
_CREDITS = re.compile(
    r"contributed (to this|reporting)|rights reserved|click here|published:|scroll down", re.IGNORECASE
)
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_RULES = [
    (r" (n't|'s|'re|'ve|'ll|'d|'m)\b", r"\1"),
    (r"`` ?| ?''", '"'),
    (r"` ?| '(?!\w)", "'"),
    (r" ([,;:!?%)\]}]|\.(?![\w.]))", r"\1"),
    (r"([(\[{$£€#]) ", r"\1"),
    (r"(?<!\.)\.\.(?!\.)", "."),  # An abbreviation that ends a sentence was given a second stop.
]
SUBJECTS = ("nsubj", "nsubjpass")
OBJECTS = ("dobj", "pobj", "attr")
TIMES = ("DATE", "TIME")
PLACES = ("GPE", "LOC", "FAC")
REPORTING_VERBS = frozenset(
    {"say", "tell", "report", "announce", "confirm", "add", "note", "state", "explain", "write"}
)
NEGATIVE_WORDS = frozenset({"not", "n't", "n\u2019t", "no", "never", "none", "nobody", "nothing", "neither"})


def parseable(text: str) -> str:
    """Returns the text with its dateline and line breaks blanked, so that offsets stay what they are."""
    dateline = _DATELINE.match(text)
    start = dateline.end() if dateline else 0
    return " " * start + re.sub(r"\s", " ", text[start:])


@dataclass(frozen=True)
class Article:
    """Holds a parsed article, with its usable sentences, noun phrases and named entities."""

    doc: Doc

    @cached_property
    def sentences(self) -> list[Span]:
        """Returns the sentences that can become claims: complete statements of a moderate length."""
        return [_stripped(sentence) for sentence in self.doc.sents if _is_statement(sentence)]

    @cached_property
    def nouns(self) -> list[Token]:
        """Returns the head of each noun phrase."""
        return [noun for sentence in self.sentences for noun in nouns_in(sentence)]

    @cached_property
    def entities(self) -> list[Span]:
        return list(self.doc.ents)


def nouns_in(sentence: Span) -> list[Token]:
    relations = (*SUBJECTS, "dobj", "pobj", "attr", "appos", "conj")
    return [token for token in sentence if is_noun(token) and token.dep_ in relations]


def _is_statement(sentence: Span) -> bool:
    text = sentence.text.strip()
    return (
        len(sentence) in SENTENCE_TOKENS
        and is_verb(sentence.root)
        and child(sentence.root, *SUBJECTS, "expl") is not None
        and "?" not in text
        and not _CREDITS.search(text)
    )


def _stripped(sentence: Span) -> Span:
    words = [token.i for token in sentence if not token.is_space]
    return sentence.doc[words[0] : words[-1] + 1]


def detokenise(text: str) -> str:
    """Undoes Penn Treebank tokenisation, which news corpora often have. Other text stays as it is."""
    spaced, attached = len(re.findall(r" [.,](?!\S)", text)), len(re.findall(r"[a-z]{4}[.,](?!\S)", text))
    if spaced <= attached:
        return text
    for name, bracket in _BRACKETS.items():
        text = text.replace(name, bracket)
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text)
    return text


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def child(token: Token, *relations: str) -> Token | None:
    return next((each for each in token.children if each.dep_ in relations), None)


def subtree(token: Token, without: Collection[Token] = ()) -> list[Token]:
    """Returns the phrase that `token` heads, less those headed by `without` and any commas at its ends."""
    removed = {each for head in without for each in head.subtree}
    tokens = sorted((each for each in token.subtree if each not in removed), key=lambda each: each.i)
    inner = [at for at, each in enumerate(tokens) if each.tag_ not in (",", ":", ".", "_SP")]
    return tokens[inner[0] : inner[-1] + 1] if inner else []


def noun_phrase(noun: Token) -> list[Token]:
    """Returns the noun with its modifiers, but not the clauses and appositives that describe it."""
    asides = [each for each in noun.subtree if each != noun and each.dep_ in ("relcl", "appos", "acl")]
    return subtree(noun, asides)


def is_verb(token: Token) -> bool:
    return token.pos_ in ("VERB", "AUX")


def is_noun(token: Token) -> bool:
    return token.pos_ in ("NOUN", "PROPN")


def is_plural(noun: Token) -> bool:
    return "Plur" in noun.morph.get("Number") or child(noun, "conj") is not None


def is_negated(verb: Token) -> bool:
    """Returns whether the verb, or its subject or object, carries a negative word."""
    dependents = [each for each in verb.children if not is_verb(each)]
    nearby = [each for dependent in dependents for each in (dependent, *dependent.lefts)]
    return any(each.lower_ in NEGATIVE_WORDS for each in nearby)


def is_reporting(verb: Token) -> bool:
    return verb.lemma_ in REPORTING_VERBS and is_verb(verb) and not is_negated(verb)


def may_corefer(one: Token, other: Token) -> bool:
    """Returns whether two nouns may name the same thing, or be listed together, so either is true."""
    if _names(one) & _names(other) or other in one.conjuncts:
        return True
    return any(
        (first.dep_ == "appos" and first.head == second)
        or (first.dep_ in ("attr", "oprd") and child(first.head, *SUBJECTS) == second)
        for first, second in ((one, other), (other, one))
    )


def _names(noun: Token) -> set[str]:
    """Returns what a noun is called: itself, and for a name its other parts, titles and appositives."""
    parts = [each for each in noun.children if each.dep_ in ("compound", "appos") and noun.pos_ == "PROPN"]
    return {each.lemma_.lower() for each in (noun, *parts)}
