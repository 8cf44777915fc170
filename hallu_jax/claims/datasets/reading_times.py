"""Builds the eye-tracking corpora Provo, GECO and ZuCo, as each word's scaled mean reading time."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from jaxtyping import Float

from hallu_jax.claims.datasets.tables import CheckedRow, checked_records, find_file
from hallu_jax.training.datasets import DatasetBuilder, Row

HELD_OUT_FRACTION = 0.1  # Of the texts, for each of dev and test.
PROVO_FILE = "Provo_Corpus-Eyetracking_Data"
# The publisher's name for each column, then that in the extract of means over readers.
PROVO_COLUMNS = [
    ("text_id", "sentence_id"),
    ("ia_id", "word_id"),
    ("ia_label", "word"),
    ("ia_dwell_time", "trt"),
]
GECO_READER_FILES = "*-relfix-feats.csv*"
_GECO_WORD_ID = re.compile(r"(\d+)-(\d+)-(\d+)")  # Part, trial, and place on the screen.


class GazeBuilder(DatasetBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds a data set of texts with a reading time for each word."""

    def features(self) -> Mapping[str, Any]:
        return {
            "text_id": tfds.features.Text(),
            "words": tfds.features.Sequence(tfds.features.Text()),
            "durations": tfds.features.Sequence(np.float32),
            "measured": tfds.features.Sequence(np.bool_),
            "claim_words": np.int32,
        }


@dataclass(frozen=True)
class Reading:
    """Holds the time that one reader spent on one word: 0 if they skipped it, NaN if it is not known."""

    text_id: str
    position: tuple[int, ...]  # Orders the words of a text.
    word: str
    duration: float
    # The reader and the stretch of text. One with no fixation at all was lost, not skipped.
    recording: Hashable = None


def gaze_examples(readings: Iterable[Reading]) -> list[Row]:
    """Returns one example for each text that has a measured word, with the mean over its readers."""
    words: dict[str, dict[tuple[int, ...], str]] = defaultdict(dict)
    recordings = defaultdict(list)
    for reading in readings:
        # An interest area may hold a space or nothing; the model is given whole, visible words.
        if word := "".join(reading.word.split()):
            words[reading.text_id].setdefault(reading.position, word)
            recordings[reading.text_id, reading.recording].append((reading.position, reading.duration))

    times = defaultdict(list)
    for (text_id, recording), durations in recordings.items():
        if recording is None or any(duration > 0 for _, duration in durations):
            for position, duration in durations:
                if not math.isnan(duration):
                    times[text_id, position].append(duration)

    examples = []
    for text_id, text in words.items():
        positions = sorted(text)
        means = np.array([np.mean(times[text_id, at] or math.nan) for at in positions])
        if not np.isnan(means).all():
            examples.append(gaze_example(text_id, [text[at] for at in positions], means))
    return examples


def gaze_example(
    text_id: str, words: Sequence[str], durations: Float[np.ndarray, " words"], claim_words: int = 0
) -> Row:
    """Returns one example. A claim and its context are scaled apart, as readers dwell on the claim."""
    scaled = np.concatenate([_scaled(durations[:claim_words]), _scaled(durations[claim_words:])])
    return {
        "text_id": text_id,
        "words": list(words),
        "durations": scaled.tolist(),
        "measured": (~np.isnan(durations)).tolist(),
        "claim_words": claim_words,
    }


def split_by_text(examples: Sequence[Row]) -> dict[str, list[Row]]:
    """Splits the examples by their texts' ids alone, so the order of the file does not matter."""
    ordered = sorted(examples, key=lambda example: hashlib.sha256(example["text_id"].encode()).digest())
    size = round(len(ordered) * HELD_OUT_FRACTION)
    return {"train": ordered[2 * size :], "dev": ordered[:size], "test": ordered[size : 2 * size]}


def _scaled(durations: Float[np.ndarray, " words"]) -> Float[np.ndarray, " words"]:
    """Scales the durations from 0 to 1. They are 0 where unknown, or where all are equal."""
    known = durations[~np.isnan(durations)]
    if not len(known) or known.min() == known.max():
        return np.zeros(len(durations))
    return np.nan_to_num((durations - known.min()) / np.ptp(known))


class Provo(GazeBuilder):
    """Builds Provo, 55 short passages read by 84 people, from the publisher's file or an extract."""

    VERSION = tfds.core.Version("1.1.0")
    summary = "reading times for the words of short English passages"
    homepage = "https://osf.io/sjefs"
    terms = "see the publisher's page"
    credit = "Luke and Christianson 2018; the extract is by Li and Rudzicz 2021"
    source_help = f"{PROVO_FILE}.csv, or the extract provo.csv, or its folder"
    downloads: ClassVar[Mapping[str, str]] = {f"{PROVO_FILE}.csv": "https://osf.io/a32be/download"}
    defaults: ClassVar[Mapping[str, Any]] = {"encoding": ""}

    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        path = find_file(source, f"{PROVO_FILE}.*", "provo.*")
        # Any bytes pass for Mac Roman, so it is assumed only of the publisher's own file.
        encoding = self.options["encoding"] or ("mac_roman" if path.name.startswith(PROVO_FILE) else "utf-8")
        rows = checked_records(path, PROVO_COLUMNS, encoding)
        return split_by_text(gaze_examples(_provo_readings(rows)))


