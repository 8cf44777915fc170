"""Finding a config, overriding its keys, and checking it."""

import copy
import importlib.util
import inspect
import json
import math
import pkgutil
import runpy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config
from hallu_jax.errors import HalluError
from hallu_jax.training.settings import parse_value, split_list, unknown_key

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
        "num_steps batch_size accumulation_steps log_every checkpoint_every keep_checkpoints data.buckets "
        "read_workers",
    ),
    (
        "finite and not negative",
        lambda value: 0 <= value < math.inf,
        "read_processes adapter_rank num_devices profile_steps eval_every early_stopping_patience "
        "optimizer.schedule_steps optimizer.learning_rate optimizer.epsilon "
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
# These may change when a run resumes. Its data may move too, and is compared by content.
FREE_ON_RESUME = {
    *("num_steps", "parallel", "accumulation_steps", "remat", "attention_kernel", "platform", "num_devices"),
    *("log_every", "checkpoint_every", "keep_checkpoints", "profile_steps", "wandb_project", "read_workers"),
    *("eval_every", "best_metric", "best_mode", "early_stopping_patience"),
    *("read_processes", "data.train", "data.dev", "data.dir"),
    *("data.connectivity", "data.observations", "data.labels", "data.blend_labels", "data.blend_followers"),
}
# A config that was written out in full, or saved with a checkpoint, may be older than these keys.
OPTIONAL = (
    *(
        "attention_kernel",
        "adapter_rank",
        "class_weights",
        "matmul_precision",
        "wandb_project",
        "read_workers",
        "read_processes",
    ),
    *("eval_every", "best_metric", "best_mode", "early_stopping_patience"),
)


def shipped_configs() -> dict[str, Callable[[], ConfigDict]]:
    """Returns the public functions of the files in `configs/` by name, each model's together."""
    files = pkgutil.iter_modules(importlib.import_module(SHIPPED).__path__)
    modules = [importlib.import_module(f"{SHIPPED}.{file.name}") for file in files if file.name != "common"]
    return {
        name: value
        for module in modules
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and not name.startswith("_")
    }


def load_config(name: str, overrides: Sequence[str] = ()) -> ConfigDict:
    """A shipped config or a Python file's, with `--config.KEY=VALUE` flags applied, checked and locked."""
    config = _from_file(Path(name)) if Path(name).is_file() else _shipped(name)
    config = completed(config)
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
        config.update_from_flattened_dict({key: parse_value(key, text, settings[key])})
    check_config(config)
    return config.lock()


def flat_settings(config: ConfigDict) -> dict[str, Any]:
    return flatten_dict(config.to_dict(), sep=".")


def completed(config: ConfigDict) -> ConfigDict:
    """A copy, with the defaults of the optional keys that it lacks."""
    config = copy.deepcopy(config).unlock()
    config.update({key: value for key, value in _optional_defaults().items() if key not in config})
    if "attention_dropout" not in config and "dropout" in config:
        config.attention_dropout = config.get_oneway_ref("dropout")
    return config


def check_config(config: ConfigDict) -> None:
    settings = flat_settings(completed(config))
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
    if not split_list(config.data.train):
        raise HalluError(f"there is nothing to train on; pass {PREFIX}data.train=FILE or NAME:SPLIT")


def fixed_settings(config: ConfigDict) -> dict[str, Any]:
    """What a resumed run must share with its checkpoint, as it reads back from JSON."""
    settings = {key: value for key, value in flat_settings(config).items() if key not in FREE_ON_RESUME}
    return json.loads(json.dumps(settings, default=str))


def check_resumable(saved: Mapping[str, Any], current: Mapping[str, Any], workdir: Path) -> None:
    """Only keys that both have are compared, so that a release may add one."""
    saved = {**_optional_defaults(), "attention_dropout": saved.get("dropout"), **saved}
    changes = [
        f"{key} was {saved[key]!r} and is now {value!r}"
        for key, value in current.items()
        if key in saved and saved[key] != value
    ]
    if changes:
        raise HalluError(
            f"cannot resume {workdir} under a different config: {'; '.join(changes)}. "
            "Change it back, or choose another --workdir"
        )


def _optional_defaults() -> dict[str, Any]:
    return {key: value for key, value in base_config().items() if key in OPTIONAL}


def _shipped(name: str) -> ConfigDict:
    if name not in shipped_configs():
        raise HalluError(f"'{name}' is neither a file nor a shipped config: {', '.join(shipped_configs())}")
    return shipped_configs()[name]()


def _from_file(path: Path) -> ConfigDict:
    try:
        return ConfigDict(runpy.run_path(str(path))["get_config"]())
    except Exception as error:  # It is the user's own code.
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise HalluError(f"{path} is not a Python file whose get_config() works ({reason})") from error
