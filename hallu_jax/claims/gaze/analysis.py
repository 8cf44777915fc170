"""Analyses how people read, and how well encoders and saliency models predict it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from wordfreq import zipf_frequency

from hallu_jax.claims.datasets.trials import Trial
from hallu_jax.claims.evidence import EvidenceSelector, Search
from hallu_jax.claims.gaze.saliency import word_saliency
from hallu_jax.claims.text.sentences import split_sentences
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.metrics import Interval, bootstrap_interval, bootstrap_intervals, rate_interval
from hallu_jax.inference.model import Model
from hallu_jax.results import Span
from hallu_jax.training.datasets import Row, open_split

HISTOGRAM_BINS = 10
FOLDS = 5
MIN_WORDS = 3

Predictions = Sequence[Float[np.ndarray, " words"]]


def reading_figures(trials: Sequence[Trial]) -> dict[str, Interval]:
    """Returns means over readings and pairs of readers (the paper's sections 3 and 7.1)."""
    samples = defaultdict(list)
    for trial in trials:
        for name, value in _observations(trial):
            samples[name].append((trial.id, value))
    figures = {name: _mean(*zip(*sample, strict=True)) for name, sample in samples.items()}
    votes = np.array([np.bincount(list(trial.verdicts.values()), minlength=2) for trial in trials])
    kappa = bootstrap_interval(lambda rows: fleiss_kappa(votes[rows]), groups=range(len(votes)))
    return {**figures, "verdict_kappa": kappa}


def fixated_histogram(trials: Sequence[Trial]) -> list[int]:
    """Counts readings by the share of context words fixated, in equal bins (the paper's Figure 3)."""
    fixated = [times > 0 for trial in trials for times in _context_times(trial).values()]
    bins = [min(HISTOGRAM_BINS * int(each.sum()) // len(each), HISTOGRAM_BINS - 1) for each in fixated]
    return np.bincount(bins, minlength=HISTOGRAM_BINS).tolist()


def total_in(spans: Sequence[Span], words: Sequence[str], values: Float[np.ndarray, " words"]) -> np.ndarray:
    """Sums the values of the words that start in each span. The spans index the words joined by spaces."""
    starts = np.cumsum([0, *(len(word) + 1 for word in words[:-1])])
    return np.array([values[(span.start <= starts) & (starts < span.end)].sum() for span in spans])


def fleiss_kappa(votes: Int[np.ndarray, "trials verdicts"]) -> float:
    """Returns Fleiss' kappa over the trials that several readers judged, however many those were."""
    votes = votes[votes.sum(axis=1) > 1]
    if not len(votes):
        return math.nan
    readers = votes.sum(axis=1)
    observed = np.mean((votes * (votes - 1)).sum(axis=1) / (readers * (readers - 1)))
    chance = np.sum((votes.sum(axis=0) / readers.sum()) ** 2)
    return float((observed - chance) / (1 - chance)) if chance < 1 else math.nan


def _observations(trial: Trial) -> Iterator[tuple[str, float]]:
    sentences = split_sentences(" ".join(trial.context))
    lengths = total_in(sentences, trial.context, np.ones(len(trial.context)))
    favourites = []
    for times in _context_times(trial).values():
        yield "words_fixated", float(np.mean(times > 0))
        by_sentence = total_in(sentences, trial.context, times)
        if by_sentence.any():
            ranked = np.argsort(-by_sentence, kind="stable")
            favourites.append(ranked[0])
            for name, top in (("top_sentence", ranked[:1]), ("top_two_sentences", ranked[:2])):
                yield f"time_on_{name}", by_sentence[top].sum() / by_sentence.sum()
                yield f"words_in_{name}", lengths[top].sum() / lengths.sum()
    for one, other in itertools.combinations(favourites, 2):
        yield "same_top_sentence", float(one == other)
        yield "same_top_sentence_by_chance", 1 / len(sentences)
    for verdict in trial.verdicts.values():
        yield "verdict_accuracy", float(verdict == trial.hallucinated)


def _context_times(trial: Trial) -> Mapping[str, Float[np.ndarray, " words"]]:
    return {reader: durations[len(trial.claim) :] for reader, durations in trial.durations.items()}


def _mean(groups: Sequence[str], values: Sequence[float]) -> Interval:
    array = np.array(values)
    return bootstrap_interval(lambda rows: array[rows].mean(), groups=groups)


def selection_accuracy(
    trials: Sequence[Trial], selector: EvidenceSelector, encoders: Sequence[str]
) -> dict[str, Interval]:
    """Returns how often each method picks the sentence that was fixated longest (the paper's Table 5)."""
    trials = [trial for trial in trials if _context_time(trial).any()]
    claims, contexts = [" ".join(t.claim) for t in trials], [" ".join(t.context) for t in trials]
    searches = selector.search(claims, contexts)
    times = [total_in(s.passages, t.context, _context_time(t)) for s, t in zip(searches, trials, strict=True)]

    choices: dict[str, list[int]] = {}
    if len(encoders) > 1:
        choices["voting"] = [search.best("vote") for search in searches]
        choices["uniform mean"] = [search.best("mean") for search in searches]
        if len(trials) >= FOLDS:
            choices["linear regression"] = regression_choices(searches, times)
    for index, name in enumerate(encoders):
        choices[f"only {name}"] = [int(search.cosines[index].argmax()) for search in searches]
    choices["word overlap"] = [search.best("lexical") for search in searches]
    choices["longest sentence"] = [int(np.argmax([len(p.text) for p in s.passages])) for s in searches]
    choices["first sentence"] = [0] * len(searches)

    fixated = np.array([time.argmax() for time in times])
    return {
        name: rate_interval(flags=np.array(chosen) == fixated, groups=range(len(fixated)))
        for name, chosen in choices.items()
    }


def regression_choices(
    searches: Sequence[Search], times: Sequence[Float[np.ndarray, " passages"]]
) -> list[int]:
    """Predicts each sentence's share of the time from its cosines, with weights fitted on other trials."""
    trial_of = np.repeat(np.arange(len(times)), [len(time) for time in times])
    cosines = np.concatenate([search.cosines.T for search in searches])
    shares = np.concatenate([time / (time.sum() or 1) for time in times])
    predicted = cross_val_predict(LinearRegression(), cosines, shares, groups=trial_of, cv=GroupKFold(FOLDS))
    return [int(predicted[trial_of == trial].argmax()) for trial in range(len(times))]


def _context_time(trial: Trial) -> Float[np.ndarray, " words"]:
    return trial.mean_durations()[len(trial.claim) :]


@dataclass(frozen=True)
class Correlations:
    """Holds the means over texts of Spearman's correlation within each text."""

    texts: int
    words: int
    model: Interval
    baseline: Interval
    difference: Interval


def score_saliency(
    load: Callable[[], Model], held_out: Sequence[str], fit: Sequence[str], data_dir: str | Path | None
) -> dict[str, Correlations]:
    """Scores a model on each `NAME:SPLIT` of `held_out`, beside a baseline that is fitted on `fit`."""
    splits = {spec: open_texts(spec, data_dir) for spec in held_out}
    fitted = [text for spec in fit for text in open_texts(spec, data_dir)]
    seen = {(text["text_id"], *text["words"]) for text in fitted}
    for spec, texts in splits.items():
        if any((text["text_id"], *text["words"]) in seen for text in texts):
            raise HalluError(f"{spec} is not held out: it shares texts with --fit {','.join(fit)}")

    model, baseline = load(), LengthAndFrequency(fitted)
    results = {}
    for spec, texts in splits.items():
        words, claim_words = [text["words"] for text in texts], [text["claim_words"] for text in texts]
        results[spec] = correlate(texts, word_saliency(model, words, claim_words), baseline.predict(texts))
    return results


def open_texts(spec: str, data_dir: str | Path | None) -> list[Row]:
    """Returns the texts of a prepared `NAME:SPLIT` whose words can be ranked by reading time."""
    if ":" not in spec:
        raise HalluError(f"'{spec}' is not of the form NAME:SPLIT, such as provo:test")
    split = open_split(spec, data_dir)
    if len(split) and "durations" not in split[0]:
        raise HalluError(f"{spec} has no reading times")
    texts: list[Row] = [
        text
        for text in split
        if len(times := _measured(text, text["durations"])) >= MIN_WORDS and np.ptp(times)
    ]
    if not texts:
        raise HalluError(f"{spec} has no text with {MIN_WORDS} measured words and different reading times")
    return texts


class LengthAndFrequency:
    """Predicts reading time linearly from a word's length and log frequency, as a baseline."""

    def __init__(self, texts: Sequence[Row]) -> None:
        features = np.concatenate([_measured(text, _length_and_frequency(text)) for text in texts])
        durations = np.concatenate([_measured(text, text["durations"]) for text in texts])
        self._regression = LinearRegression().fit(features, durations)

    def predict(self, texts: Sequence[Row]) -> Predictions:
        return [self._regression.predict(_length_and_frequency(text)) for text in texts]


def correlate(texts: Sequence[Row], model: Predictions, baseline: Predictions) -> Correlations:
    """Correlates predictions and times within each text. The intervals resample texts, paired."""
    ours, theirs = (
        np.array([_spearman(text, values) for text, values in zip(texts, predictions, strict=True)])
        for predictions in (model, baseline)
    )
    columns = {"model": ours, "baseline": theirs, "difference": ours - theirs}
    intervals = bootstrap_intervals(
        lambda rows: {name: column[rows].mean() for name, column in columns.items()}, groups=range(len(texts))
    )
    return Correlations(len(texts), int(sum(np.sum(text["measured"]) for text in texts)), **intervals)


def _spearman(text: Row, predicted: Float[np.ndarray, " words"]) -> float:
    """Returns Spearman's correlation with the reading times, or 0 for a constant prediction."""
    predicted = _measured(text, predicted)
    return (
        float(spearmanr(predicted, _measured(text, text["durations"])).statistic)
        if np.ptp(predicted)
        else 0.0
    )


def _length_and_frequency(text: Row) -> Float[np.ndarray, "words 2"]:
    return np.array([(len(word), zipf_frequency(word, "en")) for word in text["words"]])


def _measured(text: Row, values: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.asarray(values)[np.asarray(text["measured"], dtype=bool)]
