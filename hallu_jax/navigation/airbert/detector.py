"""The detector of Zhao et al. (2023), section 4.1, and its stored settings."""

import dataclasses
from pathlib import Path

from hallu_jax.convert.conversion import Options
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.models.airbert import AirbertConfig
from hallu_jax.navigation.base_detector import MarkedWordDetector, open_model
from hallu_jax.navigation.inputs.instructions import InstructionEncoder
from hallu_jax.navigation.inputs.regions import RegionEncoder
from hallu_jax.navigation.settings import RegionSettings

KIND, NETWORK = "navigation_airbert", "airbert"


class AirbertSettings(RegionSettings, frozen=True):
    """The stored settings of the paper's detector."""

    span_types: bool = False  # Whether the markers, and what they enclose, have token type 1.


class AirbertDetector(MarkedWordDetector):
    """Airbert reads the path's regions and the instruction, once for each marked word."""

    def __init__(self, folder: ModelFolder, *, connectivity: Path, observations: Path) -> None:
        super().__init__(folder, connectivity=connectivity)
        settings = folder.settings_as(AirbertSettings)
        model, seen = open_model(folder, NETWORK, AirbertConfig, observations)
        self.paths = RegionEncoder(self.buildings, seen, settings, model.config)
        self.texts = InstructionEncoder(model.tokenizer, model.config.text.max_length, settings.span_types)
        self.logits = model.compiled(lambda outputs: outputs.logit, logit_only=True)


def converted_airbert(folder: ModelFolder, options: Options) -> ModelFolder:
    if (max_regions := options.get("max_regions", 101, int)) < 1:
        raise HalluError(f"--set max_regions={max_regions}: it must be at least 1")
    settings = AirbertSettings(observations="regions", max_regions=max_regions).model_dump(mode="json")
    origin = "the authors' default; `hallu-jax calibrate` fits one"
    threshold = options.threshold(0.5, origin) if folder.kind == KIND else None
    return dataclasses.replace(folder, settings=settings, threshold=threshold)
