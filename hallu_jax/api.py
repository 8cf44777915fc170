"""Loads detectors and networks by any name that a user might give them."""

from __future__ import annotations

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hallu_jax.errors import HalluError
from hallu_jax.io import model_names
from hallu_jax.registry import (
    BUILT_IN_MODELS,
    CLAIM_DETECTORS,
    DETECTOR_SETTINGS,
    NAVIGATION_DETECTORS,
    TASKS,
    task_class,
)

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from hallu_jax.convert.conversion import Conversion, Options
    from hallu_jax.inference.detector import Detector
    from hallu_jax.inference.model import Model
    from hallu_jax.io.model_folder import ModelFolder
    from hallu_jax.navigation.speaker.detector import SpeakerModel

PRECISIONS = ("float32", "bfloat16", "int8")
_FOR_NAVIGATION = "connectivity and observations are for navigation models"


class MissingSceneError(HalluError):
    """A navigation model was loaded without its buildings."""


def load(
    model_dir: str | Path | None = None,
    *,
    connectivity: str | Path | None = None,
    observations: str | Path | None = None,
    precision: str = "float32",
) -> Detector:
    """Returns the detector of a model folder, built-in name, hub name or PyTorch checkpoint, or the default.

    A navigation model also needs the buildings' graphs and what is seen at each viewpoint.
    A `precision` of bfloat16 or int8 rounds the scoring networks' products, for speed.
    """
    from hallu_jax.inference.model import at_precision

    if precision not in PRECISIONS:
        raise HalluError(f"the precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    name = model_dir or "default"
    if (connectivity or observations) and _is_built_in_for_claims(name):  # Before its weights are fetched.
        raise HalluError(f"{_FOR_NAVIGATION}; '{name}' checks claims; name another with --model")
    folder = at_precision(open_model(name), precision)
    if folder.kind in NAVIGATION_DETECTORS:
        if not (connectivity and observations):
            raise MissingSceneError("a navigation model needs --connectivity DIR and --observations PATH")
        detector_class = pkgutil.resolve_name(NAVIGATION_DETECTORS[folder.kind])
        return detector_class(folder, connectivity=Path(connectivity), observations=Path(observations))
    if folder.kind == "encoder" and (labels := folder.component("encoder").config.labels):
        raise HalluError(
            f"{name} is a classifier ({', '.join(labels)}), not a detector. If a class means that a claim is "
            "supported, convert its checkpoint with `--set supported_label=NAME_OR_INDEX` and its tokenizer"
        )
    if folder.kind == "navigation_follower":
        raise HalluError(f"{name} is a follower, not a detector; run it with `hallu-jax follow`")
    if folder.kind not in CLAIM_DETECTORS and ":" not in folder.kind:
        raise HalluError(
            f"{model_dir} holds a model of kind '{folder.kind}', which is not a detector; "
            "train one from it with `hallu-jax train CONFIG --config.init_from=DIR`, "
            "or export your own with its ClaimDetector's module:Class as the kind"
        )
    if connectivity or observations:
        raise HalluError(f"{_FOR_NAVIGATION}; this one checks claims")
    if folder.kind in CLAIM_DETECTORS:
        return pkgutil.resolve_name(CLAIM_DETECTORS[folder.kind])(folder)

    from hallu_jax.claims.detector import ClaimDetector
    from hallu_jax.io.model_folder import own_class

    return own_class(folder.kind, ClaimDetector, Path(folder.source))(folder)  # type: ignore[type-abstract]


def load_model(model_dir: str | Path, *, component: str | None = None, dtype: str = "float32") -> Model:
    """Returns one network of a model folder, by default its main one, computing in float32 or bfloat16."""
    from hallu_jax.inference.model import Model

    components = open_model(model_dir).components
    name = component or next(iter(components), "main")
    if name not in components:
        raise HalluError(f"{model_dir} has no component '{name}'; it has: {', '.join(components) or 'none'}")
    return Model(components[name], dtype=dtype)


def load_speaker(
    model_dir: str | Path, *, connectivity: str | Path, observations: str | Path
) -> SpeakerModel:
    """Returns the speaker in a model folder, to write instructions with. `load` gives it as a detector."""
    from hallu_jax.navigation.speaker.detector import SpeakerModel

    return SpeakerModel(open_model(model_dir), connectivity=connectivity, observations=observations)


def open_model(name: str | Path) -> ModelFolder:
    """Returns the model of a folder, a checkpoint of ours or of PyTorch, a built-in name or a hub name."""
    from hallu_jax.convert import checkpoint, state_dict
    from hallu_jax.io import hub
    from hallu_jax.io.model_folder import is_checkpoint, is_model_folder

    path = Path(name).expanduser()
    if not (is_model_folder(path) or is_checkpoint(path)):
        if built_in := BUILT_IN_MODELS.get(str(name)):
            return pkgutil.resolve_name(built_in)()
        if path.is_file() or (path.is_dir() and state_dict.checkpoints_in(path)):
            return checkpoint.from_checkpoint(path.absolute(), _with_detector_settings)
        if not path.exists() and hub.is_hub_name(str(name)):
            return checkpoint.from_hub(str(name), _with_detector_settings)
    return open_stored(path)  # If the path is wrong, it says how.


def open_stored(path: str | Path) -> ModelFolder:
    """Returns the model of a model folder, or the one that a run's task makes of its checkpoint."""
    from hallu_jax.io.model_folder import is_checkpoint, load_model_folder

    if not is_checkpoint(step := Path(path).expanduser().absolute()):
        return load_model_folder(path)

    from hallu_jax.io.model_folder import own_class
    from hallu_jax.training.past_step import exported_checkpoint
    from hallu_jax.training.task import Task

    step = step.resolve()

    def make_task(config: ConfigDict) -> Task:
        if config.task in TASKS:
            return task_class(config.task)(config)
        return own_class(config.task, Task, step.parents[1])(config)  # type: ignore[type-abstract]

    return exported_checkpoint(step, make_task)


def convert_model(source: str | Path, **options: Any) -> Conversion:
    """Converts a PyTorch checkpoint as `convert_checkpoint` does, and adds its detector's settings."""
    from hallu_jax.convert.checkpoint import convert_checkpoint

    return convert_checkpoint(source, complete=_with_detector_settings, **options)


def _with_detector_settings(folder: ModelFolder, options: Options) -> ModelFolder:
    if folder.kind not in DETECTOR_SETTINGS:
        return folder
    return pkgutil.resolve_name(DETECTOR_SETTINGS[folder.kind])(folder, options)


def _is_built_in_for_claims(model: str | Path) -> bool:
    from hallu_jax.io.model_folder import is_model_folder

    return BUILT_IN_MODELS.get(str(model), "").startswith("hallu_jax.claims.") and not is_model_folder(model)


model_names.set_resolver(open_model)
