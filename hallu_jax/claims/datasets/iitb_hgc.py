"""Builds IITB-HGC, the gaze of five people who judged 500 FactCC claims."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from hallu_jax.claims.datasets.reading_times import GazeBuilder, gaze_example
from hallu_jax.claims.datasets.tables import checked_records
from hallu_jax.claims.datasets.trials import read_trials
from hallu_jax.claims.rows import CLAIM_NAMES
from hallu_jax.errors import HalluError
from hallu_jax.evaluation.leakage import NearCopies
from hallu_jax.training.datasets import Row

# Each split that is held out, and the option that names its claims. Test comes first, so it wins a tie.
HELD_OUT = {"test": "factcc_test", "dev": "factcc_val"}


class IitbHgc(GazeBuilder):
    """Stores the mean fixation times of each trial, split as FactCC's claims are."""

    VERSION = tfds.core.Version("1.1.0")
    summary = "fixation times of people who checked FactCC claims; FactCC's val and test claims are held out"
    homepage = "https://huggingface.co/datasets/cfilt/IITB-HGC"
    terms = "see the publisher's page"
    credit = "Maharaj et al. 2023"
    source_help = "IITB_HGC.jsonl or its folder; also --set factcc_val=FILE factcc_test=FILE"
    downloads: ClassVar[Mapping[str, str]] = {"IITB_HGC.jsonl": f"{homepage}/resolve/main/IITB_HGC.jsonl"}
    defaults: ClassVar[Mapping[str, Any]] = {"factcc_val": "", "factcc_test": ""}

    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        if not all(self.options[option] for option in HELD_OUT.values()):
            raise HalluError(
                "iitb_hgc holds FactCC val and test claims, which must stay out of training; "
                "name FactCC's files with --set factcc_val=FILE factcc_test=FILE"
            )
        held_out = {split: _claims(self.options[option]) for split, option in HELD_OUT.items()}
        splits: dict[str, list[Row]] = {"train": [], "dev": [], "test": []}
        for trial in read_trials(source):
            split = next(
                (name for name, claims in held_out.items() if " ".join(trial.claim) in claims), "train"
            )
            words = [*trial.claim, *trial.context]
            splits[split].append(gaze_example(trial.id, words, trial.mean_durations(), len(trial.claim)))
        for split, option in HELD_OUT.items():
            # With a wrong file, the claims that it should have named would be trained on.
            if not splits[split]:
                raise HalluError(
                    f"no trial is a claim of {option}={self.options[option]}; is that the right file?"
                )
        return splits


def _claims(path: str) -> NearCopies:
    return NearCopies(
        row.text(*CLAIM_NAMES) for row in checked_records(Path(path).expanduser(), [CLAIM_NAMES])
    )
