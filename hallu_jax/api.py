"""Loading models."""

from __future__ import annotations

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

from hallu_jax.errors import HalluError
from hallu_jax.registry import BUILT_IN_MODELS, CLAIM_DETECTORS, NAVIGATION_DETECTORS

if TYPE_CHECKING:
    from hallu_jax.inference.detector import Detector
    from hallu_jax.inference.model import Model
    from hallu_jax.io.model_folder import ModelFolder
    from hallu_jax.navigation.speaker.detector import SpeakerModel

PRECISIONS = ("float32", "bfloat16", "int8")
_FOR_NAVIGATION = "connectivity and observations are for navigation models"


def load(
    model_dir: str | Path | None = None,
    *,
    connectivity: str | Path | None = None,
    observations: str | Path | None = None,
    precision: str = "float32",
) -> Detector:
    """The detector of a model folder, a built-in name, a hub name or a PyTorch checkpoint; else the default.

    A navigation model also needs the buildings' graphs and what is seen at each viewpoint.
    A `precision` of bfloat16 or int8 rounds the main network's products, for speed.
    """
    from hallu_jax.inference.precision import at_precision

    if precision not in PRECISIONS:
        raise HalluError(f"the precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    name = model_dir or "default"
    if (connectivity or observations) and _is_built_in_for_claims(name):  # Before its weights are fetched.
        raise HalluError(f"{_FOR_NAVIGATION}; '{name}' checks claims; name another with --model")
    folder = at_precision(_open(name), precision)
    if folder.kind in NAVIGATION_DETECTORS:
        if not (connectivity and observations):
            raise HalluError("a navigation model needs --connectivity DIR and --observations PATH")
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
    from hallu_jax.io.own_classes import own_class

    return own_class(folder.kind, ClaimDetector, Path(folder.source))(folder)  # type: ignore[type-abstract]


def load_model(model_dir: str | Path, *, component: str | None = None, dtype: str = "float32") -> Model:
    """One network of a model folder, by default its main one, computing in float32 or bfloat16."""
    from hallu_jax.inference.model import Model

    components = _open(model_dir).components
    name = component or next(iter(components), "main")
    if name not in components:
        raise HalluError(f"{model_dir} has no component '{name}'; it has: {', '.join(components) or 'none'}")
    return Model(components[name], dtype=dtype)


def load_speaker(
    model_dir: str | Path, *, connectivity: str | Path, observations: str | Path
) -> SpeakerModel:
    """The speaker in a model folder, to write instructions with. `load` gives it as a detector."""
    from hallu_jax.navigation.speaker.detector import SpeakerModel

    return SpeakerModel(_open(model_dir), connectivity=connectivity, observations=observations)


def _open(model: str | Path) -> ModelFolder:
    from hallu_jax.convert.pretrained import named_model

    return named_model(model)


def _is_built_in_for_claims(model: str | Path) -> bool:
    from hallu_jax.io.model_folder import is_model_folder

    return BUILT_IN_MODELS.get(str(model), "").startswith("hallu_jax.claims.") and not is_model_folder(model)
