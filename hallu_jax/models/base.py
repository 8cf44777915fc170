"""What every network that can be stored in a model folder has in common."""

import pkgutil
from collections.abc import Mapping
from dataclasses import field, fields, is_dataclass
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from hallu_jax.models.attention import AttentionKernel

Batch = Mapping[str, Any]
Params = dict[str, Any]

# These names are stored in model folders.
ARCHITECTURES = {
    "text": "hallu_jax.models.text:TextModel",
    "saliency": "hallu_jax.models.gaze:SaliencyModel",
    "gaze_classifier": "hallu_jax.models.gaze:GazeClassifier",
    "span_classifier": "hallu_jax.models.span_classifier:SpanClassifier",
    "word_saliency": "hallu_jax.models.span_classifier:WordSaliency",
    "summac_conv": "hallu_jax.models.summac:SummacConv",
    "airbert": "hallu_jax.models.airbert:Airbert",
    "tagger": "hallu_jax.models.tagger:Tagger",
    "speaker": "hallu_jax.models.speaker:Speaker",
    "tracker": "hallu_jax.models.tracker:Tracker",
    "vln_bert": "hallu_jax.models.vln_bert:VlnBert",
    "encoder_decoder": "hallu_jax.models.encoder_decoder:EncoderDecoder",
}


class Network(nn.Module):
    """A network is called as `network(batch, train=False)`, and returns a `flax.struct` of float32 arrays.

    `dtype` is the type of the computation. Parameters are always float32.
    """

    config_class: ClassVar[type]

    config: Any
    dtype: DTypeLike = jnp.float32
    remat: bool = False
    attention_kernel: AttentionKernel = field(default="xla", kw_only=True)

    @nn.nowrap
    def example_batch(self) -> Batch:
        """Returns a smallest input that reaches every parameter."""
        raise NotImplementedError

    @nn.nowrap
    def run(self, params: Params, batch: Batch, dropout_key: jax.Array | None = None, **options: Any) -> Any:
        """Runs the network: in training mode given a key, and in evaluation mode without one."""
        rngs = None if dropout_key is None else {"dropout": dropout_key}
        return self.apply({"params": params}, batch, train=rngs is not None, rngs=rngs, **options)

    @nn.nowrap
    def submodule(self, module_class: Any, config: Any, name: str) -> Any:
        """Returns an encoder or a network within this one, with its dtype, `remat` and attention kernel."""
        return module_class(config, self.dtype, self.remat, attention_kernel=self.attention_kernel, name=name)

    @nn.nowrap
    def init_params(self, key: jax.Array) -> Params:
        return self.init(key, self.example_batch())["params"]

    @nn.nowrap
    def param_shapes(self) -> Params:
        return jax.eval_shape(self.init_params, jax.random.key(0))


def class_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def architecture_of(cls: type[Network]) -> str:
    """Returns the listed architecture that the class is or extends, or else its own `module:Class`."""
    names = {path: name for name, path in ARCHITECTURES.items()}
    return next((names[path] for path in map(class_path, cls.__mro__) if path in names), class_path(cls))


def is_listed(cls: type[Network]) -> bool:
    return class_path(cls) in ARCHITECTURES.values()


def storage_obstacle(network: Network) -> str | None:
    """Returns why the network could not be built again from its class and its config, or None."""
    name, inherited = type(network).__name__, {each.name for each in fields(Network)}
    if not (is_dataclass(network.config) and hasattr(network, "config_class")):
        return f"{name} needs a frozen dataclass as its config, with that class as its config_class"
    if type(network.config) is not network.config_class:
        return f"the config_class of {name} must be {type(network.config).__name__}, which is its config's"
    for each in fields(network):
        if each.name not in inherited and getattr(network, each.name) != each.default:
            return f"the field '{each.name}' of {name} would be lost; move it into the network's config"
    return None


def network_class(architecture: str) -> type[Network]:
    return pkgutil.resolve_name(ARCHITECTURES[architecture])
