"""Airbert, with the tensor names of the authors' checkpoints. It has no dropout, so it is for scoring.

It returns the logit that each instruction's marked span is correct, [batch].

| Input | Shape | Holds |
|---|---|---|
| `input_ids`, `token_type_ids`, `text_mask` | [batch, tokens] | `[unused0] span [unused1]` marks it |
| `region_features` | [batch, regions, v_feature_size] | The regions of every step of the path |
| `region_locations` | [batch, regions, 12 + motion_size] | Box (5), orientation (4), next (2), step, motion |
| `region_mask` | [batch, regions] | 0 for padding |

Making these inputs from a building and its observations is the work of hallu-jax, and is not exported.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import ACT2FN

BOX, ORIENTATION, NEXT_ORIENTATION, STEP, MOTION = slice(0, 5), slice(5, 9), slice(9, 11), 11, slice(12, None)
MAX_STEPS = 32


def load(folder: str | Path) -> nn.Module:
    """Returns the folder's network, in evaluation mode."""
    model = Airbert(json.loads(Path(folder, "config.json").read_bytes()))
    tensors = torch.load(Path(folder, "pytorch_model.bin"), weights_only=True)
    # No score reads the pre-training heads.
    model.load_state_dict({name: each for name, each in tensors.items() if not name.startswith("cls.")})
    return model.eval()


class _Stream(NamedTuple):
    """The sizes of the text's layers or of the regions'."""

    width: int
    heads: int
    mlp_width: int
    layers: int
    activation: str


def _stream(config: dict[str, Any], prefix: str) -> _Stream:
    keys = ("hidden_size", "num_attention_heads", "intermediate_size", "num_hidden_layers", "hidden_act")
    return _Stream(*(config[prefix + key] for key in keys))


def _group(**parts: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(parts)


def _norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-12)


def _widening(block: _Stream) -> nn.ModuleDict:
    return _group(dense=nn.Linear(block.width, block.mlp_width), activation=ACT2FN[block.activation])


def _output(inputs: int, width: int) -> nn.ModuleDict:
    return _group(dense=nn.Linear(inputs, width), LayerNorm=_norm(width))


def _attend(query: Tensor, key: Tensor, value: Tensor, key_mask: Tensor, heads: int) -> Tensor:
    split = (each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in (query, key, value))
    attended = functional.scaled_dot_product_attention(*split, attn_mask=key_mask[:, None, None])
    return attended.transpose(1, 2).flatten(2)


def _feed_forward(x: Tensor, widening: nn.ModuleDict, output: nn.ModuleDict) -> Tensor:
    return output.LayerNorm(x + output.dense(widening.activation(widening.dense(x))))


