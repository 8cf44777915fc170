"""These configs train the gaze paper's first phase, in which an encoder learns reading times."""

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def saliency_gaze() -> ConfigDict:
    """Trains BERT-base on the reading times of Provo, GECO and IITB-HGC.

    hallu-jax train saliency_gaze --workdir runs/saliency
    """
    config = base_config()
    config.task = "saliency"
    config.init_from = "google-bert/bert-base-uncased"
    config.data.train = ["provo:train", "geco:train", "iitb_hgc:train"]
    config.data.dev = ["provo:dev", "geco:dev", "iitb_hgc:dev"]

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


def saliency_base() -> ConfigDict:
    """Trains BERT-base on the reading times of Provo and GECO, on one GPU.

    hallu-jax train saliency_base --workdir runs/saliency_base
    """
    config = saliency_cpu()
    config.init_from = "google-bert/bert-base-uncased"
    config.data.buckets = 1
    config.model.layers = 0
    config.update(precision="bfloat16", dropout=0.1, num_steps=600, checkpoint_every=200)
    config.optimizer.learning_rate = 5e-5
    return config


def saliency_cpu() -> ConfigDict:
    """Trains one layer of MiniLM on the reading times of Provo and GECO, on two CPU cores.

        hallu-jax train saliency_cpu --workdir runs/saliency_cpu

    docs/gaze.md has the commands that prepare the data, and docs/results.md the results.
    """
    config = saliency_gaze()
    config.init_from = "sentence-transformers/all-MiniLM-L6-v2"
    config.data.train = ["provo:train", "geco:train"]
    config.data.dev = ["provo:dev", "geco:dev"]
    config.data.buckets = 2
    config.model.layers = 1
    config.frozen = ["encoder/embeddings/words"]
    config.dropout = 0.0

    config.num_steps = 300
    config.log_every = 50
    config.checkpoint_every = 100
    config.optimizer.learning_rate = 3e-4
    config.optimizer.multipliers = {"head_in": 5, "head_out": 5}
    config.optimizer.warmup_fraction = 0.1
    config.optimizer.decay = "linear"
    config.optimizer.clip_norm = 1.0
    return config
