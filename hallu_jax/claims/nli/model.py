"""Runs a natural-language inference (NLI) model on pairs of a premise and a statement."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.special import logsumexp
from tokenizers import Encoding

from hallu_jax.claims.text.lexical import restore_case
from hallu_jax.errors import HalluError
from hallu_jax.inference.batching import run_bucketed
from hallu_jax.inference.model import Model
from hallu_jax.inference.tokens import TextTokenizer, Tokens, token_arrays
from hallu_jax.io.model_folder import Component
from hallu_jax.models.attention import split_heads
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.layers import ACTIVATIONS
from hallu_jax.models.text import TextConfig, TextOutput, unit_length
from hallu_jax.results import Span

WINDOW_OVERLAP = 64
GROUP_CHARACTERS = 2_000_000  # Tokenised at once. A long context is repeated for every statement.
UNREADABLE = "a sentence of the claim has too many tokens for the model to read it beside any evidence"

NliInput = tuple[str, str]  # A premise and a statement.
TOKEN_FEATURES = ("attention", "mismatch", "contradiction")
PREMISE, STATEMENT = 1, 2  # In a batch's `sides`; special tokens and padding are 0.
ATTENDING_LAYERS = 2


class NliScores(NamedTuple):
    """Holds log-odds for each pair; NaN where the statement is too long to be read."""

    not_entailed: Float[np.ndarray, "pairs"]
    contradiction: Float[np.ndarray, "pairs"]  # The same as `not_entailed` for a model with no such class.


class TokenFeatures(NamedTuple):
    """Holds the `TOKEN_FEATURES` of one statement's tokens, with their offsets."""

    offsets: Int[np.ndarray, "tokens 2"]
    values: Float[np.ndarray, "tokens features"]


# One input of the model: the pair that it is a part of, its tokens and, for token features, their offsets.
NliWindow = tuple[NliInput, Tokens, Sequence[tuple[int, int]]]


class NliModel:
    """Runs a sequence classifier with a class that means that the premise entails the statement."""

    def __init__(self, component: Component, supported_label: str, max_length: int | None = None) -> None:
        labels = class_names(component.config)
        self._unsupported = unsupported_classes(labels, supported_label)
        self._encoder = component.config.encoder
        self._max_length = max_length or self._encoder.max_length
        contradicted = np.array([label.lower() == "contradiction" for label in labels])
        self._contradicted = contradicted if contradicted.any() else self._unsupported
        self._tokenizer = TextTokenizer(component.tokenizer)
        self._model = Model(component)
        self._run = self._model.jit_on_devices(self._outputs, static_argnames="per_token")

    def read(
        self, pairs: Sequence[NliInput], batch_size: int | None = None, *, per_token: bool = False
    ) -> tuple[NliScores, list[TokenFeatures | None]]:
        """Returns each pair's scores and token features, from its premise's most supportive window."""
        best: dict[NliInput, tuple[float, float]] = {}  # As in `NliScores`.
        features: dict[NliInput, TokenFeatures] = {}
        for group in _groups(list(dict.fromkeys(pairs))):
            if not (windows := list(self._windows(group))):
                continue
            outputs = self._logits_and_features([tokens for _, tokens, _ in windows], batch_size, per_token)
            logits = np.array([each for each, _ in outputs])
            odds = zip(log_odds(logits, self._unsupported), log_odds(logits, self._contradicted), strict=True)
            for (pair, tokens, offsets), (_, values), scores in zip(windows, outputs, odds, strict=True):
                if pair not in best or scores < best[pair]:
                    best[pair] = scores
                    if per_token:
                        kept = np.flatnonzero(tokens["sides"] == STATEMENT)
                        features[pair] = TokenFeatures(np.array(offsets)[kept], values[kept].astype(float))
        table = np.array([best.get(pair, (np.nan, np.nan)) for pair in pairs]).reshape(-1, 2)
        return NliScores(*table.T), [features.get(pair) for pair in pairs]

    def not_entailed(
        self, statements: Sequence[Sequence[NliInput]], batch_size: int | None
    ) -> list[Float[np.ndarray, "premises"]]:
        """Returns the log-odds for each statement, which is given as a pair with each of its premises."""
        scores, _ = self.read([pair for pairs in statements for pair in pairs], batch_size)
        return np.split(scores.not_entailed, np.cumsum([len(pairs) for pairs in statements[:-1]], dtype=int))

    def _logits_and_features(
        self, inputs: Sequence[Tokens], batch_size: int | None, per_token: bool
    ) -> list[Any]:
        return run_bucketed(
            partial(self._run, per_token=per_token),
            inputs,
            pad_id=self._encoder.pad_id,
            max_length=self._max_length,
            batch_size=batch_size,
            packed=self._encoder.family != "t5",
        )

    def _outputs(
        self, params: Params, batch: Batch, *, per_token: bool
    ) -> tuple[Float[Array, "B C"], Float[Array, "B T features"] | None]:
        outputs = self._model.module.run(params, batch)
        if not per_token:
            return outputs.logits, None
        return outputs.logits, token_features(self._model.config, params, batch, outputs, self._contradicted)

    def _windows(self, pairs: Sequence[NliInput]) -> Iterator[NliWindow]:
        limit = self._max_length
        for pair, whole in zip(pairs, self._tokenizer.encode(pairs), strict=True):
            windows = [whole]
            if len(whole) > limit:
                if whole.sequence_ids.count(1) > limit * 3 // 4:  # That leaves too little for a premise.
                    continue
                windows = self._tokenizer.windows(pair[0], limit, second=pair[1], overlap=WINDOW_OVERLAP)
            yield from ((pair, token_arrays(w) | {"sides": _sides(w)}, w.offsets) for w in windows)


