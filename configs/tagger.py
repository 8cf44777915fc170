"""These configs train the tagger, our navigation detector that scores all words in one pass."""

from ml_collections import ConfigDict

from hallu_jax.configs.airbert import navigation_paper


def navigation_one_pass() -> ConfigDict:
    """Trains the tagger at full size: Airbert with an aligner and a head on every token.

        hallu-jax train navigation_one_pass --workdir runs/one_pass --config.init_from=airbert-r2rRSA.bin \
            --config.data.train=R2R/R2R_train.json --config.data.dev=R2R/R2R_val_unseen.json \
            --config.data.connectivity=connectivity --config.data.labels=labels/dev.json \
            --config.data.blend_labels=hear/t5_dev40_gold_highlights_corrected.json \
            --config.data.observations=matterport-ResNet-101-faster-rcnn-genome.lmdb

    We have not trained it, so its rates and length are untuned. `navigation_cpu` is its measured twin.
    """
    config = navigation_paper()
    del config.loss, config.data.synthetic_pairs, config.inputs.span_types, config.model.motion
    del config.model.whiten_features
    config.task = "navigation_one_pass"
    config.seed = 0
    config.num_steps = 4_000
    config.batch_size = 64  # Instructions.
    config.accumulation_steps = 4
    config.checkpoint_every = 500
    config.frozen = ["aligner/projection", "aligner/looks"]  # They start from the data, not at random.
    config.optimizer.update(
        learning_rate=2e-5,
        multipliers={"aligner": 200, "cues": 20, "head*": 20, "edits": 20, "corrections": 20},
    )
    config.optimizer.update(
        warmup_fraction=0.04, decay="cosine", final_fraction=0.0, beta2=0.98, clip_norm=1.0
    )
    config.optimizer.weight_decay = 0.1

    config.data.train = config.data.dev = []  # Files of correct instructions, such as R2R's.
    config.data.copies = 20  # Of each training instruction, each with mistakes of its own.
    config.data.blend_labels = ""  # Labelled development words, on which the signals are weighted.
    config.data.blend_followers = []  # Followers' folders. They add two signals.
    config.model.aligner = ConfigDict({"width": 64, "view_width": 96, "roles": 2, "dropout": 0.2})
    return config


def navigation_cpu() -> ConfigDict:
    """Trains the tagger on two CPU cores, from captions and geometry.

        hallu-jax train navigation_cpu --workdir runs/navigation_cpu \
            --config.data.train=R2R/R2R_train.json --config.data.dev=R2R/R2R_val_unseen.json \
            --config.data.connectivity=connectivity --config.data.observations=captions \
            --config.data.labels=labels/dev.json --config.data.blend_followers=runs/follower/model \
            --config.data.blend_labels=hear/t5_dev40_gold_highlights_corrected.json

    docs/results.md has its results.
    """
    config = navigation_one_pass()
    config.init_from = ""
    config.num_steps = 1_750
    config.batch_size = 32
    config.accumulation_steps = 1
    config.dropout = 0.0
    config.checkpoint_every = 875
    config.data.update(copies=4, buckets=3)
    config.optimizer.update(learning_rate=2e-3, multipliers={"aligner": 4})
    config.inputs.update(tokenizer="", directions=4)

    model = config.model
    model.text.update(layers=2, width=64, heads=4, mlp_width=128)
    model.vision.update(layers=0, width=64, heads=4, mlp_width=128)
    model.co.update(width=64, heads=4, schedule=[[1, 0]])
    model.update(vocab_size=1_000, guided_init=True)
    return config


def navigation_one_pass_small() -> ConfigDict:
    """Trains the tagger from the Airbert of `navigation_pretraining_small`, on one or two CPU cores.

        hallu-jax train navigation_one_pass_small --workdir runs/tagger \
            --config.data.train=R2R/R2R_train.json --config.data.dev=R2R/R2R_val_unseen.json \
            --config.data.connectivity=connectivity --config.data.observations=captions \
            --config.data.labels=labels/dev.json --config.data.blend_followers=runs/follower/model \
            --config.data.blend_labels=hear/t5_dev40_gold_highlights_corrected.json

    docs/results.md has its results.
    """
    config = navigation_cpu()
    config.update(init_from="runs/pretrained/model", num_steps=7_000)
    config.data.copies = 16
    # The new layers keep the rates that they have in `navigation_cpu`.
    config.optimizer.update(
        learning_rate=5e-4, multipliers={"aligner": 16, "cues": 4, "head*": 4, "edits": 4, "corrections": 4}
    )
    return config
