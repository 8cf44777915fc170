"""The errors of summarisers that copy: the article's own words, joined in the wrong places.

Each operation yields every false draft it can make.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import dropwhile
from typing import TYPE_CHECKING

from hallu_jax.claims.synthesis.article import Article, nouns_in
from hallu_jax.claims.synthesis.clauses import says
from hallu_jax.claims.synthesis.draft import SEPARATORS, Draft, editable, locate, substitute, words_of
from hallu_jax.claims.synthesis.grammar import (
    OBJECTS,
    PLACES,
    SUBJECTS,
    TIMES,
    is_noun,
    is_plural,
    is_reporting,
    may_corefer,
    noun_phrase,
    word_set,
)

if TYPE_CHECKING:
    from spacy.tokens import Token

MAX_PHRASE = 9
NEARBY = 120  # Tokens either side of a sentence from which a phrase may be borrowed.
# "A group of miners" did what "miners" did.
_PARTS = word_set(
    "group number series couple pair lot dozen hundred thousand million part member kind type rest half "
    "majority percent total team city town state province island village piece"
)
_ANYONE = word_set("people person victim official authority police officer investigator man woman suspect")


def wrong_subject(draft: Draft, article: Article) -> Iterator[Draft]:
    """Gives the predicate to another noun phrase of the same sentence."""
    place, subject = _subject(draft)
    if subject is None:
        return
    others = [noun for noun in nouns_in(subject.sent) if _can_replace(noun, subject)]
    if not is_noun(subject):  # A pronoun may stand for a person or a subject of its sentence.
        others = [noun for noun in others if noun.ent_type_ != "PERSON" and noun.dep_ not in SUBJECTS]
    yield from _with_each(draft, place, _unused(others, draft[place.stop :]) or others)


def splice(draft: Draft, article: Article) -> Iterator[Draft]:
    """Gives the predicate to the subject of another sentence."""
    place, subject = _subject(draft)
    if subject is None:
        return
    others = [noun for noun in _nearby(subject, article) if noun.dep_ in SUBJECTS]
    others = [noun for noun in others if _can_replace(noun, subject) and _is_another(noun, subject)]
    yield from _with_each(draft, place, others)


def wrong_object(draft: Draft, article: Article) -> Iterator[Draft]:
    """Replaces what follows a verb or preposition by what follows one of its kind elsewhere."""
    for _, noun in editable(draft):
        if noun.dep_ not in OBJECTS or not is_noun(noun) or noun.ent_type_ in TIMES:
            continue
        others = [
            other
            for other in _unused([*nouns_in(noun.sent), *_nearby(noun, article)], draft)
            if other.dep_ == noun.dep_
            and (noun.dep_ != "pobj" or other.head.lower_ == noun.head.lower_)
            and _is_unrelated(other, noun)
        ]
        yield from _with_each(draft, locate(draft, noun.subtree), others)


def cut(draft: Draft, article: Article) -> Iterator[Draft]:
    """Skips from a verb or preposition to a later noun phrase that belongs to something else."""
    nouns = [(at, token) for at, token in editable(draft) if is_noun(token) and not draft[at].subject]
    for position, noun in nouns:
        skipped = locate(draft, noun.subtree)
        if noun.dep_ not in OBJECTS or not skipped or noun.ent_type_ in TIMES:
            continue
        for later_position, later in nouns:
            kept = locate(draft, later.subtree)
            follows = later.dep_ in OBJECTS and bool(kept) and position < kept.start <= later_position
            # "Photos of the wreck" to "the wreck" too often stays true.
            if follows and _is_unrelated(later, noun) and later.head.head != noun:
                phrase = tuple(replace(word, changed=True) for word in draft[kept.start : kept.stop])
                yield (*draft[: skipped.start], *phrase, *draft[kept.stop :])


def lost_head(draft: Draft, article: Article) -> Iterator[Draft]:
    """Keeps a modifier in place of its noun: "the mayor's driver" becomes "the mayor"."""
    for position, token in editable(draft):
        noun = token.head
        owner = token.dep_ == "poss" or (token.dep_ == "compound" and token.pos_ != noun.pos_)
        if not (owner and is_noun(token) and noun.pos_ == "NOUN" and noun.dep_ in (*SUBJECTS, *OBJECTS)):
            continue
        place = locate(draft, noun.subtree)
        if position in place and token.nbor().tag_ != "HYPH" and not noun.ent_type_:
            yield substitute(draft, range(position, place.stop), words_of([token], changed=True))


def wrong_speaker(draft: Draft, article: Article) -> Iterator[Draft]:
    """Puts the statement in the mouth of someone whom its sentence does not quote."""
    _, subject = _subject(draft)
    if subject is None or any(is_reporting(token) for _, token in editable(draft)):
        return
    if any(word.text in ("say", "says") for word in draft):
        return
    speakers = [token for token in subject.sent if token.dep_ == "nsubj" and is_reporting(token.head)]
    named = [noun for noun in _nearby(subject, article) if noun.ent_type_ in ("PERSON", "ORG")]
    # Anyone who speaks elsewhere may be the source of a statement that names none.
    quoted = [noun for noun in article.nouns if noun.dep_ == "nsubj" and is_reporting(noun.head)]
    statement = tuple(dropwhile(lambda word: word.text in SEPARATORS, draft))
    for other in named:
        if not any(may_corefer(other, speaker) for speaker in (*speakers, *quoted)):
            phrase = words_of(noun_phrase(other), changed=True)
            if len(phrase) <= MAX_PHRASE and all(is_noun(speaker) for speaker in speakers):
                yield (*phrase, replace(says(other), changed=True), *statement)


def _subject(draft: Draft) -> tuple[range, Token | None]:
    """Where the claim's subject stands, and its head."""
    tokens = [word.token for word in draft if word.subject and word.token is not None]
    heads = [
        token for token in tokens if token.head not in tokens and token.pos_ in ("NOUN", "PROPN", "PRON")
    ]
    if not heads or heads[0].dep_ == "expl":
        return range(0), None
    return locate(draft, tokens), heads[0]


