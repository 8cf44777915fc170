"""Low-rank adapters (Hu et al. 2022), as a subtree of parameters that is summed into the others."""

from collections.abc import Collection
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict

from hallu_jax.models.base import Batch, Network, Params

ADAPTERS = "adapters"


class AdaptedNetwork(Network):
    """Adds adapters to another network. `config` is that network, the kernels' paths, and the rank."""

    def __call__(self, batch: Batch, *, train: bool = False) -> Any:
        raise NotImplementedError("run the network itself on `merged` parameters")

    @nn.nowrap
    def init_params(self, key: jax.Array) -> Params:
        network, kernels, rank = self.config
        params = network.init_params(key)
        return {**params, ADAPTERS: new_adapters(params, kernels, rank, jax.random.fold_in(key, 1))}


def new_adapters(params: Params, kernels: Collection[str], rank: int, key: jax.Array) -> Params:
    """Returns adapters whose updates `down @ up` start at 0."""
    flat = flatten_dict(params, sep="/")
    drawn = jax.random.normal(key, (sum(len(flat[path]) for path in kernels), rank))
    adapters, start = {}, 0
    for path in sorted(kernels):
        inputs, outputs = flat[path].shape
        adapters[f"{path}/down"] = drawn[start : start + inputs] * inputs**-0.5
        adapters[f"{path}/up"] = jnp.zeros((rank, outputs))
        start += inputs
    return unflatten_dict(adapters, sep="/")


def merged(params: Params, *, keep_apart: bool = False) -> Params:
    """Returns the network's own parameters, with each adapter's update added to its kernel.

    With `keep_apart`, such a layer also holds `parts`: the fixed kernel and the two factors. A `Block`
    multiplies by those in turn, which spares training the gradient of the whole kernel.
    """
    flat = flatten_dict({name: tree for name, tree in params.items() if name != ADAPTERS})
    factors = flatten_dict(params.get(ADAPTERS, {}))
    for path in {path[:-1] for path in factors}:
        fixed, down, up = flat[path], factors[*path, "down"], factors[*path, "up"]
        flat[path] = fixed + down @ up
        if keep_apart:
            flat[*path[:-1], "parts"] = fixed, down, up
    return unflatten_dict(flat)
