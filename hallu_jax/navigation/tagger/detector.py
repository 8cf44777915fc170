"""The tagger's detector, which scores every span of an instruction in one run of the network.

Synthetic mistakes teach the networks what to look for, but not how much each cue counts in a real speaker.
So a span's score is a logistic regression, fitted on real labels, on features of the networks' outputs.
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from jaxtyping import Float, Int
from pydantic import Field, FiniteFloat
from scipy.special import logsumexp

from hallu_jax.errors import RowError
from hallu_jax.evaluation.logistic import Logistic, columns
from hallu_jax.inference.batching import run_by_shape
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.models.base import Batch
from hallu_jax.models.follower import FollowerConfig
from hallu_jax.models.tagger import KEEP, TaggerConfig, TaggerOutput
from hallu_jax.navigation.base_detector import Assessment, Finding, NetworkDetector, open_model
from hallu_jax.navigation.follower.model import FollowerModel
from hallu_jax.navigation.inputs.instructions import round_up
from hallu_jax.navigation.inputs.regions import RegionEncoder, region_bucket
from hallu_jax.navigation.rows import Instruction, blank_markers
from hallu_jax.navigation.settings import RegionSettings, weights_of
from hallu_jax.navigation.tagger.corrections import Suggester, edit_kind
from hallu_jax.navigation.tagger.inputs import TaggerEncoder, TaggerText, clause_numbers, pad_paths, pad_texts
from hallu_jax.results import Span

# Model folders store the weights under these names.
FEATURES = (
    "tagger", "word_fit", "clause_fit", "instruction_fit", "surprise", "repeated_run", "repeated_clause",
)  # fmt: skip
OMISSION_FEATURES = ("without_span", "without_clause")

KIND, NETWORK = "navigation_one_pass", "tagger"
FOLLOWER = "follower_"  # With a number, it names a component.
_TAGGER_ALONE = dict.fromkeys((*FEATURES, "bias"), 0.0) | {"tagger": 1.0}

_MIN_REGIONS, _STEP_BUCKET = 64, 8  # For padding.


class TaggerSettings(RegionSettings, frozen=True):
    """The stored settings of a tagger."""

    weights: Annotated[dict[str, FiniteFloat], weights_of(FEATURES, OMISSION_FEATURES)] = _TAGGER_ALONE
    blend_fingerprint: str | None = None  # Of the labelled rows that `weights` were fitted on.
    phrases: tuple[str, ...] = ()  # What can be suggested.
    row_score: Literal["max", "mean", "capped_mean"] = "mean"  # type: ignore[assignment]
    row_odds: Annotated[FiniteFloat, Field(gt=0)] = 3.0  # See `TaggerDetector.row_score`.


class TaggerDetector(NetworkDetector):
    """Scores every span of an instruction, and suggests corrections, from a single run of the tagger."""

    texts: TaggerEncoder

    def __init__(self, folder: ModelFolder, *, connectivity: Path, observations: Path) -> None:
        super().__init__(folder, connectivity=connectivity)
        self.settings = folder.settings_as(TaggerSettings)
        model, seen = open_model(folder, NETWORK, TaggerConfig, observations)
        self.paths = RegionEncoder(self.buildings, seen, self.settings, model.config.airbert)
        self.texts = TaggerEncoder(model.tokenizer, model.config.airbert.text.max_length)
        self._followers = [
            FollowerModel(Model(each), self.buildings, seen, self.settings)
            for name, each in folder.components.items()
            if name.startswith(FOLLOWER) and isinstance(each.config, FollowerConfig)
        ]
        self._regression = Logistic.from_flat(self.settings.weights)
        self._suggester = Suggester(self.settings.phrases, self.texts)
        self._run = model.compiled(self._needed_outputs)

    def row_score(self, words: Sequence[float]) -> float:
        """Returns the mean, with its odds multiplied by `row_odds`. A maximum would grow with length."""
        if self.settings.row_score == "max" or len(words) == 1:
            return max(words)
        mean, odds = sum(words) / len(words), min(len(words), self.settings.row_odds)
        scaled = odds * mean / (1 + (odds - 1) * mean)
        return min(scaled, max(words)) if self.settings.row_score == "capped_mean" else scaled

    def assess(self, instructions: Sequence[Instruction], batch_size: int | None) -> list[Assessment]:
        return self._tag(instructions, batch_size, self._span_scores)

    def features(self, instructions: Sequence[Instruction]) -> dict[str, Float[np.ndarray, "spans"]]:
        """Returns each of the regression's features, for all spans in order."""
        found = self._tag(instructions, None, lambda features, *_: features)
        if errors := [each for each in found if isinstance(each, RowError)]:
            raise errors[0]
        return {name: np.concatenate([each[name] for each in found]) for name in found[0]}

    def _tag(self, instructions: Sequence[Instruction], batch_size: int | None, read: Callable) -> list[Any]:
        """Returns what `read` makes of each instruction's features, tokens and output."""
        omissions = {}
        if self._followers:
            found = omission_features(self._followers, instructions, batch_size)
            omissions = dict(zip(instructions, found, strict=True))
        tokenize = functools.cache(self.texts.tokenize)

        def encode(instruction: Instruction) -> list[Batch]:
            text, path = tokenize(instruction.text), self.paths.encode(instruction.route)
            steps = round_up(len(instruction.route.path), _STEP_BUCKET)
            paths = pad_paths([path], region_bucket(max(len(path), _MIN_REGIONS)), steps)
            return [pad_texts([vars(text)], self.texts.padded_length(len(text.ids))) | paths]

        def decode(instruction: Instruction, rows: list[TaggerOutput]) -> Any:
            tagged = instruction.spans, tokenize(instruction.text), rows[0]
            features = columns(FEATURES, span_features(*tagged))
            if isinstance(omitted := omissions.get(instruction), RowError):
                raise omitted
            if omitted is not None:
                features |= columns(OMISSION_FEATURES, omitted)
            return read(features, *tagged)

        return run_by_shape(self._run, instructions, encode, decode, batch_size or self.paths.batch_size)

    def _span_scores(
        self,
        features: Mapping[str, np.ndarray],
        spans: Sequence[Span],
        text: TaggerText,
        output: TaggerOutput,
    ) -> list[Finding]:
        scores = self._regression.probability(features)
        edits, corrections = np.asarray(output.edits), np.asarray(output.corrections)
        kinds = [edit_kind(edits[text.tokens_of(span)]) for span in spans]
        suggestions = [self._suggester.suggest(span, text, edits, corrections) for span in spans]
        return list(map(Finding, scores.tolist(), kinds, suggestions))

    def _needed_outputs(self, output: TaggerOutput) -> TaggerOutput:
        """Drops the scores over the whole vocabulary, which are too large to bring back from the device."""
        alignment = dataclasses.replace(output.alignment, alternatives=output.alignment.alternatives[..., :0])
        corrections = output.corrections[..., self._suggester.tokens]
        return dataclasses.replace(output, corrections=corrections, alignment=alignment)


