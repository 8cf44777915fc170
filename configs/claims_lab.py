"""The gaze paper's BERT+GAB+LAB: a second BERT-base, which has seen no gaze data, weights the tokens.

hallu-jax train claims_lab --workdir runs/lab
"""

from ml_collections import ConfigDict

from hallu_jax.configs import claims_gab


def get_config() -> ConfigDict:
    config = claims_gab.get_config()
    config.model.saliency = True
    config.model.head = "flat"
    return config
