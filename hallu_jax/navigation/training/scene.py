"""Opens the buildings, observations and files that a config names, and fits initial values on them."""

import string
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict
from pydantic import ValidationError
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from hallu_jax.convert.tokenizer import named_tokenizer
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component
from hallu_jax.io.model_names import named_model, pretrained
from hallu_jax.models.base import Params
from hallu_jax.navigation.graph import Buildings
from hallu_jax.navigation.rows import MARKER_PATTERN, MARKERS
from hallu_jax.navigation.scene.files import first_problem
from hallu_jax.navigation.scene.formats import open_observations
from hallu_jax.navigation.scene.observations import TEXT_KINDS, Observations
from hallu_jax.navigation.settings import ObservationSettings
from hallu_jax.navigation.synthesis.pair_rows import ROUTE_COLUMNS
from hallu_jax.training.sources import Source, open_source

Settings = TypeVar("Settings", bound=ObservationSettings)

_LETTERS = string.ascii_lowercase + string.digits
# Letters and endings spell the words that are too rare for an entry of their own.
_FIXED = (
    *("[PAD]", *MARKERS, "[UNK]", "[CLS]", "[SEP]"),
    *_LETTERS,
    *string.punctuation,
    *(f"##{piece}" for piece in (*_LETTERS, "ed", "er", "es", "ing", "ly", "room", "way")),
)


class TrainingScene:
    """Opens each part when it is first needed, so that a network can be built and lowered with no data."""

    def __init__(self, config: ConfigDict) -> None:
        self.config = config
        self.nouns = config.inputs.get("nouns") or None

    @cached_property
    def buildings(self) -> Buildings:
        if not self.config.data.connectivity:
            raise HalluError("name the folder of the buildings' graphs with --config.data.connectivity=DIR")
        return Buildings(self.config.data.connectivity)

    @cached_property
    def observations(self) -> Observations:
        if not self.config.data.observations:
            raise HalluError("name the features or captions with --config.data.observations=PATH")
        return open_observations(self.config.data.observations, self.caption_encoder)

    @property
    def feature_size(self) -> int | None:
        return self.observations.feature_size if self.config.data.observations else None

    def encoder_change(self) -> str | None:
        """Says that `init_from` learnt the features of another image encoder, if both encoders are known."""
        if not (self.config.data.observations and (now := self.observations.image_encoder)):
            return None
        folder = named_model(self.config.init_from)
        before = (
            folder.settings.get("image_encoder") and folder.settings_as(ObservationSettings).image_encoder
        )
        if not before or before.weights == now.weights:
            return None
        return f"init_from was trained on observations by {before}, and these were made by {now}"

    def refuse_encoder_change(self) -> None:
        """Raises if the image encoder changed, for a network whose feature layer cannot be reset."""
        if change := self.encoder_change():
            raise HalluError(f"{change}; use that encoder's observations, or train without init_from")

    @cached_property
    def caption_encoder(self) -> Component | None:
        """Returns the encoder of captions. Without one, they are read as bags of words."""
        name = self.config.inputs.caption_encoder
        if not name or open_observations(self.config.data.observations).kind not in TEXT_KINDS:
            return None
        encoder = pretrained(name)
        if encoder.architecture != "text" or encoder.tokenizer is None:
            raise HalluError(
                f"inputs.caption_encoder must be a text encoder with a vocabulary; {name} is not"
            )
        return encoder

    def open(self, source: str) -> Source:
        return open_source(source, self.config.data.dir, columns=ROUTE_COLUMNS)

    def sources(self, names: Iterable[str]) -> list[Source]:
        """Opens each source of `data.train` or `data.dev`."""
        return [self.open(source) for source in names]

    def settings(self, settings_class: type[Settings], **values: Any) -> Settings:
        """Returns the trained model's settings, filled from the keys of `config.inputs` that they have."""
        given = {**self.config.inputs, "observations": self.observations.kind, "nouns": self.nouns}
        given["image_encoder"] = self.observations.image_encoder
        given["directions"] = given.get("directions") or None
        try:
            return settings_class.model_validate(given | values)
        except ValidationError as error:
            raise HalluError(f"bad navigation setting ({first_problem(error)})") from error


def choose_tokenizer(
    config: ConfigDict, inherited: Tokenizer | None, size: int, texts: Iterable[str]
) -> Tokenizer:
    """Returns the tokenizer of `init_from`, or else `inputs.tokenizer`, or else one learnt from `texts`."""
    if not (inherited or config.inputs.tokenizer):
        if config.init_from:
            raise HalluError(f"{config.init_from} has no vocabulary; name one with inputs.tokenizer")
        return learn_vocabulary(texts, size)
    tokenizer = inherited or named_tokenizer(config.inputs.tokenizer)
    if (count := tokenizer.get_vocab_size()) > size:
        raise HalluError(f"the vocabulary has {count} entries; the model has room for {size}")
    return tokenizer


def learn_vocabulary(instructions: Iterable[str], size: int) -> Tokenizer:
    """Returns a tokenizer of the most frequent words, with up to `size` entries in all.

    The library's own trainer breaks ties differently on each run, which would spoil a resumed one.
    """
    if size <= len(_FIXED):
        raise HalluError(f"a vocabulary needs more than {len(_FIXED)} entries, not {size}")
    normalizer, splitter = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    chunks = Counter(chunk for text in instructions for chunk in MARKER_PATTERN.sub(" ", text).split())
    counts: Counter[str] = Counter()
    for chunk, count in chunks.items():
        for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(chunk)):
            counts[word] += count
    words = sorted(counts.keys() - _FIXED, key=lambda word: (-counts[word], word))
    entries = (*_FIXED, *words)[:size]
    tokenizer = Tokenizer(models.WordPiece({entry: index for index, entry in enumerate(entries)}))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    return tokenizer


def whitening_layer(features: Float[np.ndarray, "samples F"], width: int) -> Params:
    """Fits a projection on the principal components, half whitened, with output mean 0 and deviation 1."""
    mean = features.mean(axis=0)
    _, spreads, axes = np.linalg.svd(features - mean, full_matrices=False)
    kernel = np.zeros((len(mean), width), np.float32)
    kernel[:, : len(axes)] = axes[:width].T / np.sqrt(spreads[:width] + 1e-3 * spreads[0] + 1e-9)
    kernel /= max(((features - mean) @ kernel).std(), 1e-6)
    return {"kernel": kernel, "bias": -mean @ kernel}


def projected_words(
    word_vectors: Mapping[int, Float[np.ndarray, "F"]] | None, layer: Params, vocab_size: int
) -> Float[np.ndarray, "W D"]:
    """Returns each token's vector after the layer, at unit length, or zeros if it has none."""
    embeddings = np.zeros((vocab_size, layer["kernel"].shape[1]), np.float32)
    if word_vectors:
        vectors = np.stack(list(word_vectors.values()))
        vectors = (vectors - vectors.mean(axis=0)) @ layer["kernel"]
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        embeddings[list(word_vectors)] = vectors / np.maximum(lengths, 1e-6)
    return embeddings
