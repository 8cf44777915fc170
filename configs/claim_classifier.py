"""These configs train a plain classifier of claims. The gaze paper's configs start from them."""

from importlib import resources

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def claims_finetune() -> ConfigDict:
    """Fine-tunes any converted encoder on your own labelled claims.

        hallu-jax train claims_finetune --workdir runs/mine --config.data.train=train.csv \
            --config.data.dev=dev.csv
        hallu-jax check claims.csv --model runs/mine/model
    """
    config = base_config()
    config.task = "claim_classifier"
    config.init_from = "sentence-transformers/all-MiniLM-L6-v2"  # "" is a tiny encoder with random weights.
    config.batch_size = 16
    config.optimizer.learning_rate = 5e-5
    config.optimizer.multipliers = {"classifier": 10}

    config.data.hallucinated_label = ""  # For files whose labels are 0 and 1, or yes and no.
    config.data.skip_bad_rows = False  # Count and leave out the rows that would otherwise stop the run.

    config.model = model = ConfigDict()
    model.layers = 0  # Keep only the encoder's first layers; 0 keeps all.
    model.max_length = 256  # Tokens in a pair, or as many as the encoder has positions for.
    model.head = "pooled"  # Or the authors' "flat" and "first_token".
    model.mark_overlap = False  # Tell the encoder which tokens and bigrams the other segment repeats.
    model.evidence = "lexical"  # A selector, or "document" to read the whole context.
    model.split_claims = True  # Find evidence for each sentence of a claim, and `check` each.
    model.saliency = False  # Weight the tokens by a second encoder: the local attention bias.
    model.saliency_from = ""  # The model folder of a saliency run; "" starts from `init_from`.
    model.saliency_layers = 0
    return config


def claims_smoke() -> ConfigDict:
    """Trains a tiny random encoder on made-up claims, offline and in under a minute.

    hallu-jax train claims_smoke --workdir runs/smoke
    """
    config = claims_finetune()
    config.init_from = ""
    config.data.train = [resources.files("hallu_jax.examples") / "labelled_train.csv"]
    config.data.dev = [resources.files("hallu_jax.examples") / "labelled_dev.csv"]
    config.data.buckets = 1
    config.model.mark_overlap = True
    config.num_steps = 120
    config.checkpoint_every = 60
    config.optimizer.learning_rate = 3e-3
    config.optimizer.multipliers = {}
    return config
