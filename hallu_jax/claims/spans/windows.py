"""Builds the wide reader's input, `[CLS] context [SEP] question answer [SEP]`, to train and to check."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, UInt8
from tokenizers import Tokenizer

from hallu_jax.claims.evidence import EvidenceSelector, Search
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.sentences import split_statements
from hallu_jax.claims.text.tokens import OVERLAP_KINDS, PUNCTUATION, Indices, Tokenized
from hallu_jax.inference.tokens import TextTokenizer, Tokens
from hallu_jax.results import Span

ANSWER_SHARE, QUESTION_SHARE = 3 / 8, 1 / 8  # The most of a window, unless the context leaves more.
NEIGHBOUR_SHARE = 0.3  # Of a passage's score, which those beside it get: they often name its subject.
# A short answer and its passages share the larger of these numbers of tokens, not the whole window. That
# more than halves the time for one claim on an article, and the mean AUC on development sets did not fall.
ROOM_PER_SENTENCE, ROOM_PER_TOKEN = 384, 4
INFLECTION_WEIGHT = 1e-4  # "Dogs" for "dog" only breaks a tie, which would else go to the first passage.
_QUESTION, _ANSWER = OVERLAP_KINDS, 2 * OVERLAP_KINDS  # Added to their tokens' marks.


@dataclass(frozen=True)
class Window:
    """Holds one input sequence, whose `positions` have the answer's tokens `answer_tokens`."""

    inputs: Tokens
    positions: Indices
    answer_tokens: Indices


@dataclass(frozen=True)
class SearchedCase:
    """Holds a case's sentences, and how well each passage of the context matches each, and the question."""

    case: Case
    statements: list[Span]
    searches: list[Search]
    for_question: Search | None


@dataclass(frozen=True)
class EncodedAnswer:
    """Holds an answer's tokens, and windows that cover them all."""

    searched: SearchedCase
    answer: Tokenized
    windows: list[Window]

    def tokens_of_statements(self) -> list[Indices]:
        """Returns each sentence's tokens. Any between two, such as a lone emoji, go to the first."""
        statements = self.searched.statements
        own = [self.answer.within(statement) for statement in statements]
        starts = np.searchsorted(self.answer.places, [statement.start for statement in statements[1:]])
        return list(map(np.union1d, own, np.split(np.arange(len(self.answer.ids)), starts)))


@dataclass(frozen=True)
class _Texts:
    context: Tokenized
    question: Tokenized
    answer: Tokenized
    answer_features: UInt8[np.ndarray, "T F"]


def search_contexts(
    cases: Sequence[Case], selector: EvidenceSelector, batch_size: int | None = None
) -> Iterator[SearchedCase]:
    statements = [split_statements(case.claim) for case in cases]
    # A short answer shares few words with the passage that decides it, so the question is sought too.
    queries = [
        [*(statement.text for statement in group), *filter(None, [case.question])]
        for case, group in zip(cases, statements, strict=True)
    ]
    contexts = [case.context for case, group in zip(cases, queries, strict=True) for _ in group]
    texts = [*itertools.chain(*queries)]
    found = (
        replace(search, overlap=search.overlap + INFLECTION_WEIGHT * search.index.count_inflections(text))
        for text, search in zip(texts, selector.search(texts, contexts, batch_size), strict=True)
    )
    for case, group in zip(cases, statements, strict=True):
        searches = [next(found) for _ in group]
        yield SearchedCase(case, group, searches, next(found) if case.question else None)


