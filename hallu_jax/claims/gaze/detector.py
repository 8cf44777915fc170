"""The gaze paper's detector classifies pairs of evidence and claim, in the authors' order."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Int
from scipy.special import expit
from tokenizers import Encoding, Tokenizer

from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding
from hallu_jax.claims.evidence import EvidenceSelector, EvidenceSettings, evidence_parts
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.sentences import split_statements, whole
from hallu_jax.claims.text.tokens import mean_by_word, word_of_piece
from hallu_jax.convert.conversion import Options
from hallu_jax.errors import RowError, or_error
from hallu_jax.inference.batching import run_bucketed
from hallu_jax.inference.model import Model
from hallu_jax.inference.tokens import TextTokenizer, Tokens
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.results import Span, Word

KIND, CLASSIFIER = "claim_classifier", "classifier"
_WORD = re.compile(r"[^\W_]+(?:(?:['\u2019-]|(?<=\d)[.,:](?=\d))[^\W_]+)*")

# A window's logit, and its tokens' saliency if the model has any.
_Output = tuple[np.ndarray, np.ndarray | None]
AUTHORS_THRESHOLD = 0.95


@dataclass(frozen=True)
class ClassifierSettings:
    """Says how a row becomes pairs of evidence and claim."""

    evidence: EvidenceSettings | None  # None reads the whole context.
    split_claims: bool  # Whether each sentence of a claim has its own evidence and score.
    aggregation: str = "max"


@dataclass(frozen=True)
class EvidencePair:
    """Holds a part of a claim and its evidence. Offsets index the whole claim and the context."""

    statement: Span
    evidence: Span


class PairFinder:
    """Splits claims and selects their evidence. It takes what `classifier_parts` returns."""

    def __init__(self, settings: ClassifierSettings, components: Mapping[str, Component]) -> None:
        self._split = split_statements if settings.split_claims else lambda claim: [whole(claim)]
        self._selector = EvidenceSelector(settings.evidence, components) if settings.evidence else None

    def find(self, cases: Sequence[Case]) -> list[list[EvidencePair]]:
        """Returns, for each case, pairs that cover its claim."""
        statements = [self._split(case.claim) for case in cases]
        claims = [statement.text for group in statements for statement in group]
        contexts = [case.context for case, group in zip(cases, statements, strict=True) for _ in group]
        evidence = iter(self._selector.select(claims, contexts) if self._selector else map(whole, contexts))
        return [[EvidencePair(statement, next(evidence)) for statement in group] for group in statements]


@dataclass(frozen=True)
class Window:
    """Holds one input sequence. Offsets index the first text or, where `in_second`, the second."""

    input_ids: Int[np.ndarray, "T"]
    offsets: Int[np.ndarray, "T 2"]
    in_first: Bool[np.ndarray, "T"]
    in_second: Bool[np.ndarray, "T"]

    @property
    def tokens(self) -> Tokens:
        # BERT's own token types. Other tokenizers give none, but overlap marks need the segments.
        segments = np.logical_or.accumulate(self.in_second)
        return {"input_ids": self.input_ids, "token_type_ids": segments.astype(np.int32)}


class WindowEncoder:
    """Covers a text with sequences of at most `max_length` tokens, and drops none of it."""

    def __init__(self, tokenizer: Tokenizer | None, max_length: int) -> None:
        self._tokenizer = TextTokenizer(tokenizer)
        self._max_length = max_length

    def text(self, text: str) -> list[Window]:
        return [_window(encoding) for encoding in self._tokenizer.windows(text, self._max_length)]

    def pair(self, evidence: str, claim: str) -> list[Window]:
        """Returns overlapping windows of the evidence, each followed by the whole claim."""
        # In less, a window could not hold the fact that it is asked about.
        least_room = self._max_length // 4
        (encoding,) = self._tokenizer.encode([(evidence, claim)])
        if len(encoding) <= self._max_length:
            return [_window(encoding)]
        if len(encoding) - encoding.sequence_ids.count(0) > self._max_length - least_room:
            raise RowError(
                f"the claim's {encoding.sequence_ids.count(1)} tokens leave too little room for evidence "
                f"in the {self._max_length} that the model reads"
            )
        encodings = self._tokenizer.windows(evidence, self._max_length, second=claim, overlap=least_room)
        return [_window(encoding) for encoding in encodings]


def _window(encoding: Encoding) -> Window:
    sequences = np.array([-1 if sequence is None else sequence for sequence in encoding.sequence_ids])
    offsets = np.array(encoding.offsets, np.int64).reshape(-1, 2)
    return Window(np.array(encoding.ids, np.int32), offsets, sequences == 0, sequences == 1)


class ClassifierDetector(ClaimDetector):
    """Classifies pairs of evidence and claim. Of long evidence, the most supportive window counts."""

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        model = Model(folder.component(CLASSIFIER))
        self._config = model.config
        self._run = model.compiled(lambda output: (output.logit, output.saliency))
        self._finder = PairFinder(folder.settings_as(ClassifierSettings), folder.components)
        self._encoder = WindowEncoder(model.tokenizer, model.config.max_length)

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        encoded = [or_error(self._encode, pairs) for pairs in self._finder.find(cases)]
        readable = [parts for parts in encoded if not isinstance(parts, RowError)]
        tokens = [window.tokens for parts in readable for _, windows in parts for window in windows]
        pad_id, max_length = self._config.encoder.pad_id, self._config.max_length
        outputs = iter(
            run_bucketed(self._run, tokens, pad_id=pad_id, max_length=max_length, batch_size=batch_size)
        )
        return [
            parts
            if isinstance(parts, RowError)
            else [_finding(pair, windows, [next(outputs) for _ in windows]) for pair, windows in parts]
            for parts in encoded
        ]

    def _encode(self, pairs: Sequence[EvidencePair]) -> list[tuple[EvidencePair, list[Window]]]:
        return [(pair, self._encoder.pair(pair.evidence.text, pair.statement.text)) for pair in pairs]


def _finding(pair: EvidencePair, windows: Sequence[Window], outputs: Sequence[_Output]) -> Finding:
    best = int(np.argmin([logit for logit, _ in outputs]))
    window, (logit, saliency) = windows[best], outputs[best]
    evidence = pair.evidence if len(windows) == 1 else _part_read(pair.evidence, window)
    words = () if saliency is None else _words(pair.statement, window, saliency)
    return Finding(pair.statement, float(expit(float(logit))), (evidence,), words)


def _part_read(evidence: Span, window: Window) -> Span:
    offsets = window.offsets[window.in_first]
    start, end = int(offsets.min()), int(offsets.max())
    return Span(evidence.start + start, evidence.start + end, evidence.text[start:end])


def _words(statement: Span, window: Window, saliency: np.ndarray) -> tuple[Word, ...]:
    matches = list(_WORD.finditer(statement.text))
    owners = word_of_piece(window.offsets, window.in_second, np.array([match.span() for match in matches]))
    values = mean_by_word(saliency[: len(owners)], owners, len(matches))
    return tuple(
        Word(statement.start + match.start(), statement.start + match.end(), match[0], saliency=float(value))
        for match, value in zip(matches, values, strict=True)
    )


def classifier_parts(evidence: str, *, split_claims: bool) -> tuple[ClassifierSettings, dict[str, Component]]:
    """Returns a classifier's settings, and the encoders that select its evidence. "document" selects none."""
    selector, encoders = (None, {}) if evidence == "document" else evidence_parts(evidence)
    return ClassifierSettings(selector, split_claims), encoders


def converted_classifier(folder: ModelFolder, options: Options) -> ModelFolder:
    threshold = options.threshold(AUTHORS_THRESHOLD, "the authors' own")
    settings, encoders = classifier_parts(options.get("evidence", "lexical", str), split_claims=False)
    return ModelFolder(
        folder.kind, {**folder.components, **encoders}, dataclasses.asdict(settings), threshold
    )
