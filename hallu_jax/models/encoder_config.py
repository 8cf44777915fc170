"""The description of a text encoder."""

import dataclasses
from dataclasses import dataclass
from typing import Literal, Self

from hallu_jax.models.layers import BlockConfig, Rotary

Family = Literal["bert", "roberta", "mpnet", "deberta", "t5", "distilbert", "electra", "modernbert", "bart"]


@dataclass(frozen=True, kw_only=True)
class RotaryConfig:
    """In ModernBERT, the first layer and every `global_every`th read all tokens, and the rest a window."""

    global_every: int
    radius: int
    global_base: float
    local_base: float

    def of_layer(self, index: int) -> Rotary:
        return Rotary(self.local_base, self.radius) if index % self.global_every else Rotary(self.global_base)


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    family: Family = "bert"
    vocab_size: int
    layers: int
    block: BlockConfig
    max_positions: int = 512
    token_types: int = 2
    pad_id: int = 0
    relative_buckets: int = 0  # MPNet, DeBERTa and T5.
    relative_max_distance: int = 0
    head_width: int | None = None  # T5, whose heads need not divide its width.
    gated_mlp: bool = False  # T5 v1.1.
    embedding_width: int | None = None  # ELECTRA, where it is not the blocks' width.
    rotary: RotaryConfig | None = None  # ModernBERT.

    @property
    def width(self) -> int:
        return self.block.width

    @property
    def first_position(self) -> int:
        """RoBERTa and MPNet number positions from after their padding id, and BART from 2."""
        if self.family == "bart":
            return 2
        return self.pad_id + 1 if self.family in ("roberta", "mpnet") else 0

    @property
    def max_length(self) -> int:
        return self.max_positions - self.first_position

    def with_dropout(self, rate: float, attention: float | None = None) -> Self:
        return dataclasses.replace(self, block=self.block.with_dropout(rate, attention))
