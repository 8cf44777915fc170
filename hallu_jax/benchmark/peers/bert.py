"""The claim classifiers on transformers' BERT, with its fused attention and PyTorch's fused AdamW."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from ml_collections import ConfigDict
from torch import Tensor, nn
from transformers import BertConfig, BertModel

from hallu_jax.benchmark.peers import pytorch
from hallu_jax.convert.encoder import encoder_rules
from hallu_jax.convert.rules import apply_rules, dense
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.gaze import ClassifierConfig, GazeClassifier


def bert(encoder: EncoderConfig, *, pooler: bool = False) -> BertModel:
    config = BertConfig(
        vocab_size=encoder.vocab_size,
        hidden_size=encoder.width,
        num_hidden_layers=encoder.layers,
        num_attention_heads=encoder.block.heads,
        intermediate_size=encoder.block.mlp_width,
        hidden_dropout_prob=encoder.block.dropout,
        attention_probs_dropout_prob=encoder.block.attention_dropout,
        attn_implementation="sdpa",
    )
    return BertModel(config, add_pooling_layer=pooler)


class Classifier(nn.Module):
    """`GazeClassifier` with the pooled head, or the first token's as in `BertForSequenceClassification`."""

    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = bert(config.encoder, pooler=config.head == "first_token")
        self.trims = False  # Whether the last layer computes only the first token, as ours does.
        self.dropout = nn.Dropout(config.encoder.block.dropout)
        self.classifier = nn.Linear(config.encoder.width, 1)
        if config.saliency:
            self.saliency = bert(config.saliency.encoder)
            self.head_in = nn.Linear(config.saliency.encoder.width, config.saliency.head_width)
            self.head_out = nn.Linear(config.saliency.head_width, 1)

    def forward(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        inputs = {"input_ids": input_ids, "token_type_ids": token_type_ids, "attention_mask": attention_mask}
        if self.config.head == "first_token":
            return self.classifier(self.dropout(self.encoder.pooler(self._first_token(inputs))))[:, 0]
        hidden = self.encoder(**inputs).last_hidden_state
        weights = attention_mask[..., None].to(hidden.dtype)
        if self.config.saliency:
            gaze = self.saliency(**inputs).last_hidden_state
            weights = weights * self.head_out(self.head_in(gaze).relu()).sigmoid()
        return self.classifier(self.dropout((weights * hidden).sum(1) / weights.sum(1)))[:, 0]

    def _first_token(self, inputs: dict[str, Tensor]) -> Tensor:
        if not self.trims:
            return self.encoder(**inputs).last_hidden_state
        with self.only(slice(-1)):
            states = self.encoder(**inputs).last_hidden_state
        layer = self.encoder.encoder.layer[-1]
        attended = _attend_from_first(layer.attention.self, states, inputs["attention_mask"])
        return layer.feed_forward_chunk(layer.attention.output(attended, states[:, :1]))

    def converted(self) -> Params:
        rules = [
            *encoder_rules(r"encoder\.", "encoder"),
            *encoder_rules(r"saliency\.", "saliency/encoder"),
            *dense("(head_in|head_out)", r"saliency/\1"),
            *dense(r"encoder\.pooler\.dense", "pooler"),
            *dense("classifier", "classifier"),
        ]
        return apply_rules(pytorch.arrays(self), GazeClassifier(self.config), rules)[0]

    def stacks(self) -> list[nn.Module]:
        return [each.encoder for each in self.children() if isinstance(each, BertModel)]

    @contextlib.contextmanager
    def only(self, kept: slice) -> Iterator[None]:
        """With only some layers of each encoder."""
        whole = {stack: stack.layer for stack in self.stacks()}
        for stack, layers in whole.items():
            stack.layer = layers[kept]
        try:
            yield
        finally:
            for stack, layers in whole.items():
                stack.layer = layers


def _attend_from_first(layer: Any, states: Tensor, mask: Tensor) -> Tensor:
    """As `attend_few_queries`."""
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
    """For configs with a constant rate and no clipping, as the paper's."""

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
