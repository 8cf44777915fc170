"""Holds the operations that make a claim false. Each yields every false draft that it can make.

The splices join the article's own words in the wrong places, as summarisers that copy do.
The swaps and negation follow FactCC (Kryściński et al. 2020).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import dropwhile
from typing import TYPE_CHECKING

from hallu_jax.claims.synthesis.article import (
    OBJECTS,
    PLACES,
    SUBJECTS,
    TIMES,
    Article,
    is_negated,
    is_noun,
    is_plural,
    is_reporting,
    may_corefer,
    noun_phrase,
    nouns_in,
    word_set,
)
from hallu_jax.claims.synthesis.draft import (
    SEPARATORS,
    Draft,
    DraftWord,
    editable,
    locate,
    respell,
    says,
    substitute,
    words_of,
)

if TYPE_CHECKING:
    from spacy.tokens import Span, Token


MAX_PHRASE = 9
NEARBY = 120  # Tokens either side of a sentence from which a phrase may be borrowed.
# "A group of miners" did what "miners" did.
_PARTS = word_set(
    "group number series couple pair lot dozen hundred thousand million part member kind type rest half "
    "majority percent total team city town state province island village piece"
)
_ANYONE = word_set("people person victim official authority police officer investigator man woman suspect")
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
_EXCLUSIVE = word_set(
    "Monday/Tuesday/Wednesday/Thursday/Friday/Saturday/Sunday morning/afternoon/evening a.m./p.m. "
    "January/February/March/April/June/July/August/September/October/November/December "
    "two/three/four/five/six/seven/nine/twelve second/third/fourth/fifth million/billion "
    "hours/days/weeks/months/years northern/southern/eastern/western north/south/east/west "
    "before/after won/lost win/lose victory/defeat rose/fell increase/decrease increased/decreased "
    "higher/lower highest/lowest largest/smallest oldest/youngest older/younger more/less "
    "denied/admitted approved/rejected accepted/refused arrested/released convicted/acquitted "
    "killed/injured guilty/innocent opened/closed began/ended bought/sold supports/opposes legal/illegal "
    "father/brother/son/uncle mother/sister/daughter/aunt man/woman men/women boy/girl husband/brother "
    "former/current public/private male/female Republican/Democratic miles/yards"
)
_RIVALS = {word: group.split("/") for group in sorted(_EXCLUSIVE) for word in group.split("/")}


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
    """Returns where the claim's subject stands, and its head."""
    tokens = [word.token for word in draft if word.subject and word.token is not None]
    heads = [
        token for token in tokens if token.head not in tokens and token.pos_ in ("NOUN", "PROPN", "PRON")
    ]
    if not heads or heads[0].dep_ == "expl":
        return range(0), None
    return locate(draft, tokens), heads[0]


def _nearby(token: Token, article: Article) -> list[Token]:
    """Returns noun phrases of the sentences around the token's own; of all, if it is from a paraphrase."""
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
    """Returns whether a noun is unrelated and agrees with the verb, so that grammar gives nothing away."""
    return is_plural(noun) == is_plural(subject) and _is_unrelated(noun, subject)


def _is_unrelated(noun: Token, original: Token) -> bool:
    if noun.ent_type_ in TIMES or may_corefer(noun, original):
        return False
    if noun.ent_type_ in PLACES and original.dep_ == "pobj":  # One place is often inside the other.
        return False
    return not (original.lemma_ in _PARTS and original.is_ancestor(noun))


def _is_another(noun: Token, subject: Token) -> bool:
    """Returns whether two nouns of different sentences surely differ: "she" may be the person named."""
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
    """Returns whether neither contains the other, and they are not forms of one name."""
    first, second = one.text.lower(), other.text.lower()
    same_name = one.label_ in NAME_TYPES and one.root.lower_[:5] == other.root.lower_[:5]
    return not (first in second or second in first or same_name or first.startswith(_BOUNDS))


entity_swap = partial(_swap, NAME_TYPES)
number_swap = partial(_swap, NUMBER_TYPES)
date_swap = partial(_swap, DATE_TYPES)


def word_swap(draft: Draft, article: Article) -> Iterator[Draft]:
    """Replaces a word by one that excludes it, such as its antonym or another weekday."""
    for position, token in editable(draft):
        if token.ent_type_ not in NAME_TYPES and not _is_bounded(token):
            others = [other for other in _RIVALS.get(token.text, ()) if other != token.text]
            yield from (respell(draft, position, other, changed=True) for other in others[:2])


def number_change(draft: Draft, article: Article) -> Iterator[Draft]:
    """Replaces a number by one of about its size, which the article need not have."""
    for position, token in editable(draft):
        digits = token.text.replace(",", "")
        if digits.isdecimal() and len(digits) < 12 and int(digits) > 1 and not _is_bounded(token):
            number = int(digits)
            step = 1 if token.ent_type_ in DATE_TYPES else 10 ** (len(digits) - len(digits.rstrip("0")))
            for other in (number + steps * step for steps in (-3, -1, 2, 4)):
                if other > 1:
                    yield respell(
                        draft, position, f"{other:,}" if "," in token.text else str(other), changed=True
                    )


def _is_bounded(token: Token) -> bool:
    before = {each.lower_ for each in token.doc[max(0, token.i - 3) : token.i]}
    return bool(before & {"least", "than", "up", "over", "about", "around", "nearly", "almost", "some"})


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
            yield substitute(draft, range(position, position + 2), (DraftWord(verb, changed=True),))
        elif not is_negated(token.head if token.dep_ in ("aux", "auxpass") else token):
            yield respell(draft, position, f"{verb} not", changed=True)
            if verb not in _NEVER_CONTRACTED:
                contracted = {"can": "can't", "will": "won't"}.get(verb, f"{verb}n't")
                yield respell(draft, position, contracted, changed=True)
