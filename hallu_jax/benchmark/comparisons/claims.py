"""Times `nli-features`, from text to scores, against the same pipeline with its networks in transformers."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoModelForSequenceClassification

from hallu_jax.benchmark.comparisons import pytorch
from hallu_jax.benchmark.comparisons.contest import OURS, Peer, agreement, entry, level_ground, parts_of
from hallu_jax.benchmark.made_up import text
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.timing import alternate, timed
from hallu_jax.claims.evidence import EvidenceSelector, parse_evidence
from hallu_jax.claims.nli.detector import SupportDetector, SupportSettings, default_recipe, support_folder
from hallu_jax.claims.nli.model import ATTENDING_LAYERS, PREMISE, STATEMENT, NliModel
from hallu_jax.inference.embedding import SentenceEncoder
from hallu_jax.inference.tokens import Tokens
from hallu_jax.io import hub
from hallu_jax.io.model_folder import Component
from hallu_jax.results import Result

ROUNDS, ROWS_PER_ROUND = 4, 36
PEER = "PyTorch, in length-sorted batches"
_TOLERANCE = 2e-3  # Similarities are rounded to four places, and the two may round one differently.
_TRIAL_ROWS = 12


def claims_check(
    options: Options, scratch: Path, recipe: dict[str, Any] | None = None
) -> list[dict[str, Any]]:
    """Times `nli-features` against its peer.

    A round is the next part of the file. An earlier pass over it compiles our shapes.
    """
    level_ground()
    parts = parts_of(options, text.claim_rows, ROUNDS, ROWS_PER_ROUND)
    recipe = recipe or default_recipe()
    folder = support_folder(recipe)
    settings = folder.settings_as(SupportSettings)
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
    trial = functools.partial(score, PEER, 0, _TRIAL_ROWS)
    trial()
    choice = pytorch.compile_if_faster(nli.layers, trial, options, rounds=2, dynamic=True)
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
    """Returns the scores of the row and of its worst word."""
    return result.p_hallucinated or 0, max((word.p_hallucinated or 0 for word in result.words), default=0)


class TorchEncoder(SentenceEncoder):
    """Embeds sentences with transformers, for an encoder that pools by the mean."""

    def __init__(self, component: Component, checkpoint: Path) -> None:
        super().__init__(component)
        self.model = AutoModel.from_pretrained(checkpoint, dtype=torch.float32).to(pytorch.device()).eval()

    def _vectors(self, windows: Sequence[Tokens], batch_size: int | None) -> list[np.ndarray]:
        return [vector for (vector,) in pytorch.run_sorted(self._embed, windows, self._encoder.pad_id)]

    def _embed(self, batch: dict[str, Tensor]) -> tuple[Tensor]:
        states = self.model(**batch).last_hidden_state
        return (functional.normalize((states * batch["attention_mask"][..., None]).sum(1)),)


class TorchNli(NliModel):
    """Runs a DeBERTa inference model with transformers."""

    def __init__(self, component: Component, supported_label: str, checkpoint: Path) -> None:
        super().__init__(component, supported_label)
        model = AutoModelForSequenceClassification.from_pretrained(checkpoint, dtype=torch.float32)
        self.model = model.to(pytorch.device()).eval()
        self.layers = self.model.deberta.encoder.layer

    def _logits_and_features(
        self, inputs: Sequence[Tokens], batch_size: int | None, per_token: bool
    ) -> list[Any]:
        return pytorch.run_sorted(self._classify, inputs, self._encoder.pad_id)

    def _classify(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Returns the logits and the token features, as `NliModel` does."""
        sides = batch.pop("sides")
        outputs = self.model(**batch, output_hidden_states=True)
        states, depth = outputs.hidden_states, len(self.layers)
        attention = [
            self._attention(self.layers[index].attention.self, states[index], batch["attention_mask"], sides)
            for index in range(depth)[-ATTENDING_LAYERS:]
        ]
        unit = functional.normalize(states[2 * depth // 3], dim=-1)
        mismatch = 1 - (unit @ unit.mT).masked_fill((sides != PREMISE)[:, None], -1).amax(-1)
        logits = self.model.classifier(self.model.pooler(states[-1].flatten(0, 1)[:, None])).unflatten(
            0, sides.shape
        )
        contradicted = torch.as_tensor(self._contradicted, device=logits.device)
        contradiction = logits[..., contradicted].logsumexp(-1) - logits[..., ~contradicted].logsumexp(-1)
        return outputs.logits, torch.stack([torch.stack(attention).mean(0), mismatch, contradiction], -1)

    def _attention(self, layer: Any, states: Tensor, mask: Tensor, sides: Tensor) -> Tensor:
        heads = (self._encoder.block.heads, -1)
        query = layer.query_proj(states[:, 0]).unflatten(-1, heads)
        probes = torch.einsum("NHD,BNH->BND", layer.key_proj.weight.unflatten(0, heads), query)
        scores = probes @ states.mT * (3 * query.shape[-1]) ** -0.5
        weights = scores.masked_fill(mask[:, None] == 0, -torch.inf).softmax(-1).mean(1) + 1e-12
        stated = sides == STATEMENT
        return (weights * stated.sum(1, keepdim=True) / (weights * stated).sum(1, keepdim=True)).log()
