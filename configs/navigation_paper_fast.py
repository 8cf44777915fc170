"""`navigation_paper` arranged for speed on an NVIDIA GPU, from Ampere on. It has not run on one.

It is trained with the same flags, and departs from the paper in that attention has no dropout.
"""

from ml_collections import ConfigDict

from hallu_jax.configs import navigation_paper


def get_config() -> ConfigDict:
    config = navigation_paper.get_config()
    config.update(precision="bfloat16", attention_kernel="cudnn", attention_dropout=0.0)
    return config