def _nearby(token: Token, article: Article) -> list[Token]:
    """Noun phrases of the sentences around the token's own; of all, if it is from a paraphrase."""
    if token.doc is not article.doc:
        return article.nouns
    own = token.sent
    return [
        noun for noun in article.nouns if abs(noun.i - token.i) < NEARBY and not own.start <= noun.i < own.end
    ]


def _unused(nouns: Iterable[Token], draft: Draft) -> list[Token]:
    used = {word.text.lower() for word in draft}
    return [noun for noun in nouns if noun.lower_ not in used]


def _can_replace(noun: Token, subject: Token) -> bool:
    """Unrelated, and agreeing with the verb, so that grammar does not give the claim away."""
    return is_plural(noun) == is_plural(subject) and _is_unrelated(noun, subject)


def _is_unrelated(noun: Token, original: Token) -> bool:
    if noun.ent_type_ in TIMES or may_corefer(noun, original):
        return False
    if noun.ent_type_ in PLACES and original.dep_ == "pobj":  # One place is often inside the other.
        return False
    return not (original.lemma_ in _PARTS and original.is_ancestor(noun))


def _is_another(noun: Token, subject: Token) -> bool:
    """Across sentences, "the mayor" or "she" may well be the person who was named."""
    if subject.pos_ == "PRON":
        return subject.lower_ in ("he", "she") and noun.ent_type_ in ("ORG", "GPE", "WORK_OF_ART", "PRODUCT")
    shared = {each.lower_ for each in noun_phrase(noun)} & {
        each.lower_ for each in subject.subtree if is_noun(each)
    }
    if shared or {noun.lemma_, subject.lemma_} <= _ANYONE:
        return False
    if is_reporting(noun.head) and is_reporting(subject.head):
        return noun.pos_ == subject.pos_ == "PROPN"
    return noun.pos_ == subject.pos_ or "PERSON" not in (noun.ent_type_, subject.ent_type_)


def _with_each(draft: Draft, place: range, nouns: Iterable[Token]) -> Iterator[Draft]:
    for noun in nouns if place else ():
        phrase = words_of(noun_phrase(noun), changed=True)
        if len(phrase) <= MAX_PHRASE:
            yield substitute(draft, place, phrase)