class _Layer(nn.Module):
    def __init__(self, block: _Stream) -> None:
        super().__init__()
        self.heads, width = block.heads, block.width
        projections = {name: nn.Linear(width, width) for name in ("query", "key", "value")}
        self.attention = nn.ModuleDict({"self": _group(**projections), "output": _output(width, width)})
        self.intermediate, self.output = _widening(block), _output(block.mlp_width, width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        own, output = self.attention.self, self.attention.output
        attended = _attend(own.query(x), own.key(x), own.value(x), mask, self.heads)
        return _feed_forward(output.LayerNorm(x + output.dense(attended)), self.intermediate, self.output)


class _CoLayer(nn.Module):
    """Suffix 1 reads the regions, and 2 the text."""

    def __init__(self, text: _Stream, vision: _Stream, co_width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.biattention, self.biOutput = _group(), _group()
        for suffix, width in ((1, vision.width), (2, text.width)):
            for name in ("query", "key", "value"):
                self.biattention[f"{name}{suffix}"] = nn.Linear(width, co_width)
            self.biOutput[f"dense{suffix}"] = nn.Linear(co_width, width)
            self.biOutput[f"LayerNorm{suffix}"] = _norm(width)
        self.v_intermediate, self.v_output = _widening(vision), _output(vision.mlp_width, vision.width)
        self.t_intermediate, self.t_output = _widening(text), _output(text.mlp_width, text.width)

    def forward(
        self, text: Tensor, text_mask: Tensor, vision: Tensor, region_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        both, output = self.biattention, self.biOutput
        read = _attend(both.query1(vision), both.key2(text), both.value2(text), text_mask, self.heads)
        seen = _attend(both.query2(text), both.key1(vision), both.value1(vision), region_mask, self.heads)
        return (
            _feed_forward(output.LayerNorm2(text + output.dense2(seen)), self.t_intermediate, self.t_output),
            _feed_forward(
                output.LayerNorm1(vision + output.dense1(read)), self.v_intermediate, self.v_output
            ),
        )


class Airbert(nn.Module):
    """A text stream and a vision stream, joined by co-attention layers."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        text, vision, co_width = _stream(config, ""), _stream(config, "v_"), config["bi_hidden_size"]
        self.schedule = list(zip(config["t_biattention_id"], config["v_biattention_id"], strict=True))
        self.fuse = torch.mul if config["fusion_method"] == "mul" else torch.add
        co_layers = (
            _CoLayer(text, vision, co_width, config["bi_num_attention_heads"]) for _ in self.schedule
        )
        self.bert = _group(
            embeddings=_group(
                word_embeddings=nn.Embedding(config["vocab_size"], text.width),
                position_embeddings=nn.Embedding(config["max_position_embeddings"], text.width),
                token_type_embeddings=nn.Embedding(config["type_vocab_size"], text.width),
                LayerNorm=_norm(text.width),
            ),
            v_embeddings=_group(
                image_embeddings=nn.Linear(config["v_feature_size"], vision.width),
                image_location_embeddings=nn.Linear(5, vision.width),
                image_orientation_embeddings=nn.Linear(4, vision.width),
                image_next_orientation_embeddings=nn.Linear(2, vision.width),
                image_sequence_embeddings=nn.Embedding(MAX_STEPS, vision.width),
                LayerNorm=_norm(vision.width),
            ),
            encoder=_group(
                layer=nn.ModuleList(_Layer(text) for _ in range(text.layers)),
                v_layer=nn.ModuleList(_Layer(vision) for _ in range(vision.layers)),
                c_layer=nn.ModuleList(co_layers),
            ),
            t_pooler=_group(dense=nn.Linear(text.width, co_width)),
            v_pooler=_group(dense=nn.Linear(vision.width, co_width)),
        )
        if motion := config.get("motion_size"):
            self.bert.v_embeddings["image_motion_embeddings"] = nn.Linear(motion, vision.width)
        self.vil_logit = nn.Linear(co_width, 1)

    def layers(self) -> list[nn.Module]:
        return [layer for stack in self.bert.encoder.values() for layer in stack]

    def forward(
        self,
        input_ids: Tensor,
        token_type_ids: Tensor,
        text_mask: Tensor,
        region_features: Tensor,
        region_locations: Tensor,
        region_mask: Tensor,
    ) -> Tensor:
        text = self._words(input_ids, token_type_ids)
        vision = self._regions(region_features, region_locations)
        text_mask, region_mask, encoder = text_mask.bool(), region_mask.bool(), self.bert.encoder
        done = (0, 0)
        for index, due in enumerate([*self.schedule, (len(encoder.layer), len(encoder.v_layer))]):
            for layer in encoder.layer[done[0] : due[0]]:
                text = layer(text, text_mask)
            for layer in encoder.v_layer[done[1] : due[1]]:
                vision = layer(vision, region_mask)
            if index < len(self.schedule):
                text, vision = encoder.c_layer[index](text, text_mask, vision, region_mask)
            done = due
        pooled = self.bert.t_pooler.dense(text[:, 0]).relu(), self.bert.v_pooler.dense(vision[:, 0]).relu()
        return self.vil_logit(self.fuse(*pooled))[:, 0]

    def _words(self, input_ids: Tensor, token_type_ids: Tensor) -> Tensor:
        tables = self.bert.embeddings
        positions = tables.position_embeddings.weight[: input_ids.shape[1]]
        return tables.LayerNorm(
            tables.word_embeddings(input_ids) + positions + tables.token_type_embeddings(token_type_ids)
        )

    def _regions(self, features: Tensor, locations: Tensor) -> Tensor:
        layers = self.bert.v_embeddings
        moves = "image_motion_embeddings" in layers
        return layers.LayerNorm(
            layers.image_embeddings(features)
            + layers.image_location_embeddings(locations[..., BOX])
            + layers.image_orientation_embeddings(locations[..., ORIENTATION])
            + layers.image_next_orientation_embeddings(locations[..., NEXT_ORIENTATION])
            + layers.image_sequence_embeddings(locations[..., STEP].long())
            + (layers.image_motion_embeddings(locations[..., MOTION]) if moves else 0)
        )
