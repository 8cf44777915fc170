"""The paper's T5-base baseline: `navigation_t5_small`, wider. It is trained with the same flags.

The paper reports a test F1 of 34.9 after 72 hours on an RTX A6000. We have not trained it.
"""

from ml_collections import ConfigDict

from hallu_jax.configs import navigation_t5_small


def get_config() -> ConfigDict:
    config = navigation_t5_small.get_config()
    config.model.update(width=768, heads=12, mlp_width=3072)
    return config
