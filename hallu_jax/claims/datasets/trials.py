"""Reads IITB-HGC's trials: where each reader looked while judging a claim against its context."""

import logging
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from hallu_jax.claims.datasets.tables import CheckedRow, checked_records, find_file
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.labels import parse_label
from hallu_jax.evaluation.leakage import letters
from hallu_jax.io.record import spelled_value

FIXATIONS = ("fixation_word_ids", "fixation_word_texts", "fixation_durations")
COLUMNS = ("trial_id", "participant_id", "text", "annotator_labels", "true_labels", *FIXATIONS)
# The screen joined or repeated a few words, so later ids can be off by this many.
MAX_DRIFT = 4
MAX_UNCONFIRMED = 0.1  # The share of fixations that may name another word than the text has there.

logger = logging.getLogger(__name__)


@dataclass
class Trial:
    """Holds a claim and its context, with each reader's verdict and fixation times."""

    id: str
    claim: list[str]
    context: list[str]
    hallucinated: bool
    verdicts: dict[str, bool] = field(default_factory=dict)  # By reader.
    # By reader, milliseconds on each word of the claim and then the context. A lost recording is absent.
    durations: dict[str, Float[np.ndarray, " words"]] = field(default_factory=dict)

    def mean_durations(self) -> Float[np.ndarray, " words"]:
        return np.mean(list(self.durations.values()), axis=0)


def read_trials(source: Path) -> list[Trial]:
    """Returns the trials in which someone fixated a word."""
    path = find_file(source, "IITB_HGC.*")
    trials: dict[str, Trial] = {}
    confirmed: list[bool] = []
    for row in checked_records(path, [(name,) for name in COLUMNS]):
        shown = row.text("text").replace("↵", " ").split()
        split = _context_marker(row, shown)
        new = Trial(row.text("trial_id"), shown[1:split], shown[split + 1 :], _label(row, "true_labels"))
        trial, reader = trials.setdefault(new.id, new), row.text("participant_id")
        if (trial.claim, trial.context) != (new.claim, new.context):
            raise row.error(f"trial {trial.id} has another text in an earlier row")
        if reader in trial.verdicts:
            raise row.error(f"reader {reader} has trial {trial.id} twice")
        trial.verdicts[reader] = _label(row, "annotator_labels")
        durations, matches = _time_on_words(row, shown)
        confirmed += matches
        if (durations := np.delete(durations, [0, split])).any():
            trial.durations[reader] = durations
    _check_alignment(path, confirmed)
    fixated = [trial for trial in trials.values() if trial.durations]
    if not fixated:
        raise HalluError(f"{path} has no fixation on any word")
    if len(fixated) < len(trials):
        logger.warning("Left out %d trials in which nobody fixated a word", len(trials) - len(fixated))
    return fixated


def _context_marker(row: CheckedRow, shown: list[str]) -> int:
    lowered = [word.lower() for word in shown]
    if lowered[:1] != ["claim:"] or "context:" not in lowered[2:-1]:
        raise row.error("its text must be of the form 'Claim: ... Context: ...'")
    split = lowered.index("context:", 2)
    if not all(letters("".join(part)) for part in (shown[1:split], shown[split + 1 :])):
        raise row.error("its claim or its context has no words")
    return split


def _label(row: CheckedRow, name: str) -> bool:
    label = row.text(name)
    try:
        return parse_label(label)
    except HalluError as error:
        raise row.error(f"{name} must be hallucinated or non_hallucinated, not '{label[:40]}'") from error


def _time_on_words(row: CheckedRow, shown: list[str]) -> tuple[Float[np.ndarray, " words"], list[bool]]:
    """Returns the total time on each word, and whether each fixation's text confirmed its word."""
    ids, texts, times = (_list(row, name) for name in FIXATIONS)
    if not len(ids) == len(texts) == len(times):
        raise row.error(f"{', '.join(FIXATIONS)} must be of one length")
    spellings, durations, confirmed = [_spelling(word) for word in shown], np.zeros(len(shown)), []
    for word_id, text, time in zip(ids, texts, times, strict=True):
        number, duration = row.to_number(word_id, FIXATIONS[0]), row.to_number(time, FIXATIONS[2])
        if math.isnan(number) or math.isnan(duration):  # Off any word.
            continue
        if duration < 0:
            raise row.error(f"{FIXATIONS[2]} has a negative time, {duration:g}")
        stated = int(number) - 1
        found = _nearest(spellings, stated, str(text))
        confirmed.append(found is not None)
        if 0 <= (position := stated if found is None else found) < len(shown):
            durations[position] += duration
    return durations, confirmed


def _nearest(spellings: list[str], stated: int, text: str) -> int | None:
    """Returns the index nearest to `stated` of a word that is `text`, or its first real part."""
    wanted = {_spelling(text), next(filter(None, map(_spelling, text.split())), "")}
    places = range(max(0, stated - MAX_DRIFT), min(len(spellings), stated + MAX_DRIFT + 1))
    return min(
        (at for at in places if spellings[at] in wanted), key=lambda at: abs(at - stated), default=None
    )


def _spelling(word: str) -> str:
    """Returns a word's letters and digits, less the zeros that the screen added: "$5.3" was "$ 5.30"."""
    return letters(re.sub(r"(\d\.\d*?)0+\b", r"\1", word))


def _list(row: CheckedRow, name: str) -> list[Any]:
    value = spelled_value(row.value(name))
    if not isinstance(value, list):
        raise row.error(f"{name} must be a list")
    return value


def _check_alignment(path: Path, confirmed: list[bool]) -> None:
    unconfirmed = confirmed.count(False)
    summary = f"{unconfirmed:,} of {len(confirmed):,} fixations name a word that the text lacks near their id"
    if unconfirmed > MAX_UNCONFIRMED * len(confirmed):
        raise HalluError(f"in {path}, {summary}; ids must count the words from 1, 'Claim:' included")
    if unconfirmed:
        logger.warning("%s; they were placed by the id alone", summary)
