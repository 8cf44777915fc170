"""Generates pairs of claims from articles: one faithful, one hallucinated, alike in every other way."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING

from hallu_jax.claims.synthesis import corruptions
from hallu_jax.claims.synthesis.article import Article, parseable
from hallu_jax.claims.synthesis.draft import Draft, is_long_enough, render, shorten, statements
from hallu_jax.claims.synthesis.rephrase import add_noise, rephrase
from hallu_jax.errors import HalluError
from hallu_jax.inference.spacy_model import load_english

if TYPE_CHECKING:
    from spacy.tokens import Span


Operation = Callable[[Draft, Article], Iterator[Draft]]
Operations = Mapping[str, tuple[Operation, float]]

# With how often each is tried first. Summarisers misjoin phrases far more often than they negate.
OPERATIONS: Operations = {
    "wrong_subject": (corruptions.wrong_subject, 4),
    "splice": (corruptions.splice, 2.5),
    "wrong_object": (corruptions.wrong_object, 2),
    "cut": (corruptions.cut, 4),
    "lost_head": (corruptions.lost_head, 2),
    "wrong_speaker": (corruptions.wrong_speaker, 0.7),
    "entity_swap": (corruptions.entity_swap, 2),
    "number_swap": (corruptions.number_swap, 2),
    "date_swap": (corruptions.date_swap, 1),
    "pronoun_swap": (corruptions.pronoun_swap, 0.7),
    "negation": (corruptions.negation, 0.7),
}
FAITHFUL = "faithful"
TARGET_WORDS = (8, 24)
REWORDINGS = (0, 0, 1, 1, 2)  # How many a claim gets, drawn evenly.
NOISE_RATE = 0.1
Paraphraser = Callable[[list[str]], Sequence[str]]


@dataclass(frozen=True)
class Claim:
    """Holds a generated claim, with the operation and the sentence that it came from."""

    text: str
    operation: str  # A key of `OPERATIONS`, or `FAITHFUL`.
    source: tuple[int, int]  # Offsets in the article of the sentence that it was made from.
    changed: tuple[int, int] | None  # Offsets in `text` of what makes it false.

    @property
    def hallucinated(self) -> bool:
        return self.operation != FAITHFUL


def make_claims(
    article: Article, *, pairs: int, seed: int, paraphrases: Sequence[Span] | None = None
) -> list[Claim]:
    """Returns up to `pairs` pairs of distinct claims, which depend only on the article and the seed.

    `paraphrases` has one parsed rewording for each of `article.sentences`; half the claims then start there.
    """
    rng = Random(f"{seed}:{article.doc.text}")
    sources = [
        (sentence, draft)
        for position, sentence in enumerate(article.sentences)
        for version in ([sentence, paraphrases[position]] if paraphrases else [sentence])
        for draft in statements(version)
    ]
    rng.shuffle(sources)
    claims: list[Claim] = []
    seen: set[str] = set()
    true_sentences = {_letters(sentence.text) for sentence in article.sentences}
    for sentence, draft in sources * 2:
        if len(claims) == 2 * pairs:
            break
        pair = _pair(sentence, draft, article, rng)
        keys = [_letters(claim.text) for claim in pair]
        if len(set(keys) - seen) == 2 and keys[1] not in true_sentences:
            claims += pair
            seen.update(keys)
    return claims


def corrupt(
    statement: Draft, article: Article, rng: Random, target: int, operations: Operations = OPERATIONS
) -> tuple[Draft, Draft, str] | None:
    """Returns a faithful and a false draft of about `target` words, with the operation, if one applies."""
    true = shorten(statement, rng, target)
    for name in sorted(operations, key=lambda name: rng.expovariate(operations[name][1])):
        operation = operations[name][0]
        options = [*operation(true, article)] or [*operation(statement, article)]
        if options := [draft for draft in options if is_long_enough(draft)]:
            false = shorten(rng.choice(options), rng, target)
            # If the operation took words away, the faithful claim follows, or length would tell.
            return shorten(true, rng, len(false) + 2), false, name
    return None


def _pair(sentence: Span, statement: Draft, article: Article, rng: Random) -> list[Claim]:
    drafts = corrupt(statement, article, rng, rng.randint(*TARGET_WORDS))
    if drafts is None:
        return []
    true, false, name = drafts
    return [_finish(true, FAITHFUL, sentence, article, rng), _finish(false, name, sentence, article, rng)]


def _finish(draft: Draft, operation: str, sentence: Span, article: Article, rng: Random) -> Claim:
    for _ in range(rng.choice(REWORDINGS)):
        draft = rephrase(draft, article, rng)
    if rng.random() < NOISE_RATE:
        draft = add_noise(draft, rng)
    text, changed = render(draft)
    return Claim(text, operation, (sentence.start_char, sentence.end_char), changed)


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.lower())


def generate(
    texts: Iterable[str], *, pairs: int, seed: int, opening: int, paraphrase: Paraphraser | None = None
) -> Iterator[list[Claim]]:
    """Yields the claims of each text, drawn from the sentences in its first `opening` characters."""
    for doc in load_english().pipe((parseable(opening_of(text, opening)) for text in texts), batch_size=32):
        article = Article(doc)
        paraphrases = _paraphrases(article, paraphrase) if paraphrase and article.sentences else None
        yield make_claims(article, pairs=pairs, seed=seed, paraphrases=paraphrases)


def load_paraphraser(name: str) -> Paraphraser:
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise HalluError(
            f"cannot import the back-translation '{name}' ({error}); give MODULE:FUNCTION, "
            "with the module installed or on PYTHONPATH"
        ) from error
    if not callable(function):
        raise HalluError(f"the back-translation '{name}' is not a function; give MODULE:FUNCTION")
    return function


def opening_of(text: str, characters: int) -> str:
    """Returns a text's opening, cut after a full stop so that no half sentence passes for a whole one."""
    return text if len(text) <= characters else text[: text.rfind(". ", 0, characters) + 1]


def _paraphrases(article: Article, paraphrase: Paraphraser) -> list[Span]:
    sentences = [sentence.text for sentence in article.sentences]
    texts = paraphrase(sentences)
    whole = isinstance(texts, list | tuple) and len(texts) == len(sentences)
    if not whole or not all(isinstance(text, str) for text in texts):
        raise HalluError("the back-translation must return a list with one string for each that it is given")
    return [doc[:] for doc in load_english().pipe(texts)]
