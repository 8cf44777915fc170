"""The close reader is an inference model that reads one sentence beside the passages that cover it."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from hallu_jax.claims.evidence import Search
from hallu_jax.claims.nli.model import class_names, log_odds, unsupported_classes
from hallu_jax.claims.spans.windows import SearchedCase
from hallu_jax.claims.text.lexical import terms, words
from hallu_jax.claims.text.rewriting import Rewritten
from hallu_jax.claims.text.values import spelling_edits
from hallu_jax.inference.batching import FixedShapes
from hallu_jax.inference.model import Model
from hallu_jax.inference.tokens import TextTokenizer, Tokens, token_arrays
from hallu_jax.io.model_folder import Component
from hallu_jax.models.encoder import stacked
from hallu_jax.results import Span

MAX_LENGTH = 384  # Tokens.
PREMISE_CHARACTERS = 900  # About 150 words.
COMMON_LENGTHS = (208, 224, 240, 288)  # With a premise of that size, most pairs are near these.
COVERING_PASSAGES = 3
SHORT_ANSWER_WORDS = 12  # A first sentence of no more, such as "No, not yet.", is read after its question.
QUESTION_SHARE = 1 / 6  # Of the tokens. A longer question keeps its end, where a prompt asks what it wants.


class PairEncoder:
    """Builds `[CLS] passages [SEP] sentence [SEP]`, for training and checking alike."""

    def __init__(self, reader: Component) -> None:
        self._tokenizer = TextTokenizer(reader.tokenizer)
        self.max_length = min(MAX_LENGTH, reader.config.encoder.max_length)

    def encode(self, searched: SearchedCase, index: int) -> Tokens | None:
        """Returns None if the sentence takes over two thirds of the room, or its best passage cannot fit."""
        case, search = searched.case, searched.searches[index]
        sentence, overlap = " ".join(searched.statements[index].text.split()), search.overlap
        if searched.for_question and index == 0 and len(words(sentence)) <= SHORT_ANSWER_WORDS:
            sentence = f"{self._end_of(case.question)} {sentence}"
            overlap = overlap + searched.for_question.overlap
        if len(self._tokenizer.encode([sentence])[0]) > self.max_length * 2 // 3:
            return None
        passages = _premise_passages(sentence, search, overlap)
        # Figures take many tokens, so the least wanted passages may have to go.
        for count in range(len(passages), 0, -1):
            premise = _joined(passages[:count], case.context)
            respelt = Rewritten(premise, spelling_edits(premise, sentence)).text
            (pair,) = self._tokenizer.encode([(respelt, sentence)])
            if len(pair) <= self.max_length:
                return token_arrays(pair)
        return None

    def _end_of(self, question: str) -> str:
        (encoding,), limit = self._tokenizer.encode([question]), int(self.max_length * QUESTION_SHARE)
        return question[encoding.offsets[-limit][0] :] if len(encoding) > limit else question


class CloseReader:
    """Gives the log-odds that a sentence's passages do not entail it."""

    def __init__(self, reader: Component) -> None:
        self.encoder, self._unsupported = PairEncoder(reader), not_entailed(reader)
        run = Model(with_stacked_layers(reader)).compiled(lambda output: output.logits)
        pad_id, max_length = reader.config.encoder.pad_id, self.encoder.max_length
        self.run = FixedShapes(run, pad_id=pad_id, max_length=max_length, common_lengths=COMMON_LENGTHS)

    def read(self, pairs: Sequence[Tokens], batch_size: int | None) -> Float[np.ndarray, "pairs"]:
        return log_odds(np.array(self.run(pairs, batch_size)), self._unsupported) if pairs else np.zeros(0)


def not_entailed(reader: Component) -> Bool[np.ndarray, "C"]:
    """Returns which of the reader's classes mean that a sentence is not supported."""
    return unsupported_classes(class_names(reader.config), "entailment")


def with_stacked_layers(reader: Component) -> Component:
    """Returns the same network, in the form that compiles soonest."""
    if reader.own_class:  # It may read any layer's states or parameters.
        return reader
    encoder = stacked(reader.params["encoder"], reader.config.encoder)
    return dataclasses.replace(reader, params={**reader.params, "encoder": encoder})


def _premise_passages(sentence: str, search: Search, overlap: Float[np.ndarray, "passages"]) -> list[Span]:
    """Returns the passages that cover the sentence, then their neighbours, then the next best."""
    passages, covering = search.passages, [int(overlap.argmax())]
    uncovered = terms(sentence) - terms(passages[covering[0]].text)
    while len(covering) < COVERING_PASSAGES and (added := search.index.count(uncovered)).any():
        covering.append(int((added + overlap / 2).argmax()))
        uncovered -= terms(passages[covering[-1]].text)
    # A neighbour often names the subject, or holds the exception or the denial.
    beside = [covering[0] - 1, covering[0] + 1, *(place - 1 for place in covering[1:])]
    ranked = np.argsort(-overlap, kind="stable")[:PREMISE_CHARACTERS].tolist()
    chosen, room = list[int](), PREMISE_CHARACTERS
    for place in dict.fromkeys([*covering, *beside, *ranked]):
        if 0 <= place < len(passages) and (not chosen or len(passages[place].text) <= room):
            chosen.append(place)
            room -= len(passages[place].text)
    return [passages[place] for place in chosen]


def _joined(passages: Sequence[Span], context: str) -> str:
    """Returns the passages as one text, in the context's order."""
    parts, end = [], 0
    for passage in sorted(passages, key=lambda each: each.start):
        parts += context[max(passage.start, end) : passage.end].split()  # A long sentence's windows overlap.
        end = passage.end
    return " ".join(parts)
