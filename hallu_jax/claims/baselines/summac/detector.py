"""The SummaC-Conv detector convolves a histogram of how far each passage entails a sentence."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from hallu_jax.claims.detector import Assessment, ClaimDetector, Finding
from hallu_jax.claims.nli.model import UNREADABLE, NliModel, nli_pair
from hallu_jax.claims.rows import Case
from hallu_jax.claims.text.sentences import split_passages, split_statements
from hallu_jax.errors import RowError
from hallu_jax.inference.model import Model
from hallu_jax.io.hub import public_name
from hallu_jax.io.model_folder import Component, ModelFolder, Threshold
from hallu_jax.io.model_names import pretrained
from hallu_jax.io.output import write_whole
from hallu_jax.models.base import Params
from hallu_jax.models.summac import SummacConfig, SummacConv, histograms_of
from hallu_jax.results import Span

KIND, CONV, NLI = "claim_summac_conv", "conv", "nli"
FITTED = Path(__file__).with_name("fitted.json")  # As the config `summac_conv` writes it.


@dataclass(frozen=True)
class SummacSettings:
    """Says which class of the inference model is binned."""

    supported_label: str = "entailment"
    aggregation: str = "mean"


class Column(NamedTuple):
    """Holds one sentence's column of the pair matrix: its entailment by each passage of the context."""

    sentence: Span
    entailment: Float[np.ndarray, "passages"]  # Probabilities.
    best_passage: Span


def read_columns(
    nli: NliModel, cases: Sequence[Case], batch_size: int | None = None
) -> list[list[Column] | RowError]:
    passages = cache(split_passages)
    sentences = [(case, span) for case in dict.fromkeys(cases) for span in split_statements(case.claim)]
    pairs = [[nli_pair([each], span) for each in passages(case.context)] for case, span in sentences]
    columns: dict[Case, list[Column]] = {case: [] for case in cases}
    for (case, span), logits in zip(sentences, nli.not_entailed(pairs, batch_size), strict=True):
        entailment = expit(-logits)
        columns[case].append(Column(span, entailment, passages(case.context)[entailment.argmax()]))
    unread = {case for case in columns if any(np.isnan(each.entailment).any() for each in columns[case])}
    return [RowError(UNREADABLE) if case in unread else columns[case] for case in cases]


class SummacDetector(ClaimDetector):
    """Scores a sentence by how all the passages entail it, and not only the best one."""

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        self._nli = NliModel(folder.component(NLI), folder.settings_as(SummacSettings).supported_label)
        self._conv = Model(folder.component(CONV))

    def assess(self, cases: Sequence[Case], batch_size: int | None) -> list[Assessment]:
        read = read_columns(self._nli, cases, batch_size)
        return [each if isinstance(each, RowError) else [*map(self._finding, each)] for each in read]

    def _finding(self, column: Column) -> Finding:
        histograms = histograms_of(column.entailment[None], self._conv.config.bins)
        logit = np.asarray(self._conv({"histograms": histograms[None]})).item()
        return Finding(column.sentence, expit(logit), (column.best_passage,))


def summac_conv() -> ModelFolder:
    fitted = json.loads(FITTED.read_bytes())
    conv = {
        "kernel": np.array(fitted["kernel"], "float32")[:, None],
        "bias": np.array([fitted["bias"]], "float32"),
    }
    return summac_folder({"conv": conv}, pretrained(fitted["nli"]), Threshold(**fitted["threshold"]))


def summac_folder(params: Params, nli: Component, threshold: Threshold) -> ModelFolder:
    conv = Component.of(SummacConv(SummacConfig(bins=len(params["conv"]["kernel"]))), params)
    return ModelFolder(KIND, {CONV: conv, NLI: nli}, asdict(SummacSettings()), threshold)


def write_fitted(params: Params, nli: str, threshold: Threshold, folder: Path) -> None:
    weights = {"bias": params["conv"]["bias"].item(), "kernel": params["conv"]["kernel"][:, 0].tolist()}
    fitted = {"nli": public_name(nli), "threshold": asdict(threshold), **weights}
    write_whole(folder / FITTED.name, json.dumps(fitted, indent=2) + "\n")
