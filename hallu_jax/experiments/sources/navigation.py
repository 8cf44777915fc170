"""What derives from Matterport3D. Its terms are for the user to accept, so none of it is downloaded."""

from hallu_jax.experiments.inputs import Published
from hallu_jax.experiments.sources.github import at_commit

_TERMS = "Matterport3D's, for non-commercial academic use: https://kaldir.vc.in.tum.de/matterport/MP_TOS.pdf"
_SIMULATOR = "https://github.com/peteanderson80/Matterport3DSimulator"


def _by_hand(path: str, address: str, advice: str, sha256: str = "") -> Published:
    return Published(f"navigation/{path}", address, _TERMS, sha256 and f"sha256:{sha256}", advice)


R2R_TRAIN, R2R_VAL_UNSEEN = (
    _by_hand(
        f"r2r/{name}", f"https://www.dropbox.com/s/{key}/{name}", "Room-to-Room's instructions: save this"
    )
    for name, key in (("R2R_train.json", "hh5qec8o5urcztn"), ("R2R_val_unseen.json", "p6hlckr70a07wka"))
)
DEV_WORDS, TEST_WORDS = (
    _by_hand(
        f"labels/{split}.json",
        at_commit(
            "lingjunzhao/lingjunzhao.github.io",
            "40f7473e19b9a4bc0dd426cb0061d78b86956c35",
            f"projects/hallucination_detection/speaker_t5_{split}_gold_hallucination_labels_cleaned.json",
        ),
        f"the paper's word labels: save this as {split}.json",
        sha256,
    )
    for split, sha256 in {
        "dev": "ffb623f8b6ac73a1063b478bba917582e93a3274684481195fd6f13fd61ccbbc",
        "test": "8f9f87ab7b72a08b45df82adef9d20315ec1dac314d31cb1bcd4ed96d381bfa0",
    }.items()
)
DEV_SPANS, TEST_SPANS = (
    _by_hand(
        f"hear/t5_{split}_gold_highlights_corrected.json",
        at_commit(
            "lingjunzhao/HEAR",
            "5e7a010817cc0502a338d1b31dea0d755838295d",
            f"annotation/t5_{split}_gold_highlights_corrected.json",
        ),
        "HEAR's span labels: save this",
        sha256,
    )
    for split, sha256 in {
        "dev40": "d821f58e5c5a27e1113c07c5e67b725b1f6a8d66d8be9a221a3cc1d0524e1767",
        "test75": "1a56d685f2a2a050c1ce30f993141778579f9048c45f6bfd5148c04671574a3b",
    }.items()
)
CONNECTIVITY = _by_hand(
    "connectivity", f"{_SIMULATOR}/tree/master/connectivity", "the buildings' graphs: copy this folder"
)
CAPTIONS = _by_hand(
    "captions",
    "https://github.com/GengzeZhou/NavGPT",
    "captions of every viewpoint: copy the folder observations_list from the data that NavGPT's README links",
)
CLIP_VIEWS = _by_hand(
    "CLIP-ViT-B-32-views.tsv",
    "https://nlp.cs.unc.edu/data/vln_clip/features/CLIP-ViT-B-32-views.tsv",
    "CLIP's view features: save this",
)
PLACES_VIEWS = _by_hand(
    "ResNet-152-places365.tsv",
    "https://www.dropbox.com/s/85tpa6tc3enl5ud/ResNet-152-places365.zip?dl=1",
    "ResNet's view features: unpack this",
)
REGIONS = _by_hand(
    "matterport-ResNet-101-faster-rcnn-genome.lmdb",
    "https://dl.dropbox.com/s/67k2vjgyjqel6og/matterport-ResNet-101-faster-rcnn-genome.lmdb.zip",
    "region features, 13.8 GB: unpack this",
)
AIRBERT = _by_hand(
    "airbert-r2rRSA.bin",
    "https://drive.google.com/file/d/1j0p5UGAQtKwJ505Y_z3QRr-Y1bGfQp1H/view",
    "the pre-trained Airbert that the authors start from: save this; reading it needs the extra [torch]",
)
