"""BERT-base with neither attention bias: it reads the whole document, in windows where that is too long.

hallu-jax train claims_document --workdir runs/document
"""

from ml_collections import ConfigDict

from hallu_jax.configs import claims_gab


def get_config() -> ConfigDict:
    config = claims_gab.get_config()
    config.model.evidence = "document"
    config.model.max_length = 512
    return config
