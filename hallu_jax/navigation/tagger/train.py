"""Trains the tagger, and then fits its regression and thresholds."""

import dataclasses
import logging
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from ml_collections import ConfigDict
from scipy.special import logit

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.logistic import Logistic, fit_logistic
from hallu_jax.evaluation.metrics import LabelledResults, metric_intervals, roc_auc
from hallu_jax.evaluation.thresholds import smoothed_f1_threshold
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold
from hallu_jax.io.model_names import named_model
from hallu_jax.models.airbert import POOLED_HEAD, AirbertConfig
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.tagger import KEEP, AlignerConfig, Tagger, TaggerConfig
from hallu_jax.navigation.airbert.guided_init import guided_params
from hallu_jax.navigation.airbert.train import starting_point
from hallu_jax.navigation.base_detector import CAPTION_ENCODER
from hallu_jax.navigation.follower.model import NETWORK as FOLLOWER_NETWORK
from hallu_jax.navigation.follower.model import FollowerModel
from hallu_jax.navigation.inputs.instructions import pad_rows
from hallu_jax.navigation.inputs.paths import MOTION_SIZE
from hallu_jax.navigation.inputs.regions import RegionEncoder
from hallu_jax.navigation.labels import LabelledInstruction
from hallu_jax.navigation.scene.captions import SentenceVectors
from hallu_jax.navigation.synthesis.pair_rows import CorrectInstruction, naming_row, read_correct
from hallu_jax.navigation.tagger.detector import FOLLOWER, KIND, NETWORK, TaggerDetector, TaggerSettings
from hallu_jax.navigation.tagger.inputs import TaggerEncoder, mirrored, pad_paths, pad_texts, step_count
from hallu_jax.navigation.tagger.mistakes import (
    MAX_CORRECTIONS,
    MISTAKE_COUNTS,
    MISTAKE_KINDS,
    encode_variant,
    make_variants,
)
from hallu_jax.navigation.training.scene import projected_words, whitening_layer
from hallu_jax.navigation.training.task import (
    DevelopmentLabels,
    NavigationTask,
    if_separating,
    route_fields,
    route_of,
)
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example, Examples

_TYPICAL_LENGTH = 30  # Losses are sums over tokens, divided by this.
_PRIOR_WEIGHT = 1.3  # Above 1, the language model must stand alone, so that ratios to it mean something.
_EDIT_WEIGHT = 3.0
_SAMPLE = 20_000  # Examples that give the phrases to suggest.
_MAX_PHRASES = 400
_FOLDS, _PENALTY = 10, 10.0  # For the regression.

_FALSE_ALARMS = 0.15  # The share of correct instructions that are flagged as a whole.
_ODDS_SAMPLE = 600  # Instructions, which give that share to within 0.03.

logger = logging.getLogger(__name__)


