"""The recipe of the default claim detector's wide reader. The manual's claims page prepares its inputs.

hallu-jax train answers_default --workdir runs/answers
"""

from ml_collections import ConfigDict

from hallu_jax.configs import answers_finetune


def get_config() -> ConfigDict:
    config = answers_finetune.get_config()
    config.init_from = "cross-encoder/nli-deberta-v3-xsmall@a150876415327c80daeff35ca6f68f5ed8cf5c24"
    config.model.saliency_from = "runs/answers_saliency/model"
    config.model.frozen_layers = 6
    config.model.asides = True
    config.adapter_rank = 64
    config.data.train = "answers/train.jsonl"
    config.data.dev = "answers/dev.jsonl"
    config.data.skip_bad_rows = True
    config.data.buckets = 6
    config.batch_size = 8
    config.remat = False
    config.dropout = 0.0
    config.num_steps = 10_000
    config.log_every = 25
    config.checkpoint_every = 100
    config.eval_every = 1000
    config.best_metric = "roc_auc"
    config.optimizer.learning_rate = 3.5e-4
    config.optimizer.multipliers = "marks=5,line_starts=5,classifier=3"
    config.optimizer.warmup_fraction = 0.04
    return config
