"""These configs train the gaze paper's detector (Maharaj et al. 2023) and its ablations."""

from ml_collections import ConfigDict

from hallu_jax.configs.claim_classifier import claims_finetune

FACTCC_ROWS = 1_003_355
EPOCHS = 3


def claims_gab() -> ConfigDict:
    """Trains the gaze paper's BERT+GAB, which reads the sentence that five encoders vote for.

    hallu-jax prepare factcc --source FOLDER
    hallu-jax train claims_gab --workdir runs/gab
    """
    config = claims_finetune()
    config.init_from = "google-bert/bert-base-uncased"
    config.data.train = ["factcc:train"]
    config.data.dev = ["factcc:val"]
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
    config.optimizer.multipliers = {}
    config.optimizer.warmup_fraction = 0.0
    config.optimizer.decay = "constant"
    config.optimizer.clip_norm = 0.0
    return config


def claims_lab() -> ConfigDict:
    """Trains BERT+GAB+LAB, where a second BERT with no gaze data weights the tokens.

    hallu-jax train claims_lab --workdir runs/lab
    """
    config = claims_gab()
    config.model.saliency = True
    config.model.head = "flat"
    return config


def claims_gaze() -> ConfigDict:
    """Trains the gaze paper's full model, BERT+GAB+LAB+Gaze, after `saliency_gaze`.

    hallu-jax train saliency_gaze --workdir runs/saliency
    hallu-jax train claims_gaze --workdir runs/gaze
    """
    config = claims_lab()
    config.model.saliency_from = "runs/saliency/model"
    return config


def claims_document() -> ConfigDict:
    """Trains BERT-base with neither attention bias, on windows of the whole document.

    hallu-jax train claims_document --workdir runs/document
    """
    config = claims_gab()
    config.model.evidence = "document"
    config.model.max_length = 512
    return config


def claims_gaze_fast() -> ConfigDict:
    """Trains `claims_gaze`, arranged for speed on an NVIDIA GPU from Ampere on.

        hallu-jax train claims_gaze_fast --workdir runs/gaze_fast

    It departs from the paper twice: attention has no dropout, and the pooled head lets batches go unpadded.
    """
    config = claims_gaze()
    config.update(precision="bfloat16", attention_kernel="cudnn", attention_dropout=0.0)
    config.model.head = "pooled"
    config.data.buckets = 6
    return config


def claims_gab_base() -> ConfigDict:
    """Trains BERT+GAB with all of BERT-base, on synthetic claims and one GPU.

    hallu-jax train claims_gab_base --workdir runs/gab_base
    """
    config = claims_gab_cpu()
    config.init_from = "google-bert/bert-base-uncased"
    config.data.update(train=["synthetic_claims:train"], buckets=2)
    config.model.update(layers=0, mark_overlap=False)  # At this depth, the marks lowered the AUC on val.
    config.update(precision="bfloat16", dropout=0.1, batch_size=64)
    config.num_steps = config.checkpoint_every = 1_320  # Two epochs.
    config.optimizer.update(learning_rate=5e-5, multipliers={"classifier": 10})
    return config


def claims_gaze_base() -> ConfigDict:
    """Trains `claims_gab_base` with its tokens weighted by a second BERT that has learnt reading times.

    hallu-jax train saliency_base --workdir runs/saliency_base
    hallu-jax train claims_gaze_base --workdir runs/gaze_base
    """
    config = claims_gab_base()
    config.model.update(saliency=True, saliency_from="runs/saliency_base/model")
    return config


def claims_gab_cpu() -> ConfigDict:
    """Trains BERT+GAB on two CPU cores, with one layer of MiniLM and synthetic claims.

        hallu-jax train claims_gab_cpu --workdir runs/gab_cpu

    docs/gaze.md has the commands that prepare the data, and docs/results.md the results.
    """
    config = claims_finetune()
    config.data.train = ["synthetic_claims:train[:16000]"]
    config.data.dev = ["synthetic_claims:dev[:256]"]
    config.data.skip_bad_rows = True
    config.data.buckets = 4

    config.model.layers = 1
    config.model.max_length = 192
    config.model.mark_overlap = True
    config.frozen = ["*/embeddings/words"]
    config.dropout = 0.0  # No example is seen twice.

    config.num_steps = 500
    config.log_every = 25
    config.checkpoint_every = 500
    config.optimizer.learning_rate = 3e-4
    config.optimizer.multipliers = {"classifier": 10, "overlap": 10}
    return config


def claims_lab_cpu() -> ConfigDict:
    """Trains BERT+GAB+LAB on two CPU cores; a second layer of MiniLM weights the tokens.

    hallu-jax train claims_lab_cpu --workdir runs/lab_cpu
    """
    config = claims_gab_cpu()
    config.model.saliency = True
    config.model.saliency_layers = 1
    return config


def claims_gaze_cpu() -> ConfigDict:
    """Trains the gaze paper's full model on two CPU cores, after `saliency_cpu`.

        hallu-jax train saliency_cpu --workdir runs/saliency_cpu
        hallu-jax train claims_gaze_cpu --workdir runs/gaze_cpu

    docs/gaze.md has the commands that prepare the data, and docs/results.md the results.
    """
    config = claims_lab_cpu()
    config.model.saliency_from = "runs/saliency_cpu/model"
    return config
