"""What a one-pass detector gains after its tagger is trained: followers, a blend, and two thresholds."""

import dataclasses
import logging
import random
from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from hallu_jax.convert.pretrained import named_model
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.outcome import LabelledResults
from hallu_jax.evaluation.thresholds import smoothed_f1_threshold
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold
from hallu_jax.navigation.detector import CAPTION_ENCODER
from hallu_jax.navigation.follower.model import FollowerModel
from hallu_jax.navigation.follower.settings import NETWORK as FOLLOWER_NETWORK
from hallu_jax.navigation.one_pass.detector import TaggerDetector
from hallu_jax.navigation.one_pass.settings import FOLLOWER, TaggerSettings
from hallu_jax.navigation.scene.observations.caption_encoders import SentenceVectors
from hallu_jax.navigation.synthesis.pair_rows import CorrectInstruction
from hallu_jax.navigation.training.scene import TrainingScene
from hallu_jax.navigation.training.threshold import DevelopmentLabels, if_separating
from hallu_jax.training.settings import source_list

_FALSE_ALARMS = 0.15  # The share of correct instructions that are flagged as a whole.
_SAMPLE = 600  # Instructions, which give that share to within 0.03.

logger = logging.getLogger(__name__)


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
    return random.Random(0).sample(correct, min(len(correct), _SAMPLE))
