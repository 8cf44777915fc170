"""Tune the default detector on your own answers, labelled with `spans`, with a `label`, or some of each.

hallu-jax train answers_finetune --workdir runs/mine --config.data.train=train.csv --config.data.dev=dev.csv
hallu-jax check answers.csv --model runs/mine/model
"""

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.task = "claim_one_pass"
    config.init_from = "default"  # Or any encoder; "" is a tiny random one, for adapter_rank=0.
    config.adapter_rank = 24
    config.num_steps = 200
    config.checkpoint_every = 50
    config.batch_size = 8
    config.remat = True  # Full windows take three times the memory without it.
    config.attention_dropout = 0.0
    config.optimizer.learning_rate = 1e-4

    config.data.hallucinated_label = ""  # For files whose labels are 0 and 1, or yes and no.
    config.data.skip_bad_rows = False  # Count and leave out the rows that would otherwise stop the run.
    config.data.cache_frozen_states = False  # Run the frozen layers once, and keep their states on disk.

    config.model = model = ConfigDict()
    model.layers = 0  # Keep only the encoder's first layers; 0 keeps all.
    model.frozen_layers = 0  # The embeddings and this many layers stay fixed, and the marks enter above them.
    model.max_length = 1024  # Tokens in a window, or as many as the encoder has positions for.
    model.evidence = "lexical"  # The selector that fills a window from a longer context.
    model.saliency = True  # Weight each token's state by its saliency: the local attention bias.
    model.saliency_from = ""  # The model folder of an `answers_saliency` run.
    model.token_weight = 0.3  # Of the tokens' loss, beside the window's.
    model.asides = False  # Add the head that learns what asserts nothing, if init_from lacks it.
    model.word_threshold = 0.2  # In `check`, a flagged sentence lists the words that reach it.
    return config
