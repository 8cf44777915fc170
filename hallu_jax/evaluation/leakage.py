"""Finds test rows that a threshold was fitted on, and near copies of them among training texts."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.io.output import as_text
from hallu_jax.io.record import Record

logger = logging.getLogger(__name__)

TextAndContext = tuple[str, str]  # The context of an instruction is its path.

MIN_SHARED = 0.8  # Of the two texts' distinct words together.
MIN_EXCERPT = 200  # In letters. A shorter text may occur inside another by chance.


class LabelledRows:
    """Holds labelled records, with a fingerprint that is the same in any order or file format."""

    def __init__(
        self, name: str, records: Sequence[Record], texts: Callable[[Record], Iterable[TextAndContext]]
    ) -> None:
        self.name, self.records = name, records
        self._texts: set[TextAndContext] = set()
        self._digests: set[bytes] = set()
        for record in records:
            labels = [as_text(record.get(name)).strip().lower() for name in ("label", "labels", "spans")]
            for text in texts(record):
                self._texts.add(text)
                self._digests.add(hashlib.sha256(ascii((text, labels)).encode()).digest())
        self.fingerprint = hashlib.sha256(b"".join(sorted(self._digests))).hexdigest()[:12]
        if not self._texts:
            raise HalluError(f"{name} has no row that can be scored; `hallu-jax check` says why")

    def refuse_if_within(self, dev: Self) -> None:
        if self._digests <= dev._digests:
            raise HalluError(
                "--dev holds every row of the scored file, and a threshold fitted on them would flatter "
                "the model; give separate development data"
            )

    def check_apart_from(self, dev: Self) -> None:
        """Refuses development data that holds all these rows, and warns if it shares any."""
        self.refuse_if_within(dev)
        contexts = {context for _, context in dev._texts}
        repeated = len(self._texts & dev._texts)
        related = sum(context in contexts for _, context in self._texts - dev._texts)
        if repeated or related:
            logger.warning(
                "warning: --dev overlaps the scored file, so the figures may be too good: of %d distinct "
                "rows, %d are in it and %d more share a document or path with it",
                *(len(self._texts), repeated, related),
            )

    def parts_fitted_on_them(self, folder: ModelFolder) -> list[str]:
        """Returns which of the model's threshold and blend were fitted on a file of just these rows."""
        fingerprints = {
            # Folders from version 0.1 have the fingerprint inside the threshold's origin.
            "threshold": folder.threshold and (folder.threshold.fingerprint or folder.threshold.origin),
            "blend": folder.settings.get("blend_fingerprint"),
        }
        return [part for part, stored in fingerprints.items() if self.fingerprint in (stored or "")]


class NearCopies:
    """Contains each text that has nearly the words of one of the given texts, or is a long excerpt of one."""

    def __init__(self, texts: Iterable[str]) -> None:
        distinct = set(texts)
        self._letters = [letters(text) for text in distinct]
        self._exact = set(self._letters)
        postings = defaultdict(list)
        for index, text in enumerate(distinct):
            for word in _vocabulary(text):
                postings[word].append(index)
        self._postings = {word: np.array(indices) for word, indices in postings.items()}
        self._sizes = self._shared(postings)

    def __contains__(self, text: object) -> bool:
        own, words = letters(str(text)), _vocabulary(str(text))
        shared = self._shared(words)
        if own in self._exact or (shared > MIN_SHARED * (len(words) + self._sizes - shared)).any():
            return True
        holders = np.flatnonzero(shared > MIN_SHARED * len(words))
        return len(own) >= MIN_EXCERPT and any(own in self._letters[index] for index in holders)

    def _shared(self, words: Iterable[str]) -> np.ndarray:
        """Counts how many of the words each text has."""
        found = [self._postings[word] for word in words if word in self._postings]
        return np.bincount(np.concatenate([np.empty(0, int), *found]), minlength=len(self._letters))


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.lower()))
