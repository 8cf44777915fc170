"""The TFDS data sets that are built from Room-to-Room (R2R) instructions."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from hallu_jax.errors import HalluError
from hallu_jax.navigation.graph import Route
from hallu_jax.navigation.rows import COLUMNS
from hallu_jax.navigation.synthesis.corruptions import Recipe
from hallu_jax.navigation.synthesis.pair_rows import CorrectInstruction, make_pairs, read_correct
from hallu_jax.training.datasets import DatasetBuilder, Row
from hallu_jax.training.sources import file_records

# val_seen is left alone: the paper's labelled paths are all in it.
TRAIN_FILE, VAL_FILE = "R2R_train.json", "R2R_val_unseen.json"


class R2rPairs(DatasetBuilder):
    """Builds contrastive pairs from R2R's train and val_unseen files."""

    VERSION = tfds.core.Version("1.0.0")
    summary = "Pairs of R2R instructions with one marked word, correct in one and hallucinated in the other"
    homepage = "https://github.com/peteanderson80/Matterport3DSimulator"
    terms = (
        "Matterport3D's, for non-commercial academic use: https://kaldir.vc.in.tum.de/matterport/MP_TOS.pdf"
    )
    credit = "Anderson et al. 2018 (R2R); Chang et al. 2017 (Matterport3D); method of Zhao et al. 2023"
    source_help = f"the folder with {TRAIN_FILE} and {VAL_FILE}, or one file of correct instructions"
    defaults: ClassVar[Mapping[str, Any]] = {
        "pairs": 325_346,
        "val_pairs": 5_000,
        "seed": 0,
        "generated": "",
        **vars(Recipe()),
    }

    def features(self) -> Mapping[str, Any]:
        return _features("positive", "negative", "kind")

    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        options = self.options
        recipe = Recipe(**{share: options[share] for share in vars(Recipe())})
        train = read_instructions(source / TRAIN_FILE if source.is_dir() else source)
        if options["generated"]:
            train += _on_paths_of(train, Path(options["generated"]).expanduser())
        splits = {"train": self._rows(train, options["pairs"], recipe)}
        if (source / VAL_FILE).is_file():
            # Always by the default recipe, so that figures on it can be compared.
            unseen = read_instructions(source / VAL_FILE)
            splits["val_unseen"] = self._rows(unseen, options["val_pairs"], Recipe())
            if recipe.landmarks:
                splits["val_landmarks"] = self._rows(unseen, options["val_pairs"], Recipe(0, landmarks=1))
        return splits

    def _rows(self, correct: list[CorrectInstruction], count: int, recipe: Recipe) -> Iterator[Row]:
        for _, route, pair in make_pairs(correct, count, seed=self.options["seed"], recipe=recipe):
            yield _route_row(route) | pair._asdict()


class R2rBuildings(DatasetBuilder):
    """Splits a file of instructions by building, so that val_unseen is left for reporting."""

    VERSION = tfds.core.Version("1.0.0")
    summary = "R2R's training instructions, with some buildings held out"
    homepage, terms = R2rPairs.homepage, R2rPairs.terms
    credit = "Anderson et al. 2018 (R2R); Chang et al. 2017 (Matterport3D)"
    source_help = f"the folder with {TRAIN_FILE}, or one file of correct instructions"
    defaults: ClassVar[Mapping[str, Any]] = {"held_out": 6}

    def features(self) -> Mapping[str, Any]:
        return _features("instruction")

    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        correct = read_instructions(source / TRAIN_FILE if source.is_dir() else source)
        scans = sorted(
            {each.route.scan for each in correct}, key=lambda scan: (zlib.crc32(scan.encode()), scan)
        )
        if len(scans) < 2:
            raise HalluError(
                f"{source} has instructions of {len(scans)} building(s), too few to hold one out"
            )
        if not 0 < (count := self.options["held_out"]) < len(scans):
            raise HalluError(
                f"held_out must be from 1 to one less than the {len(scans)} buildings, not {count}"
            )
        splits: dict[str, list[Row]] = {"train": [], "held_out": []}
        for _, route, text in correct:
            row = _route_row(route) | {"instruction": text}
            splits["held_out" if route.scan in scans[:count] else "train"].append(row)
        return splits


def read_instructions(path: Path) -> list[CorrectInstruction]:
    return read_correct(file_records(path, columns=COLUMNS), str(path))


def _on_paths_of(train: list[CorrectInstruction], path: Path) -> list[CorrectInstruction]:
    """Reads a speaker's instructions, and refuses any on other paths, such as the test paths of val_seen."""
    known = {(each.route.scan, each.route.path) for each in train}
    generated = read_instructions(path)
    for each in generated:
        if (each.route.scan, each.route.path) not in known:
            raise HalluError(f"{path}, row {each.row}: its path is not a training path")
    return generated


def _features(*texts: str) -> dict[str, Any]:
    return {name: tfds.features.Text() for name in ("scan", "path", *texts)} | {"heading": np.float32}


def _route_row(route: Route) -> dict[str, Any]:
    return {"scan": route.scan, "path": " ".join(route.path), "heading": route.heading}
