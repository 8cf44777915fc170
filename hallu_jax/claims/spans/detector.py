"""The default detector skims a whole answer, then reads the doubtful sentences closely."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field
from scipy.special import expit, logsumexp

from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding, suspects
from hallu_jax.claims.evidence import EvidenceSelector, EvidenceSettings
from hallu_jax.claims.rows import Case
from hallu_jax.claims.spans.close_reader import CloseReader, with_stacked_layers
from hallu_jax.claims.spans.windows import AnswerEncoder, EncodedAnswer, Window
from hallu_jax.claims.text.tokens import Indices
from hallu_jax.errors import RowError
from hallu_jax.evaluation.logistic import Logistic
from hallu_jax.inference.batching import FixedShapes, usual_rows
from hallu_jax.inference.model import Model, scoring_devices
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.io.record import as_records
from hallu_jax.models.span_classifier import SHARPNESS

KIND, CLASSIFIER, CLOSE_READER = "claim_one_pass", "classifier", "close_reader"

Share = Annotated[float, Field(ge=0, le=1)]
CLOSE_READINGS = 2  # The most sentences of one answer that are read again.
CLOSE_LIMIT = 6.0  # The close reader's log-odds are clipped to this, so that their reach is known beforehand.
_CHARACTERS_PER_TOKEN, _BATCHES_PER_CHUNK = 4, 16
_ANY_ROW: dict[str, Any] = {"claim": "It is red.", "context": "It is blue."}

# For each token, the log-odds that it is hallucinated and that it asserts nothing.
Logits = Float[np.ndarray, "T 2"]
PerSentence = Float[np.ndarray, "sentences"]


@dataclass(frozen=True, kw_only=True)
class SpanSettings:
    """Says how windows are filled, and how the readers' logits become scores."""

    evidence: EvidenceSettings
    # It weighs `layer_inputs` into a sentence's log-odds. Unfitted, it passes `wide` on.
    layer: Logistic = field(default_factory=lambda: Logistic(0.0, {"wide": 1.0}))
    word_threshold: Share = 0.3  # A flagged sentence lists the words that reach it, and always its worst.
    aggregation: str = "max"


@dataclass
class Reading:
    """Holds what the two readers make of one answer."""

    encoded: EncodedAnswer
    logits: Logits
    tokens: list[Indices]  # Of each sentence.
    wide: PerSentence  # The smooth maximum of its tokens' logits.
    close: PerSentence  # NaN where it was not read again.


def layer_inputs(wide: PerSentence, close: PerSentence) -> dict[str, PerSentence]:
    """Returns what the fitted layer weighs, for each sentence of an answer.

    The wide reading stands in for a close one that was not made. The last two inputs depend on the answer's
    length: each sentence is another chance of a false alarm, and one of a long answer draws on more passages
    than the close reader sees.
    """
    close = np.where(np.isnan(close), wide, close).clip(-CLOSE_LIMIT, CLOSE_LIMIT)
    share = np.ones_like(wide) / len(wide)
    return {"wide": wide, "close": close, "per_sentence": share, "close_per_sentence": close * share}


def doubtful(wide: PerSentence, layer: Logistic | None) -> Bool[np.ndarray, "sentences"]:
    """Returns which of the worst sentences a close reading could move across a score of 0.5.

    Before a layer is fitted, that is all of them.
    """
    worst = np.isin(np.arange(len(wide)), np.argsort(-wide, kind="stable")[:CLOSE_READINGS])
    if layer is None:
        return worst
    outcomes = (np.full(len(wide), close) for close in (np.nan, -CLOSE_LIMIT, CLOSE_LIMIT))
    flags = np.array([layer.log_odds(layer_inputs(wide, close)) >= 0 for close in outcomes])
    return worst & flags.any(axis=0) & ~flags.all(axis=0)


