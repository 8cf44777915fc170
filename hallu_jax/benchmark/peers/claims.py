"""`nli-features` with its two networks in transformers. All else is the product's own code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoModelForSequenceClassification

from hallu_jax.benchmark.peers import pytorch
from hallu_jax.claims.nli.model import ATTENDING_LAYERS, PREMISE, STATEMENT, NliModel
from hallu_jax.inference.embedding import SentenceEncoder
from hallu_jax.inference.tokens import Tokens
from hallu_jax.io.model_folder import Component


class TorchEncoder(SentenceEncoder):
    """For an encoder that pools by the mean."""

    def __init__(self, component: Component, checkpoint: Path) -> None:
        super().__init__(component)
        self.model = AutoModel.from_pretrained(checkpoint, dtype=torch.float32).to(pytorch.device()).eval()

    def _vectors(self, windows: Sequence[Tokens], batch_size: int | None) -> list[np.ndarray]:
        return [vector for (vector,) in pytorch.run_sorted(self._embed, windows, self._encoder.pad_id)]

    def _embed(self, batch: dict[str, Tensor]) -> tuple[Tensor]:
        states = self.model(**batch).last_hidden_state
        return (functional.normalize((states * batch["attention_mask"][..., None]).sum(1)),)


class TorchNli(NliModel):
    """For DeBERTa."""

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
        """The logits, and the features of `nli_features.token_features`."""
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