def _provo_readings(rows: Iterable[CheckedRow]) -> Iterator[Reading]:
    extract = []
    for row in rows:
        if row.has("text_id"):
            # Interest areas, since the first word of a passage has no Word_Number.
            place = str(row.integer("text_id")), (row.integer("ia_id"),)
            yield Reading(
                *place, row.text("ia_label"), row.number("ia_dwell_time"), row.text("participant_id")
            )
        else:
            extract.append((row.integer("sentence_id"), row.integer("word_id"), row))
    # The extract numbers only sentences, but leaves out the first word of each passage.
    passage, previous_sentence = 0, None
    for sentence, word, row in sorted(extract, key=lambda entry: entry[:2]):
        passage += sentence != previous_sentence and word > 1
        previous_sentence = sentence
        yield Reading(str(passage), (sentence, word), row.text("word"), row.number("trt"))


class Geco(GazeBuilder):
    """Builds GECO, a novel read by 14 people, from the publisher's workbook or per-reader extracts."""

    summary = "reading times for the words of an English novel"
    homepage = "https://expsy.ugent.be/downloads/geco"
    terms = "see the publisher's page"
    credit = "Cop, Dirix, Drieghe and Duyck 2017; the extract is by Hollenstein and Beinborn 2021"
    source_help = f"MonolingualReadingData.xlsx, or a folder of the extract's {GECO_READER_FILES} files"
    downloads: ClassVar[Mapping[str, str]] = {
        "MonolingualReadingData.xlsx": f"{homepage}/files/MonolingualReadingData.xlsx"
    }

    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        if source.is_dir() and any(source.glob(GECO_READER_FILES)):
            return split_by_text(gaze_examples(_geco_extract(source)))
        return split_by_text(gaze_examples(_geco_workbook(find_file(source, "MonolingualReadingData.*"))))


def _geco_workbook(path: Path) -> Iterator[Reading]:
    for row in checked_records(path, [("pp_nr",), ("word_id",), ("word",), ("word_total_reading_time",)]):
        # A word that was skipped has no reading time either.
        duration = row.number("word_total_reading_time")
        duration = 0.0 if math.isnan(duration) else duration
        yield Reading(*_geco_place(row, "word_id"), row.text("word"), duration, row.text("pp_nr"))


def _geco_extract(folder: Path) -> Iterator[Reading]:
    """Yields the readings of the extracts, whose lower-cased words the material file may restore."""
    printed = {
        _geco_place(row, "word_id"): row.text("word")
        for path in sorted(folder.glob("EnglishMaterial*"))[:1]
        for row in checked_records(path, [("word_id",), ("word",)])
    }
    for path in sorted(folder.glob(GECO_READER_FILES)):
        for row in checked_records(path, [("sentence_id",), ("word_id_orig",), ("word",), ("trt",)]):
            place, recording = _geco_place(row, "word_id_orig"), (path.name, row.text("sentence_id"))
            yield Reading(*place, printed.get(place) or row.text("word"), row.number("trt"), recording)


def _geco_place(row: CheckedRow, column: str) -> tuple[str, tuple[int]]:
    """Returns the screen, which is the text, and the word's position on it."""
    word_id = row.text(column)
    if (match := _GECO_WORD_ID.fullmatch(word_id)) is None:
        raise row.error(f"{column} must be like 1-5-12, not '{word_id[:40]}'; was it saved as a date?")
    return f"{match[1]}-{match[2]}", (int(match[3]),)


class Zuco(GazeBuilder):
    """Builds ZuCo from an extract of means. The gaze paper does not train on it, so it tests transfer."""

    summary = "reading times for the words of English sentences; a test split only"
    homepage = "https://osf.io/q3zws"
    terms = "see the publisher's page"
    credit = "Hollenstein et al. 2018 and 2020; the extract is from the CMCL 2021 shared task"
    source_help = "the extract train_and_valid.csv (sentence_id, word_id, word, TRT), or its folder"

    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        columns = [("sentence_id",), ("word_id",), ("word",), ("trt",)]
        readings = (
            Reading(
                str(row.integer("sentence_id")),
                (row.integer("word_id"),),
                row.text("word").removesuffix("<EOS>"),
                row.number("trt"),
            )
            for row in checked_records(find_file(source, "train_and_valid.*"), columns)
        )
        return {"test": gaze_examples(readings)}
