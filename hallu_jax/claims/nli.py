"""A natural-language inference model, run on pairs of texts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp
from tokenizers import Encoding

from hallu_jax.inference.batching import run_bucketed
from hallu_jax.inference.model import Model
from hallu_jax.inference.tokens import TextTokenizer, token_arrays
from hallu_jax.io.model_folder import Component

WINDOW_OVERLAP = 64
UNREADABLE = "a sentence of the claim has too many tokens for the model to read it beside any evidence"


class Readings(NamedTuple):
    """Log-odds for each pair; NaN where the statement is too long to be read."""

    doubt: Float[np.ndarray, "pairs"]  # That the premise does not entail the statement.
    contradiction: Float[np.ndarray, "pairs"]  # The same as `doubt` for a model with no such class.


class NliModel:
    def __init__(self, component: Component, supported_label: str) -> None:
        self._encoder = component.config.encoder
        labels = np.array(component.config.labels)
        self._unsupported = labels != supported_label
        contradicted = np.char.lower(labels) == "contradiction"
        self._contradicted = contradicted if contradicted.any() else self._unsupported
        self._tokenizer = TextTokenizer(component.tokenizer)
        self._run = Model(component).compiled(lambda outputs: outputs.logits)

    def read(self, pairs: Sequence[tuple[str, str]], batch_size: int | None = None) -> Readings:
        """Of (premise, statement) pairs. A long premise is read in windows; the most supportive counts."""
        distinct = list(dict.fromkeys(pairs))
        windows = [
            (pair, token_arrays(window))
            for pair, whole in zip(distinct, self._tokenizer.encode(distinct), strict=True)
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
        best: dict[tuple[str, str], tuple[float, float]] = {}
        for (pair, _), score in zip(windows, scores, strict=True):
            best[pair] = min(best.get(pair, score), score)
        return Readings(*np.array([best.get(pair, (np.nan, np.nan)) for pair in pairs]).reshape(-1, 2).T)

    def _windows(self, pair: tuple[str, str], whole: Encoding) -> list[Encoding]:
        limit = self._encoder.max_length
        if len(whole) <= limit:
            return [whole]
        if whole.sequence_ids.count(1) > limit * 3 // 4:  # Too little room would be left for a premise.
            return []
        return self._tokenizer.windows(pair[0], limit, second=pair[1], overlap=WINDOW_OVERLAP)


def _log_odds(logits: Float[np.ndarray, "pairs C"], classes: np.ndarray) -> Float[np.ndarray, "pairs"]:
    return logsumexp(logits[:, classes], axis=1) - logsumexp(logits[:, ~classes], axis=1)
