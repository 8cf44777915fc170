"""Finds a config, overrides its keys, checks it, and brings a stored one up to date."""

import copy
import functools
import importlib.util
import inspect
import json
import math
import operator
import pkgutil
import runpy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config
from hallu_jax.configs.parsing import PARSERS, ParsedField
from hallu_jax.errors import HalluError
from hallu_jax.training.settings import parse_value, unknown_key

SHIPPED, PREFIX = "hallu_jax.configs", "--config."
TRAIN_DIGEST, DEV_DIGEST = "the digest of data.train", "the digest of data.dev"  # Saved with the settings.
CHOICES = {
    "parallel": ("pmap", "fsdp"),
    "precision": ("float32", "bfloat16"),
    "matmul_precision": ("tensorfloat32", "float32"),
    "attention_kernel": ("xla", "cudnn"),
    "best_mode": ("", "min", "max"),
    "platform": ("", "cpu", "gpu", "tpu"),
    "optimizer.decay": ("linear", "cosine", "constant"),
}
# What the keys must be, in words and as a test.
LIMITS = (
    (
        "at least 1",
        lambda value: value >= 1,
        "num_steps batch_size log_every checkpoint_every keep_checkpoints data.buckets read_workers",
    ),
    (
        "finite and not negative",
        lambda value: 0 <= value < math.inf,
        "read_processes adapter_rank num_devices profile_steps eval_every early_stopping_patience "
        "accumulation_steps optimizer.schedule_steps optimizer.learning_rate optimizer.epsilon "
        "optimizer.weight_decay optimizer.clip_norm",
    ),
    (
        "at least 0 and below 1",
        lambda value: 0 <= value < 1,
        "dropout attention_dropout optimizer.beta1 optimizer.beta2",
    ),
    ("from 0 to 1", lambda value: 0 <= value <= 1, "optimizer.warmup_fraction optimizer.final_fraction"),
    ("at least 0 and below 2**31", lambda value: 0 <= value < 2**31, "seed"),
)
# These change how a run goes about its work, and not the model that it gives.
SAME_MODEL = {
    *("parallel", "accumulation_steps", "remat", "attention_kernel", "platform", "num_devices"),
    *("log_every", "keep_checkpoints", "profile_steps", "wandb_project", "read_workers", "read_processes"),
}
# These may change when a run resumes. Its data may move too, and is compared by content.
FREE_ON_RESUME = SAME_MODEL | {
    *("num_steps", "checkpoint_every", "eval_every", "best_metric", "best_mode", "early_stopping_patience"),
    *("data.train", "data.dev", "data.dir"),
    *("data.connectivity", "data.observations", "data.labels", "data.blend_labels", "data.blend_followers"),
}


def shipped_configs() -> dict[str, Callable[[], ConfigDict]]:
    """Returns the public functions of the files in `configs/` by name, each model's together."""
    files = {file.name for file in pkgutil.iter_modules(importlib.import_module(SHIPPED).__path__)}
    modules = [importlib.import_module(f"{SHIPPED}.{file}") for file in sorted(files - {"common", "parsing"})]
    return {
        name: value
        for module in modules
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and not name.startswith("_")
    }


def load_config(name: str, overrides: Sequence[str] = ()) -> ConfigDict:
    """Returns a shipped config or a Python file's, with `--config.KEY=VALUE` flags, checked and locked."""
    config = _from_file(Path(name)) if Path(name).is_file() else _shipped(name)
    for key in PARSERS.keys() & flat_settings(config).keys():
        *parents, last = key.split(".")
        holder = functools.reduce(operator.getitem, parents, config)
        value = holder[last]
        del holder[last]  # Assigning to a key keeps its type.
        holder[last] = ParsedField(key, value)
    flags = list(overrides)
    while flags:
        flag = flags.pop(0)
        if not flag.startswith(PREFIX):
            raise HalluError(f"unknown argument '{flag}'; a setting is written {PREFIX}KEY=VALUE")
        key, equals, text = flag.removeprefix(PREFIX).partition("=")
        settings = flat_settings(config)
        if key not in settings:
            raise unknown_key(key, settings, f"a key of {name}")
        if not equals and flags and not flags[0].startswith("--"):
            text = flags.pop(0)
        elif not equals and isinstance(settings[key], bool):
            text = "true"
        elif not equals:
            raise HalluError(f"{flag} needs a value: {flag}=VALUE")
        value = text if key in PARSERS else parse_value(key, text, settings[key])
        config.update_from_flattened_dict({key: value})
    check_config(config)
    return config.lock()


