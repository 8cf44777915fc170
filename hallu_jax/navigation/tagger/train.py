"""Trains the tagger, and then fits its regression and thresholds."""

import dataclasses
import logging
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from ml_collections import ConfigDict
from scipy.special import logit

from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import LabelledResults, roc_auc
from hallu_jax.evaluation.thresholds import smoothed_f1_threshold
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold, save_model_folder
from hallu_jax.io.model_names import named_model
from hallu_jax.models.airbert import POOLED_HEAD, AirbertConfig
from hallu_jax.models.aligner import AlignerConfig
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.tagger import KEEP, Tagger, TaggerConfig
from hallu_jax.navigation.airbert.train import AirbertInit
from hallu_jax.navigation.base_detector import CAPTION_ENCODER
from hallu_jax.navigation.follower.model import NETWORK as FOLLOWER_NETWORK
from hallu_jax.navigation.follower.model import FollowerModel
from hallu_jax.navigation.inputs.instructions import pad_rows
from hallu_jax.navigation.inputs.paths import MOTION_SIZE
from hallu_jax.navigation.inputs.regions import RegionEncoder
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
from hallu_jax.navigation.training.scene import TrainingScene, projected_words, whitening_layer
from hallu_jax.navigation.training.task import (
    DevelopmentLabels,
    TrainingData,
    if_separating,
    route_fields,
    route_of,
)
from hallu_jax.training.cache import cached_examples
from hallu_jax.training.settings import source_list
from hallu_jax.training.sources import Source
from hallu_jax.training.task import Example, Examples, Task

CACHE_VERSION = 1
_TYPICAL_LENGTH = 30  # Losses are sums over tokens, divided by this.
_PRIOR_WEIGHT = 1.3  # Above 1, the language model must stand alone, so that ratios to it mean something.
_EDIT_WEIGHT = 3.0
_SAMPLE = 20_000  # Examples that give the phrases to suggest.
_MAX_PHRASES = 400

_FALSE_ALARMS = 0.15  # The share of correct instructions that are flagged as a whole.
_ODDS_SAMPLE = 600  # Instructions, which give that share to within 0.03.

logger = logging.getLogger(__name__)


