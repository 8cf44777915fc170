"""The T5 speaker of Zhao et al. (2023), with the authors' tensor names.

It returns the logits of each token of `labels` given those before it, [batch, tokens, vocabulary].

| Input | Shape | Holds |
|---|---|---|
| `view_inputs` | [batch, steps, views, view_size] | Each view's features, then its angles |
| `action_inputs` | [batch, steps, view_size + motion_size] | The view moved to, then the motion |
| `path_lengths` | [batch] | The steps that are not padding. Only a config with `masked_steps` reads it |
| `labels` | [batch, tokens] | The instruction's token ids |

To write an instruction, call `model.transformer.generate(**model.encode(views, actions, lengths))`.
Making these inputs from a building and its observations is the work of hallu-jax, and is not exported.
"""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import T5Config, T5ForConditionalGeneration


def load(folder: str | Path) -> nn.Module:
    """Returns the folder's network, in evaluation mode."""
    model = Speaker(json.loads(Path(folder, "config.json").read_bytes()))
    checkpoint = torch.load(Path(folder, "best_val_unseen_bleu"), weights_only=True)
    model.load_state_dict(checkpoint["speaker_model"]["state_dict"])
    return model.eval()


class Speaker(nn.Module):
    """An LSTM reads the actions and attends to each step's views, and T5 reads the result."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.masked, view, width = config["masked_steps"], config["view_size"], config["lstm_size"]
        self.lstm = nn.LSTM(view + config["motion_size"], width, batch_first=True, bidirectional=True)
        self.attention_layer = nn.ModuleDict(
            {
                "linear_in": nn.Linear(2 * width, view, bias=False),
                "linear_out": nn.Linear(view + 2 * width, config["d_model"], bias=False),
            }
        )
        self.transformer = T5ForConditionalGeneration(T5Config(**config))

    def encode(self, view_inputs: Tensor, action_inputs: Tensor, path_lengths: Tensor) -> dict[str, Tensor]:
        """Returns T5's inputs for the paths."""
        steps = action_inputs.shape[1]
        lengths = path_lengths if self.masked else torch.full_like(path_lengths, steps)
        packed = pack_padded_sequence(action_inputs, lengths.cpu(), batch_first=True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True, total_length=steps)
        weights = (view_inputs @ self.attention_layer.linear_in(states)[..., None]).softmax(2)
        seen = torch.cat([(weights * view_inputs).sum(2), states], -1)
        mask = torch.arange(steps, device=lengths.device) < lengths[:, None]
        return {"inputs_embeds": self.attention_layer.linear_out(seen).tanh(), "attention_mask": mask.long()}

    def forward(
        self, view_inputs: Tensor, action_inputs: Tensor, path_lengths: Tensor, labels: Tensor
    ) -> Tensor:
        return self.transformer(**self.encode(view_inputs, action_inputs, path_lengths), labels=labels).logits
