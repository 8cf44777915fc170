"""The paper's ablation without pre-training: `navigation_paper` from random weights.

    hallu-jax train navigation_paper_scratch --workdir runs/scratch \
        --config.data.connectivity=connectivity --config.data.labels=dev.json \
        --config.data.observations=matterport-ResNet-101-faster-rcnn-genome.lmdb

The paper finds it no better than its LSTM baseline, whose test F1 is 38.7. We have not trained it.
"""

from ml_collections import ConfigDict

from hallu_jax.configs import navigation_paper


def get_config() -> ConfigDict:
    config = navigation_paper.get_config()
    config.init_from = ""
    return config
