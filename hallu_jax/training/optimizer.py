"""Builds AdamW and its schedule, and chooses which parameters it moves how fast."""

import fnmatch
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from hallu_jax.errors import HalluError
from hallu_jax.models.base import Params
from hallu_jax.training.settings import unknown_key


class Pace(NamedTuple):
    """A run's way through its schedule: from `position` on update `start`, to `length` on update `end`."""

    length: int
    end: int
    start: int = 0
    position: float = 0.0

    def at(self, update: Any) -> Any:
        """Returns the position in the schedule of an update, counted from 0."""
        return self.position + (update - self.start) * (
            (self.length - self.position) / (self.end - self.start)
        )

    def ending_at(self, end: int, updates_made: int) -> "Pace":
        """Returns the pace that spreads the rest of the schedule up to `end`, from the last update's rate."""
        if end == self.end or end <= updates_made:
            return self
        return Pace(self.length, end, updates_made - 1, self.at(updates_made - 1))


def learning_rate_schedule(config: ConfigDict, pace: Pace | None = None) -> optax.Schedule:
    """Returns the rate of each update, counted from 0. Past its end the schedule keeps its last value."""
    options = config.optimizer
    peak, length = options.learning_rate, pace.length if pace else options.schedule_steps or config.num_steps
    warmup = round(options.warmup_fraction * length)
    rest = max(length - warmup, 1)
    decay = {
        "linear": optax.linear_schedule(peak, peak * options.final_fraction, rest),
        "cosine": optax.cosine_decay_schedule(peak, rest, options.final_fraction),
        "constant": optax.constant_schedule(peak),
    }[options.decay]
    schedule = optax.join_schedules([optax.linear_schedule(0.0, peak, warmup), decay], [warmup])
    return (lambda update: schedule(pace.at(update))) if pace else schedule


def make_optimizer(
    config: ConfigDict, params: Params, pace: Pace | None = None
) -> optax.GradientTransformation:
    """Returns the optimizer for `params`, the trainable part of the tree; shapes are enough."""
    options = config.optimizer
    adamw = optax.adamw(
        learning_rate_schedule(config, pace),
        b1=options.beta1,
        b2=options.beta2,
        eps=options.epsilon,
        weight_decay=options.weight_decay,
        mask=jax.tree.map(lambda param: param.ndim > 1, params),
    )
    multipliers = _multipliers(options.multipliers, params)
    return optax.chain(
        optax.clip_by_global_norm(options.clip_norm) if options.clip_norm else optax.identity(),
        adamw,
        optax.stateless(lambda updates, _: jax.tree.map(lambda u, m: u * m, updates, multipliers)),
    )


def frozen_paths(patterns: Sequence[str], params: Params) -> set[str]:
    paths = flatten_dict(params, sep="/")
    frozen = {path for pattern in patterns for path in _matching(pattern, paths, "frozen")}
    if len(frozen) == len(paths):
        raise HalluError(f"frozen='{','.join(patterns)}' leaves nothing to train")
    return frozen


def without(params: Params, paths: Collection[str]) -> Params:
    flat = flatten_dict(params, sep="/")
    return unflatten_dict({path: leaf for path, leaf in flat.items() if path not in paths}, sep="/")


def overlaid(params: Params, part: Params) -> Params:
    return unflatten_dict(flatten_dict(params) | flatten_dict(part))


def _multipliers(rules: Mapping[str, float], params: Params) -> Params:
    factors = dict.fromkeys(flatten_dict(params, sep="/"), 1.0)
    for pattern, factor in rules.items():
        factors |= dict.fromkeys(_matching(pattern, factors, "optimizer.multipliers"), factor)
    return unflatten_dict(factors, sep="/")


def _matching(pattern: str, paths: Collection[str], key: str) -> list[str]:
    """Returns the paths that a shell pattern names, or that lie under one that it names."""
    pattern = pattern.strip("/")
    matches = [path for path in paths if fnmatch.fnmatchcase(f"{path}/", f"{pattern}/*")]
    if not matches:
        subtrees = {path.rsplit("/", depth)[0] for path in paths for depth in range(path.count("/") + 1)}
        raise unknown_key(pattern, sorted(subtrees), f"a subtree of the parameters that {key} can name")
    return matches