def _sides(window: Encoding) -> Int[np.ndarray, "T"]:
    side = {None: 0, 0: PREMISE, 1: STATEMENT}
    return np.array([side[sequence] for sequence in window.sequence_ids], np.int32)


def _groups(pairs: Sequence[NliInput]) -> Iterator[list[NliInput]]:
    starts = np.cumsum([0, *(len(premise) + len(statement) for premise, statement in pairs)])
    for _, indices in groupby(range(len(pairs)), lambda index: starts[index] // GROUP_CHARACTERS):
        yield [pairs[index] for index in indices]


def premise_text(passages: Sequence[Span]) -> str:
    return " ".join(word for passage in passages for word in passage.text.split())


def nli_pair(passages: Sequence[Span], statement: Span) -> tuple[str, str]:
    """Returns the premise and the statement as a model reads them. A cased model is better at cased names."""
    premise = premise_text(passages)
    return premise, restore_case(premise_text([statement]), premise)


def class_names(config: Any) -> tuple[str, ...]:
    """Returns a classifier's class names. A single logit is that of class 1 against class 0."""
    labels = tuple(getattr(config, "labels", ()))
    return (f"not {labels[0]}", labels[0]) if len(labels) == 1 else labels


def unsupported_classes(names: Sequence[str], supported_label: str) -> Bool[np.ndarray, "C"]:
    unsupported = np.array([name.lower() != supported_label.lower() for name in names], bool)
    if unsupported.all() or not unsupported.any():
        raise HalluError(
            f"an inference model needs the class '{supported_label}' and another; "
            f"this one has: {', '.join(names).lower() or 'none'}"
        )
    return unsupported


def log_odds(logits: Float[np.ndarray, "N _"], classes: Bool[np.ndarray, "C"]) -> Float[np.ndarray, "N"]:
    logits = np.pad(np.asarray(logits, float), ((0, 0), (len(classes) - logits.shape[1], 0)))
    return logsumexp(logits[:, classes], axis=1) - logsumexp(logits[:, ~classes], axis=1)


def token_features(
    config: TextConfig, params: Params, batch: Batch, outputs: TextOutput, contradicted: Bool[np.ndarray, "C"]
) -> Float[Array, "B T features"]:
    """Returns `TOKEN_FEATURES`, in that order. They have a meaning only for the statement's tokens."""
    depth, mask, sides = config.encoder.layers, batch["attention_mask"].astype(bool), batch["sides"]
    attention = [
        _attention(config, params["encoder"][f"layer_{index}"], outputs.layers[index], mask, sides)
        for index in range(depth)[-ATTENDING_LAYERS:]
    ]
    # Earlier states compare mostly spellings, and the last ones hold little but the verdict.
    mismatch = _mismatch(outputs.layers[2 * depth // 3], sides)
    contradiction = _contradiction(config, params, outputs.hidden, contradicted)
    return jnp.stack([jnp.mean(jnp.stack(attention), axis=0), mismatch, contradiction], axis=-1)


def _attention(
    config: TextConfig,
    block: Params,
    states: Float[Array, "B T D"],
    mask: Bool[Array, "B T"],
    sides: Int[Array, "B T"],
) -> Float[Array, "B T"]:
    """Returns the log of the first token's content attention to each token, over the statement's mean."""
    heads = config.encoder.block.heads
    query = split_heads(_linear(block["query"], states[:, 0]), heads)
    # One query is folded into the key matrix, so no key is computed again. Their bias cancels in the softmax.
    probe = jnp.einsum("DNH,BNH->BND", split_heads(block["key"]["kernel"], heads), query)
    terms = 3 if config.encoder.family == "deberta" else 1
    scores = jnp.einsum("BND,BTD->BNT", probe, states) * (terms * query.shape[-1]) ** -0.5
    weights = jax.nn.softmax(scores, where=mask[:, None]).mean(axis=1) + 1e-12
    return jnp.log(weights / weights.mean(axis=1, keepdims=True, where=sides == STATEMENT))


def _mismatch(states: Float[Array, "B T D"], sides: Int[Array, "B T"]) -> Float[Array, "B T"]:
    """Returns the cosine distance to the nearest token of the premise."""
    unit = unit_length(states)
    cosines = jnp.einsum("BTD,BSD->BTS", unit, unit)
    return 1 - cosines.max(axis=-1, where=(sides == PREMISE)[:, None], initial=-1)


def _contradiction(
    config: TextConfig, params: Params, states: Float[Array, "B T D"], contradicted: Bool[np.ndarray, "C"]
) -> Float[Array, "B T"]:
    """Returns the log-odds of contradiction when the head reads each token in place of the first."""
    if config.pooler:
        states = ACTIVATIONS[config.pooler](_linear(params["pooler"], states))
    logits = _linear(params["classifier"], states)
    return jax.nn.logsumexp(logits[..., contradicted], -1) - jax.nn.logsumexp(logits[..., ~contradicted], -1)


def _linear(layer: Params, x: Float[Array, "*batch D"]) -> Float[Array, "*batch E"]:
    return x @ layer["kernel"] + layer["bias"]
