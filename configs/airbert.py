"""These configs train the navigation paper's detector (Zhao et al. 2023) and its ablations."""

from importlib import resources

from ml_collections import ConfigDict

from hallu_jax.configs.common import base_config


def navigation_paper() -> ConfigDict:
    """Fine-tunes Airbert on contrastive pairs, as in the navigation paper's Table 3.

        hallu-jax prepare r2r_pairs --source R2R
        hallu-jax train navigation_paper --workdir runs/paper --config.init_from=airbert-r2rRSA.bin \
            --config.data.connectivity=connectivity --config.data.labels=dev.json \
            --config.data.observations=matterport-ResNet-101-faster-rcnn-genome.lmdb

    The paper reports a test F1 of 44.9 after 72 hours on an RTX A4000. We have not trained it.
    `--config.loss=likelihood` is the paper's maximum-likelihood ablation.
    """
    config = base_config()
    config.task = "navigation_pairs"
    config.init_from = "airbert-r2rRSA.bin"  # An Airbert, a BERT for the text stream, or "".
    config.loss = "contrastive"  # Or "likelihood", or "both": their sum.
    config.seed = 1
    config.num_steps = 500_000  # Table 3. The authors' script runs 20 epochs, which is 50,835 updates.
    config.batch_size = 128  # Pairs.
    config.accumulation_steps = 8
    config.dropout = 0.1
    config.log_every = 50
    config.checkpoint_every = 2_500  # About an epoch.

    optimizer = config.optimizer
    optimizer.learning_rate = 1e-5
    optimizer.warmup_fraction = 0.2
    optimizer.final_fraction = 0.5
    optimizer.epsilon = 1e-6
    optimizer.clip_norm = 0.0

    data = config.data
    data.train = ["r2r_pairs:train"]
    data.dev = ["r2r_pairs:val_unseen"]
    data.connectivity = ""  # The folder of the buildings' graphs.
    data.observations = ""  # Region features, view features or captions.
    data.labels = ""  # Labelled development words, on which the model's threshold is fitted.
    data.synthetic_pairs = 10_000  # How many to make from each file that holds plain instructions.
    data.synthesis_seed = 0

    config.inputs = inputs = ConfigDict()
    inputs.tokenizer = "google-bert/bert-base-uncased"  # If `init_from` has none; "" learns one.
    inputs.caption_encoder = "sentence-transformers/all-MiniLM-L6-v2"  # "" reads captions as bags of words.
    inputs.max_regions = 101  # Tokens per step, [IMG] included.
    inputs.directions = 0  # Pool a step's regions into this many, from the way ahead; 0 does not pool.
    inputs.span_types = False  # Give the marked word token type 1, besides its markers.
    inputs.nouns = []  # Candidate nouns, in place of spaCy's.

    config.model = model = ConfigDict()  # An Airbert in `init_from` brings its own.
    model.text = ConfigDict({"layers": 12, "width": 768, "heads": 12, "mlp_width": 3072})
    model.vision = ConfigDict({"layers": 6, "width": 1024, "heads": 8, "mlp_width": 1024})
    # The schedule says how many text and vision layers have run before each co-attention layer.
    model.co = ConfigDict(
        {"width": 1024, "heads": 8, "schedule": [[6, 0], [7, 1], [8, 2], [9, 3], [10, 4], [11, 5]]}
    )
    model.vocab_size = 30_522
    model.motion = False  # Spell out each step's turn, climb and length.
    model.guided_init = False  # Without `init_from`: a start that suits small models and short runs.
    model.whiten_features = False  # Start a new feature layer by removing what all observations share.
    return config


def navigation_paper_fast() -> ConfigDict:
    """Trains `navigation_paper`, arranged for speed on an NVIDIA GPU from Ampere on.

    It takes the same flags, and departs from the paper in that attention has no dropout.
    """
    config = navigation_paper()
    config.update(precision="bfloat16", attention_kernel="cudnn", attention_dropout=0.0)
    return config


