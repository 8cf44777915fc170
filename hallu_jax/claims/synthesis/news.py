"""Generates claims and summaries of news articles, with the spans of what was corrupted or added."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random
from typing import TYPE_CHECKING, Any

from hallu_jax.claims.synthesis import corruptions, rephrase
from hallu_jax.claims.synthesis.article import Article, is_plural, parseable, subtree
from hallu_jax.claims.synthesis.draft import (
    SEPARATORS,
    Draft,
    DraftWord,
    is_optional,
    render,
    shorten,
    statements,
    substitute,
)
from hallu_jax.claims.synthesis.generator import OPERATIONS, Operation, Operations, corrupt, opening_of
from hallu_jax.inference.spacy_model import load_english

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span, Token


OPENING = 3000  # Characters of an article that are parsed and kept as the context.
MIN_SENTENCES = 3
STEM = 4  # Words that share this many first letters count as the same word.
LOWER_CASE_RATE = 0.15  # Some summarisers write no capitals.
_CLAIM_ERRORS: Operations = {
    **OPERATIONS,
    "word_swap": (corruptions.word_swap, 3),
    "number_change": (corruptions.number_change, 2),
}
# Language models write fluently, so a summary's errors are those that keep a sentence grammatical.
_SUMMARY_ERRORS: Operations = {
    name: (_CLAIM_ERRORS[name][0], weight)
    for name, weight in {
        "word_swap": 4,
        "number_change": 3,
        "entity_swap": 3,
        "number_swap": 2,
        "date_swap": 2,
        "negation": 1,
        "splice": 1,
        "wrong_subject": 0.5,
        "wrong_object": 0.5,
    }.items()
}
_REWORDINGS = (rephrase.synonym, rephrase.plain_report, rephrase.resolve_pronoun, rephrase.fuller_mention)
_HEADLINE_REWORDINGS = (*_REWORDINGS, rephrase.news_tense, rephrase.determiner)
_LINKS = ("Additionally ,", "In addition ,", "According to the article ,", "The article says that",
          "The report notes that", "It is reported that", "Also ,", "Furthermore ,")  # fmt: skip
_HEADINGS = ("Here is a summary of the article:\n\n", "Summary: ", "Sure! Here's a short summary:\n\n",
             "Here is the summary in a few sentences:\n", "The main points are as follows. ")  # fmt: skip
_REQUESTS = ("Summarize the article.", "Summarize the following news in a few sentences.", "What happened?")
OPEN, CLOSE = "\ue000", "\ue001"  # Private-use characters.

AnswerRow = dict[str, Any]


@dataclass(frozen=True)
class NewsArticle:
    """Holds an article's text and, if it has them, its editors' highlights."""

    id: str
    text: str
    highlights: str = ""


def news_answers(articles: Sequence[NewsArticle], *, seed: int = 0) -> Iterator[AnswerRow]:
    """Yields a faithful sentence of each article, its corruption, and a summary that may be either."""
    texts = [unmarked(opening_of(each.text, OPENING)) for each in articles]
    docs = load_english().pipe(map(parseable, texts), batch_size=32)
    highlights = load_english().pipe(unmarked(each.highlights[:OPENING]) for each in articles)
    foreign: list[Draft] = []
    for source, text, doc, highlight in zip(articles, texts, docs, highlights, strict=True):
        article, rng, group = Article(doc), Random(f"{seed}:{text}"), f"news-{source.id}"
        main = [(each, draft) for each in article.sentences if (draft := _main_clause(each))]
        for claim in _single_sentences(article, highlight, rng):
            yield answer_row(claim, text, None, group, "news_claim")
        if len(main) >= MIN_SENTENCES:
            summary, context = _summary(text, article, main, foreign, rng.random() < 0.5, rng)
            question = rng.choice(_REQUESTS) if rng.random() < 0.25 else None
            yield answer_row(summary, context, question, group, "news_summary")
            foreign = [draft for _, draft in main]


def _main_clause(sentence: Span) -> Draft:
    whole = (draft for draft in statements(sentence) if any(word.token == sentence.root for word in draft))
    return next(whole, ())


def _single_sentences(article: Article, highlights: Doc, rng: Random) -> list[str]:
    drafts = [draft for sentence in article.sentences for draft in statements(sentence)]
    rng.shuffle(drafts)
    # A highlight is a person's paraphrase; it is trusted if the article has all of its content words.
    known = _stems(article.doc)
    written = [_main_clause(each) for each in Article(highlights).sentences if _stems(each) <= known]
    for draft in [*filter(None, written[: rng.randrange(3)]), *drafts]:
        pair = corrupt(draft, article, rng, rng.randint(11, 28), _CLAIM_ERRORS)
        if pair is None or _repeats(pair[1]):
            continue
        claims = [_sentence(_reword(each, article, _HEADLINE_REWORDINGS, rng)) for each in pair[:2]]
        if claims[1] == unmarked(claims[1]) or unmarked(claims[1]).rstrip(".") in article.doc.text:
            continue
        return [claim.lower() for claim in claims] if rng.random() < LOWER_CASE_RATE else claims
    return []


def _summary(
    text: str,
    article: Article,
    main: list[tuple[Span, Draft]],
    foreign: list[Draft],
    hallucinated: bool,
    rng: Random,
) -> tuple[str, str]:
    """Returns a marked summary and its context, from which a phrase or a sentence may have been withheld."""
    withheld = _withheld(article, main, rng) if rng.random() < 0.6 else []
    told = hallucinated and bool(withheld) and rng.random() < 0.7
    # Faithful summaries lose text from their contexts too, so that a gap is no sign of the label.
    usable = [each for each in main if not withheld or each[0].root.sent != withheld[0].sent]
    chosen = rng.sample(usable, min(len(usable), rng.randint(2, 6)) - told)
    errors = rng.choice((1, 1, 2)) - told if hallucinated else 0
    parts: list[tuple[float, Draft]] = []
    for sentence, draft in chosen:
        target = rng.randint(14, 36)
        pair = (
            corrupt(draft, article, rng, target, _SUMMARY_ERRORS) if errors and rng.random() < 0.7 else None
        )
        if pair and not _repeats(pair[1]):
            parts.append((sentence.start, pair[1]))
            errors -= 1
        else:
            parts.append((sentence.start, shorten(draft, rng, target)))
    if told:
        draft = next(draft for sentence, draft in main if sentence.root.sent == withheld[0].sent)
        parts.append((withheld[0].i, tuple(replace(each, changed=each.token in withheld) for each in draft)))
    if errors and foreign:
        added = _transplant(shorten(rng.choice(foreign), rng, rng.randint(10, 24)), main, rng)
        # In place of a faithful sentence, or the longer summaries would be the hallucinated ones.
        spare = [part for part in parts if not any(word.changed for word in part[1])][1:2]
        parts = [*(part for part in parts if part not in spare), (rng.uniform(1, len(article.doc)), added)]
    parts.sort(key=lambda part: part[0])
    drafts = [_reword(draft, article, _REWORDINGS, rng) for _, draft in parts]
    sentences = [_sentence(_linked(draft, rng) if at else draft) for at, draft in enumerate(drafts)]
    summary = "\n".join(f"- {each}" for each in sentences) if rng.random() < 0.1 else " ".join(sentences)
    heading = rng.choice(_HEADINGS[:1] if summary[0] == "-" else _HEADINGS) if rng.random() < 0.25 else ""
    return heading + summary, _without(text, withheld)


def _withheld(article: Article, main: list[tuple[Span, Draft]], rng: Random) -> list[Token]:
    """Returns a later sentence or an optional phrase, most of whose content the rest of the article lacks."""
    if rng.random() < 0.5:
        options = [list(sentence) for sentence, _ in main[1:]]
    else:
        heads = [word.token for _, draft in main for word in draft if word.token is not None]
        options = [subtree(head) for head in heads if head.dep_ != "conj" and is_optional(head)]
    rng.shuffle(options)
    for tokens in filter(None, options):
        own = _stems(tokens)
        rest = _stems(article.doc[: tokens[0].i]) | _stems(article.doc[tokens[-1].i + 1 :])
        if len(own - rest) >= max(2, 0.6 * len(own)):
            return tokens
    return []


def _without(text: str, tokens: list[Token]) -> str:
    if not tokens:
        return text
    before, after = text[: tokens[0].idx].rstrip(), text[tokens[-1].idx + len(tokens[-1]) :].lstrip()
    if after[:1] in SEPARATORS and before.endswith(","):
        before, after = before[:-1], after.removeprefix(",").lstrip()
    if not before or before.endswith((".", '."')):
        after = after.lstrip(", ")
        after = after[:1].upper() + after[1:]
    return (before + ("" if after[:1] in SEPARATORS else " ") + after).strip()


def _transplant(draft: Draft, main: list[tuple[Span, Draft]], rng: Random) -> Draft:
    """Returns another article's statement, said of one of this article's subjects if their numbers agree."""
    place = [at for at, word in enumerate(draft) if word.subject]
    subjects = [tuple(word for word in each if word.subject) for _, each in main]
    subjects = [each for each in subjects if 0 < len(each) <= 6 and _plural(each) == _plural(draft)]
    if place and subjects:
        draft = substitute(draft, range(place[0], place[-1] + 1), rng.choice(subjects))
    return tuple(replace(word, changed=True) for word in draft)


def _plural(draft: Draft) -> bool:
    tokens = [word.token for word in draft if word.subject and word.token is not None]
    return any(is_plural(token) for token in tokens if token.dep_.startswith("nsubj"))


def _reword(draft: Draft, article: Article, rewordings: Sequence[Operation], rng: Random) -> Draft:
    for rewording in rng.sample(rewordings, 3):
        draft = rng.choice([*rewording(draft, article)] or [draft])
    return draft


def _linked(draft: Draft, rng: Random) -> Draft:
    link = rng.choice(_LINKS) if draft[0].subject and rng.random() < 0.2 else ""
    return (*map(DraftWord, link.split()), *draft)


def _sentence(draft: Draft) -> str:
    """Returns the marked text, without quotation marks, which edits leave around the wrong words."""
    text, changed = render(tuple(word for word in draft if word.text not in ('"', "\u201c", "\u201d")))
    if changed is None:
        return text
    return text[: changed[0]] + mark(text[changed[0] : changed[1]]) + text[changed[1] :]


def _repeats(draft: Draft) -> bool:
    """Returns whether the changed words stand elsewhere too, as in "the plan replaces the plan"."""
    changed, others = (
        _stems(word.token for word in draft if word.token is not None and word.changed == side)
        for side in (True, False)
    )
    doubled = any(left.text.lower() == right.text.lower() for left, right in pairwise(draft))
    return doubled or (bool(changed) and changed <= others)


def _stems(tokens: Iterable[Token]) -> set[str]:
    content = (each for each in tokens if each.like_num or (each.text[0].isalnum() and not each.is_stop))
    return {each.lower_ if each.like_num else each.lemma_.lower()[:STEM] for each in content}


def mark(text: str) -> str:
    return f"{OPEN}{unmarked(text)}{CLOSE}"


def unmarked(text: str) -> str:
    return text.replace(OPEN, "").replace(CLOSE, "")


def answer_row(marked: str, context: str, question: str | None, group: str, task: str) -> AnswerRow:
    """Returns the row of a marked answer, which is hallucinated if it has a mark."""
    spans = []
    for found in re.finditer(f"{OPEN}(.*?){CLOSE}", marked, re.DOTALL):
        start = len(unmarked(marked[: found.start()]))
        spans.append([start, start + len(found[1])])
    return {
        "claim": unmarked(marked),
        "context": context,
        "question": question,
        "label": "hallucinated" if spans else "supported",
        "spans": spans,
        "group": group,
        "task": task,
    }
