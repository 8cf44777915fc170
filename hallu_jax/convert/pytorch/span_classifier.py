"""The wide reader of hallu-jax's claim detector: an encoder with a logit for each token of an answer.

It reads a window, `[CLS] context [SEP] question answer [SEP]`, and returns a dict. Its `logits`, [batch,
tokens], are those of "hallucinated", and mean something only at the answer's tokens. A network that has a
second head also gives `aside_logits`, of "this token asserts nothing".

| Input | Shape | Holds |
|---|---|---|
| `input_ids`, `attention_mask` | [batch, tokens] | As for any encoder |
| `marks` | [batch, tokens] | Which text the token is in, and how much around it the other text repeats |
| `line_starts` | [batch, tokens] | 1 where a line starts, or where the context resumes after a gap |
| `word_features` | [batch, tokens, features] | Properties of each word of the answer, as bytes; 64 means 1 |
| `token_type_ids` | [batch, tokens] | 1 after the context. Only an encoder with token types reads it |

**This is the network alone, and it cannot check a text.** Laying out the context, choosing the windows,
computing the marks and the word features, and making sentence scores of the logits are the work of
hallu-jax, and are not exported. With other marks than it was trained on, its logits mean nothing.
"""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel
from transformers.models.deberta_v2.modeling_deberta_v2 import build_relative_position

WORD_FEATURE_SCALE = 64


def load(folder: str | Path) -> nn.Module:
    """Returns the folder's network, in evaluation mode."""
    model = SpanClassifier(json.loads(Path(folder, "config.json").read_bytes()))
    model.load_state_dict(load_file(Path(folder, "model.safetensors")))
    return model.eval()


class SpanClassifier(nn.Module):
    """A DeBERTa, BERT or RoBERTa, with the marks added to its states after `frozen_layers` layers."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        encoder = AutoConfig.for_model(**config["encoder"])
        self.is_deberta, self.frozen_layers = encoder.model_type == "deberta-v2", config["frozen_layers"]
        options = {} if self.is_deberta else {"add_pooling_layer": False}
        self.backbone, width = AutoModel.from_config(encoder, **options), encoder.hidden_size
        self.marks, self.line_starts = nn.Embedding(config["marks"], width), nn.Embedding(2, width)
        self.classifier = nn.Linear(width, 1)
        self.asides = nn.Linear(width, 1) if config["asides"] else None
        self.saliency = None
        if inner := config["saliency_size"]:
            features = config["word_features"]
            layers = {"head_in": nn.Linear(features, inner), "head_out": nn.Linear(features + inner, 1)}
            self.saliency, self.saliency_context = nn.ModuleDict(layers), nn.Linear(width, 1)
        if self.is_deberta:
            longest = torch.empty(config["window_length"], 1)
            buckets = encoder.position_buckets, encoder.max_relative_positions
            self.distances = nn.Buffer(build_relative_position(longest, longest, *buckets), persistent=False)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        marks: Tensor,
        line_starts: Tensor,
        word_features: Tensor,
        token_type_ids: Tensor | None = None,
    ) -> dict[str, Tensor]:
        types = token_type_ids if self.backbone.config.type_vocab_size > 1 else None
        states = self.backbone.embeddings(input_ids, token_type_ids=types)
        states = self._run(slice(self.frozen_layers), states, attention_mask)
        states = states + self.marks(marks.long()) + self.line_starts(line_starts.long())
        states = self._run(slice(self.frozen_layers, None), states, attention_mask)

        others = {} if self.asides is None else {"aside_logits": self.asides(states)[..., 0]}
        if self.saliency is not None:
            features = word_features.float() / WORD_FEATURE_SCALE
            from_word = self.saliency.head_out(
                torch.cat([features, self.saliency.head_in(features).tanh()], -1)
            )
            states = states * (from_word + self.saliency_context(states)).sigmoid()
        return {"logits": self.classifier(states)[..., 0], **others}

    def _run(self, layers: slice, states: Tensor, attention_mask: Tensor) -> Tensor:
        stack, mask, length = self.backbone.encoder, attention_mask[:, None, None], states.shape[1]
        for layer in list(stack.layer)[layers]:
            if self.is_deberta:
                distances = self.distances[:, :length, :length]
                states, _ = layer(
                    states, mask, relative_pos=distances, rel_embeddings=stack.get_rel_embedding()
                )
            else:
                states = layer(states, (mask == 0).to(states.dtype) * torch.finfo(states.dtype).min)
        return states
