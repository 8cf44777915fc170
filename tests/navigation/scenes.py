"""The example building, feature files for it, and a tiny random detector."""

import base64
import json
import pickle
from pathlib import Path

import lmdb
import numpy as np

from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.airbert import Airbert, AirbertConfig
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.navigation.airbert.detector import KIND, NETWORK, AirbertSettings
from hallu_jax.navigation.base_detector import CAPTION_ENCODER
from hallu_jax.navigation.inputs.paths import MOTION_SIZE
from hallu_jax.navigation.scene.formats import REGION_COLUMNS
from tests.tiny import VOCABULARY, randomised, tiny_tokenizer

BUILDING = Path(__file__).parents[2] / "examples" / "building"
CONNECTIVITY, CAPTIONS = BUILDING / "connectivity", BUILDING / "captions"
AIRBERT_TINY = Path(__file__).parents[1] / "fixtures" / "airbert_tiny"
# North, then a right turn and two moves east.
PATH = ["kitchen_stove", "kitchen_fridge", "kitchen_table", "lounge_couch"]
ROUTE = {"scan": "cottage", "path": PATH, "heading": 0.0}


def tiny_config(**changes):
    block = BlockConfig(width=8, heads=2, mlp_width=8)
    defaults = {
        "text": EncoderConfig(vocab_size=len(VOCABULARY), layers=1, block=block, max_positions=64),
        "vision": block,
        "vision_layers": 0,
        "schedule": ((1, 0),),
        "co_width": 12,
        "co_heads": 3,
        "feature_size": 256,
        "motion_size": MOTION_SIZE,
    }
    return AirbertConfig(**defaults | changes)


def tiny_folder(*, caption_encoder=None, feature_size=256, **settings):
    config = tiny_config(feature_size=feature_size)
    params = randomised(Airbert(config).param_shapes())
    settings = AirbertSettings(
        **{"observations": "captions", "directions": 2, "nouns": ("couch",)} | settings
    )
    components = {NETWORK: Component("airbert", config, params, tiny_tokenizer())}
    components |= {CAPTION_ENCODER: caption_encoder} if caption_encoder else {}
    return ModelFolder(KIND, components, settings.model_dump(mode="json"))


def encoded(array):
    return base64.b64encode(np.asarray(array, "<f4").tobytes()).decode()


def region_record(viewpoint, count=3, width=4):
    rng = np.random.default_rng(list(viewpoint.encode()))
    return dict.fromkeys(REGION_COLUMNS, encoded([0])) | {
        "scanId": "cottage",
        "viewpointId": viewpoint,
        "image_w": "200",
        "image_h": "100",
        "vfov": "80",
        "features": encoded(rng.normal(size=(count, width))),
        "boxes": encoded([[20, 10, 120, 60]] * count),
        "featureHeading": encoded(rng.uniform(0, 6, count)),
        "featureElevation": encoded(rng.uniform(-1, 1, count)),
    }


def write_store(path, records):
    keyed = {f"cottage-{viewpoint}".encode(): record for viewpoint, record in records.items()}
    with lmdb.open(str(path)) as environment, environment.begin(write=True) as transaction:
        for key, record in (keyed | {b"keys": list(keyed)}).items():
            transaction.put(key, pickle.dumps(record))
    return path


def write_captions(folder, change=lambda captions: None, scan="cottage"):
    captions = json.loads((CAPTIONS / "cottage.json").read_text())
    change(captions)
    folder.mkdir(exist_ok=True)
    (folder / f"{scan}.json").write_text(json.dumps(captions))
    return folder
