"""The paper's T5-small baseline: the speaker's network, trained to score a marked word (Table 3).

    hallu-jax train navigation_t5_small --workdir runs/t5_small --config.data.labels=dev.json \
        --config.data.connectivity=connectivity --config.data.observations=CLIP-ViT-B-32-views.tsv

The paper reports a test F1 of 33.9 after 72 hours on an RTX A6000. We have not trained it.
"""

from ml_collections import ConfigDict

from hallu_jax.configs import speaker_paper


def get_config() -> ConfigDict:
    config = speaker_paper.get_config()
    config.task = "navigation_encoder_decoder"
    config.loss = "likelihood"  # Or "contrastive", or "both": their sum.
    config.num_steps = 600_000
    config.batch_size = 32  # Pairs, which makes Table 3's 64 instructions.
    config.dropout = 0.2
    config.checkpoint_every = 10_000  # About an epoch.
    config.data.update(train="r2r_pairs:train", dev="r2r_pairs:val_unseen")
    config.data.synthetic_pairs = 10_000  # How many to make from each file that holds plain instructions.
    config.data.synthesis_seed = 0
    config.inputs.tokenizer = "google-bert/bert-base-uncased"  # It has the markers; "" learns one.
    config.inputs.span_types = False  # Give the marked word an embedding of its own, besides its markers.
    config.model.cell = "t5"  # Or "lstm".
    return config
