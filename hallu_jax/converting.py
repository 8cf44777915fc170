"""From a PyTorch checkpoint to a detector: `convert` gives its network, and its method adds the settings."""

import functools
import pkgutil

from hallu_jax.convert.checkpoint import convert_checkpoint
from hallu_jax.convert.conversion import Options
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.registry import DETECTOR_SETTINGS


def as_detector(folder: ModelFolder, options: Options | None = None) -> ModelFolder:
    """A folder that already has settings, or that no detector runs, stays as it is."""
    if folder.settings or folder.kind not in DETECTOR_SETTINGS:
        return folder
    return pkgutil.resolve_name(DETECTOR_SETTINGS[folder.kind])(folder, options or Options())


convert_model = functools.partial(convert_checkpoint, complete=as_detector)