def flat_settings(config: ConfigDict | dict[str, Any]) -> dict[str, Any]:
    """Returns each setting by its dotted key. A list or a map is one setting."""
    nested = config.to_dict() if isinstance(config, ConfigDict) else config
    return flatten_dict(nested, is_leaf=lambda path, _: ".".join(path) in PARSERS, sep=".")


def migrated(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the flat settings that any release stored in a workdir, as this release would store them."""
    settings = flat_settings(base_config()) | {"attention_dropout": stored.get("dropout")} | dict(stored)
    if settings["task"] == "claim_one_pass":
        settings.pop("model.close_weight", None)
        settings.setdefault("model.asides", False)
    if settings["task"] == "navigation_one_pass":
        settings.setdefault("data.blend_followers", [])
    return settings | {key: ParsedField(key, settings[key]).get() for key in PARSERS if key in settings}


def stored_config(stored: dict[str, Any]) -> ConfigDict:
    """Returns the config that a workdir holds as JSON."""
    settings = migrated(flat_settings(stored))
    fields = {key: ParsedField(key, settings[key]) for key in PARSERS if key in settings}
    return ConfigDict(stored | unflatten_dict(settings | fields, sep="."))  # Flattening drops an empty group.


def check_config(config: ConfigDict) -> None:
    settings = flat_settings(config)
    if missing := [key for key in flat_settings(base_config()) if key not in settings]:
        raise HalluError(f"the config has no '{missing[0]}'; start it from {SHIPPED}.common.base_config()")
    for key, choices in CHOICES.items():
        if settings[key] not in choices:
            raise HalluError(f"{key} must be {' or '.join(filter(None, choices))}, not '{settings[key]}'")
    for words, holds, keys in LIMITS:
        for key in keys.split():
            if not holds(settings[key]):
                raise HalluError(f"{key} must be {words}, not {settings[key]}")
    if settings["wandb_project"] and not importlib.util.find_spec("wandb"):
        raise HalluError("wandb_project needs Weights & Biases: pip install wandb")
    if settings["attention_kernel"] == "cudnn":
        for key, needed in (("precision", "bfloat16"), ("attention_dropout", 0)):
            if settings[key] != needed:
                raise HalluError(f"attention_kernel=cudnn needs {key}={needed}, not {settings[key]}")


def check_has_data(config: ConfigDict) -> None:
    if not config.data.train:
        raise HalluError(f"there is nothing to train on; pass {PREFIX}data.train=FILE or NAME:SPLIT")


def fixed_settings(config: ConfigDict) -> dict[str, Any]:
    """Returns what a resumed run must share with its checkpoint, as it reads back from JSON."""
    settings = {key: value for key, value in flat_settings(config).items() if key not in FREE_ON_RESUME}
    return json.loads(json.dumps(settings, default=str))


def check_resumable(saved: Mapping[str, Any], current: Mapping[str, Any], workdir: Path) -> None:
    """Refuses a changed setting. Only keys that both have are compared, so that a release may add one."""
    saved = migrated(saved)
    changes = [
        f"{key} was {_shown(saved[key])} and is now {_shown(value)}"
        for key, value in current.items()
        # The maps are compared in order, since a later pattern overrides an earlier one.
        if key in saved and saved[key] != (ParsedField(key, value).get() if key in PARSERS else value)
    ]
    if changes:
        raise HalluError(
            f"cannot resume {workdir} under a different config: {'; '.join(changes)}. "
            "Change it back, or choose another --workdir"
        )


def _shown(value: Any) -> str:
    return repr(dict(value) if isinstance(value, Mapping) else value)


def _shipped(name: str) -> ConfigDict:
    if name not in shipped_configs():
        raise HalluError(f"'{name}' is neither a file nor a shipped config: {', '.join(shipped_configs())}")
    return shipped_configs()[name]()


def _from_file(path: Path) -> ConfigDict:
    try:
        return copy.deepcopy(ConfigDict(runpy.run_path(str(path))["get_config"]())).unlock()
    except Exception as error:  # It is the user's own code.
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise HalluError(f"{path} is not a Python file whose get_config() works ({reason})") from error
