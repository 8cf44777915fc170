"""What the tasks of claim models share: the encoder to start from, labelled rows and metrics."""

import dataclasses
import string

from flax.traverse_util import flatten_dict, unflatten_dict
from tokenizers import BertWordPieceTokenizer, Tokenizer

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component
from hallu_jax.io.model_names import pretrained
from hallu_jax.models.base import Network, Params
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.text import TextConfig

TINY_WORDS = 5000


def starting_point(name: str) -> Component:
    """Returns a network with a text encoder under `encoder`. No name gives a tiny one, with no weights."""
    return with_text_encoder(pretrained(name), name) if name else _tiny()


def with_text_encoder(component: Component, name: str) -> Component:
    """Returns the network of the model `name`, having checked that a claim model can start from it."""
    if component.architecture not in ("text", "saliency", "gaze_classifier", "span_classifier"):
        raise HalluError(
            f"{name} holds a model of architecture '{component.architecture}', not a text encoder"
        )
    if component.tokenizer is None:
        raise HalluError(f"{name} has no tokenizer; convert it again with --tokenizer")
    return component


def encoder_for_training(
    encoder: EncoderConfig, *, layers: int, dropout: float, attention_dropout: float | None = None
) -> EncoderConfig:
    """With its first `layers` layers; 0 keeps them all."""
    if not 0 <= layers <= encoder.layers:
        raise HalluError(f"cannot keep {layers} layers of an encoder that has {encoder.layers}; 0 keeps all")
    return dataclasses.replace(encoder, layers=layers or encoder.layers).with_dropout(
        dropout, attention_dropout
    )


def subtrees(params: Params, *names: str) -> Params:
    return {name: params[name] for name in names if name in params}


def used_by(network: Network, params: Params) -> Params:
    """Without the layers and heads that the network does not have."""
    wanted = flatten_dict(network.param_shapes())
    return unflatten_dict({path: array for path, array in flatten_dict(params).items() if path in wanted})


def _tiny() -> Component:
    from wordfreq import top_n_list

    letters = string.ascii_lowercase + string.digits
    pieces = dict.fromkeys(
        [
            *("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
            *letters,
            *(f"##{letter}" for letter in letters),
            *string.punctuation,
            *filter(str.isalpha, top_n_list("en", TINY_WORDS, wordlist="small")),
        ]
    )
    tokenizer = BertWordPieceTokenizer({piece: index for index, piece in enumerate(pieces)})
    block = BlockConfig(width=32, heads=2, mlp_width=64)
    config = TextConfig(encoder=EncoderConfig(vocab_size=len(pieces), layers=1, block=block))
    return Component("text", config, {}, Tokenizer.from_str(tokenizer.to_str()))
