"""`init_from` on the observations of another image encoder."""

import dataclasses
import shutil
from pathlib import Path

import pytest

from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import load_model_folder, save_model_folder
from hallu_jax.navigation.airbert.train import starting_point as airbert_start
from hallu_jax.navigation.follower.train import starting_point
from hallu_jax.navigation.scene.observations import ImageEncoder, Origin
from hallu_jax.navigation.speaker.train import pretrained_component
from hallu_jax.navigation.training.scene import TrainingScene
from hallu_jax.training.config import load_config
from tests.navigation.scenes import CAPTIONS

STORED = Path(__file__).parents[1] / "fixtures/stored"


@pytest.fixture
def scene(tmp_path):
    captions = shutil.copytree(CAPTIONS, tmp_path / "captions")
    origin = Origin(encoder=ImageEncoder(name="new", weights="1"), view_height=480)
    (captions / "origin").write_text(origin.model_dump_json())

    def scene(config_name, model, weights):
        folder, path = load_model_folder(STORED / f"model-v1-{model}"), tmp_path / str(weights)
        settings = {**folder.settings, "image_encoder": weights and {"name": "old", "weights": weights}}
        save_model_folder(dataclasses.replace(folder, settings=settings), path)
        config = load_config(config_name)
        config.init_from, config.data.observations, config.inputs.caption_encoder = (
            str(path),
            str(captions),
            "",
        )
        return TrainingScene(config)

    return scene


@pytest.mark.parametrize(("weights", "kept"), [("1", True), (None, True), ("2", False)])
def test_an_airbert_keeps_its_layer_on_the_features_only_for_the_same_encoder(scene, weights, kept):
    regions = airbert_start(scene("navigation_smoke", "airbert", weights)).params["region_embeddings"]
    assert ("features" in regions, "box" in regions) == (kept, True)


@pytest.mark.parametrize(
    ("config", "model", "start"),
    [
        ("follower_cpu", "tracker", starting_point),
        ("speaker_cpu", "speaker", lambda scene: pretrained_component(scene, "speaker")),
    ],
)
def test_other_networks_are_refused(scene, config, model, start):
    assert start(scene(config, model, "1")).architecture == model
    with pytest.raises(HalluError, match=r"observations by old .* made by new"):
        start(scene(config, model, "2"))
