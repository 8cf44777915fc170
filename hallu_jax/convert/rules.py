"""Applies rule tables from PyTorch names to Flax paths strictly, forwards or backwards."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from hallu_jax.errors import HalluError
from hallu_jax.models.base import Network, Params

Tensors = Mapping[str, np.ndarray]
_INDEX = r"(\d+)"


@dataclass(frozen=True)
class Rule:
    r"""A mapping from `source`, a pattern for a whole tensor name, to `target`, which may use its groups.

    To run backwards, `source` must be plain but for one `(\d+)`, and `transform` be its own inverse.
    """

    source: str
    target: str
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray
    part: tuple[int, int] = (0, 1)  # Which of how many equal runs of the tensor's rows.


@dataclass(frozen=True)
class Ledger:
    """An account of what became of every tensor and every parameter."""

    used: tuple[str, ...]
    dropped: tuple[str, ...]
    new: tuple[str, ...]


def dense(source: str, target: str) -> list[Rule]:
    kernel = Rule(rf"{source}\.weight", f"{target}/kernel", np.transpose)
    return [kernel, Rule(rf"{source}\.bias", f"{target}/bias")]


def fused(source: str, targets: Sequence[str]) -> list[Rule]:
    """Returns the rules of one dense layer, without a bias, whose outputs are those of several."""
    return [
        Rule(rf"{source}\.weight", f"{target}/kernel", np.transpose, (index, len(targets)))
        for index, target in enumerate(targets)
    ]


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
    """Returns the network's float32 parameters. Every mismatch is reported in one error.

    `dropped` matches the tensors that may go unused; `new`, the parameters that may start at random.
    """
    shapes = {path: leaf.shape for path, leaf in flatten_dict(network.param_shapes(), sep="/").items()}
    params: dict[str, np.ndarray] = {}
    sources: dict[str, str] = {}
    unused, problems = [], []
    translated = ((name, *each) for name in tensors for each in _translate(name, tensors[name], rules))
    for name, target, value in translated:
        tensor = tensors[name]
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
    used = tuple(dict.fromkeys(sources.values()))
    return unflatten_dict(params, sep="/"), Ledger(used, tuple(unused), tuple(unfilled))


def reverse_rules(params: Params, rules: Sequence[Rule], layout: str) -> dict[str, np.ndarray]:
    """Returns the tensors that `apply_rules` turns into these parameters. `layout` is for errors."""
    patterns = [(re.compile(rule.target.replace(r"\1", _INDEX)), rule) for rule in rules]
    parts: dict[str, dict[int, np.ndarray]] = {}
    lacking = []
    for path, array in flatten_dict(params, sep="/").items():
        matches = ((match, rule) for pattern, rule in patterns if (match := pattern.fullmatch(path)))
        if found := next(matches, None):
            match, rule = found
            name = rule.source.replace(_INDEX, "".join(match.groups())).replace("\\", "")
            parts.setdefault(name, {})[rule.part[0]] = rule.transform(np.asarray(array))
        else:
            lacking.append(path.rpartition("/")[0])
    if lacking:
        raise HalluError(f"{layout} has no place for: {', '.join(dict.fromkeys(lacking))}")
    return {
        name: np.ascontiguousarray(np.concatenate([runs[index] for index in sorted(runs)]))
        for name, runs in parts.items()
    }


def _translate(name: str, tensor: np.ndarray, rules: Sequence[Rule]) -> list[tuple[str, np.ndarray]]:
    """Yields each parameter that the tensor fills, or one with no name."""
    found: dict[int, tuple[str, np.ndarray]] = {}
    for rule in rules:
        if match := re.fullmatch(rule.source, name):
            index, count = rule.part
            rows = tensor if count == 1 else np.array_split(np.atleast_1d(tensor), count)[index]
            found.setdefault(index, (match.expand(rule.target), rule.transform(rows)))
    return list(found.values()) or [("", tensor)]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in patterns)
