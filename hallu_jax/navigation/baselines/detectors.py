"""The baselines: flagging every word, guessing, reading the text alone, and the paper's LSTM and T5."""

import dataclasses
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from jaxtyping import Float
from pydantic import FiniteFloat

from hallu_jax.errors import HalluError, or_error
from hallu_jax.evaluation.logistic import Logistic, columns, fit_logistic
from hallu_jax.io.model_folder import ModelFolder, Threshold
from hallu_jax.io.record import Record
from hallu_jax.models.encoder_decoder import EncoderDecoderConfig
from hallu_jax.navigation.base_detector import Assessment, MarkedWordDetector, NavigationDetector, open_model
from hallu_jax.navigation.candidates import word_type
from hallu_jax.navigation.inputs.instructions import InstructionEncoder
from hallu_jax.navigation.inputs.steps import StepEncoder
from hallu_jax.navigation.labels import LabelledInstruction
from hallu_jax.navigation.rows import Instruction, blank_markers, list_items
from hallu_jax.navigation.settings import DetectorSettings, NetworkSettings, weights_of

FEATURES = ("position", "repeated", "length", "direction", "room", "object")
_PHRASE_WORDS = 3

KIND, NETWORK = "navigation_encoder_decoder", "classifier"


def every_word() -> ModelFolder:
    return ModelFolder("navigation_every_word", {}, {}, Threshold(0.5, "every score is 1"))


def random_words() -> ModelFolder:
    return ModelFolder("navigation_random", {}, {"seed": 0}, Threshold(0.5, "not fitted: a fair coin"))


class RandomSettings(DetectorSettings, frozen=True):
    """The stored settings of the random baseline."""

    seed: int


class EveryWordDetector(NavigationDetector):
    """Gives every word a score of 1."""

    def assess(self, instructions: Sequence[Instruction], batch_size: int | None) -> list[Assessment]:
        return [[1.0] * len(each.spans) for each in instructions]


class RandomDetector(NavigationDetector):
    """Gives uniform scores, seeded by a row's content so that they are the same in any file and order."""

    def assess(self, instructions: Sequence[Instruction], batch_size: int | None) -> list[Assessment]:
        seed = self.folder.settings_as(RandomSettings).seed
        return [
            [random.Random(f"{seed} {each.route.path} {each.text} {s.start}").random() for s in each.spans]
            for each in instructions
        ]


def unfitted() -> ModelFolder:
    """Returns the path-blind baseline without weights, since fitted ones fall under Matterport3D's terms."""
    return ModelFolder("navigation_path_blind", {})


class PathBlindSettings(DetectorSettings, frozen=True):
    """The stored settings of the path-blind baseline."""

    weights: Annotated[dict[str, FiniteFloat], weights_of(FEATURES)] | None = None  # Until it is fitted.


class PathBlindDetector(NavigationDetector):
    """Scores a word by its position, its type and whether it is repeated."""

    def learn(self, records: Sequence[Record], *, hallucinated_label: str | None = None) -> None:
        if self.folder.settings_as(PathBlindSettings).weights:
            return
        items = (item for record in records for item in list_items(record))
        read = (or_error(self.read_labelled, item, hallucinated_label) for item in items)
        labelled = [each for each in read if isinstance(each, LabelledInstruction) and each.of_spans]
        labels = [label for each in labelled for label in each.hallucinated]
        if len(set(labels)) < 2:
            raise HalluError("path-blind is fitted on labelled words, both hallucinated and correct ones")
        features = np.concatenate([text_features(each.instruction) for each in labelled])
        weights = fit_logistic(columns(FEATURES, features), labels).flat()
        self.folder = dataclasses.replace(self.folder, settings={**self.folder.settings, "weights": weights})

    def assess(self, instructions: Sequence[Instruction], batch_size: int | None) -> list[Assessment]:
        if not (weights := self.folder.settings_as(PathBlindSettings).weights):
            raise HalluError(
                "path-blind must first be fitted on labelled words: give `evaluate` a --dev file, "
                "or run `hallu-jax calibrate FILE --model path-blind --save DIR`"
            )
        regression = Logistic.from_flat(weights)
        return [
            regression.probability(columns(FEATURES, text_features(each))).tolist() for each in instructions
        ]


def text_features(instruction: Instruction) -> Float[np.ndarray, "spans F"]:
    """Returns each span's `FEATURES`. A span is `repeated` if it is in a 3-gram that came earlier."""
    text = blank_markers(instruction.text)
    matches = list(re.finditer(r"\w+", text))
    words = [match[0].casefold() for match in matches]
    repeated, seen = np.zeros(len(words), bool), set()
    for first in range(len(words) - _PHRASE_WORDS + 1):
        phrase = tuple(words[first : first + _PHRASE_WORDS])
        repeated[first : first + _PHRASE_WORDS] |= phrase in seen
        seen.add(phrase)

    starts, ends = np.array([match.span() for match in matches]).reshape(-1, 2).T
    rows = [
        [
            np.count_nonzero(ends <= span.start) / max(len(words), 1),
            repeated[(starts < span.end) & (ends > span.start)].any(),
            len(words),
            *(word_type(span.text) == name for name in FEATURES[3:]),
        ]
        for span in instruction.spans
    ]
    return np.array(rows, float)


class EncoderDecoderSettings(NetworkSettings, frozen=True):
    """The stored settings of an LSTM or T5 classifier."""

    span_types: bool = False  # Whether the markers, and what they enclose, have token type 1.


class EncoderDecoderDetector(MarkedWordDetector):
    """An encoder reads the path's steps and a decoder the instruction, once for each marked word."""

    def __init__(self, folder: ModelFolder, *, connectivity: Path, observations: Path) -> None:
        super().__init__(folder, connectivity=connectivity)
        settings = folder.settings_as(EncoderDecoderSettings)
        model, seen = open_model(folder, NETWORK, EncoderDecoderConfig, observations)
        self.paths = StepEncoder(self.buildings, seen, settings, model.config.steps)
        self.texts = InstructionEncoder(model.tokenizer, model.config.text.max_length, settings.span_types)
        self.logits = model.compiled(lambda outputs: outputs.logit)
