"""This config trains the default claim detector's close reader, which rereads doubtful sentences."""

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def answers_close_reader() -> ConfigDict:
    """Trains the default claim detector's close reader.

    `hallu-jax reproduce ragtruth-retrained` prepares its inputs, and runs this:

        hallu-jax train answers_close_reader --workdir runs/close_reader
    """
    config = base_config()
    config.task = "claim_close_reader"
    config.init_from = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0@8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8"
    config.model = ConfigDict({"frozen_layers": 6})  # With the embeddings. The others get adapters.
    config.adapter_rank = 32
    config.data.train = ["answers/train.jsonl"]
    config.data.dev = ["answers/dev.jsonl"]
    config.data.hallucinated_label = ""
    config.data.skip_bad_rows = True
    config.data.buckets = 8
    config.batch_size = 16
    config.accumulation_steps = 2  # A run on a CPU then takes about 9 GB.
    config.dropout = 0.0  # Hardly a pair is seen twice.
    config.num_steps = 3_380  # One epoch.
    config.log_every = 25
    config.checkpoint_every = 50
    config.eval_every = 845
    config.optimizer.learning_rate = 2e-4
    config.optimizer.warmup_fraction = 0.03
    return config
