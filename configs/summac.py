"""This config trains SummaC-Conv, a baseline for claims."""

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def summac_conv() -> ConfigDict:
    """Trains SummaC-Conv on the scores of a fixed inference model.

    Nearly all the time goes to the inference model's one reading of each row.

        hallu-jax prepare factcc --source factcc
        hallu-jax train summac_conv --workdir runs/summac_conv
    """
    config = base_config()
    config.task = "summac_conv"
    config.data.train = ["factcc:train[:400]"]
    config.data.dev = ["factcc:val[:300]"]
    config.data.hallucinated_label = ""
    config.data.buckets = 1
    config.num_steps = 400
    config.log_every = config.checkpoint_every = 100
    config.optimizer.learning_rate = 1e-2
    config.model = ConfigDict()
    config.model.nli = "cross-encoder/nli-deberta-v3-xsmall@a150876415327c80daeff35ca6f68f5ed8cf5c24"
    config.model.bins = 50
    return config