class TaggerTask(NavigationTask):
    """Trains the aligner on correct instructions, and the rest of the tagger on the same with mistakes."""

    kind, component, settings_class, detector_class = KIND, NETWORK, TaggerSettings, TaggerDetector

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        if config.data.copies < 1:
            raise HalluError(f"data.copies must be at least 1, not {config.data.copies}")
        self.start = starting_point(self.scene)
        self.network = self.new_network(Tagger, tagger_config(self.start.config, config))

    @cached_property
    def paths(self) -> RegionEncoder:
        return self.path_encoder(RegionEncoder, self.network.config.airbert)

    @cached_property
    def texts(self) -> TaggerEncoder:
        return TaggerEncoder(self.tokenizer, self.network.config.airbert.text.max_length)

    @cached_property
    def regression_labels(self) -> DevelopmentLabels:
        return DevelopmentLabels(self.config.data.blend_labels, self.paths, self.texts)

    @cached_property
    def followers(self) -> dict[str, Component]:
        """Returns the followers of `data.blend_followers`, as components of the detector's folder."""
        data, followers = self.config.data, dict[str, Component]()
        for name in data.blend_followers:
            if not data.blend_labels:
                raise HalluError(
                    "data.blend_followers needs data.blend_labels, to weigh what the followers say"
                )
            folder = named_model(name)
            FollowerModel.open(folder, connectivity=data.connectivity, observations=data.observations)
            encoders = (folder.components.get(CAPTION_ENCODER), self.scene.caption_encoder)
            if len({each and SentenceVectors(each).fingerprint for each in encoders}) > 1:
                raise HalluError(f"the follower {name} was trained with another inputs.caption_encoder")
            followers[f"{FOLLOWER}{len(followers)}"] = folder.component(FOLLOWER_NETWORK)
        return followers

    def pretrained_params(self) -> Params:
        """Returns Airbert's weights, and an aligner that whitens observations and projects words alike."""
        config, model, airbert = self.config, self.network.config, super().pretrained_params()
        if config.model.guided_init and not config.init_from:
            airbert = guided_params(model.airbert, config.seed, self.word_vectors)
        projection = whitening_layer(self.feature_sample(), model.aligner.view_width)
        looks = projected_words(self.word_vectors, projection, model.airbert.text.vocab_size)
        return {
            "airbert": {name: part for name, part in airbert.items() if name not in POOLED_HEAD},
            "aligner": {"projection": projection, "looks": looks},
        }

    def examples(self, source: str) -> Examples:
        _ = self.regression_labels, self.followers  # A mistake in them fails before the long work.
        return super().examples(source)

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        paths = [self.encoded_path(route_of(example)) for example in examples]
        paths = [mirrored(path) if e["mirrored"] else path for path, e in zip(paths, examples, strict=True)]
        batch = pad_texts(examples, length)
        batch["correct_ids"], batch["correct_mask"] = pad_rows([e["correct_ids"] for e in examples], length)
        batch["edits"], _ = pad_rows([example["edits"] for example in examples], length)
        batch["asked"], batch["asked_mask"] = pad_rows([e["asked"] for e in examples], MAX_CORRECTIONS)
        batch["answers"], _ = pad_rows([example["answers"] for example in examples], MAX_CORRECTIONS)
        steps = max([len(route.path) for route in self.routes] + [*map(step_count, paths)])
        return batch | pad_paths(paths, max(self.longest_path, *map(len, paths)), steps)

    def loss(
        self, params: Params, batch: Batch, dropout_key: jax.Array | None
    ) -> tuple[Float[Array, "B"], dict[str, Array]]:
        output = self.network.run(params, batch, dropout_key)
        entropy = optax.softmax_cross_entropy_with_integer_labels
        edits = entropy(output.edits, batch["edits"]) * batch["text_mask"]
        corrections = entropy(output.corrections, batch["answers"]) * batch["asked_mask"]
        likelihood = _PRIOR_WEIGHT * output.correct.log_prior + output.correct.log_ratio
        loss = (_EDIT_WEIGHT * edits - likelihood).sum(axis=1) + corrections.sum(axis=1)
        return loss / _TYPICAL_LENGTH, {
            "scores": -jax.nn.log_softmax(output.edits)[..., KEEP],
            "labels": batch["edits"] != KEEP,
            "mask": jnp.asarray(batch["text_mask"]),
            "path_gain": output.correct.log_ratio.sum(axis=1) / batch["correct_mask"].sum(axis=1),
        }

    def metrics(self, outputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, float]:
        """Returns the tokens' AUC, and the nats a token that the path adds to a correct instruction."""
        tokens = {key: np.concatenate([o[key][o["mask"]] for o in outputs]) for key in ("scores", "labels")}
        gain = float(np.mean([output["path_gain"] for output in outputs]))
        return {"token_auc": roc_auc(**tokens), "path_gain": gain}

    def model_folder(self, params: Params, **values: Any) -> ModelFolder:
        return super().model_folder(params, phrases=self._phrases(), row_score="capped_mean", **values)

    def calibrated(self, folder: ModelFolder) -> ModelFolder:
        """Returns the folder with its followers, regression, threshold and row odds, given their data."""
        if (blend := self.regression_labels).labelled:
            folder = dataclasses.replace(folder, components={**folder.components, **self.followers})
            weights = fit_regression(self.detector(folder), blend.labelled).flat()
            folder = _with_settings(folder, blend_fingerprint=blend.fingerprint, weights=weights)
            files = [each for each in (self.labels, blend) if each.labelled]
            folder = with_word_threshold(self.detector(folder), files)
        else:
            folder = super().calibrated(folder)
        sources = self.scene.sources(self.config.data.dev)
        if correct := [each for source in sources for each in read_correct(source, source.name)]:
            folder = with_row_odds(self.detector(folder), correct)
        return folder

    def encode_source(self, source: Source) -> Iterator[Example]:
        copies, seed, nouns, *_ = self.recipe(source)
        for variant in make_variants(read_correct(source, source.name), copies, seed=seed, nouns=nouns):
            with naming_row(source.name, variant.source.row):
                example = encode_variant(variant, self.texts)
            yield example | route_fields(variant.source.row, variant.source.route)

    def recipe(self, source: Source) -> list[Any]:
        data = self.config.data
        copies = data.copies if source.name in data.train else 1
        return [copies, data.synthesis_seed, self.scene.nouns, list(MISTAKE_COUNTS.values()), MISTAKE_KINDS]

    def _phrases(self) -> list[str]:
        """Returns the phrases to suggest. Of two with the same first token, only the commoner stays."""
        counts: Counter[str] = Counter()
        for examples in map(self.examples, self.config.data.train):
            counts.update(p for i in range(min(len(examples), _SAMPLE)) for p in examples[i]["originals"])
        by_token: dict[int, str] = {}
        for phrase, _ in counts.most_common():
            token = self.texts.first_token(phrase)
            if self.tokenizer.id_to_token(token) == phrase.split()[0]:
                by_token.setdefault(token, phrase)
        return list(by_token.values())[:_MAX_PHRASES]


