"""Builds the claim classifiers on transformers' BERT, and times BERT's forward pass against each peer."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ml_collections import ConfigDict
from torch import Tensor, nn
from transformers import BertConfig, BertModel

from hallu_jax.benchmark.comparisons import pytorch
from hallu_jax.benchmark.comparisons.contest import OURS, Peer, agreement, entry, level_ground
from hallu_jax.benchmark.made_up.weights import BERT_BASE
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.timing import alternate, timed
from hallu_jax.convert.encoder import encoder_rules
from hallu_jax.convert.encoder_config import transformers_config
from hallu_jax.convert.pytorch import gaze as torch_gaze
from hallu_jax.convert.rules import apply_rules
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import Component
from hallu_jax.models.base import Batch
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.text import TextConfig, TextModel

ROWS, LENGTH, ROUNDS = 16, 64, 10

logger = logging.getLogger(__name__)


class _LastStates(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def bert_forward(options: Options, scratch: Path, encoder: EncoderConfig = BERT_BASE) -> list[dict[str, Any]]:
    level_ground()
    bert = pytorch.randomised(BertModel(BertConfig(**transformers_config(encoder)), add_pooling_layer=False))
    model, config = _LastStates(bert).eval(), TextConfig(encoder=encoder)
    params, _ = apply_rules(pytorch.arrays(bert), TextModel(config), encoder_rules("", "encoder"))
    forward = Model(Component("text", config, params)).compiled(lambda outputs: outputs.hidden)
    ids = np.random.default_rng(0).integers(1, encoder.vocab_size, (ROWS, LENGTH), np.int32)
    batch = {"input_ids": ids, "attention_mask": np.ones_like(ids)}

    @torch.no_grad()
    def through(module: Callable[..., torch.Tensor]) -> np.ndarray:
        return module(**pytorch.tensors(batch)).cpu().numpy()

    runs: dict[str, Callable[[int], np.ndarray]] = {
        OURS: lambda _: np.asarray(forward(batch)),
        "PyTorch": lambda _: through(model),
    }
    not_run = {}
    if reason := pytorch.why_no_onnx():
        not_run["ONNX Runtime"] = reason
    else:
        session = pytorch.onnx_session(pytorch.export_onnx(model, batch, scratch))
        runs["ONNX Runtime"] = lambda _: through(lambda **inputs: session(inputs))
    first_calls = {name: timed(run, 0) for name, run in runs.items()}
    if options.compile_peers:
        # Freezing lets it pack the weights once, as ONNX Runtime does.
        compiled = torch.compile(model)
        try:
            with torch._inductor.config.patch(freezing=True):
                first_calls["torch.compile"] = timed(through, compiled)
            runs["torch.compile"] = lambda _: through(compiled)
        except torch._dynamo.exc.BackendCompilerFailed as error:
            not_run["torch.compile"] = str(error).splitlines()[0]
    for name, reason in not_run.items():
        logger.warning("%s is left out: %s", name, reason)

    ours = runs[OURS](0)
    differences = {name: agreement(name, ours, run(0)) for name, run in runs.items() if name != OURS}
    rounds = options.rounds or ROUNDS
    seconds = alternate(runs, rounds)
    peers = [
        Peer(name, seconds[name], True, differences[name], {"first_call_seconds": first_calls[name]})
        for name in sorted(differences, key=lambda name: sum(seconds[name]))
    ]
    work = f"BERT's last states for {ROWS} x {LENGTH} tokens"
    figures = entry(
        "bert_forward",
        work,
        seconds=seconds[OURS],
        examples=ROWS * rounds,
        peers=peers,
        first_call_seconds=first_calls[OURS],
    )
    return [figures | {"not_run": not_run}]


class Classifier(torch_gaze.GazeClassifier):
    """The gaze classifier that `export` gives to PyTorch, which can also leave out some of its work."""

    trims = False  # Whether the last layer computes only the first token, as ours does.

    def forward(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        if not self.trims:
            return super().forward(input_ids, token_type_ids, attention_mask)
        bert = self.language_model
        with self.only(slice(-1)):
            states = bert(input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids)[0]
        layer = bert.encoder.layer[-1]
        attended = _attend_from_first(layer.attention.self, states, attention_mask)
        first = layer.feed_forward_chunk(layer.attention.output(attended, states[:, :1]))
        return self.cls_layer(self.dropout(bert.pooler(first)))[:, 0]

    def stacks(self) -> list[nn.Module]:
        return [each.encoder for each in self.modules() if isinstance(each, BertModel)]

    @contextlib.contextmanager
    def only(self, kept: slice) -> Iterator[None]:
        """Works within the block with only some layers of each encoder."""
        whole = {stack: stack.layer for stack in self.stacks()}
        for stack, layers in whole.items():
            stack.layer = layers[kept]
        try:
            yield
        finally:
            for stack, layers in whole.items():
                stack.layer = layers


def _attend_from_first(layer: Any, states: Tensor, mask: Tensor) -> Tensor:
    """Attends from the first token alone, as `attend_few_queries` does."""
    heads = (layer.num_attention_heads, -1)
    query = layer.query(states[:, 0]).unflatten(-1, heads)
    probes = torch.einsum("BNH,NHD->BND", query, layer.key.weight.unflatten(0, heads))
    scores = (probes @ states.mT * query.shape[-1] ** -0.5).masked_fill(mask[:, None] == 0, -torch.inf)
    weights = layer.dropout(scores.softmax(-1))
    attended = torch.einsum("BND,NHD->BNH", weights @ states, layer.value.weight.unflatten(0, heads))
    return (attended + weights.sum(-1, keepdim=True) * layer.value.bias.unflatten(0, heads)).flatten(1)[
        :, None
    ]


class Trainer:
    """Trains with PyTorch's fused AdamW, for configs with a constant rate and no clipping, as the paper's."""

    def __init__(self, model: Classifier, config: ConfigDict) -> None:
        self.model, options = model, config.optimizer
        groups = [
            {
                "params": [each for each in model.parameters() if (each.ndim > 1) == decays],
                "weight_decay": decay,
            }
            for decays, decay in ((True, options.weight_decay), (False, 0.0))
        ]
        betas = (options.beta1, options.beta2)
        self.optimizer = torch.optim.AdamW(groups, options.learning_rate, betas, options.epsilon, fused=True)

    @torch.no_grad()
    def logits(self, batch: Batch) -> Tensor:
        inputs = pytorch.tensors(batch)
        del inputs["label"]
        return self.model.eval()(**inputs).cpu()

    def gradients(self, batch: Batch) -> Tensor:
        inputs = pytorch.tensors(batch)
        labels = inputs.pop("label")
        self.model.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(self.model.train()(**inputs), labels)
        loss.backward()
        return loss.detach()

    def update(self, batch: Batch) -> float:
        loss = self.gradients(batch)
        self.optimizer.step()
        return float(loss)