def navigation_paper_scratch() -> ConfigDict:
    """Trains `navigation_paper` from random weights, as the paper's ablation does.

        hallu-jax train navigation_paper_scratch --workdir runs/scratch \
            --config.data.connectivity=connectivity --config.data.labels=dev.json \
            --config.data.observations=matterport-ResNet-101-faster-rcnn-genome.lmdb

    The paper finds it no better than its LSTM baseline, whose test F1 is 38.7. We have not trained it.
    """
    config = navigation_paper()
    config.init_from = ""
    return config


def navigation_pretraining() -> ConfigDict:
    """Pre-trains Airbert at full size on R2R: masked words, masked regions, and the ranking of paths.

        hallu-jax prepare r2r_buildings --source R2R
        hallu-jax train navigation_pretraining --workdir runs/pretrained \
            --config.data.connectivity=connectivity \
            --config.data.observations=matterport-ResNet-101-faster-rcnn-genome.lmdb

    `--config.init_from=airbert-r2rRSA.bin` trains the authors' checkpoint further. We have not trained it,
    so its rate and length are untuned.
    """
    config = _for_pretraining(navigation_paper())
    config.init_from = "google-bert/bert-base-uncased"
    config.num_steps = 20_000
    config.batch_size = 32  # Instructions, each with all of its paths.
    config.accumulation_steps = 4
    config.checkpoint_every = 1_000
    config.optimizer.update(learning_rate=4e-5, warmup_fraction=0.1, final_fraction=0.0, clip_norm=1.0)
    return config


def navigation_pretraining_cpu() -> ConfigDict:
    """Pre-trains a small Airbert on two CPU cores, from captions and geometry.

        hallu-jax prepare r2r_buildings --source R2R
        hallu-jax train navigation_pretraining_cpu --workdir runs/pretrained \
            --config.data.connectivity=connectivity --config.data.observations=captions

    We estimate two core-hours. `navigation_paper_cpu` then starts from it, with
    `--config.init_from=runs/pretrained/model`.
    """
    config = _for_pretraining(navigation_paper_cpu())
    config.update(num_steps=8_000, batch_size=128)
    config.data.buckets = 2
    return config


def navigation_pretraining_small() -> ConfigDict:
    """Pre-trains an Airbert of 2M parameters from captions and geometry, in minutes on one GPU.

    hallu-jax prepare r2r_buildings --source R2R
    hallu-jax train navigation_pretraining_small --workdir runs/pretrained \
        --config.data.connectivity=connectivity --config.data.observations=captions
    """
    config = _for_pretraining(navigation_small())
    config.update(init_from="", num_steps=8_000, checkpoint_every=2_000, dropout=0.1)
    config.optimizer.learning_rate = 1e-3
    return config


def _for_pretraining(config: ConfigDict) -> ConfigDict:
    del config.loss, config.data.labels, config.data.synthetic_pairs, config.data.synthesis_seed
    del config.inputs.span_types
    config.task = "navigation_pretraining"
    config.masked_words = config.masked_regions = 0.15  # 0 switches that loss off.
    config.data.update(train=["r2r_buildings:train"], dev=["r2r_buildings:held_out"])  # Correct instructions.
    config.data.wrong_paths = 2  # Other instructions' paths in the same building, to rank below the own.
    config.data.shuffled_paths = 1  # The own path, with its steps in another order. Two zeros stop ranking.
    config.data.copies = 10  # Of each training instruction, each with wrong and shuffled paths of its own.
    return config