def tagger_config(airbert: AirbertConfig, config: ConfigDict) -> TaggerConfig:
    aligner = AlignerConfig(**config.model.aligner)
    if min(aligner.width, aligner.view_width // 2, aligner.roles) < 1 or not 0 <= aligner.dropout < 1:
        raise HalluError("model.aligner needs positive sizes, a view_width from 2, and a dropout below 1")
    # The aligner reads the motion, so a pre-trained Airbert gains a new layer for it.
    airbert = dataclasses.replace(airbert, motion_size=MOTION_SIZE)
    return TaggerConfig(airbert.with_dropout(config.dropout, config.attention_dropout), aligner)


def with_word_threshold(detector: TaggerDetector, files: Sequence[DevelopmentLabels]) -> ModelFolder:
    scored = LabelledResults([], [outcome for file in files for outcome in file.scored_by(detector).outcomes])
    names = " and ".join(each.file.name for each in files)
    threshold = Threshold(
        smoothed_f1_threshold(**scored.arrays()),
        f"fitted for smoothed F1 on {len(scored.outcomes):,} labels of {names}",
        " ".join(file.fingerprint for file in files),
    )
    return dataclasses.replace(detector.folder, threshold=if_separating(threshold, scored))


def with_row_odds(detector: TaggerDetector, correct: Sequence[CorrectInstruction]) -> ModelFolder:
    """Returns the folder with odds, at most the default, at which few of these instructions are flagged."""
    rows = [{"instruction": each.text, **dataclasses.asdict(each.route)} for each in odds_sample(correct)]
    results = [each for each in detector.check(rows) if not each.error]
    scores = [np.array([word.p_hallucinated for word in each.words], float) for each in results]
    threshold, odds = detector.threshold, TaggerSettings.model_fields["row_odds"].default
    means = [float(words.mean()) if (words >= threshold).any() else 0.0 for words in scores]
    # Just above the quantile, so that instructions which tie on it pass.
    if cut := min(1.0001 * float(np.quantile(means or [0.0], 1 - _FALSE_ALARMS)), 1 - 1e-6):
        odds = min(odds, float(np.exp(logit(threshold) - logit(cut))))
    logger.info("Row odds, from %d correct instructions of data.dev: %.2f", len(scores), odds)
    return _with_settings(detector.folder, row_odds=odds)


def odds_sample(correct: Sequence[CorrectInstruction]) -> list[CorrectInstruction]:
    """Returns the sample of instructions that the row odds are fitted on."""
    return random.Random(0).sample(correct, min(len(correct), _ODDS_SAMPLE))


def fit_regression(detector: TaggerDetector, labelled: Sequence[LabelledInstruction]) -> Logistic:
    """Fits the weights of the spans' features, and logs their AUC, cross-validated by instruction."""
    features = detector.features([each.instruction for each in labelled])

    def rows(chosen: np.ndarray) -> dict[str, np.ndarray]:
        return {name: column[chosen] for name, column in features.items()}

    labels = np.concatenate([each.hallucinated for each in labelled])
    groups = [row for row, each in enumerate(labelled) for _ in each.hallucinated]
    folds, scores = np.array(groups) % _FOLDS, np.empty(len(labels))
    for held_out in (folds == fold for fold in np.unique(folds)):
        if len(set(labels[~held_out])) < 2:
            logger.warning("data.blend_labels has too few instructions to cross-validate the weights")
            break
        fitted = fit_logistic(rows(~held_out), labels[~held_out], penalty=_PENALTY)
        scores[held_out] = fitted.log_odds(rows(held_out))
    else:
        auc = metric_intervals(labels=labels, scores=scores, threshold=0, groups=groups)["roc_auc"]
        logger.info("Cross-validated AUC on data.blend_labels: %s", auc)
    return fit_logistic(features, labels, penalty=_PENALTY)


def _with_settings(folder: ModelFolder, **values: Any) -> ModelFolder:
    return dataclasses.replace(folder, settings={**folder.settings, **values})
