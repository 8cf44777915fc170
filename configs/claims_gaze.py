"""The gaze paper's full model, BERT+GAB+LAB+Gaze: the saliency module starts from its first phase.

hallu-jax train saliency_gaze --workdir runs/saliency
hallu-jax train claims_gaze --workdir runs/gaze
"""

from ml_collections import ConfigDict

from hallu_jax.configs import claims_lab


def get_config() -> ConfigDict:
    config = claims_lab.get_config()
    config.model.saliency_from = "runs/saliency/model"
    return config