class AnswerEncoder:
    """Turns prepared cases into windows of at most `max_length` tokens."""

    def __init__(self, tokenizer: Tokenizer | None, max_length: int, selector: EvidenceSelector) -> None:
        self._tokenizer, self._selector = TextTokenizer(tokenizer), selector
        self._tokenized = functools.lru_cache(maxsize=8)(lambda text: Tokenized.of(text, self._tokenizer))
        (pair,) = self._tokenizer.encode([("a", "a")])
        first, second = (np.flatnonzero([each == side for each in pair.sequence_ids]) for side in (0, 1))
        ids = np.array(pair.ids, np.int32)
        self._specials = ids[: first[0]], ids[first[-1] + 1 : second[0]], ids[second[-1] + 1 :]
        self._room = max_length - sum(map(len, self._specials))

    def encode(self, cases: Sequence[Case], batch_size: int | None = None) -> Iterator[EncodedAnswer]:
        return map(self._encode, search_contexts(cases, self._selector, batch_size))

    def _encode(self, searched: SearchedCase) -> EncodedAnswer:
        case, searches = searched.case, searched.searches
        answer = Tokenized.of(case.claim, self._tokenizer)
        context, question = self._tokenized(case.context), self._tokenized(case.question)
        texts = _Texts(context, question, answer, answer.word_features())
        # An over-long question keeps its end, where a prompt asks what it wants.
        asked = np.arange(len(question.ids))[-max(int(self._room * QUESTION_SHARE), 1) :]
        enough = max(ROOM_PER_SENTENCE * len(searches), ROOM_PER_TOKEN * len(answer.ids))
        room, method = min(self._room - len(asked), enough), self._selector.method
        own = [answer.within(statement) for statement in searched.statements]

        passages = searches[0].passages
        best = [context.within(passages[search.best(method)]) for search in searches]
        limit = max(int(room * ANSWER_SHARE), room - len(context.ids), 1)

        windows = []
        for part in _parts(len(answer.ids), own, best, limit, room):
            read = np.arange(len(context.ids))
            if len(read) + len(part) > room:
                inside = [s for s, tokens in zip(searches, own, strict=True) if np.isin(tokens, part).any()]
                wanted = [*(inside or searches), *filter(None, [searched.for_question])]
                scores = np.array([search.scores(method) for search in wanted])
                read = _fill(context, passages, scores, room - len(part))
            windows.append(self._window(texts, read, asked, part))
        return EncodedAnswer(searched, answer, windows)

    def _window(self, texts: _Texts, read: Indices, asked: Indices, part: Indices) -> Window:
        """Returns the window that holds these tokens of the context, the question and the answer."""
        context, question, answer = texts.context, texts.question, texts.answer
        known = context.known(read)
        unread = set(context.keys) if len(read) < len(context.ids) else set()

        def joined(specials: Sequence[np.ndarray], *segments: np.ndarray) -> np.ndarray:
            return np.concatenate([specials[0], segments[0], specials[1], *segments[1:], specials[2]])

        blank = [np.zeros(len(ids), np.uint8) for ids in self._specials]
        ids = joined(self._specials, context.ids[read], question.ids[asked], answer.ids[part])
        positions = np.arange(len(part)) + len(ids) - len(blank[2]) - len(part)
        features = np.zeros((len(ids), texts.answer_features.shape[1]), np.uint8)
        features[positions] = texts.answer_features[part]
        after_gap = np.diff(read, prepend=-2) > 1
        inputs = {
            "input_ids": ids,
            "token_type_ids": (np.arange(len(ids)) >= positions[0] - len(asked)).astype(np.int32),
            "marks": joined(
                [each + PUNCTUATION for each in blank],
                context.overlap(read, answer.known(part)),
                question.overlap(asked, known, unread) + _QUESTION,
                answer.overlap(part, known, unread) + _ANSWER,
            ),
            "line_starts": joined(
                blank,
                context.line_starts[read] | after_gap,
                question.line_starts[asked],
                answer.line_starts[part],
            ),
            "word_features": features,
        }
        return Window(inputs, positions, part)


def _parts(
    count: int, statements: Sequence[Indices], best: Sequence[Indices], limit: int, room: int
) -> Iterator[Indices]:
    """Yields runs of at most `limit` of an answer's tokens, which end with a sentence wherever one fits.

    A run of several sentences leaves room for the tokens of their `best` passages.
    """
    starts = {int(tokens[0]): index for index, tokens in enumerate(statements) if len(tokens)} or {0: 0}
    ends = dict(zip([*list(starts)[1:], count], starts.values(), strict=True))
    start = 0
    while start < count:
        fitting, needed = list[int](), set[int]()
        for end in (end for end in ends if start < end <= start + limit):
            needed.update(best[ends[end]].tolist())
            if not fitting or end - start + len(needed) <= room:
                fitting.append(end)
        end = max(fitting, default=start + limit)
        yield np.arange(start, end)
        start = end


def _fill(
    context: Tokenized, passages: Sequence[Span], scores: Float[np.ndarray, "statements passages"], room: int
) -> Indices:
    """Picks context tokens: each sentence's best passage, then each second best, until the window is full."""
    beside = np.pad(scores, ((0, 0), (1, 1)))
    spread = scores + NEIGHBOUR_SHARE * np.maximum(beside[:, :-2], beside[:, 2:])
    spread[np.arange(len(scores)), scores.argmax(axis=1)] = np.inf
    ranked = np.argsort(-spread, axis=1, kind="stable")[:, :room]
    chosen: dict[int, None] = {}
    for passage in dict.fromkeys(ranked.T.ravel().tolist()):
        chosen |= dict.fromkeys(context.within(passages[passage]).tolist())
        if len(chosen) >= room:
            break
    return np.array(sorted(list(chosen)[:room]), np.int64)
