"""The gaze classifier and the saliency model of Maharaj et al. (2023), with the authors' tensor names.

Both read `input_ids`, `token_type_ids` and `attention_mask`, each [batch, tokens]. The classifier reads the
pair (evidence, claim), and returns the logit of "hallucinated", [batch]. The saliency model returns how long
a reader would look at each token, from 0 to 1, [batch, tokens].
"""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertConfig, BertModel

OVERLAP_MARKS = 5


def load(folder: str | Path) -> nn.Module:
    """Returns the folder's network, in evaluation mode."""
    config = json.loads(Path(folder, "config.json").read_bytes())
    model = GazeClassifier(config) if "head" in config else SaliencyModel(config)
    model.load_state_dict(torch.load(Path(folder, "model.pt"), weights_only=True))
    return model.eval()


class SaliencyModel(nn.Module):
    """The local attention bias: a BERT, and two layers on each of its states."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.bert_layer, width = BertModel(BertConfig(**config)), config["saliency_head_size"]
        self.post = nn.ModuleDict(
            {"ff_layer": nn.Linear(config["hidden_size"], width), "output_layer": nn.Linear(width, 1)}
        )

    def forward(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.bert_layer(input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids)[0]
        return self.post.output_layer(self.post.ff_layer(states).relu()).sigmoid()[..., 0]


class GazeClassifier(nn.Module):
    """A linear layer over a BERT's states, each weighted by its saliency if there is that module."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.head, self.length, width = config["head"], config["pair_length"], config["hidden_size"]
        self.language_model = BertModel(BertConfig(**config))
        self.tsm_layer = SaliencyModel(config["saliency"]) if config["saliency"] else None
        self.overlap = nn.Embedding(2 * OVERLAP_MARKS, width) if config["mark_overlap"] else None
        self.dropout = nn.Dropout(config["hidden_dropout_prob"])
        self.cls_layer = nn.Linear(width * (self.length if self.head == "flat" else 1), 1)

    def forward(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        ids, types, mask = input_ids, token_type_ids, attention_mask
        if self.head == "flat":  # It has a weight for every position, padding included.
            padding = (0, max(self.length - ids.shape[1], 0))
            ids = functional.pad(ids, padding, value=self.language_model.config.pad_token_id)
            types, mask = functional.pad(types, padding), functional.pad(mask, padding)
        words = self.language_model.get_input_embeddings()(ids)
        if self.overlap is not None:
            words = words + self.overlap(_overlap_marks(ids, types, mask.bool()) + OVERLAP_MARKS * types)
        encoded = self.language_model(inputs_embeds=words, attention_mask=mask, token_type_ids=types)

        states = encoded.last_hidden_state
        weights = torch.ones_like(mask) if self.tsm_layer is None else self.tsm_layer(ids, types, mask)
        if self.head == "first_token":
            summary = encoded.pooler_output
        elif self.head == "flat":
            summary = (weights[..., None] * states).flatten(1)
        else:
            weights = (weights * mask)[..., None]
            summary = (weights * states).sum(1) / weights.sum(1).clamp(min=1e-9)
        return self.cls_layer(self.dropout(summary))[:, 0]


def _overlap_marks(ids: Tensor, types: Tensor, mask: Tensor) -> Tensor:
    """Returns 1 where the other text has the token, plus 1 with the one before it and 2 with the next."""
    same = (ids[:, :, None] == ids[:, None]) & (types[:, :, None] != types[:, None])
    same &= mask[:, :, None] & mask[:, None]
    bigrams = (same[:, :-1, :-1] & same[:, 1:, 1:]).any(-1).long()
    return same.any(-1) + functional.pad(bigrams, (1, 0)) + 2 * functional.pad(bigrams, (0, 1))
