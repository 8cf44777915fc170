"""ViLBERT as Airbert uses it: a text stream and a vision stream joined by co-attention layers."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from hallu_jax.models.base import Batch, Network, Params
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.encoder import Embeddings
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import ACTIVATIONS, BlockConfig, block_class, dense, embed, layer_norm

# The columns of `region_locations`. Any further ones describe the move made at that step.
BOX, ORIENTATION, NEXT_ORIENTATION, STEP = slice(0, 5), slice(5, 9), slice(9, 11), 11
LOCATION_SIZE = 12
POOLED_HEAD = ("text_pooler", "vision_pooler", "score")
PRETRAINING_HEADS = ("word_head", "region_head")


@dataclass(frozen=True, kw_only=True)
class AirbertConfig:
    text: EncoderConfig
    vision: BlockConfig
    vision_layers: int
    # For each co-attention layer, how many (text, vision) layers have run before it.
    schedule: tuple[tuple[int, int], ...]
    co_width: int  # Of the co-attention heads together, and of the pooled vectors.
    co_heads: int
    feature_size: int
    motion_size: int = 0  # Location columns after the authors' twelve.
    max_steps: int = 32
    fusion: Literal["mul", "sum"] = "mul"
    region_targets: int = 0  # What pre-training predicts of a masked region. With 0, it has no such heads.

    def __post_init__(self) -> None:
        for stream, layers in enumerate((self.text.layers, self.vision_layers)):
            counts = [0, *(entry[stream] for entry in self.schedule), layers]
            if counts != sorted(counts):
                raise ValueError(
                    f"the co-attention schedule {self.schedule} must be in order and lie within "
                    f"{self.text.layers} text and {self.vision_layers} vision layers"
                )
        for width, heads in (
            (self.text.width, self.text.block.heads),
            (self.vision.width, self.vision.heads),
            (self.co_width, self.co_heads),
        ):
            if heads < 1 or width % heads:
                raise ValueError(f"{heads} attention heads do not divide a width of {width}")

    def layer_order(self) -> Iterator[tuple[Literal["text", "vision", "co"], int]]:
        text_done = vision_done = 0
        last = (self.text.layers, self.vision_layers)
        for index, (text_due, vision_due) in enumerate((*self.schedule, last)):
            yield from (("text", layer) for layer in range(text_done, text_due))
            yield from (("vision", layer) for layer in range(vision_done, vision_due))
            if index < len(self.schedule):
                yield "co", index
            text_done, vision_done = text_due, vision_due

    def with_dropout(self, rate: float, attention: float | None = None) -> Self:
        text, vision = self.text.with_dropout(rate, attention), self.vision.with_dropout(rate, attention)
        return dataclasses.replace(self, text=text, vision=vision)


# ViLBERT's published model with six co-attention layers, on bert-base-uncased.
FULL_SIZE = AirbertConfig(
    text=EncoderConfig(vocab_size=30522, layers=12, block=BlockConfig(width=768, heads=12, mlp_width=3072)),
    vision=BlockConfig(width=1024, heads=8, mlp_width=1024),
    vision_layers=6,
    schedule=tuple((6 + index, index) for index in range(6)),
    co_width=1024,
    co_heads=8,
    feature_size=2048,
)


@struct.dataclass
class AirbertOutput:
    logit: Float[Array, "B"]  # High means that the marked span is correct.
    pooled_text: Float[Array, "B C"]
    pooled_vision: Float[Array, "B C"]
    sequence_text: Float[Array, "B T D"]
    sequence_vision: Float[Array, "B R V"]
    embedded_text: Float[Array, "B T D"]
    embedded_vision: Float[Array, "B R V"]
    word_logits: Float[Array, "_ T W"] | None = None  # Of the rows that `predict` names.
    region_logits: Float[Array, "_ R region_targets"] | None = None


class PredictionHead(nn.Module):
    """Predicts what was masked, as BERT does: by a transform, and then a linear layer."""

    config: BlockConfig
    outputs: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T D"], tied: Float[Array, "outputs D"] | None = None
    ) -> Float[Array, "B T outputs"]:
        x = ACTIVATIONS[self.config.activation](dense(self.config.width, name="transform")(x))
        x = self.config.norm("norm")(x)
        if tied is None:
            return dense(self.outputs, name="decoder")(x)
        return x @ tied.T + self.param("bias", nn.initializers.zeros, (self.outputs,))


class RegionEmbeddings(nn.Module):
    config: AirbertConfig
    dtype: DTypeLike = jnp.float32
    train: bool = False

    @nn.compact
    def __call__(
        self, features: Float[Array, "B R F"], locations: Float[Array, "B R L"]
    ) -> Float[Array, "B R V"]:
        config, width = self.config, self.config.vision.width
        inputs = {
            "features": features,
            "box": locations[..., BOX],
            "orientation": locations[..., ORIENTATION],
            "next_orientation": locations[..., NEXT_ORIENTATION],
        }
        if config.motion_size:
            inputs["motion"] = locations[..., LOCATION_SIZE:]
        x = embed(config.max_steps, width, name="steps")(locations[..., STEP].astype(jnp.int32))
        for name, values in inputs.items():
            x += dense(width, dtype=self.dtype, name=name)(values)
        x = layer_norm(epsilon=config.vision.epsilon, dtype=self.dtype, name="norm")(x)
        return Dropout(config.vision.dropout, deterministic=not self.train)(x)


class Airbert(Network):
    """Scores an instruction, with one span between markers, against a path.

    Reads `input_ids`, `text_mask` and optionally `token_type_ids` [B, T]; `region_features` [P, R, F],
    `region_locations` [P, R, L] and `region_mask` [P, R]. B may be a multiple of P: consecutive
    instructions then share a path, which is transferred and embedded once.
    """

    config_class: ClassVar[type] = AirbertConfig

    @nn.compact
    def __call__(
        self,
        batch: Batch,
        *,
        train: bool = False,
        logit_only: bool = False,
        predict: Int[np.ndarray, "rows"] | None = None,
    ) -> AirbertOutput:
        """Returns the scores, and runs the pre-training heads on the rows `predict`.

        With `logit_only`, each stream's last block computes only position 0.
        """
        config: AirbertConfig = self.config
        text, vision, embedded_text, embedded_vision = self._streams(batch, train, logit_only)
        pooled_text = nn.relu(dense(config.co_width, name="text_pooler")(text[:, 0]))
        pooled_vision = nn.relu(dense(config.co_width, name="vision_pooler")(vision[:, 0]))
        fused = pooled_text * pooled_vision if config.fusion == "mul" else pooled_text + pooled_vision
        fused = Dropout(config.text.block.dropout, deterministic=not train)(fused)
        word_logits = region_logits = None
        if predict is not None or (config.region_targets and self.is_initializing()):
            # Indices and not a slice, which XLA's GPU compiler crashes on as it fuses it into a product.
            rows = np.arange(len(text)) if predict is None else predict
            words = self.variables["params"]["embeddings"]["words"]["embedding"]
            word_logits = PredictionHead(config.text.block, len(words), name="word_head")(text[rows], words)
            region_logits = PredictionHead(config.vision, config.region_targets, name="region_head")(
                vision[rows]
            )
        return AirbertOutput(
            logit=dense(1, name="score")(fused)[:, 0],
            pooled_text=pooled_text,
            pooled_vision=pooled_vision,
            sequence_text=text,
            sequence_vision=vision,
            embedded_text=embedded_text.astype(jnp.float32),
            embedded_vision=embedded_vision.astype(jnp.float32),
            word_logits=word_logits,
            region_logits=region_logits,
        )

    @nn.nowrap
    def _streams(
        self, batch: Batch, train: bool, logit_only: bool = False, added: Float[Array, "B T D"] | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """Returns the last states of the text and the path, in float32, and then their embeddings."""
        config: AirbertConfig = self.config
        embedded_text = Embeddings(config.text, self.dtype, train, name="embeddings")(
            batch["input_ids"], batch.get("token_type_ids"), added
        )
        embedded_vision = RegionEmbeddings(config, self.dtype, train, name="region_embeddings")(
            batch["region_features"], batch["region_locations"]
        )
        per_path = len(embedded_text) // len(embedded_vision)
        embedded_vision = jnp.repeat(embedded_vision, per_path, axis=0)
        region_mask = jnp.repeat(batch["region_mask"].astype(bool), per_path, axis=0)
        text_mask = batch["text_mask"].astype(bool)

        def block(name: str, stream: BlockConfig, *, co: bool = False) -> nn.Module:
            if co:
                stream = dataclasses.replace(stream, heads=config.co_heads)
            width = config.co_width if co else None
            return block_class(self.remat)(stream, self.dtype, train, width, self.attention_kernel, name=name)

        text, vision = embedded_text, embedded_vision
        layers = list(config.layer_order())
        for place, (kind, index) in enumerate(layers):
            later = {later_kind for later_kind, _ in layers[place + 1 :]}
            text_query = text[:, :1] if logit_only and later <= {"vision"} else text
            vision_query = vision[:, :1] if logit_only and later <= {"text"} else vision
            if kind == "text":
                text = block(f"layer_{index}", config.text.block)(text_query, text_mask, text)
            elif kind == "vision":
                vision = block(f"vision_layer_{index}", config.vision)(vision_query, region_mask, vision)
            else:  # Both halves read the states from before the layer.
                text, vision = (
                    block(f"co_text_{index}", config.text.block, co=True)(text_query, region_mask, vision),
                    block(f"co_vision_{index}", config.vision, co=True)(vision_query, text_mask, text),
                )

        return text.astype(jnp.float32), vision.astype(jnp.float32), embedded_text, embedded_vision

    @nn.nowrap
    def example_batch(self) -> Batch:
        ones = np.ones((1, 2), np.int32)
        return {
            "input_ids": ones,
            "text_mask": ones,
            "region_features": np.zeros((1, 2, self.config.feature_size), np.float32),
            "region_locations": np.zeros((1, 2, LOCATION_SIZE + self.config.motion_size), np.float32),
            "region_mask": ones,
        }


class AirbertTrunk(Airbert):
    """Runs Airbert without its score, for heads that read every token."""

    @nn.compact
    def __call__(  # type: ignore[override]
        self, batch: Batch, added: Float[Array, "B T D"], *, train: bool = False
    ) -> Float[Array, "B T D"]:
        return self._streams(batch, train, added=added)[0]


def text_stream_params(encoder: Params, layers: int) -> Params:
    """Returns the part of Airbert's parameters that a BERT's embeddings and first layers fill."""
    return {name: encoder[name] for name in ("embeddings", *(f"layer_{index}" for index in range(layers)))}
