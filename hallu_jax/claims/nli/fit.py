"""Fits the logistic models of `nli-features`, and their thresholds, across several data sets."""

import dataclasses
import logging
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit
from sklearn.metrics import roc_curve

from hallu_jax.claims.nli.detector import SentenceFeatures, SupportDetector, default_recipe, support_folder
from hallu_jax.claims.nli.development_sets import LabelledClaim, LabelledWords
from hallu_jax.claims.nli.model import UNREADABLE
from hallu_jax.claims.nli.words import WordModel
from hallu_jax.claims.text.layout import Layout
from hallu_jax.claims.text.lexical import is_verbatim
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.logistic import DECIMALS, Logistic, columns, fit_logistic, fit_on_worst_parts
from hallu_jax.evaluation.metrics import Interval, confusion, metric_intervals

FOLDS = 5
# Balanced accuracy is flat and noisy near its best, so the threshold is the middle of what is this close.
PLATEAU = 0.01
WORD_THRESHOLDS = np.arange(1, 100) / 100

logger = logging.getLogger(__name__)


def refit(
    sets: Mapping[str, Sequence[LabelledClaim]],
    word_sets: Mapping[str, Sequence[LabelledWords]],
    *,
    nli: str | None = None,
    evidence: str | None = None,
) -> tuple[dict[str, Any], "SentenceRegression | None"]:
    """Returns the shipped recipe, refitted where sets are given, and the regression on `sets`."""
    recipe, regression = default_recipe(), None
    if nli and nli != recipe["nli"]:
        del recipe["settings"]["words"]  # They weigh the states of one particular network.
    recipe |= {"nli": nli or recipe["nli"], "evidence": evidence or recipe["evidence"]}
    if sets:
        regression = SentenceRegression(SupportDetector(support_folder(recipe)), sets)
        model, threshold = regression.fit()
        recipe["settings"] |= dataclasses.asdict(model)
        recipe["threshold"] = {"value": threshold, "origin": f"balanced accuracy over {', '.join(sets)}"}
    if word_sets:
        words = fit_words(SupportDetector(support_folder(recipe)), word_sets)
        recipe["settings"]["words"] = dataclasses.asdict(words)
    return recipe, regression


class SentenceRegression:
    """Fits a multiple-instance logistic regression: a claim scores as its worst sentence does.

    A set counts by its size, and its two classes count equally.
    """

    def __init__(self, detector: SupportDetector, sets: Mapping[str, Sequence[LabelledClaim]]) -> None:
        names, self._claims, sentences = zip(*_read(detector, sets), strict=True)
        for name, claim, of_claim in zip(names, self._claims, sentences, strict=True):
            if not all(sentence.is_readable for sentence in of_claim):
                raise HalluError(f"in {name}, {UNREADABLE}: {claim.case.claim[:60]!r}")
        self._sets = np.array(names)
        self._labels = np.array([claim.hallucinated for claim in self._claims])
        self._documents = np.array([zlib.crc32(claim.case.context.encode()) for claim in self._claims])
        self._first_sentences = np.cumsum([0, *map(len, sentences[:-1])])
        table = np.array([[*each.features.values()] for of_claim in sentences for each in of_claim])
        self._features = columns(list(sentences[0][0].features), table)
        self._weights = np.zeros(len(names))
        for name in sets:
            for label in (False, True):
                members = (self._sets == name) & (self._labels == label)
                self._weights[members] = (self._sets == name).mean() / 2 / members.sum()

    def fit(self, included: Bool[np.ndarray, "claims"] | bool = True) -> tuple[Logistic, float]:
        """Returns the model and its threshold."""
        weights = self._weights * included
        model = fit_on_worst_parts(self._features, self._first_sentences, self._labels, weights)
        false_alarms, hits, thresholds = roc_curve(
            self._labels, self._scores(model), sample_weight=weights, drop_intermediate=False
        )
        accuracy = (1 + hits - false_alarms) / 2
        near_best = np.minimum(thresholds[accuracy >= accuracy.max() - PLATEAU], 1)
        return model, round(float(near_best.min() + near_best.max()) / 2, DECIMALS)

    def cross_validate(self) -> dict[str, dict[str, Any]]:
        """Returns each set's figures when no document's scores come from a fit that saw it."""
        scores, flags = np.zeros((2, len(self._labels)))
        for fold in range(FOLDS):
            held = self._documents % FOLDS == fold
            if len(set(self._labels[~held])) < 2:
                raise HalluError("too few distinct documents to cross-validate")
            model, threshold = self.fit(~held)
            scores[held] = self._scores(model)[held]
            flags[held] = scores[held] >= threshold
        rewritten = np.array([not is_verbatim(each.case.claim, each.case.context) for each in self._claims])
        return {
            name: {
                "claims": int((self._sets == name).sum()),
                "ROC AUC": self._metric("roc_auc", scores, name),
                "balanced accuracy": self._metric("balanced_accuracy", flags, name),
                "NLI alone, ROC AUC": self._metric("roc_auc", self._scores(Logistic(0, {"doubt": 1})), name),
                "verbatim rule, balanced accuracy": self._metric("balanced_accuracy", rewritten, name),
            }
            for name in dict.fromkeys(self._sets.tolist())
        }

    def _metric(self, metric: str, scores: np.ndarray, name: str) -> Interval:
        rows = self._sets == name
        labels, groups = self._labels[rows], self._documents[rows]
        return metric_intervals(labels=labels, scores=scores[rows], threshold=0.5, groups=groups)[metric]

    def _scores(self, model: Logistic) -> Float[np.ndarray, "claims"]:
        return expit(np.maximum.reduceat(model.log_odds(self._features), self._first_sentences))


def fit_words(detector: SupportDetector, sets: Mapping[str, Sequence[LabelledWords]]) -> WordModel:
    """Fits a logistic regression on the words of the sentences that the detector flags."""
    flagged, words = [], []
    for name, claim, sentences in _read(detector, sets):
        for sentence in sentences:
            if sentence.words and detector.settings.probability(sentence.features) >= detector.threshold:
                flagged.append(sentence.words.features)
                words += [(name, span.start in claim.wrong) for span in sentence.words.spans]
    if len({label for _, label in words}) < 2:
        raise HalluError("the sentences that the detector flags need both right and wrong words")
    origins, labels = map(np.array, zip(*words, strict=True))
    features = {name: np.concatenate([each[name] for each in flagged]) for name in flagged[0]}
    fitted = fit_logistic(features, labels).flat()
    model = Logistic.from_flat({name: round(weight, DECIMALS) for name, weight in fitted.items()})
    scores = model.probability(features)
    # Of the best mean F1 over the sets. Pooled, the easy swaps would pull it too high for real errors.
    f1 = [
        [confusion(labels=labels[rows], predictions=scores[rows] >= each).f1 for each in WORD_THRESHOLDS]
        for rows in (origins == name for name in np.unique(origins))
    ]
    threshold = float(WORD_THRESHOLDS[np.nan_to_num(f1).mean(axis=0).argmax()])
    return WordModel(model.intercept, model.weights, threshold)


def _read(
    detector: SupportDetector, sets: Mapping[str, Sequence[Any]]
) -> Iterator[tuple[str, Any, list[SentenceFeatures]]]:
    for name, claims in sets.items():
        logger.info("Reading the %d claims of %s.", len(claims), name)
        features = detector.features(
            [dataclasses.replace(claim.case, context=Layout(claim.case).text) for claim in claims]
        )
        yield from ((name, *pair) for pair in zip(claims, features, strict=True))
