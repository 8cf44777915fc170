"""A tiny detector that learns left from right in the example building. It needs no download.

hallu-jax train navigation_smoke --workdir runs/cottage
"""

from importlib import resources

from ml_collections import ConfigDict

from hallu_jax.configs import navigation_paper_cpu


def get_config() -> ConfigDict:
    config = navigation_paper_cpu.get_config()
    config.num_steps = 400
    config.checkpoint_every = 200

    building = resources.files("hallu_jax.examples") / "building"
    config.data.update(
        train=str(building / "train.json"),
        dev="",
        labels=str(building / "dev.json"),
        connectivity=str(building / "connectivity"),
        observations=str(building / "captions"),
        synthetic_pairs=2_000,
        buckets=1,
    )
    config.inputs.caption_encoder = ""
    config.inputs.nouns = (
        "bed,chair,clock,couch,desk,dresser,fireplace,fridge,lamp,mirror,piano,plant,railing,rug,sink,stove,"
        "table,trunk,window"
    )

    model = config.model
    model.text.update(layers=1, width=32, mlp_width=64)
    model.vision.update(layers=1, width=32, mlp_width=64)
    model.co.update(width=32, schedule="1:1")
    model.vocab_size = 256
    return config