class TaggerTask(Task):
    """Trains the aligner on correct instructions, and the rest of the tagger on the same with mistakes."""

    def __init__(self, config: ConfigDict) -> None:
        super().__init__(config)
        if config.data.copies < 1:
            raise HalluError(f"data.copies must be at least 1, not {config.data.copies}")
        self.scene = TrainingScene(config)
        self.start = AirbertInit(self.scene, self.scene.training_texts)
        model = tagger_config(self.start.model, config)
        self.network = Tagger(model, self.dtype, self.remat, attention_kernel=self.attention_kernel)

    @cached_property
    def data(self) -> TrainingData[TaggerEncoder]:
        scene, airbert = self.scene, self.network.config.airbert
        paths = RegionEncoder(scene.buildings, scene.observations, scene.settings(TaggerSettings), airbert)
        texts = TaggerEncoder(self.start.tokenizer, airbert.text.max_length)
        return TrainingData(scene, paths, texts, self._cached_examples)

    @cached_property
    def regression_labels(self) -> DevelopmentLabels:
        return DevelopmentLabels(self.config.data.blend_labels, self.scene, self.data.paths, self.data.texts)

    @cached_property
    def followers(self) -> dict[str, Component]:
        return read_followers(self.scene)

    def pretrained_params(self) -> Params:
        """The aligner's projection is fitted on the observations along the run's paths."""
        model, features = self.network.config, self.data.feature_sample()
        airbert = {name: p for name, p in self.start.params(model.airbert).items() if name not in POOLED_HEAD}
        return {"airbert": airbert, "aligner": aligner_params(model, features, self.start.word_vectors)}

    def examples(self, source: str) -> Examples:
        _ = self.regression_labels, self.followers  # A mistake in them fails before the long work.
        return self.data.examples(source)

    def data_digests(self) -> dict[str, str]:
        return self.data.digests()

    def collate(self, examples: Sequence[Example], length: int) -> Batch:
        paths = [self.data.path(route_of(example)) for example in examples]
        paths = [mirrored(path) if e["mirrored"] else path for path, e in zip(paths, examples, strict=True)]
        batch = pad_texts(examples, length)
        batch["correct_ids"], batch["correct_mask"] = pad_rows([e["correct_ids"] for e in examples], length)
        batch["edits"], _ = pad_rows([example["edits"] for example in examples], length)
        batch["asked"], batch["asked_mask"] = pad_rows([e["asked"] for e in examples], MAX_CORRECTIONS)
        batch["answers"], _ = pad_rows([example["answers"] for example in examples], MAX_CORRECTIONS)
        steps = max([len(route.path) for route in self.data.routes] + [*map(step_count, paths)])
        return batch | pad_paths(paths, max(self.data.longest, *map(len, paths)), steps)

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
        """`path_gain` is what the path adds to the likelihood of a correct instruction, in nats a token."""
        tokens = {key: np.concatenate([o[key][o["mask"]] for o in outputs]) for key in ("scores", "labels")}
        gain = float(np.mean([output["path_gain"] for output in outputs]))
        return {"token_auc": roc_auc(**tokens), "path_gain": gain}

    def export(self, params: Params, path: Path) -> None:
        settings = self.scene.settings(TaggerSettings, phrases=self._phrases(), row_score="capped_mean")
        folder = self.scene.folder(KIND, NETWORK, self.network, params, self.start.tokenizer, settings)
        blend, labels = self.regression_labels, self.data.labels

        def detector(folder: ModelFolder) -> TaggerDetector:
            return TaggerDetector(folder, **labels.scene)

        if blend.labelled:
            folder = replace(
                folder,
                components={**folder.components, **self.followers},
                settings={**folder.settings, "blend_fingerprint": blend.fingerprint},
            )
            folder = detector(folder).fitted(blend.labelled)
            folder = with_word_threshold(
                detector(folder), [each for each in (labels, blend) if each.labelled]
            )
        else:
            folder = labels.with_threshold(folder, TaggerDetector)
        sources = map(self.scene.open, source_list(self.config.data.dev))
        if correct := [each for source in sources for each in read_correct(source, source.name)]:
            folder = with_row_odds(detector(folder), correct)
        save_model_folder(folder, path, replace=True)

    def _cached_examples(self, source: Source, texts: TaggerEncoder) -> Examples:
        data, nouns = self.config.data, self.scene.nouns
        copies = data.copies if source.name in source_list(data.train) else 1

        def encode() -> Iterator[Example]:
            correct = read_correct(source, source.name)
            for variant in make_variants(correct, copies, seed=data.synthesis_seed, nouns=nouns):
                with naming_row(source.name, variant.source.row):
                    example = encode_variant(variant, texts)
                yield example | route_fields(variant.source.row, variant.source.route)

        recipe = [copies, data.synthesis_seed, nouns, list(MISTAKE_COUNTS.values()), MISTAKE_KINDS]
        key = [KIND, CACHE_VERSION, source.identity, self.start.tokenizer, texts.max_length, recipe]
        return cached_examples(key, encode, lambda each: max(len(each["ids"]), len(each["correct_ids"])))

    def _phrases(self) -> list[str]:
        """The network names a phrase by its first token, so of two that share one the commoner stays."""
        counts: Counter[str] = Counter()
        for examples in map(self.data.examples, source_list(self.config.data.train)):
            counts.update(p for i in range(min(len(examples), _SAMPLE)) for p in examples[i]["originals"])
        by_token: dict[int, str] = {}
        for phrase, _ in counts.most_common():
            token = self.data.texts.first_token(phrase)
            if self.start.tokenizer.id_to_token(token) == phrase.split()[0]:
                by_token.setdefault(token, phrase)
        return list(by_token.values())[:_MAX_PHRASES]


