"""`claims_gaze` arranged for speed on an NVIDIA GPU, from Ampere on. It has not run on one.

    hallu-jax train claims_gaze_fast --workdir runs/gaze_fast

It departs from the paper twice: attention has no dropout, and the pooled head lets batches go unpadded.
"""

from ml_collections import ConfigDict

from hallu_jax.configs import claims_gaze


def get_config() -> ConfigDict:
    config = claims_gaze.get_config()
    config.update(precision="bfloat16", attention_kernel="cudnn", attention_dropout=0.0)
    config.model.head = "pooled"
    config.data.buckets = 6
    return config
