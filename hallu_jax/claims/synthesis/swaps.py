"""FactCC's falsifying operations (Kryściński et al. 2020). Each yields every false draft it can make."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from hallu_jax.claims.synthesis.article import Article
from hallu_jax.claims.synthesis.draft import Draft, Word, editable, locate, respell, substitute, words_of
from hallu_jax.claims.synthesis.grammar import is_negated, word_set

if TYPE_CHECKING:
    from spacy.tokens import Span, Token

NAME_TYPES = ("PERSON", "ORG", "NORP", "FAC", "GPE", "LOC", "PRODUCT", "WORK_OF_ART", "EVENT")
NUMBER_TYPES = ("PERCENT", "MONEY", "QUANTITY", "CARDINAL")
DATE_TYPES = ("DATE", "TIME")
PRONOUNS = {
    "subject": ("I", "you", "he", "she", "it", "we", "they"),
    "object": ("me", "you", "him", "her", "it", "us", "them"),
    "possessive": ("my", "your", "his", "her", "its", "our", "their"),
    "reflexive": ("myself", "yourself", "himself", "herself", "itself", "ourselves", "themselves"),
}
_BOUNDS = ("at least", "more than", "up to", "less than")  # These can be true of another number too.
_SINGULAR = ("he", "she", "it")
_AUXILIARIES = word_set(
    "is are was were has have had do does did can could may might must shall should will would"
)
_CLIPPED = {"ca": "can", "wo": "will", "sha": "shall"}
_NEVER_CONTRACTED = ("may", "might", "must", "shall")


def _swap(types: tuple[str, ...], draft: Draft, article: Article) -> Iterator[Draft]:
    """Replaces an entity by another that the article mentions, of the same type if it has one."""
    starts = [token for _, token in editable(draft) if token.ent_iob_ == "B" and token.ent_type_ in types]
    for start in starts:
        entity = next(each for each in start.doc.ents if each.start == start.i)
        place = locate(draft, entity)
        others = {
            each.text: each for each in article.entities if each.label_ in types and _differ(each, entity)
        }
        alike = [each for each in others.values() if each.label_ == entity.label_]
        for other in (alike or others.values()) if place else ():
            yield substitute(draft, place, words_of(other, changed=True))


def _differ(one: Span, other: Span) -> bool:
    """Neither contains the other, nor are they forms of one name, such as "Ana Ruiz" and "Mayor Ruiz"."""
    first, second = one.text.lower(), other.text.lower()
    same_name = one.label_ in NAME_TYPES and one.root.lower_[:5] == other.root.lower_[:5]
    return not (first in second or second in first or same_name or first.startswith(_BOUNDS))


entity_swap = partial(_swap, NAME_TYPES)
number_swap = partial(_swap, NUMBER_TYPES)
date_swap = partial(_swap, DATE_TYPES)


def pronoun_swap(draft: Draft, article: Article) -> Iterator[Draft]:
    """Replaces a pronoun by another of its case; a subject keeps agreeing with its verb."""
    for position, token in editable(draft):
        case = pronoun_case(token)
        for other in PRONOUNS[case] if case else ():
            agrees = case != "subject" or (other in _SINGULAR) == (token.lower_ in _SINGULAR)
            if other.lower() != token.lower_ and agrees:
                yield respell(draft, position, other, changed=True)


def pronoun_case(token: Token) -> str | None:
    if token.tag_ not in ("PRP", "PRP$"):
        return None
    cases = [case for case, forms in PRONOUNS.items() if token.lower_ in map(str.lower, forms)]
    if len(cases) > 1:  # "her", "you" and "it"
        return "possessive" if token.tag_ == "PRP$" else "subject" if "subj" in token.dep_ else "object"
    return cases[0] if cases else None


def negation(draft: Draft, article: Article) -> Iterator[Draft]:
    """Adds "not" to a clause's first auxiliary, or takes it away."""
    for position, token in editable(draft):
        verb = _CLIPPED.get(token.text, token.text)
        if verb not in _AUXILIARIES or token.pos_ != "AUX" or token.tag_ not in ("MD", "VBD", "VBZ", "VBP"):
            continue
        following = draft[position + 1].text if position + 1 < len(draft) else ""
        if following in ("not", "n't", "n\u2019t"):
            yield substitute(draft, range(position, position + 2), (Word(verb, changed=True),))
        elif not is_negated(token.head if token.dep_ in ("aux", "auxpass") else token):
            yield respell(draft, position, f"{verb} not", changed=True)
            if verb not in _NEVER_CONTRACTED:
                contracted = {"can": "can't", "will": "won't"}.get(verb, f"{verb}n't")
                yield respell(draft, position, contracted, changed=True)
