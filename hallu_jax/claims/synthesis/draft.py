"""Makes, shortens and renders drafts: claims whose words keep their place in the article's parse."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random
from typing import TYPE_CHECKING

from hallu_jax.claims.synthesis.article import (
    NEGATIVE_WORDS,
    SUBJECTS,
    TIMES,
    child,
    is_negated,
    is_noun,
    is_plural,
    is_reporting,
    is_verb,
    noun_phrase,
    subtree,
    word_set,
)

if TYPE_CHECKING:
    from spacy.tokens import Span, Token


SEPARATORS = frozenset({",", ";", ":", "--", "-", "\u2013", "\u2014", ".", "!", "..."})
_QUOTES = frozenset('"\u201c\u201d')
_JOINS_PREVIOUS = frozenset({",", ";", ":", ".", "!", "?", ")", "]", "%", "n't", "'s", "'re", "'ve", "'ll"})
MIN_WORDS = 5
# A clause after one of these is stated as a fact, unlike one after "if" or "until".
_FACTUAL_LINKS = frozenset({"after", "because", "while", "although", "though", "since", "when", "as"})
# A phrase with one of these words limits the statement, which would claim more without it.
_LIMITING = NEGATIVE_WORDS | word_set(
    "if unless until without except only almost nearly hardly barely rarely least most more less than few "
    "former alleged allegedly suspected fake false falsely possible possibly potential perhaps likely "
    "first last other same up attempted"
)
_FREE_ADVERBS = frozenset(
    {"also", "now", "still", "then", "later", "already", "however", "meanwhile", "just"}
)
_BOUND_PREPOSITIONS = frozenset({"of", "to", "as", "into", "than", "between", "about", "vs."})


@dataclass(frozen=True)
class DraftWord:
    """Holds a word of a claim under construction, with its token in the parsed article."""

    text: str
    token: Token | None = None  # None for a word that the article does not have.
    subject: bool = False  # Part of the claim's subject.
    changed: bool = False  # Part of what makes the claim false; later edits leave it alone.


Draft = tuple[DraftWord, ...]


def words_of(tokens: Iterable[Token], *, subject: bool = False, changed: bool = False) -> Draft:
    return tuple(DraftWord(token.text, token, subject, changed) for token in tokens if not token.is_space)


def editable(draft: Draft) -> list[tuple[int, Token]]:
    """Returns the position and token of each word that is still as the article has it."""
    return [
        (position, word.token)
        for position, word in enumerate(draft)
        if word.token is not None and not word.changed and word.text == word.token.text
    ]


def locate(draft: Draft, tokens: Iterable[Token]) -> range:
    """Returns where the draft has what is left of `tokens`; empty unless that is one unchanged run."""
    wanted = set(tokens)
    found = [position for position, word in enumerate(draft) if word.token in wanted]
    if not found or found[-1] - found[0] >= len(found) or any(draft[at].changed for at in found):
        return range(0)
    return range(found[0], found[-1] + 1)


def substitute(draft: Draft, place: range, words: Draft) -> Draft:
    """Returns the draft with `words` in `place`, which they take over as the subject if it was that."""
    subject = bool(place) and draft[place.start].subject
    return (*draft[: place.start], *(replace(word, subject=subject) for word in words), *draft[place.stop :])


def respell(draft: Draft, position: int, text: str, *, changed: bool = False) -> Draft:
    """Returns the draft with one word replaced by `text`, or dropped if that is empty."""
    words = (DraftWord(text, draft[position].token, changed=changed),) if text else ()
    return substitute(draft, range(position, position + 1), words)


def render(draft: Draft) -> tuple[str, tuple[int, int] | None]:
    """Returns the draft as a sentence, and the offsets of its changed words if it has any."""
    text, changed = "", []
    words = _tidy(draft)
    for position, word in enumerate(words):
        if position and _spaced(words[position - 1], word):
            text += " "
        start = len(text)
        text += _cased(word, first=not any(character.isalnum() for character in text))
        if word.changed:
            changed += [start, len(text)]
    return text + ".", (changed[0], changed[-1]) if changed else None


def _tidy(draft: Draft) -> list[DraftWord]:
    """Drops the punctuation that edits strand, which would show a classifier where they were."""
    words = list(draft)
    for opening, closing in ((_QUOTES, _QUOTES), ({"("}, {")"})):
        marks = [word for word in words if word.text in opening or word.text in closing]
        opened = sum(word.text in opening and _opens(word) for word in marks)
        if 2 * opened != len(marks):
            words = [word for word in words if word.text not in opening and word.text not in closing]
    hollow = [at for at, pair in enumerate(pairwise(word.text for word in words)) if pair == ("(", ")")]
    words = [word for at, word in enumerate(words) if at not in hollow and at - 1 not in hollow]
    kept: list[DraftWord] = []
    for position, word in enumerate(words):
        follows = any(later.text not in SEPARATORS | _QUOTES for later in words[position + 1 :])
        if word.text not in SEPARATORS or (kept and kept[-1].text not in SEPARATORS and follows):
            kept.append(word)
    return kept


def _opens(word: DraftWord) -> bool:
    token = word.token
    if token is None or not (token.is_left_punct or token.is_currency) or word.text == "'s":
        return False
    return not token.whitespace_ and (token.i == 0 or not token.nbor(-1).text_with_ws[-1].strip())


def _spaced(left: DraftWord, right: DraftWord) -> bool:
    if left.token is not None and right.token is not None:
        if left.token.doc is right.token.doc and left.token.i + 1 == right.token.i:
            return bool(left.token.whitespace_)
        if right.token.is_quote and not _opens(right):
            return False
    return not (_opens(left) or right.text.replace("\u2019", "'") in _JOINS_PREVIOUS)


def _cased(word: DraftWord, *, first: bool) -> str:
    """Capitalises the first word, and lowers a common word that used to stand first."""
    if first:
        return word.text[0].upper() + word.text[1:]
    token = word.token
    if token is None or not word.text.istitle():
        return word.text
    if token.pos_ == "PROPN" or token.ent_type_ == "NORP" or word.text == "I":
        return word.text
    began = not any(each.is_alpha for each in token.doc[token.sent.start : token.i])
    return word.text.lower() if began else word.text


def statements(sentence: Span) -> list[Draft]:
    """Returns the main clause, each other clause that is stated as a fact, and what appositives say."""
    drafts: list[Draft] = []
    for token in sentence:
        if is_verb(token) and _is_asserted(token):
            drafts += _clause(token)
        elif token.dep_ == "appos":
            drafts += _apposition(token)
    return [draft for draft in drafts if is_long_enough(draft)]


def is_long_enough(draft: Draft) -> bool:
    return sum(word.text[0].isalnum() for word in draft) >= MIN_WORDS


def says(speaker: Token) -> DraftWord:
    return DraftWord("say" if is_plural(speaker) or speaker.lower_ in ("i", "you") else "says")


def _is_asserted(verb: Token) -> bool:
    if verb.dep_ == "ROOT":
        return True
    if verb.dep_ == "relcl":
        return not any(each.lower_ in ("if", "no", "any") for each in verb.sent)
    if not (is_verb(verb.head) and _is_asserted(verb.head)) or is_negated(verb.head):
        return False
    if verb.dep_ == "conj":
        return not any(each.lower_ in ("or", "if", "unless") for each in verb.sent)
    if verb.dep_ == "advcl":
        past = "VBD" in {each.tag_ for each in (verb, *verb.lefts)}
        return past and verb.left_edge.lower_ in _FACTUAL_LINKS
    return verb.dep_ == "ccomp" and is_reporting(verb.head)


def _clause(verb: Token) -> Iterator[Draft]:
    subject = child(verb, *SUBJECTS, "expl")
    if verb.dep_ == "relcl":
        if subject is not None and subject.lower_ in ("who", "which", "that") and is_noun(verb.head):
            yield words_of(noun_phrase(verb.head), subject=True) + words_of(subtree(verb, [subject]))
    elif subject is not None:
        if subject.tag_ in ("WDT", "WP"):  # "..., which critics say is unfair"
            return
        links = [each for each in verb.lefts if each.dep_ == "mark" or each.tag_ == "WRB"]
        own = set(subject.subtree)
        clause = tuple(replace(word, subject=word.token in own) for word in words_of(subtree(verb, links)))
        yield clause
        if verb.dep_ == "ccomp" and (speaker := child(verb.head, "nsubj")) is not None:
            reported = tuple(replace(word, subject=False) for word in clause)
            yield (*words_of(noun_phrase(speaker), subject=True), says(speaker), *reported)
    elif verb.dep_ == "conj" and (shared := child(verb.head, *SUBJECTS)) is not None and is_noun(shared):
        inherits = verb.tag_ not in ("VBD", "VBZ", "VBP") and child(verb, "aux", "auxpass") is None
        if verb.head.dep_ == "ccomp" and not inherits:  # "Ruiz said help came and thanked them."
            return
        helpers = [each for each in verb.head.lefts if inherits and each.dep_ in ("aux", "auxpass")]
        yield words_of(noun_phrase(shared), subject=True) + words_of([*helpers, *subtree(verb)])


def _apposition(description: Token) -> Iterator[Draft]:
    """Turns "Ana Ruiz, the mayor of Dorne," into the statement "Ana Ruiz is the mayor of Dorne"."""
    name = description.head
    if name.pos_ != "PROPN" or name.ent_type_ in TIMES or description.pos_ != "NOUN":
        return
    if description.left_edge.lower_ in ("a", "an", "the") and not is_plural(description):
        yield (*words_of(noun_phrase(name), subject=True), DraftWord("is"), *words_of(subtree(description)))


def shorten(draft: Draft, rng: Random, target: int) -> Draft:
    """Drops optional phrases at random until the draft has `target` words or none is left to drop."""
    heads = [token for _, token in editable(draft) if is_optional(token)]
    # Long phrases tend to go first, as they do in summaries.
    heads.sort(key=lambda head: rng.random() * (1 + head.right_edge.i - head.left_edge.i), reverse=True)
    for head in heads:
        if len(draft) <= target:
            break
        shorter = _without(draft, head)
        if is_long_enough(shorter):
            draft = shorter
    return draft


def is_optional(token: Token) -> bool:
    """Returns whether the statement is still true without the phrase that `token` heads."""
    head, relation = token.head, token.dep_
    if relation == "cc":
        return token.is_sent_start or token.i == head.left_edge.i
    if _is_hyphenated(token):
        return False
    if relation == "appos" or (relation == "relcl" and _is_set_off(token)):
        return True
    if any(each.lower_ in _LIMITING for each in (token, token.left_edge, *token.children)):
        return False
    if any(is_negated(verb) for verb in token.ancestors if is_verb(verb)) or _is_ranked(head):
        return _is_set_off(token) and relation in ("advcl", "prep", "advmod")
    match relation:
        case "advcl" | "parataxis":
            return not _follows_verb(token)
        case "relcl" | "acl":
            return head.dep_ in ("dobj", "pobj") and token.left_edge.lower_ not in ("to", "that")
        case "conj":
            paired = head.head.lower_ == "between" or head.dep_ in SUBJECTS
            return not paired and (link := child(head, "cc")) is not None and link.lower_ in ("and", "but")
        case "amod":
            return head.pos_ == "NOUN" and head.left_edge.lower_ != "an"
        case "compound":
            return head.ent_type_ == "PERSON"
        case "advmod":
            return token.lower_ in _FREE_ADVERBS or (token.lower_.endswith("ly") and is_verb(head))
        case "npadvmod":
            return token.ent_type_ in TIMES and is_verb(head)
        case "prep":
            bound = token.lower_ in _BOUND_PREPOSITIONS or _follows_verb(token)
            return not bound and (is_verb(head) or head.dep_ in ("dobj", "pobj"))
    return False


def _is_set_off(token: Token) -> bool:
    start = token.left_edge
    return bool(start.is_sent_start) or start.text in SEPARATORS or start.nbor(-1).text in SEPARATORS


def _is_hyphenated(token: Token) -> bool:
    start, end = token.left_edge.i, token.right_edge.i
    beside = [*token.doc[max(start - 1, 0) : start], *token.doc[end + 1 : end + 2]]
    return any(each.text == "-" for each in beside)


def _follows_verb(token: Token) -> bool:
    """Returns whether a phrase stands straight after its verb, which it then usually completes."""
    verb, start = token.head, token.left_edge.i
    return is_verb(verb) and start > verb.i and all(each.is_quote for each in token.doc[verb.i + 1 : start])


def _is_ranked(noun: Token) -> bool:
    """Returns whether every modifier limits a ranking, as in "the first woman in space"."""
    return any(each.tag_ == "JJS" or each.lower_ in ("first", "only", "last", "most") for each in noun.lefts)


def _without(draft: Draft, head: Token) -> Draft:
    tokens = subtree(head)
    if head.dep_ == "conj":
        tokens += [each for each in head.head.children if each.dep_ == "cc"]
    place = locate(draft, tokens)
    # The draft may have been made from this very phrase, or have its subject there.
    if not place or place == range(len(draft)) or _holds_main_clause(draft, place, head):
        return draft
    before, after = draft[: place.start], draft[place.stop :]
    opening, closing = before[-1].text if before else ",", after[0].text if after else "."
    # Of two commas, the second stays where it opens a clause of its own, as in ", police said".
    enclosed = opening in SEPARATORS and closing == opening and not (after[1:] and _starts_clause(after[1]))
    if enclosed or (opening, closing) == ("(", ")"):
        before, after = before[:-1], after[1:]
    return (*before, *after)


def _starts_clause(word: DraftWord) -> bool:
    token = word.token
    return token is not None and (token.tag_ == "VBG" or token.pos_ not in ("VERB", "AUX", "ADP", "ADV"))


def _holds_main_clause(draft: Draft, place: range, head: Token) -> bool:
    if all(word.token != head.head for word in draft):
        return True
    subject = [at for at, word in enumerate(draft) if word.subject]
    return bool(subject) and subject[0] in place and subject[-1] in place
