"""A natural-language inference model, run on pairs of texts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp
from tokenizers import Encoding

from hallu_jax.errors import HalluError
from hallu_jax.inference.batching import run_bucketed
from hallu_jax.inference.model import Model
from hallu_jax.inference.tokens import TextTokenizer, token_arrays
from hallu_jax.io.model_folder import Component

WINDOW_OVERLAP = 64
GROUP_CHARACTERS = 2_000_000  # Tokenised at once. A long context is repeated for every statement.
UNREADABLE = "a sentence of the claim has too many tokens for the model to read it beside any evidence"

Pair = tuple[str, str]


class Readings(NamedTuple):
    """Log-odds for each pair; NaN where the statement is too long to be read."""

    doubt: Float[np.ndarray, "pairs"]  # That the premise does not entail the statement.
    contradiction: Float[np.ndarray, "pairs"]  # The same as `doubt` for a model with no such class.


class NliModel:
    def __init__(self, component: Component, supported_label: str) -> None:
        labels = [label.lower() for label in getattr(component.config, "labels", ())]
        if len(labels) < 2 or supported_label.lower() not in labels:
            raise HalluError(
                f"an inference model needs the class '{supported_label}' and another; "
                f"this one has: {', '.join(labels) or 'none'}"
            )
        self._encoder = component.config.encoder
        self._unsupported = np.array(labels) != supported_label.lower()
        contradicted = np.array(labels) == "contradiction"
        self._contradicted = contradicted if contradicted.any() else self._unsupported
        self._tokenizer = TextTokenizer(component.tokenizer)
        self._run = Model(component).compiled(lambda outputs: outputs.logits)

    def read(self, pairs: Sequence[Pair], batch_size: int | None = None) -> Readings:
        """Of (premise, statement) pairs. A long premise is read in windows; the most supportive counts."""
        best: dict[Pair, tuple[float, float]] = {}
        for group in _groups(dict.fromkeys(pairs)):
            for pair, score in self._window_scores(group, batch_size):
                best[pair] = min(best.get(pair, score), score)
        return Readings(*np.array([best.get(pair, (np.nan, np.nan)) for pair in pairs]).reshape(-1, 2).T)

    def _window_scores(
        self, pairs: Sequence[Pair], batch_size: int | None
    ) -> Iterator[tuple[Pair, tuple[float, float]]]:
        windows = [
            (pair, token_arrays(window))
            for pair, whole in zip(pairs, self._tokenizer.encode(pairs), strict=True)
            for window in self._windows(pair, whole)
        ]
        outputs = run_bucketed(
            self._run,
            [tokens for _, tokens in windows],
            pad_id=self._encoder.pad_id,
            max_length=self._encoder.max_length,
            batch_size=batch_size,
        )
        logits = np.array(outputs, dtype=float).reshape(-1, len(self._unsupported))
        scores = zip(_log_odds(logits, self._unsupported), _log_odds(logits, self._contradicted), strict=True)
        return zip((pair for pair, _ in windows), scores, strict=True)

    def _windows(self, pair: Pair, whole: Encoding) -> list[Encoding]:
        limit = self._encoder.max_length
        if len(whole) <= limit:
            return [whole]
        if whole.sequence_ids.count(1) > limit * 3 // 4:  # Too little room would be left for a premise.
            return []
        return self._tokenizer.windows(pair[0], limit, second=pair[1], overlap=WINDOW_OVERLAP)


def _groups(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    group: list[Pair] = []
    characters = 0
    for pair in pairs:
        group.append(pair)
        characters += sum(map(len, pair))
        if characters >= GROUP_CHARACTERS:
            yield group
            group, characters = [], 0
    if group:
        yield group


def _log_odds(logits: Float[np.ndarray, "pairs C"], classes: np.ndarray) -> Float[np.ndarray, "pairs"]:
    return logsumexp(logits[:, classes], axis=1) - logsumexp(logits[:, ~classes], axis=1)
