"""These configs train the default claim detector's wide reader, which scores every token."""

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def answers_finetune() -> ConfigDict:
    """Tunes the default detector on your own answers, labelled with `spans` or a `label`.

        hallu-jax train answers_finetune --workdir runs/mine --config.data.train=train.csv \
            --config.data.dev=dev.csv
        hallu-jax check answers.csv --model runs/mine/model
    """
    config = base_config()
    config.task = "claim_one_pass"
    config.init_from = "default"  # Or any encoder; "" is a tiny random one, for adapter_rank=0.
    config.adapter_rank = 24
    config.num_steps = 200
    config.checkpoint_every = 50
    config.batch_size = 8
    config.accumulation_steps = 0  # Eight full windows at once would double the memory.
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
    model.word_threshold = 0.15  # In `check`, a flagged sentence lists the words that reach it.
    return config


def answers_default() -> ConfigDict:
    """Trains the default claim detector's wide reader.

    `hallu-jax reproduce ragtruth-retrained` prepares its inputs, and runs this:

        hallu-jax train answers_default --workdir runs/answers
    """
    config = answers_finetune()
    config.init_from = "cross-encoder/nli-deberta-v3-xsmall@a150876415327c80daeff35ca6f68f5ed8cf5c24"
    config.model.saliency_from = "runs/answers_saliency/model"
    config.model.frozen_layers = 6
    config.model.asides = True
    config.adapter_rank = 64
    config.data.train = ["answers/train.jsonl"]
    config.data.dev = ["answers/dev.jsonl"]
    config.data.skip_bad_rows = True
    config.data.buckets = 12
    config.batch_size = 8
    config.accumulation_steps = 2
    config.dropout = 0.0
    config.num_steps = 5_320  # One epoch.
    config.log_every = 25
    config.checkpoint_every = 100
    config.eval_every = 665
    config.optimizer.learning_rate = 3e-4  # Short runs at 1.5e-4 and 5e-4 learnt about equally fast.
    config.optimizer.multipliers = {"marks": 5, "line_starts": 5, "classifier": 3}
    config.optimizer.warmup_fraction = 0.04
    return config


def answers_saliency() -> ConfigDict:
    """Trains the wide reader's saliency module on reading times, in seconds.

    hallu-jax train answers_saliency --workdir runs/answers_saliency
    """
    config = base_config()
    config.task = "word_saliency"
    config.data.train = ["provo:train", "geco:train"]
    config.data.dev = ["provo:dev", "geco:dev"]
    config.data.buckets = 1
    config.num_steps = 1500
    config.log_every = config.checkpoint_every = 500
    config.optimizer.learning_rate = 1e-2
    config.model = ConfigDict({"width": 16})
    return config