class SpanDetector(ClaimDetector):
    """Scores a word by its worst token, and a sentence by a fitted layer over both readers."""

    reads_whole_answers = True

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        self._settings = folder.settings_as(SpanSettings)
        model = Model(with_stacked_layers(folder.component(CLASSIFIER)))
        run = model.compiled(lambda each: (each.logits, each.aside_logits))
        self.run = FixedShapes(run, pad_id=model.config.encoder.pad_id, max_length=model.config.max_length)
        self._selector = EvidenceSelector(self._settings.evidence, folder.components)
        self._encoder = AnswerEncoder(model.tokenizer, model.config.max_length, self._selector)
        self.close_reader = CloseReader(reader) if (reader := folder.components.get(CLOSE_READER)) else None
        batches = _BATCHES_PER_CHUNK * len(scoring_devices())
        self.chunk_characters = batches * usual_rows(1) * _CHARACTERS_PER_TOKEN

    def warm_up(self, rows: Iterable[Mapping[str, Any]] = ()) -> None:
        super().warm_up([each.fields for each in as_records(rows)] or [_ANY_ROW])
        with self._scoring:
            (answer,) = self._encoder.encode([Case(**_ANY_ROW)])
            self.run.warm_up(answer.windows[0].inputs)
            if self.close_reader:
                self.close_reader.run.warm_up(
                    dict.fromkeys(("input_ids", "token_type_ids"), np.zeros(1, np.int32))
                )

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        readings = self.skim(cases, batch_size)
        self.read_closely(readings, self._settings.layer, batch_size)
        return [self._findings(reading) for reading in readings]

    def skim(self, cases: Sequence[Case], batch_size: int | None) -> list[Reading]:
        """Runs the wide reader over every token of each answer."""
        answers = list(self._encoder.encode(cases, batch_size))
        windows = [window for answer in answers for window in answer.windows]
        outputs = self.run([window.inputs for window in windows], batch_size)
        logits = (_answer_logits(window, *output) for window, output in zip(windows, outputs, strict=True))
        return [_reading(answer, logits) for answer in answers]

    def read_closely(
        self, readings: Sequence[Reading], layer: Logistic | None, batch_size: int | None
    ) -> None:
        """Fills in `close` for the sentences that are `doubtful` under this layer."""
        if self.close_reader is None:
            return
        places, pairs = [], []
        for reading in readings:
            for index in np.flatnonzero(doubtful(reading.wide, layer)).tolist():
                if pair := self.close_reader.encoder.encode(reading.encoded.searched, index):
                    places.append((reading, index))
                    pairs.append(pair)
        for (reading, index), log_odds in zip(places, self.close_reader.read(pairs, batch_size), strict=True):
            reading.close[index] = log_odds
            if np.isnan(log_odds):  # It must not pass for a sentence that was not read.
                reading.wide[index] = np.nan

    def _findings(self, reading: Reading) -> Assessment:
        searched, answer, method = reading.encoded.searched, reading.encoded.answer, self._selector.method
        if not all(map(len, reading.tokens)):
            return RowError("the model's tokenizer cannot read a sentence of the claim")
        scores = self._settings.layer.probability(layer_inputs(reading.wide, reading.close))
        by_word = np.full(len(answer.words) + 1, -np.inf)  # The last is for tokens of no word.
        np.maximum.at(by_word, answer.word_of_token, reading.logits[:, 0])
        findings = []
        for statement, tokens, search, score in zip(
            searched.statements, reading.tokens, searched.searches, scores.tolist(), strict=True
        ):
            telling = search if search.scores(method).any() else searched.for_question or search
            words = {answer.words[word]: float(expit(by_word[word])) for word in answer.words_of(tokens)}
            findings.append(
                Finding(
                    statement,
                    score,
                    (search.passages[telling.best(method)],),
                    suspects=suspects(words, self._settings.word_threshold),
                    checkable=bool(reading.logits[answer.within(statement), 1].min(initial=np.inf) < 0),
                )
            )
        return findings


def _answer_logits(
    window: Window, logits: Float[np.ndarray, "T"], asides: Float[np.ndarray, "T"] | None
) -> Logits:
    """Returns both heads' logits of the answer's tokens. Without the second head, every token asserts."""
    return np.stack(np.broadcast_arrays(logits, -np.inf if asides is None else asides), 1)[window.positions]


def _reading(encoded: EncodedAnswer, outputs: Iterator[Logits]) -> Reading:
    logits, tokens = np.zeros((len(encoded.answer.ids), 2)), encoded.tokens_of_statements()
    for window in encoded.windows:
        logits[window.answer_tokens] = next(outputs)
    wide = np.array([logsumexp(SHARPNESS * logits[own, 0]) / SHARPNESS if len(own) else 0 for own in tokens])
    return Reading(encoded, logits, tokens, wide, np.full(len(wide), np.nan))
