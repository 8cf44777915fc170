"""The claim classifiers on transformers' BERT, with its fused attention and PyTorch's fused AdamW."""

import contextlib
from collections.abc import Iterator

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


def bert(encoder: EncoderConfig) -> BertModel:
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
    return BertModel(config, add_pooling_layer=False)


class PooledClassifier(nn.Module):
    """`GazeClassifier` with the pooled head."""

    def __init__(self, config: ClassifierConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = bert(config.encoder)
        self.dropout = nn.Dropout(config.encoder.block.dropout)
        self.classifier = nn.Linear(config.encoder.width, 1)
        if config.saliency:
            self.saliency = bert(config.saliency.encoder)
            self.head_in = nn.Linear(config.saliency.encoder.width, config.saliency.head_width)
            self.head_out = nn.Linear(config.saliency.head_width, 1)

    def forward(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        inputs = {"input_ids": input_ids, "token_type_ids": token_type_ids, "attention_mask": attention_mask}
        hidden = self.encoder(**inputs).last_hidden_state
        weights = attention_mask[..., None].to(hidden.dtype)
        if self.config.saliency:
            gaze = self.saliency(**inputs).last_hidden_state
            weights = weights * self.head_out(self.head_in(gaze).relu()).sigmoid()
        return self.classifier(self.dropout((weights * hidden).sum(1) / weights.sum(1)))[:, 0]

    def converted(self) -> Params:
        rules = [
            *encoder_rules(r"encoder\.", "encoder"),
            *encoder_rules(r"saliency\.", "saliency/encoder"),
            *dense("(head_in|head_out)", r"saliency/\1"),
            *dense("classifier", "classifier"),
        ]
        return apply_rules(pytorch.arrays(self), GazeClassifier(self.config), rules)[0]

    def stacks(self) -> list[nn.Module]:
        return [each.encoder for each in self.children() if isinstance(each, BertModel)]

    @contextlib.contextmanager
    def shallow(self) -> Iterator[None]:
        """With one layer in each encoder, for a quick trial."""
        whole = {stack: stack.layer for stack in self.stacks()}
        for stack, layers in whole.items():
            stack.layer = layers[:1]
        try:
            yield
        finally:
            for stack, layers in whole.items():
                stack.layer = layers


class Trainer:
    """For configs with a constant rate and no clipping, as the paper's."""

    def __init__(self, model: PooledClassifier, config: ConfigDict) -> None:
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
