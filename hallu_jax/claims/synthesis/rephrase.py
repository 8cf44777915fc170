"""Rewords a claim without changing its meaning, and adds noise. Both classes of claim get this."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from random import Random
from typing import TYPE_CHECKING

from hallu_jax.claims.synthesis.article import (
    SUBJECTS,
    Article,
    child,
    is_plural,
    is_reporting,
    noun_phrase,
    word_set,
)
from hallu_jax.claims.synthesis.draft import Draft, DraftWord, editable, locate, respell, substitute, words_of

if TYPE_CHECKING:
    from spacy.tokens import Token

_SYNONYMS = word_set(
    "authorities/officials about/around nearly/almost began/started begin/start "
    "injured/hurt/wounded arrested/detained movie/film movies/films attorney/lawyer children/kids "
    "blast/explosion fire/blaze car/vehicle plane/aircraft ship/vessel company/firm "
    "investigation/probe/inquiry large/big found/discovered showed/revealed shows/reveals "
    "occurred/happened received/got bought/purchased tried/attempted trying/attempting sick/ill "
    "doctors/physicians country/nation remains/stays "
    "photo/picture photos/pictures several/multiple entire/whole gunman/shooter troops/soldiers"
)
_GROUP_OF = {word: group.split("/") for group in _SYNONYMS for word in group.split("/")}
_PERFECT = {"was": "has been", "were": "have been"}


def rephrase(draft: Draft, article: Article, rng: Random) -> Draft:
    """Returns the draft after one rewording, of a kind drawn from those that apply to it."""
    for rewording in rng.sample(REWORDINGS, len(REWORDINGS)):
        if options := list(rewording(draft, article)):
            return rng.choice(options)
    return draft


def add_noise(draft: Draft, rng: Random) -> Draft:
    """Doubles a word, or drops an article, comma or "that": never a word that could change the label."""
    words = editable(draft)
    droppable = [at for at, token in words if token.lower_ in ("the", "a", "an", "that", ",")]
    repeatable = [at for at, token in words if token.is_alpha and token.whitespace_ and not token.like_num]
    if droppable and rng.random() < 0.8:
        return respell(draft, rng.choice(droppable), "")
    if not repeatable:
        return draft
    position = rng.choice(repeatable)
    return (*draft[: position + 1], *draft[position:])


def synonym(draft: Draft, article: Article) -> Iterator[Draft]:
    for position, token in editable(draft):
        if not token.ent_type_ and token.dep_ != "prep":
            others = [other for other in _GROUP_OF.get(token.text, ()) if other != token.text]
            yield from (respell(draft, position, other) for other in others)


def news_tense(draft: Draft, article: Article) -> Iterator[Draft]:
    """Uses the tenses of headlines: "said" becomes "says", and "was held" becomes "has been held"."""
    for position, token in editable(draft):
        subject = child(token, "nsubj")
        if token.dep_ == "auxpass" and token.text in _PERFECT and token.whitespace_:
            yield from (respell(draft, position, text) for text in (_PERFECT[token.text], ""))
        elif token.tag_ == "VBD" and subject is not None and token.pos_ == "VERB" and token.dep_ != "advcl":
            plural = is_plural(subject) or subject.lower_ in ("i", "you")
            if token.text.endswith("ed"):
                yield respell(draft, position, f"{'have' if plural else 'has'} {token.text}")
            if plural or token.lemma_ == "say" or not token.lemma_.endswith(("s", "h", "x", "y", "o", "ve")):
                yield respell(draft, position, token.lemma_ + ("" if plural else "s"))


def plain_report(draft: Draft, article: Article) -> Iterator[Draft]:
    """Turns "announced that" or "told reporters" into "said"."""
    for position, token in editable(draft):
        if is_reporting(token) and token.tag_ == "VBD" and child(token, "ccomp") is not None:
            hearer = child(token, "dobj", "dative")
            place = range(0) if hearer is None else locate(draft, hearer.subtree)
            if token.lemma_ != "say" and (place or hearer is None):
                yield substitute(respell(draft, position, "said"), place, ())


def determiner(draft: Draft, article: Article) -> Iterator[Draft]:
    for position, token in editable(draft):
        if token.dep_ == "det" and token.lower_ in ("a", "an") and not token.ent_type_:
            if token.head.dep_ in (*SUBJECTS, "dobj") and child(token.head, "prep") is None:
                yield respell(draft, position, "the")
        elif token.lower_ == "the" and draft[position].subject:
            yield respell(draft, position, "")


def fuller_mention(draft: Draft, article: Article) -> Iterator[Draft]:
    """Turns "Ruiz" into "Mayor Ana Ruiz", or any mention into the fuller one that the article has first."""
    for position, token in editable(draft):
        lefts = [each.lower_ for each in token.lefts]
        name = token.pos_ == "PROPN" or token.ent_type_ == "PERSON"
        if token.dep_ == "compound" or lefts != ([] if name else ["the"]):
            continue
        first = next((noun for noun in article.nouns if noun.text == token.text), None)
        if first is None or first == token:
            continue
        heads = [each for each in first.lefts if each.dep_ in ("compound", "amod", "nmod")]
        if heads:
            modifiers = words_of(first.doc[heads[0].left_edge.i : first.i + 1])
            yield substitute(draft, range(position, position + 1), modifiers)


def resolve_pronoun(draft: Draft, article: Article) -> Iterator[Draft]:
    for position, token in editable(draft):
        if token.dep_ in SUBJECTS and token.whitespace_ and (noun := antecedent(token)) is not None:
            yield substitute(draft, range(position, position + 1), words_of(noun_phrase(noun)))


def use_pronoun(draft: Draft, article: Article) -> Iterator[Draft]:
    """Replaces a subject by the pronoun that the article goes on to use for it."""
    for _, noun in editable(draft):
        if noun.dep_ not in SUBJECTS or not (place := locate(draft, noun.subtree)):
            continue
        following = noun.doc[noun.i + 1 : noun.i + 60]
        pronoun = next((token for token in following if antecedent(token) == noun), None)
        if pronoun is not None:
            yield substitute(draft, place, (DraftWord(pronoun.lower_),))


def antecedent(pronoun: Token) -> Token | None:
    """Returns the latest subject before "he", "she" or "they", if it is a person or a plural to match."""
    if pronoun.lower_ not in ("he", "she", "they"):
        return None
    earlier = pronoun.doc[max(0, pronoun.i - 60) : pronoun.i]
    subjects = [token for token in earlier if token.dep_ in SUBJECTS and token.pos_ != "PRON"]
    if pronoun.lower_ == "they":
        return subjects[-1] if subjects and subjects[-1].tag_ == "NNS" else None
    people = [token for token in subjects if token.ent_type_ == "PERSON"]
    return people[-1] if len({token.text for token in people}) == 1 and people[-1] == subjects[-1] else None


REWORDINGS: list[Callable[[Draft, Article], Iterator[Draft]]] = [
    synonym,
    news_tense,
    plain_report,
    determiner,
    fuller_mention,
    resolve_pronoun,
    use_pronoun,
]
