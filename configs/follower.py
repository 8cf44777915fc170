"""These configs train a follower, which walks a building by an instruction."""

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def follower_paper() -> ConfigDict:
    """Trains a follower of the size of the recurrent VLN-BERT (Hong et al. 2021).

        hallu-jax prepare r2r_buildings --source R2R
        hallu-jax train follower_paper --workdir runs/follower --config.data.connectivity=connectivity \
            --config.data.observations=ResNet-152-places365.tsv

    We have not trained it. Theirs starts from PREVALENT, and adds reinforcement learning to imitation.
    """
    config = base_config()
    config.task = "navigation_follower"
    config.init_from = "google-bert/bert-base-uncased"  # Or a follower, or "".
    config.num_steps = 300_000
    config.batch_size = 16
    config.log_every = 100
    config.checkpoint_every = 2_000
    config.optimizer.update(learning_rate=1e-5, warmup_fraction=0.01, decay="constant", clip_norm=40.0)

    config.data.update(train=["r2r_buildings:train"], dev=["r2r_buildings:held_out"])
    config.data.connectivity = ""  # The folder of the buildings' graphs.
    config.data.observations = ""  # Region features, view features or captions.
    config.data.mirror = True  # Also train on each path's mirror image, with "left" and "right" exchanged.

    config.inputs = inputs = ConfigDict()
    inputs.tokenizer = ""  # If `init_from` has none; "" learns one.
    inputs.caption_encoder = "sentence-transformers/all-MiniLM-L6-v2"  # "" reads captions as bags of words.

    config.model = model = ConfigDict()
    model.network = "vln_bert"
    model.update(vocab_size=30_522, layers=9, cross_layers=4, width=768, heads=12, mlp_width=3072)
    model.directions = 12  # Each panorama is pooled into this many views.
    model.view_dropout = 0.4
    model.use_views = True  # False leaves the geometry alone.
    model.use_instruction = True
    return config


def follower_cpu() -> ConfigDict:
    """Trains a follower in minutes on a CPU, from captions and geometry.

        hallu-jax prepare r2r_buildings --source R2R
        hallu-jax train follower_cpu --workdir runs/follower \
            --config.data.connectivity=connectivity --config.data.observations=captions

    docs/results.md has its results.
    """
    config = follower_paper()
    config.init_from = ""
    config.num_steps = 1_500  # More fit the training buildings alone.
    config.batch_size = 32
    config.checkpoint_every = 500
    config.frozen = ["observer/projection", "reader/looks"]  # They start from the data, not at random.
    config.data.buckets = 2
    config.optimizer.update(learning_rate=4e-3, warmup_fraction=0.04, decay="cosine", clip_norm=1.0)
    config.optimizer.update(beta2=0.98, weight_decay=0.1)

    model = config.model
    del model.cross_layers, model.heads, model.mlp_width
    model.update(network="tracker", vocab_size=1_000, width=64, layers=2, view_width=96, directions=8)
    return config
