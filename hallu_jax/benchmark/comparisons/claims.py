"""`nli-features`, from text to scores, against the same pipeline on PyTorch's networks."""

import functools
from pathlib import Path
from typing import Any

from transformers.utils import logging as transformers_logging

from hallu_jax.benchmark.comparisons.contest import OURS, Peer, agreement, entry, level_ground
from hallu_jax.benchmark.made_up import text
from hallu_jax.benchmark.peers import pytorch
from hallu_jax.benchmark.peers.claims import TorchEncoder, TorchNli
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.rows import parts_of
from hallu_jax.benchmark.timing import alternate, timed
from hallu_jax.claims.evidence import EvidenceSelector, parse_evidence
from hallu_jax.claims.nli.detector import SupportDetector, SupportSettings, default_recipe, support_folder
from hallu_jax.io import hub
from hallu_jax.results import Result

ROUNDS, ROWS_PER_ROUND = 4, 36
PEER = "PyTorch, in length-sorted batches"
_TOLERANCE = 2e-3  # Similarities are rounded to four places, and the two may round one differently.
_TRIAL_ROWS = 12


def claims_check(
    options: Options, scratch: Path, recipe: dict[str, Any] | None = None
) -> list[dict[str, Any]]:
    """A round is the next part of the file. An earlier pass over it compiles our shapes."""
    level_ground()
    parts = parts_of(options, text.claim_rows, ROUNDS, ROWS_PER_ROUND)
    recipe = recipe or default_recipe()
    folder = support_folder(recipe)
    settings = folder.settings_as(SupportSettings)
    transformers_logging.disable_progress_bar()
    nli = TorchNli(folder.components["classifier"], settings.supported_label, _checkpoint(recipe["nli"]))
    encoders = [
        TorchEncoder(folder.components[name], _checkpoint(source))
        for name, source in zip(
            settings.evidence.encoders, parse_evidence(recipe["evidence"])[1], strict=True
        )
    ]
    detectors = {
        OURS: SupportDetector(folder),
        PEER: SupportDetector(folder, nli=nli, selector=EvidenceSelector(settings.evidence, {}, encoders)),
    }
    results: dict[str, dict[int, list[Result]]] = {name: {} for name in detectors}

    def score(name: str, index: int, rows: int | None = None) -> None:
        # At a threshold of 0, every sentence lists its worst words.
        results[name][index] = list(detectors[name].score(parts[index][:rows], 0, None))

    first_pass = sum(timed(score, OURS, index) for index in range(len(parts)))
    choice = {"compiled": False}
    trial = functools.partial(score, PEER, 0, _TRIAL_ROWS)
    trial()
    if options.compile_peers:
        choice = pytorch.compile_if_faster(nli.layers, trial, rounds=2, dynamic=True)
    with pytorch.stance(choice):
        if choice["compiled"]:  # It compiles anew for some shapes, as we do.
            for index in range(len(parts)):
                score(PEER, index)
        for detector in detectors.values():
            detector.selector.forget()
        seconds = alternate({name: functools.partial(score, name) for name in detectors}, len(parts))
    ours, theirs = ([_scores(each) for part in results[name].values() for each in part] for name in detectors)
    peers = [Peer(PEER, seconds[PEER], True, agreement(PEER, ours, theirs, _TOLERANCE), choice)]
    work = f"nli-features on {len(ours):,} rows " + (f"of {options.file.name}" if options.file else "made up")
    return [
        entry(
            "claims_check",
            work,
            seconds=seconds[OURS],
            examples=len(ours),
            peers=peers,
            first_pass_seconds=first_pass,
        )
    ]


def _checkpoint(name: str) -> Path:
    return Path(name) if Path(name).is_dir() else hub.download(name)


def _scores(result: Result) -> tuple[float, float]:
    """The row's, and its worst word's."""
    return result.p_hallucinated or 0, max((word.p_hallucinated or 0 for word in result.words), default=0)
