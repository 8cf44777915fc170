"""Rule tables from PyTorch names to Flax paths, applied strictly in both directions."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from hallu_jax.errors import HalluError
from hallu_jax.models.base import Network, Params

Tensors = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Rule:
    """`source` is a regular expression for a whole tensor name; `target` may use its groups."""

    source: str
    target: str
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray


@dataclass(frozen=True)
class Ledger:
    """What became of every tensor and every parameter."""

    used: tuple[str, ...]
    dropped: tuple[str, ...]
    new: tuple[str, ...]


def dense(source: str, target: str) -> list[Rule]:
    kernel = Rule(rf"{source}\.weight", f"{target}/kernel", np.transpose)
    return [kernel, Rule(rf"{source}\.bias", f"{target}/bias")]


def norm(source: str, target: str) -> list[Rule]:
    return [Rule(rf"{source}\.weight", f"{target}/scale"), Rule(rf"{source}\.bias", f"{target}/bias")]


def table(source: str, target: str) -> list[Rule]:
    return [Rule(rf"{source}\.weight", f"{target}/embedding")]


def apply_rules(
    tensors: Tensors,
    network: Network,
    rules: Sequence[Rule],
    *,
    dropped: Sequence[str] = (),
    new: Sequence[str] = (),
) -> tuple[Params, Ledger]:
    """The network's float32 parameters. Every mismatch is reported in one error.

    `dropped` matches the tensors that may go unused; `new`, the parameters that may start at random.
    """
    shapes = {path: leaf.shape for path, leaf in flatten_dict(network.param_shapes(), sep="/").items()}
    params: dict[str, np.ndarray] = {}
    sources: dict[str, str] = {}
    unused, problems = [], []
    for name, tensor in tensors.items():
        target, value = _translate(name, tensor, rules)
        if target not in shapes:
            unused.append(name)
            if not _matches(name, dropped):
                problems.append(f"tensor {name} {list(tensor.shape)} has no place in the model")
        elif target in sources:
            problems.append(f"tensors {sources[target]} and {name} both fill {target}")
        else:
            sources[target] = name
            params[target] = np.ascontiguousarray(value, dtype=np.float32)
            if value.shape != shapes[target]:
                problems.append(
                    f"tensor {name} gives {list(value.shape)}; {target} is {list(shapes[target])}"
                )
            elif tensor.dtype.kind in "iub":
                problems.append(f"tensor {name} holds {tensor.dtype}; quantised weights are not supported")
            elif not np.isfinite(params[target]).all():
                problems.append(f"tensor {name} holds values that are not finite")

    unfilled = [path for path in shapes if path not in params]
    problems += [
        f"no tensor fills {path} {list(shapes[path])}" for path in unfilled if not _matches(path, new)
    ]
    if problems:
        raise HalluError(
            "\n  ".join([f"the checkpoint does not fit ({len(problems)} mismatches):", *problems])
        )
    if unfilled:
        initial = flatten_dict(network.init_params(jax.random.key(0)), sep="/")
        params |= {path: np.asarray(initial[path]) for path in unfilled}
    return unflatten_dict(params, sep="/"), Ledger(tuple(sources.values()), tuple(unused), tuple(unfilled))


def _translate(name: str, tensor: np.ndarray, rules: Sequence[Rule]) -> tuple[str, np.ndarray]:
    for rule in rules:
        if match := re.fullmatch(rule.source, name):
            return match.expand(rule.target), rule.transform(tensor)
    return "", tensor


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in patterns)
