"""These configs train the navigation paper's T5 and LSTM baselines (Zhao et al. 2023, Table 3)."""

from ml_collections import ConfigDict

from hallu_jax.configs.speaker import speaker_paper


def navigation_t5_small() -> ConfigDict:
    """Trains the T5-small baseline, which is the speaker's network scoring a marked word.

        hallu-jax train navigation_t5_small --workdir runs/t5_small --config.data.labels=dev.json \
            --config.data.connectivity=connectivity --config.data.observations=CLIP-ViT-B-32-views.tsv

    The paper reports a test F1 of 33.9 after 72 hours on an RTX A6000. We have not trained it.
    """
    config = speaker_paper()
    config.task = "navigation_encoder_decoder"
    config.loss = "likelihood"  # Or "contrastive", or "both": their sum.
    config.num_steps = 600_000
    config.batch_size = 32  # Pairs, which makes Table 3's 64 instructions.
    config.dropout = 0.2
    config.checkpoint_every = 10_000  # About an epoch.
    config.data.update(train=["r2r_pairs:train"], dev=["r2r_pairs:val_unseen"])
    config.data.synthetic_pairs = 10_000  # How many to make from each file that holds plain instructions.
    config.data.synthesis_seed = 0
    config.inputs.tokenizer = "google-bert/bert-base-uncased"  # It has the markers; "" learns one.
    config.inputs.span_types = False  # Give the marked word an embedding of its own, besides its markers.
    config.model.cell = "t5"  # Or "lstm".
    return config


def navigation_t5_base() -> ConfigDict:
    """Trains the T5-base baseline, with the flags of `navigation_t5_small`.

    The paper reports a test F1 of 34.9 after 72 hours on an RTX A6000. We have not trained it.
    """
    config = navigation_t5_small()
    config.model.update(width=768, heads=12, mlp_width=3072)
    return config


def navigation_lstm() -> ConfigDict:
    """Trains the LSTM baseline, with the flags of `navigation_t5_small`.

    The paper reports a test F1 of 38.7 after 48 hours on an RTX A6000. We have not trained it.
    """
    config = navigation_t5_small()
    config.num_steps = 300_000
    config.dropout = 0.5
    # Table 3's 8 million parameters leave room for R2R's words and no more.
    config.inputs.tokenizer = ""
    config.model.update(cell="lstm", encoder_layers=1, decoder_layers=1, vocab_size=1_024)
    return config


def navigation_t5_cpu() -> ConfigDict:
    """Trains the T5 baseline on a CPU, from captions and geometry.

        hallu-jax train navigation_t5_cpu --workdir runs/t5 --config.data.labels=dev.json \
            --config.data.connectivity=connectivity --config.data.observations=captions

    docs/results.md has its results.
    """
    config = navigation_t5_small()
    config.num_steps = 3_000
    config.dropout = 0.0
    config.checkpoint_every = 1_000
    config.data.update(train=["r2r_pairs:train[:192000]"], dev=["r2r_pairs:val_unseen[:1000]"])
    config.optimizer.update(learning_rate=2e-3, warmup_fraction=0.03, decay="linear", clip_norm=1.0)
    # T5's words and position biases are some ten times the size of its other weights.
    config.optimizer.multipliers = {"words": 10, "*/relative": 10}
    config.inputs.update(tokenizer="", span_types=True)
    config.model.update(
        width=64, heads=4, mlp_width=128, encoder_layers=1, decoder_layers=2, vocab_size=1_500
    )
    config.model.update(angle_size=16, motion=True, feature_dropout=0.0, step_dropout=0.0)
    return config


def navigation_lstm_cpu() -> ConfigDict:
    """Trains the LSTM baseline on a CPU, with the flags of `navigation_t5_cpu`.

    docs/results.md has its results.
    """
    config = navigation_t5_cpu()
    config.optimizer.update(learning_rate=4e-3, multipliers={"words": 5})
    config.model.update(cell="lstm", decoder_layers=1)
    return config
