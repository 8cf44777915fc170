"""The gaze paper's BERT+GAB: BERT-base on the one sentence that five encoders vote for. For an accelerator.

hallu-jax prepare factcc --source FOLDER
hallu-jax train claims_gab --workdir runs/gab
"""

from ml_collections import ConfigDict

from hallu_jax.configs import claims_finetune

FACTCC_ROWS = 1_003_355
EPOCHS = 3


def get_config() -> ConfigDict:
    config = claims_finetune.get_config()
    config.init_from = "google-bert/bert-base-uncased"
    config.data.train = "factcc:train"
    config.data.dev = "factcc:val"
    config.data.skip_bad_rows = True

    config.model.head = "first_token"
    config.model.max_length = 320
    config.model.evidence = "paper"
    config.model.split_claims = False

    config.batch_size = 128
    config.num_steps = EPOCHS * FACTCC_ROWS // config.batch_size
    config.log_every = 100
    config.checkpoint_every = 2000
    config.optimizer.learning_rate = 2e-5
    config.optimizer.weight_decay = 0.01
    # The paper mentions no schedule and no clipping.
    config.optimizer.multipliers = ""
    config.optimizer.warmup_fraction = 0.0
    config.optimizer.decay = "constant"
    config.optimizer.clip_norm = 0.0
    return config