def tagger_config(airbert: AirbertConfig, config: ConfigDict) -> TaggerConfig:
    aligner = AlignerConfig(**config.model.aligner)
    if min(aligner.width, aligner.view_width // 2, aligner.roles) < 1 or not 0 <= aligner.dropout < 1:
        raise HalluError("model.aligner needs positive sizes, a view_width from 2, and a dropout below 1")
    # The aligner reads the motion, so a pre-trained Airbert gains a new layer for it.
    airbert = dataclasses.replace(airbert, motion_size=MOTION_SIZE)
    return TaggerConfig(airbert, aligner).with_dropout(config.dropout, config.get("attention_dropout"))


def aligner_params(
    config: TaggerConfig,
    features: Float[np.ndarray, "samples F"],
    word_vectors: Mapping[int, Float[np.ndarray, "F"]] | None,
) -> Params:
    """Observations are whitened, and words are projected along with them."""
    projection = whitening_layer(features, config.aligner.view_width)
    looks = projected_words(word_vectors, projection, config.airbert.text.vocab_size)
    return {"projection": projection, "looks": looks}


def read_followers(scene: TrainingScene) -> dict[str, Component]:
    """Those of `data.blend_followers`, as components of the detector's folder."""
    data, followers = scene.config.data, dict[str, Component]()
    for name in source_list(data.get("blend_followers", "")):
        if not data.blend_labels:
            raise HalluError("data.blend_followers needs data.blend_labels, to weigh what the followers say")
        folder = named_model(name)
        FollowerModel.open(folder, connectivity=data.connectivity, observations=data.observations)
        encoders = (folder.components.get(CAPTION_ENCODER), scene.caption_encoder)
        if len({each and SentenceVectors(each).fingerprint for each in encoders}) > 1:
            raise HalluError(f"the follower {name} was trained with another inputs.caption_encoder")
        followers[f"{FOLLOWER}{len(followers)}"] = folder.component(FOLLOWER_NETWORK)
    return followers


def with_word_threshold(detector: TaggerDetector, files: Sequence[DevelopmentLabels]) -> ModelFolder:
    judged = LabelledResults([], [outcome for file in files for outcome in file.judged(detector).outcomes])
    names = " and ".join(file.name for file in files)
    threshold = Threshold(
        smoothed_f1_threshold(**judged.arrays()),
        f"fitted for smoothed F1 on {len(judged.outcomes):,} labels of {names}",
        " ".join(file.fingerprint for file in files),
    )
    return dataclasses.replace(detector.folder, threshold=if_separating(threshold, judged))


def with_row_odds(detector: TaggerDetector, correct: Sequence[CorrectInstruction]) -> ModelFolder:
    """The odds at which few of these instructions are flagged. They never rise above the default."""
    rows = [{"instruction": each.text, **dataclasses.asdict(each.route)} for each in odds_sample(correct)]
    results = [each for each in detector.check(rows) if not each.error]
    scores = [np.array([word.p_hallucinated for word in each.words], float) for each in results]
    threshold, odds = detector.threshold, TaggerSettings.model_fields["row_odds"].default
    means = [float(words.mean()) if (words >= threshold).any() else 0.0 for words in scores]
    # Just above the quantile, so that instructions which tie on it pass.
    if cut := min(1.0001 * float(np.quantile(means or [0.0], 1 - _FALSE_ALARMS)), 1 - 1e-6):
        odds = min(odds, float(np.exp(logit(threshold) - logit(cut))))
    logger.info("Row odds, from %d correct instructions of data.dev: %.2f", len(scores), odds)
    return dataclasses.replace(detector.folder, settings={**detector.folder.settings, "row_odds": odds})


def odds_sample(correct: Sequence[CorrectInstruction]) -> list[CorrectInstruction]:
    """Those that the row odds are fitted on."""
    return random.Random(0).sample(correct, min(len(correct), _ODDS_SAMPLE))
