"""BERT and its relatives, which differ mostly in how they represent positions."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from hallu_jax.errors import HalluError
from hallu_jax.models.attention import AttentionKernel, bias_buckets, distance_rows
from hallu_jax.models.base import Batch, Params
from hallu_jax.models.dropout import Dropout
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import Distances, Packing, block_class, dense, embed
from hallu_jax.models.t5 import T5Encoder

STACK = "stack"


class Embeddings(nn.Module):
    config: EncoderConfig
    dtype: DTypeLike = jnp.float32
    train: bool = False

    @nn.compact
    def __call__(
        self,
        input_ids: Int[Array, "B T"],
        token_type_ids: Int[Array, "B T"] | None = None,
        added: Float[Array, "B T D"] | None = None,
    ) -> Float[Array, "B T D"]:
        config = self.config
        width = config.embedding_width or config.width
        x = embed(config.vocab_size, width, name="words")(input_ids)
        if added is not None and not config.embedding_width:
            x += added
        if config.family not in ("deberta", "modernbert"):
            if input_ids.shape[1] > config.max_length:  # JAX would look up NaN past the table's end.
                raise HalluError(f"the model reads {config.max_length} tokens, not {input_ids.shape[1]}")
            positions = jnp.arange(input_ids.shape[1])[None]
            if config.family == "bart":
                positions += config.first_position
            elif config.first_position:
                real = input_ids != config.pad_id
                positions = jnp.cumsum(real, axis=1) * real + config.pad_id
            x += embed(config.max_positions, width, name="positions")(positions)
        if config.token_types:
            if token_type_ids is None or config.token_types == 1:
                token_type_ids = jnp.zeros_like(input_ids)
            x += embed(config.token_types, width, name="types")(token_type_ids)
        x = config.block.norm("norm", self.dtype)(x)
        x = Dropout(config.block.dropout, deterministic=not self.train)(x)
        if config.embedding_width:
            x = dense(config.width, dtype=self.dtype, name="projection")(x)
            x += 0 if added is None else added.astype(x.dtype)
        return x


class Encoder(nn.Module):
    """Reads `input_ids`, `attention_mask` and optionally `token_type_ids`, all [B, T].

    Given `slots` too, as in `Packing`, it computes nothing for padding, whose states then mean nothing.
    """

    config: EncoderConfig
    dtype: DTypeLike = jnp.float32
    remat: bool = False
    attention_kernel: AttentionKernel = "xla"

    @nn.compact
    def __call__(
        self,
        batch: Batch,
        *,
        train: bool = False,
        added: Float[Array, "B T D"] | None = None,
        attention_bias: Float[Array, "#B #N #T T"] | None = None,
        first_only: bool = False,
        stop: int | None = None,
        resume: tuple[int, Float[Array, "B T D"]] | None = None,
        inserted: tuple[int, Float[Array, "B T D"]] | None = None,
    ) -> list[Float[Array, "B T D"]]:
        """Returns the embeddings, then the states after each layer.

        `added` is summed into the word embeddings. `attention_bias` is added to every layer's attention
        logits, just before the softmax; its axes are rows, heads, queries and keys, and padding stays hidden.
        With `first_only`, the last layer need compute only position 0. `stop` runs only that many layers,
        and `resume` carries on from a number of layers and the states after them.
        With `stacked` parameters only the last states are given, and `inserted` is summed into the states
        after a number of layers. That spares compiling one loop to `stop` and another to `resume`.
        """
        config = self.config
        input_ids, mask = batch["input_ids"], batch["attention_mask"].astype(bool)
        if attention_bias is not None:
            _check_bias(attention_bias.shape, len(mask), mask.shape[1], config.block.heads)
        if config.family == "t5":
            if self.attention_kernel != "xla":
                raise HalluError(f"attention_kernel={self.attention_kernel} is not for T5; set it to xla")
            t5 = T5Encoder(config, self.dtype, self.remat, train, name="t5")
            return t5(input_ids, mask, added, attention_bias=attention_bias, stop=stop, resume=resume)

        bias, distances = attention_bias, None
        relative = (input_ids.shape[1], config.relative_buckets, config.relative_max_distance)
        if config.family == "mpnet":
            table = embed(config.relative_buckets, config.block.heads, name="relative")
            of_positions = table(bias_buckets(*relative)).transpose(2, 0, 1)[None]
            bias = of_positions if bias is None else of_positions + bias
        elif config.family == "deberta":
            table = embed(2 * config.relative_buckets, config.width, name="relative")
            distances = config.block.norm("relative_norm", self.dtype)(table(distance_rows(*relative)))

        embeddings = Embeddings(config, self.dtype, train, name="embeddings")
        start, x = resume or (0, embeddings(input_ids, batch.get("token_type_ids"), added))
        stack: Params | None = self.get_variable("params", STACK)
        packing = Packing.of(batch["slots"], mask) if "slots" in batch and stack is None else None

        def layer(index: int | Array, x: Array, first_only: bool = False) -> Array:
            """Runs one layer, for all positions or only the first. Training and scoring both call this.

            With `stacked` parameters `index` is a traced array.
            """
            block = self._block(index, stack, distances, mask.shape[1], train)
            if inserted:
                x = jnp.where(index == inserted[0], x + inserted[1], x).astype(x.dtype)
            return block(x[:, :1], mask, x) if first_only else block(x, mask, bias=bias, packing=packing)

        indices = range(start, config.layers if stop is None else stop)
        if stack is not None:
            return [jax.lax.fori_loop(indices.start, indices.stop, layer, x)]
        states = [x]
        x = packing.pack(x) if packing else x
        by_content = bias is None and distances is None and not config.rotary
        for index in indices:
            if first_only and index == config.layers - 1 and by_content:
                states.append(layer(index, states[-1], first_only=True))
            else:
                x = layer(index, x)
                states.append(packing.unpack(x) if packing else x)
        if config.block.pre_norm and stop is None:
            states[-1] = config.block.norm("final_norm", self.dtype)(states[-1])
        return states

    @nn.nowrap
    def _block(
        self, index: Any, stack: Params | None, distances: Distances | None, length: int, train: bool
    ) -> Callable[..., Any]:
        """Returns a layer's block, bound to its parameters and to DeBERTa's distances."""
        config = self.config
        make = partial(
            block_class(self.remat), config.block, self.dtype, train, attention_kernel=self.attention_kernel
        )
        if stack is None:
            rotary = config.rotary.of_layer(index) if config.rotary else None
            block = make(rotary=rotary, normed_input=index == 0, name=f"layer_{index}")
            return partial(block, distances=distances)
        params = jax.tree.map(lambda array: array[index], stack)
        if config.family == "deberta":
            rows = distance_rows(length, config.relative_buckets, config.relative_max_distance)
            distances = params["distance_query"][rows], params["distance_key"][rows]
        return partial(make(parent=None).apply, {"params": params}, distances=distances)


def stacked(params: Params, config: EncoderConfig) -> Params:
    """Returns an encoder's parameters with its layers in one tree, unless its layers differ in kind.

    `Encoder` then runs the layers in one loop, for scoring, which compiles several times sooner.
    """
    if config.family == "t5" or config.block.pre_norm:
        return params
    params = stacked_layers(params, config.layers)
    if config.family == "deberta":  # Its position projections do not depend on the input.
        stack = params[STACK]
        table, norm = np.asarray(params["relative"]["embedding"]), params["relative_norm"]
        table = table - table.mean(axis=1, keepdims=True)
        table /= np.sqrt(table.var(axis=1, keepdims=True) + config.block.epsilon)
        table = table * norm["scale"] + norm["bias"]
        for name in ("query", "key"):
            stack[f"distance_{name}"] = table @ stack[name]["kernel"] + stack[name]["bias"][:, None]
    return params


def stacked_layers(params: Params, count: int) -> Params:
    """Returns the same parameters, with each array of the `count` layers stacked along a first axis."""
    others = dict(params)
    layers = [others.pop(f"layer_{index}") for index in range(count)]
    return others | {STACK: jax.tree.map(_stack, *layers)}


def unstacked_layers(params: Params) -> Params:
    """Undoes `stacked_layers`. Each layer is a view of the stack, so stacking them again copies nothing."""
    others = dict(params)
    stack = others.pop(STACK)
    count = len(jax.tree.leaves(stack)[0])
    return others | {f"layer_{index}": jax.tree.map(itemgetter(index), stack) for index in range(count)}


def _stack(*arrays: np.ndarray) -> np.ndarray:
    """Stacks the arrays or, if they are the rows of one array, returns that."""
    whole, place = getattr(arrays[0], "base", None), attrgetter("__array_interface__")
    if not (isinstance(whole, np.ndarray) and whole.shape == (len(arrays), *arrays[0].shape)):
        return np.stack(arrays)
    return whole if [*map(place, whole)] == [*map(place, arrays)] else np.stack(arrays)


def _check_bias(shape: tuple[int, ...], rows: int, length: int, heads: int) -> None:
    """Refuses a bias that would broadcast along the wrong axes, such as one of shape [B, T]."""
    allowed = ({1, rows}, {1, heads}, {1, length}, {length})
    if len(shape) != len(allowed) or any(
        size not in sizes for size, sizes in zip(shape, allowed, strict=True)
    ):
        raise HalluError(
            f"attention_bias must have shape [{rows} or 1 rows, {heads} or 1 heads, {length} or 1 queries, "
            f"{length} keys], not {list(shape)}"
        )


def example_text_batch(length: int = 2) -> Batch:
    ones = np.ones((1, length), np.int32)
    return {"input_ids": ones, "attention_mask": ones, "token_type_ids": np.zeros_like(ones)}
