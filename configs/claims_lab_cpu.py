"""BERT+GAB+LAB for two CPU cores: one more layer of MiniLM, which has seen no gaze data, weights the tokens.

hallu-jax train claims_lab_cpu --workdir runs/lab_cpu
"""

from ml_collections import ConfigDict

from hallu_jax.configs import claims_gab_cpu


def get_config() -> ConfigDict:
    config = claims_gab_cpu.get_config()
    config.model.saliency = True
    config.model.saliency_layers = 1
    return config
