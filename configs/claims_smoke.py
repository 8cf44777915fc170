"""A tiny random encoder on made-up claims: shows, offline and in under a minute, that training works.

hallu-jax train claims_smoke --workdir runs/smoke
"""

from importlib import resources

from ml_collections import ConfigDict

from hallu_jax.configs import claims_finetune


def get_config() -> ConfigDict:
    config = claims_finetune.get_config()
    config.init_from = ""
    config.data.train = str(resources.files("hallu_jax.examples") / "labelled_train.csv")
    config.data.dev = str(resources.files("hallu_jax.examples") / "labelled_dev.csv")
    config.data.buckets = 1
    config.model.mark_overlap = True
    config.num_steps = 120
    config.checkpoint_every = 60
    config.optimizer.learning_rate = 3e-3
    config.optimizer.multipliers = ""
    return config
