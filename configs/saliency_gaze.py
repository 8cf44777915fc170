"""The gaze paper's first phase: BERT-base learns reading times from Provo, GECO and IITB-HGC.

hallu-jax train saliency_gaze --workdir runs/saliency
"""

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.task = "saliency"
    config.init_from = "google-bert/bert-base-uncased"
    config.data.train = "provo:train,geco:train,iitb_hgc:train"
    config.data.dev = "provo:dev,geco:dev,iitb_hgc:dev"

    config.model = ConfigDict()
    config.model.layers = 0  # Keep only the encoder's first layers; 0 keeps all.
    config.model.max_length = 150  # A longer text makes several examples.

    config.batch_size = 8
    config.num_steps = 2000  # Not given by the paper; the development data picks the checkpoint.
    config.checkpoint_every = 100
    config.optimizer.learning_rate = 2e-5
    config.optimizer.warmup_fraction = 0.0
    config.optimizer.decay = "constant"
    config.optimizer.clip_norm = 0.0
    return config
