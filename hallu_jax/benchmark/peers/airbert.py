"""Airbert in PyTorch, with the tensor names of the authors' checkpoints. It only scores."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hallu_jax.models.airbert import BOX, NEXT_ORIENTATION, ORIENTATION, STEP, AirbertConfig
from hallu_jax.models.layers import BlockConfig


def _group(**parts: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(parts)


def _norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-12)


def _widening(block: BlockConfig) -> nn.ModuleDict:
    return _group(dense=nn.Linear(block.width, block.mlp_width))


def _output(inputs: int, width: int) -> nn.ModuleDict:
    return _group(dense=nn.Linear(inputs, width), LayerNorm=_norm(width))


def _attend(query: Tensor, key: Tensor, value: Tensor, key_mask: Tensor, heads: int) -> Tensor:
    split = (each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in (query, key, value))
    attended = functional.scaled_dot_product_attention(*split, attn_mask=key_mask[:, None, None])
    return attended.transpose(1, 2).flatten(2)


def _feed_forward(x: Tensor, widening: nn.ModuleDict, output: nn.ModuleDict) -> Tensor:
    return output.LayerNorm(x + output.dense(functional.gelu(widening.dense(x))))


class _Layer(nn.Module):
    def __init__(self, block: BlockConfig) -> None:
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

    def __init__(self, config: AirbertConfig) -> None:
        super().__init__()
        self.heads, text, vision = config.co_heads, config.text.block, config.vision
        self.biattention, self.biOutput = _group(), _group()
        for suffix, width in ((1, vision.width), (2, text.width)):
            for name in ("query", "key", "value"):
                self.biattention[f"{name}{suffix}"] = nn.Linear(width, config.co_width)
            self.biOutput[f"dense{suffix}"] = nn.Linear(config.co_width, width)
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


class TorchAirbert(nn.Module):
    def __init__(self, config: AirbertConfig) -> None:
        super().__init__()
        self.config, text, width = config, config.text, config.vision.width
        self.bert = _group(
            embeddings=_group(
                word_embeddings=nn.Embedding(text.vocab_size, text.width),
                position_embeddings=nn.Embedding(text.max_positions, text.width),
                token_type_embeddings=nn.Embedding(text.token_types, text.width),
                LayerNorm=_norm(text.width),
            ),
            v_embeddings=_group(
                image_embeddings=nn.Linear(config.feature_size, width),
                image_location_embeddings=nn.Linear(5, width),
                image_orientation_embeddings=nn.Linear(4, width),
                image_next_orientation_embeddings=nn.Linear(2, width),
                image_sequence_embeddings=nn.Embedding(config.max_steps, width),
                LayerNorm=_norm(width),
            ),
            encoder=_group(
                layer=nn.ModuleList(_Layer(text.block) for _ in range(text.layers)),
                v_layer=nn.ModuleList(_Layer(config.vision) for _ in range(config.vision_layers)),
                c_layer=nn.ModuleList(_CoLayer(config) for _ in config.schedule),
            ),
            t_pooler=_group(dense=nn.Linear(text.width, config.co_width)),
            v_pooler=_group(dense=nn.Linear(width, config.co_width)),
        )
        self.vil_logit = nn.Linear(config.co_width, 1)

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
        """The logit that each marked span is correct."""
        text, vision = (
            self._words(input_ids, token_type_ids),
            self._regions(region_features, region_locations),
        )
        text_mask, region_mask, encoder = text_mask.bool(), region_mask.bool(), self.bert.encoder
        for kind, index in self.config.layer_order():
            if kind == "text":
                text = encoder.layer[index](text, text_mask)
            elif kind == "vision":
                vision = encoder.v_layer[index](vision, region_mask)
            else:
                text, vision = encoder.c_layer[index](text, text_mask, vision, region_mask)
        pooled = self.bert.t_pooler.dense(text[:, 0]).relu(), self.bert.v_pooler.dense(vision[:, 0]).relu()
        return self.vil_logit((torch.mul if self.config.fusion == "mul" else torch.add)(*pooled))[:, 0]

    def _words(self, input_ids: Tensor, token_type_ids: Tensor) -> Tensor:
        tables = self.bert.embeddings
        positions = tables.position_embeddings.weight[: input_ids.shape[1]]
        return tables.LayerNorm(
            tables.word_embeddings(input_ids) + positions + tables.token_type_embeddings(token_type_ids)
        )

    def _regions(self, features: Tensor, locations: Tensor) -> Tensor:
        layers = self.bert.v_embeddings
        return layers.LayerNorm(
            layers.image_embeddings(features)
            + layers.image_location_embeddings(locations[..., BOX])
            + layers.image_orientation_embeddings(locations[..., ORIENTATION])
            + layers.image_next_orientation_embeddings(locations[..., NEXT_ORIENTATION])
            + layers.image_sequence_embeddings(locations[..., STEP].long())
        )