def span_features(
    spans: Sequence[Span], text: TaggerText, output: TaggerOutput
) -> Float[np.ndarray, "spans F"]:
    """Returns each span's `FEATURES`, from the tagger's `output` for one instruction."""

    def features(tokens: Int[np.ndarray, "tokens"]) -> list[Any]:
        edits, alignment = np.asarray(output.edits)[tokens], output.alignment
        return [
            (logsumexp(edits[:, KEEP + 1 :], axis=1) - edits[:, KEEP]).max(),
            alignment.held_out_log_ratio[tokens].sum(),
            output.clause_log_ratio[tokens].min(),
            alignment.log_ratio.sum() / len(text.ids),
            -alignment.log_prior[tokens].sum(),
            *text.repetition[tokens, :2].min(axis=0),
        ]

    return np.array([features(text.tokens_of(span)) for span in spans], float)


def omission_features(
    followers: Sequence[FollowerModel], instructions: Sequence[Instruction], batch_size: int | None
) -> list[Float[np.ndarray, "spans 2"] | RowError]:
    """Returns what leaving out a span, or its clause, adds to the path's log-likelihood, through arcsinh."""
    texts = [_texts(each) for each in instructions]
    distinct = [list(dict.fromkeys(each)) for each in texts]
    routes = [each.route for each in instructions]
    by_follower = [follower.log_likelihoods(distinct, routes, batch_size) for follower in followers]
    features: list[np.ndarray | RowError] = []
    for asked, scored, *found in zip(texts, distinct, *by_follower, strict=True):
        if errors := [each for each in found if isinstance(each, RowError)]:
            features.append(errors[0])
            continue
        means = dict(zip(scored, np.mean(found, axis=0), strict=True))
        whole, *shortened = (means[text] for text in asked)
        features.append(np.arcsinh(np.reshape(shortened, (-1, len(OMISSION_FEATURES))) - whole))
    return features


def without_clause(text: str, span: Span) -> str:
    """Returns the text without the span's clause. The full stop stays, unless the whole sentence goes."""
    words = list(re.finditer(r"\w+|[^\w\s]", text))
    numbered = list(zip(words, clause_numbers([word[0].lower() for word in words]), strict=True))
    gone = {number for word, number in numbered if word.start() < span.end and word.end() > span.start}
    kept = [word[0] for word, number in numbered if number not in gone or word[0] == "."]
    return " ".join(kept).replace(". .", ".").lstrip(". ")


def _texts(instruction: Instruction) -> list[str]:
    """Returns the whole text, and then each span's omissions in the order of `OMISSION_FEATURES`."""
    texts = [text := blank_markers(instruction.text)]
    for span in instruction.spans:
        texts += [text[: span.start] + text[span.end :], without_clause(text, span)]
    return texts
