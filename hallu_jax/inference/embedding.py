"""Embeds sentences with a text encoder."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from hallu_jax.inference.batching import run_bucketed
from hallu_jax.inference.model import Model
from hallu_jax.inference.tokens import TextTokenizer, Tokens, token_arrays
from hallu_jax.io.model_folder import Component


class SentenceEncoder:
    """Gives each text a vector, from a text encoder's pooled embedding."""

    def __init__(self, component: Component) -> None:
        self._encoder = component.config.encoder
        self._max_length = min(component.config.sentence_length or 512, self._encoder.max_length)
        self._tokenizer = TextTokenizer(component.tokenizer)
        self._run = Model(component).compiled(lambda outputs: outputs.embedding)

    def embed(self, texts: Sequence[str], batch_size: int | None = None) -> Float[np.ndarray, "texts E"]:
        """Returns a unit vector for each text.

        A text past the encoder's limit gets the mean of its windows, so none is cut.
        """
        if not texts:
            return np.zeros((0, 0), np.float32)
        distinct = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        owners, windows = [], []
        for (text, index), encoding in zip(
            distinct.items(), self._tokenizer.encode(list(distinct)), strict=True
        ):
            fits = len(encoding) <= self._max_length
            for window in [encoding] if fits else self._tokenizer.windows(text, self._max_length):
                owners.append(index)
                windows.append(token_arrays(window))
        vectors = self._vectors(windows, batch_size)
        weights = np.array([len(window["input_ids"]) for window in windows], np.float32)
        sums = np.zeros((len(distinct), len(vectors[0])), np.float32)
        np.add.at(sums, owners, np.stack(vectors) * weights[:, None])
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        return sums[[distinct[text] for text in texts]]

    def _vectors(self, windows: Sequence[Tokens], batch_size: int | None) -> list[np.ndarray]:
        return run_bucketed(
            self._run,
            windows,
            pad_id=self._encoder.pad_id,
            max_length=self._max_length,
            batch_size=batch_size,
            packed=self._encoder.family != "t5",
        )