def navigation_paper_cpu() -> ConfigDict:
    """Trains a small Airbert on two CPU cores, from captions and geometry.

        hallu-jax prepare r2r_pairs --source R2R --set shared_insertions=0.5
        hallu-jax train navigation_paper_cpu --workdir runs/navigation \
            --config.data.connectivity=connectivity --config.data.observations=captions \
            --config.data.labels=dev.json

    docs/results.md has its results.
    """
    config = navigation_paper()
    config.init_from = ""
    config.loss = "both"  # The pair loss alone leaves scores that no one threshold divides.
    config.num_steps = 6_000
    config.batch_size = 32
    config.accumulation_steps = 1
    config.dropout = 0.0
    config.checkpoint_every = 2_000
    config.data.update(train=["r2r_pairs:train[:192000]"], dev=["r2r_pairs:val_unseen[:1000]"], buckets=5)
    config.optimizer.update(learning_rate=2e-3, warmup_fraction=0.03, final_fraction=0.0, clip_norm=1.0)
    config.inputs.update(tokenizer="", directions=1, span_types=True)

    model = config.model
    model.text.update(layers=3, width=64, heads=4, mlp_width=128)
    model.vision.update(layers=1, width=64, heads=4, mlp_width=128)
    model.co.update(width=64, heads=4, schedule=[[2, 1]])
    model.update(vocab_size=1_500, motion=True, guided_init=True)
    return config


def navigation_small() -> ConfigDict:
    """Tunes the Airbert of `navigation_pretraining_small` on contrastive pairs, for one epoch.

        hallu-jax prepare r2r_pairs --source R2R --set shared_insertions=0.5 landmarks=0.5 repetitions=0.2
        hallu-jax train navigation_small --workdir runs/tuned --config.data.labels=dev.json \
            --config.data.connectivity=connectivity --config.data.observations=captions

    docs/results.md has its results.
    """
    config = navigation_paper_cpu()
    config.init_from = "runs/pretrained/model"
    config.update(num_steps=2_500, checkpoint_every=2_500, batch_size=128)
    config.data.update(train=["r2r_pairs:train"], buckets=2)
    config.optimizer.learning_rate = 5e-4

    model = config.model
    model.text.update(layers=4, width=128, mlp_width=512)
    model.vision.update(width=128, mlp_width=256)
    model.co.update(width=128, schedule=[[2, 1], [3, 1]])
    return config


def navigation_smoke() -> ConfigDict:
    """Trains a tiny Airbert to tell left from right in the example building, offline.

    hallu-jax train navigation_smoke --workdir runs/cottage
    """
    config = navigation_paper_cpu()
    config.num_steps = 400
    config.checkpoint_every = 200

    building = resources.files("hallu_jax.examples") / "building"
    config.data.update(
        train=[building / "train.json"],
        dev=[],
        labels=str(building / "dev.json"),
        connectivity=str(building / "connectivity"),
        observations=str(building / "captions"),
        synthetic_pairs=2_000,
        buckets=1,
    )
    config.inputs.caption_encoder = ""
    config.inputs.nouns = [
        *("bed", "chair", "clock", "couch", "desk", "dresser", "fireplace", "fridge", "lamp", "mirror"),
        *("piano", "plant", "railing", "rug", "sink", "stove", "table", "trunk", "window"),
    ]

    model = config.model
    model.text.update(layers=1, width=32, mlp_width=64)
    model.vision.update(layers=1, width=32, mlp_width=64)
    model.co.update(width=32, schedule=[[1, 1]])
    model.vocab_size = 256
    return config


def navigation_panoramas() -> ConfigDict:
    """Trains a tiny Airbert on the example building's landmarks, from pictures.

    An example in docs/navigation.md draws the pictures and makes `views.tsv`.

        hallu-jax train navigation_panoramas --workdir runs/panoramas
    """
    config = navigation_smoke()
    config.num_steps = 6000
    config.checkpoint_every = 2000
    config.log_every = 250
    config.optimizer.learning_rate = 4e-4  # At the smoke config's rate, DINOv2's landmarks are not learnt.
    config.data.update(train=["drawn/pairs.jsonl"], labels="", connectivity="drawn", observations="views.tsv")
    config.inputs.directions = 0
    config.inputs.max_regions = 1  # A step is the mean of its views, wherever its landmark stands.
    config.model.whiten_features = True
    return config
