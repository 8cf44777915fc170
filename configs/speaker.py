"""These configs train the speaker, which writes an instruction for a path."""

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def speaker_paper() -> ConfigDict:
    """Trains the navigation paper's speaker, a small T5, on CLIP's view features (Table 3).

        hallu-jax train speaker_paper --workdir runs/speaker --config.data.train=R2R_train.json \
            --config.data.dev=R2R_val_unseen.json --config.data.labels=dev.json \
            --config.data.connectivity=connectivity --config.data.observations=CLIP-ViT-B-32-views.tsv

    As a detector, the paper reports a test F1 of 29.5 after 48 hours on an RTX A6000. We have not trained it.
    """
    config = base_config()
    config.task = "navigation_speaker"
    config.init_from = ""  # Or an earlier speaker, which brings its architecture and vocabulary.
    config.num_steps = 160_000
    config.batch_size = 32
    config.dropout = 0.3
    config.log_every = 100
    config.checkpoint_every = 2_000
    config.optimizer.update(learning_rate=1e-4, warmup_fraction=0.0, decay="constant")
    config.optimizer.update(epsilon=1e-6, weight_decay=0.0, clip_norm=0.0)

    data = config.data
    data.connectivity = ""  # The folder of the buildings' graphs.
    data.observations = ""  # View features, captions or region features.
    data.labels = ""  # Labelled development words, on which the threshold of the detector is fitted.

    config.inputs = inputs = ConfigDict()
    inputs.tokenizer = "google-t5/t5-small"  # "" learns one from the training instructions.
    inputs.caption_encoder = "sentence-transformers/all-MiniLM-L6-v2"  # "" reads captions as bags of words.
    inputs.nouns = []  # Candidate nouns, in place of spaCy's.

    config.model = model = ConfigDict()
    model.update(width=512, heads=8, mlp_width=2048, encoder_layers=2, decoder_layers=2, vocab_size=32_128)
    model.angle_size = 128  # The four values of a direction, repeated.
    model.motion = False  # Spell out each step's turn, climb and length.
    model.feature_dropout = 0.3  # On the observations, not on their angles.
    model.step_dropout = 0.6  # On the LSTM's state and on each step's vector.
    return config


def speaker_cpu() -> ConfigDict:
    """Trains the speaker on a CPU, from captions and geometry.

        hallu-jax train speaker_cpu --workdir runs/speaker --config.data.train=R2R_train.json \
            --config.data.dev=R2R_val_unseen.json --config.data.labels=dev.json \
            --config.data.connectivity=connectivity --config.data.observations=captions

    docs/results.md has its results.
    """
    config = speaker_paper()
    config.num_steps = 4_500
    config.dropout = 0.1
    config.checkpoint_every = 1_500
    config.data.buckets = 5
    config.optimizer.update(learning_rate=2e-3, warmup_fraction=0.03, decay="linear", clip_norm=1.0)
    config.optimizer.update(beta2=0.98, weight_decay=0.1)
    # T5's words and position biases are some ten times the size of its other weights.
    config.optimizer.multipliers = {"words": 10, "*/relative": 10}
    config.inputs.tokenizer = ""
    config.model.update(
        width=96, heads=4, mlp_width=256, encoder_layers=1, decoder_layers=2, vocab_size=1_024
    )
    config.model.update(angle_size=16, motion=True, feature_dropout=0.2, step_dropout=0.1)
    return config
