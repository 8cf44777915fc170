"""Times both navigation detectors, from a row to its scores, against Airbert as its authors run it."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from hallu_jax.benchmark.comparisons import pytorch
from hallu_jax.benchmark.comparisons.contest import Peer, agreement, entry, level_ground
from hallu_jax.benchmark.made_up import building, weights
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.timing import alternate, timed
from hallu_jax.convert.airbert import airbert_rules, authors_config
from hallu_jax.convert.pytorch.airbert import Airbert as TorchAirbert
from hallu_jax.convert.rules import apply_rules
from hallu_jax.errors import RunError
from hallu_jax.inference.detector import Detector
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.airbert import FULL_SIZE, Airbert, AirbertConfig
from hallu_jax.models.tagger import Tagger
from hallu_jax.navigation.airbert.detector import KIND, NETWORK, AirbertDetector, AirbertSettings
from hallu_jax.navigation.graph import Buildings, Route
from hallu_jax.navigation.inputs.instructions import InstructionEncoder
from hallu_jax.navigation.inputs.regions import RegionEncoder
from hallu_jax.navigation.rows import mark
from hallu_jax.navigation.scene.formats import open_observations
from hallu_jax.navigation.tagger import detector as tagger_detector
from hallu_jax.navigation.tagger.detector import TaggerDetector
from hallu_jax.navigation.tagger.train import tagger_config
from hallu_jax.navigation.training.scene import learn_vocabulary
from hallu_jax.training.config import load_config

TOKENS, CANDIDATES, STEPS, ROUNDS = 25, 8, 6, 4
# Instructions in a round: enough to fill each detector's batch, as a file would.
ROWS = {"airbert_exact": 1, "airbert_one_pass": 4}
AUTHORS_TOKENS, AUTHORS_REGIONS = 60, 808
SETTINGS = AirbertSettings(observations="regions")
PEER = f"PyTorch, a pass per word at {AUTHORS_REGIONS} regions and {AUTHORS_TOKENS} tokens"
_WORD_TOLERANCE = 0.05

Row = Mapping[str, Any]


def airbert(options: Options, scratch: Path, config: AirbertConfig = FULL_SIZE) -> list[dict[str, Any]]:
    """Times both detectors against the same turns of the peer. Every time is per instruction."""
    level_ground()
    rng, rounds = np.random.default_rng(0), options.rounds or ROUNDS
    scene = {
        "connectivity": building.write_graph(scratch),
        "observations": building.write_regions(scratch, rng, config.feature_size),
    }
    lengths = [TOKENS] * rounds * max(ROWS.values())
    rows = [_with_spans(row) for row in building.instructions(lengths, rng, steps=(STEPS,))]
    tokenizer = learn_vocabulary([row["instruction"] for row in rows], config.text.vocab_size)
    model = pytorch.randomised(TorchAirbert(authors_config(config))).eval()
    params, _ = apply_rules(pytorch.arrays(model), Airbert(config), airbert_rules())
    folder = ModelFolder(
        KIND, {NETWORK: Component("airbert", config, params, tokenizer)}, SETTINGS.model_dump()
    )
    detectors = {
        "airbert_exact": AirbertDetector(folder, **scene),
        "airbert_one_pass": TaggerDetector(_one_pass_folder(folder.components[NETWORK]), **scene),
    }
    theirs = _as_the_authors_score(model, folder.components[NETWORK], **scene)
    logits: dict[str, dict[int, np.ndarray]] = {name: {} for name in (*detectors, PEER)}

    def score(name: str, index: int) -> None:
        if name == PEER:
            logits[name][index] = theirs(rows[index])
        else:
            logits[name][index] = _logits(detectors[name], rows[index * ROWS[name] :][: ROWS[name]])

    first_calls = {name: timed(score, name, 0) for name in detectors}
    score(PEER, 0)
    choice = pytorch.compile_if_faster(model.layers(), partial(score, PEER, 0), options, rounds=1)
    with pytorch.stance(choice):
        seconds = alternate({name: partial(score, name) for name in logits}, rounds)
    ours, expected = (np.array([*logits[name].values()]) for name in ("airbert_exact", PEER))
    difference = agreement(PEER, ours, expected)
    # Under random weights, one word's score is much like another's. What tells them apart must agree too.
    ours, expected = (each - each.mean(axis=1, keepdims=True) for each in (ours, expected))
    agreement(PEER, ours, expected, _WORD_TOLERANCE)

    work = f"{CANDIDATES} words among {TOKENS} tokens, on {STEPS} steps of {building.REGIONS} regions"
    return [
        entry(
            name,
            work,
            seconds=[each / ROWS[name] for each in seconds[name]],
            examples=rounds,
            peers=[Peer(PEER, seconds[PEER], False, difference if name == "airbert_exact" else None, choice)],
            first_call_seconds=first_calls[name],
        )
        for name in detectors
    ]


def _with_spans(row: Row) -> Row:
    words = [match.span() for match in re.finditer(r"\w+", row["instruction"])]
    return {**row, "spans": words[::2][:CANDIDATES]}


def _logits(detector: Detector, rows: list[Row]) -> np.ndarray:
    results = detector.check(rows)
    if errors := [result.error for result in results if result.status != "ok"]:
        raise RunError(f"a made-up instruction was not scored: {errors[0]}")
    return -logit([word.p_hallucinated for result in results for word in result.words])


def _one_pass_folder(airbert: Component) -> ModelFolder:
    config = tagger_config(airbert.config, load_config("navigation_one_pass"))
    tagger = dataclasses.replace(
        airbert, architecture="tagger", config=config, params=weights.random_params(Tagger(config))
    )
    settings = SETTINGS.model_dump(mode="json") | {"row_score": "mean", "phrases": building.NOUNS}
    return ModelFolder(tagger_detector.KIND, {tagger_detector.NETWORK: tagger}, settings)


def _as_the_authors_score(
    model: TorchAirbert, ours: Component, connectivity: Path, observations: Path
) -> Callable[[Row], np.ndarray]:
    """Scores all of an instruction's words in one batch. The path is read and transferred once for them."""
    assert ours.tokenizer is not None
    texts = InstructionEncoder(ours.tokenizer, ours.config.text.max_length)
    paths = RegionEncoder(Buildings(connectivity), open_observations(observations), SETTINGS, ours.config)

    @torch.no_grad()
    def logits(row: Row) -> np.ndarray:
        marked = [texts.encode(mark(row["instruction"], *span)) for span in row["spans"]]
        path = paths.pad(
            [paths.encode(Route(row["scan"], tuple(row["path"]), row["heading"]))], AUTHORS_REGIONS
        )
        repeated = {
            name: each.repeat_interleave(len(marked), 0) for name, each in pytorch.tensors(path).items()
        }
        return model(**pytorch.tensors(texts.pad(marked, AUTHORS_TOKENS)), **repeated).cpu().numpy()

    return logits
