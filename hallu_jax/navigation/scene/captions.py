"""Embeds captions of what lies in each direction, in the layout of NavGPT's `observations_list`.

`<scan>.json` maps each viewpoint to N strings. String i describes the sector centred on the absolute
heading 360 i / N degrees, one caption to a line; a line may start with `down:`, `middle:` or `top:`.
"""

import abc
import contextlib
import functools
import hashlib
import io
import json
import logging
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Float

from hallu_jax.errors import HalluError, RowError, or_error
from hallu_jax.inference.embedding import SentenceEncoder
from hallu_jax.io.model_folder import Component
from hallu_jax.navigation.scene.files import read_json
from hallu_jax.navigation.scene.observations import Observations, Panorama, cache_file, write_cached

CACHE_VERSION = 1
_ELEVATION = re.compile(r"^\s*(down|middle|top)\s*:", re.IGNORECASE)

logger = logging.getLogger(__name__)


class HashedWords:
    """A bag of words, for models that must work with no download. Stored models depend on the hash."""

    fingerprint = None  # Not cached: making the vectors costs less than reading them.
    size = 256

    def embed(self, texts: Sequence[str]) -> Float[np.ndarray, "n E"]:
        vectors = np.zeros((len(texts), self.size), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                vector[zlib.crc32(word.encode()) % self.size] = 1
        return unit_rows(vectors)


class SentenceVectors:
    """A sentence encoder's embeddings, with the fingerprint that they are cached under."""

    def __init__(self, component: Component) -> None:
        self._component = component

    def __reduce__(self) -> tuple[type, tuple[Component]]:
        """Leaves out the compiled encoder, which cannot be pickled for worker processes."""
        return type(self), (self._component,)

    @functools.cached_property
    def fingerprint(self) -> str:
        config, tokenizer = self._component.config, self._component.tokenizer
        vocabulary = sorted(tokenizer.get_vocab().items()) if tokenizer else ()
        stages = [(stage.kind, stage.activation) for stage in config.stages]
        digest = hashlib.sha256(repr((vocabulary, list(config.pooling), stages)).encode())
        for leaf in jax.tree.leaves(self._component.params):
            digest.update(np.ascontiguousarray(leaf).data)
        return digest.hexdigest()

    @property
    def size(self) -> int:
        config = self._component.config
        widths = [stage.width for stage in config.stages if stage.kind == "dense"]
        return widths[-1] if widths else config.encoder.width * len(config.pooling)

    def embed(self, texts: Sequence[str]) -> Float[np.ndarray, "n E"]:
        return self._sentence_encoder.embed(texts)

    @functools.cached_property
    def _sentence_encoder(self) -> SentenceEncoder:
        """Builds the encoder, which is needed only on a cache miss."""
        return SentenceEncoder(self._component)


def unit_rows(vectors: Float[np.ndarray, "*batch E"]) -> Float[np.ndarray, "*batch E"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class TextObservations(Observations):
    """Reads a folder of `<scan>.json`, whose texts become features. A building is embedded on first use."""

    layout: ClassVar[Any]  # The type of a file's content.

    def __init__(self, path: Path, encoder: HashedWords | SentenceVectors) -> None:
        super().__init__(path)
        self._encoder = encoder
        self._files = {file.stem: file for file in sorted(path.glob("*.json"))}
        self._stored: dict[str, dict[str, list[Any]]] = {}
        self._vectors: dict[str, dict[str, np.ndarray]] = {}
        self._embedded: dict[str, np.ndarray] = {}  # Buildings share many texts.
        # One sound file is enough: a damaged one spoils only its building.
        if all(isinstance(or_error(self.stored, scan), RowError) for scan in self._files):
            raise HalluError(
                f"no file in {path} holds {self.kind}: {or_error(self.stored, min(self._files))}"
            )

    @property
    def feature_size(self) -> int:
        return self._encoder.size

    def stored(self, scan: str) -> dict[str, list[Any]]:
        if scan not in self._files:
            return {}
        if scan not in self._stored:
            complaint = f"does not map viewpoints to lists of {self.kind}"
            self._stored[scan] = read_json(self._files[scan], self.layout, complaint)
        return self._stored[scan]

    @abc.abstractmethod
    def _texts(self, scan: str, viewpoint: str) -> list[str]:
        """Returns a text for each row of the viewpoint's features."""

    def _features(self, scan: str, viewpoint: str) -> Float[np.ndarray, "K E"]:
        """Returns the normalised mean of the vectors of each text's lines."""
        if scan not in self._vectors:
            texts = {each: self._texts(scan, each) for each in self.stored(scan)}
            vectors = self._cached_vectors(scan, [text for each in texts.values() for text in each])
            ends = np.cumsum([len(each) for each in texts.values()])
            self._vectors[scan] = dict(zip(texts, np.split(vectors, ends[:-1]), strict=True))
        return self._vectors[scan][viewpoint]

    def _cached_vectors(self, scan: str, sectors: list[str]) -> Float[np.ndarray, "sectors E"]:
        if self._encoder.fingerprint is None:
            return self._embed(sectors)
        digest = hashlib.sha256(json.dumps([self._encoder.fingerprint, sectors]).encode()).hexdigest()
        cached = cache_file("captions", CACHE_VERSION, f"{digest}.npy")
        with contextlib.suppress(EOFError, OSError, ValueError):  # Absent or damaged: make it again.
            return np.load(cached).reshape(len(sectors), self.feature_size)
        logger.info("Embedding the %s of %s; later runs read them from the cache", self.kind, scan)
        vectors = self._embed(sectors)
        np.save(content := io.BytesIO(), vectors)
        write_cached(cached, content.getvalue())
        return vectors

    def _embed(self, sectors: list[str]) -> Float[np.ndarray, "sectors E"]:
        captions = [_captions(sector) for sector in sectors]
        if new := sorted({caption for group in captions for caption in group} - self._embedded.keys()):
            self._embedded.update(zip(new, self._encoder.embed(new), strict=True))
        vectors = np.zeros((len(sectors), self.feature_size), np.float32)
        for vector, group in zip(vectors, captions, strict=True):
            vector += sum(self._embedded[caption] for caption in group)
        return unit_rows(vectors)


class Captions(TextObservations):
    """Gives each sector the vector of its captions."""

    kind = "captions"
    layout = dict[str, list[str]]

    def has(self, scan: str, viewpoint: str) -> bool:
        return any(sector.strip() for sector in self.stored(scan).get(viewpoint, ()))

    def content(self, scan: str, viewpoint: str) -> list[str]:
        return self.stored(scan)[viewpoint]

    _texts = content

    def _read(self, scan: str, viewpoint: str) -> Panorama:
        features = self._features(scan, viewpoint)
        headings = np.linspace(0, 2 * np.pi, len(features), endpoint=False)
        return Panorama(features, headings, np.zeros_like(headings))


def _captions(sector: str) -> list[str]:
    return [caption for line in sector.splitlines() if (caption := _ELEVATION.sub("", line).strip())]
