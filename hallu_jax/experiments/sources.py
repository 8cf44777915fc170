"""Lists the two papers' inputs, each with its address, its checksum and its terms."""

import shutil
from pathlib import Path
from urllib.parse import quote

from hallu_jax.experiments import recipes
from hallu_jax.experiments.inputs import Built, Published
from hallu_jax.experiments.recipes import as_jsonl


def at_commit(repository: str, commit: str, path: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{quote(path)}"


_STORIES = (
    "https://huggingface.co/datasets/abisee/cnn_dailymail/resolve/11343c3752184397d56efc19a8a7cceb68089318"
)
_STORY_TERMS = "the articles belong to CNN and the Daily Mail"
_FACTCC_TERMS = f"see https://github.com/salesforce/factCC; {_STORY_TERMS}"

_CNN = Published(
    "downloads/cnn_stories.tgz",
    f"{_STORIES}/data/cnn_stories.tgz",
    _STORY_TERMS,
    "sha256:e8fbc0027e54e0a916abd9c969eb35f708ed1467d7ef4e3b17a56739d65cb200",
)
_DAILY_MAIL = Published(
    "downloads/dailymail_stories.tgz",
    f"{_STORIES}/data/dailymail_stories.tgz",
    _STORY_TERMS,
    "sha256:ad69010002210b7c406718248ee66e65868b9f6820f163aa966369878d14147e",
)
_TRAINING_SPLIT = Published(
    "downloads/all_train.txt",
    "https://raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/all_train.txt",
    "see https://github.com/abisee/cnn-dailymail",
    "sha256:a5cee49f3a6c862c26ce29308236d2a99625ab6c86a43be22d5206b2790d8029",
)
_GENERATED = Published(
    "downloads/unpaired_generated_data.tar.gz",
    "https://storage.googleapis.com/sfr-factcc-data-research/unpaired_generated_data.tar.gz",
    _FACTCC_TERMS,
    by_hand="FactCC's generated claims, which this link seems no longer to serve: save a copy, or put claims "
    "from the data_generation scripts of FactCC's repository in claims/factcc/train.jsonl",
)
# FactCC's own archive of labelled claims seems to be gone too.
_SUMMACOZ_VAL = Published(
    "downloads/SummaCoz/factcc_val.jsonl",
    at_commit("NKWBTB/SummaCoz", "dcfea00dbaed", "data/raw/factcc_val.jsonl"),
    _FACTCC_TERMS,
)

ARTICLES = Built(
    "claims/cnn/articles.jsonl",
    f"the {recipes.ARTICLE_COUNT:,} shortest CNN stories of the training split "
    f"that have {recipes.MIN_WORDS} words",
    as_jsonl(recipes.short_articles),
    (_CNN, _TRAINING_SPLIT),
    recipes.ARTICLE_COUNT,
)
FACTCC_TRAIN = Built(
    "claims/factcc/train.jsonl",
    "FactCC's generated claims, each with its article",
    as_jsonl(recipes.paired_claims, member="data-original/data-train.jsonl"),
    (_GENERATED, _CNN, _DAILY_MAIL),
)
FACTCC_VAL = Built(
    "claims/factcc/val.jsonl",
    "FactCC's validation claims, each with its article, from SummaCoz's copy",
    as_jsonl(recipes.summac_claims),
    (_SUMMACOZ_VAL,),
    931,
)
FACTCC_TEST = Published(
    "claims/factcc/test.csv",
    at_commit(
        "kishanmaharaj/gaze-hallucination-detection",
        "79c8cd644766a3b641d64a905aaa88af6a40fcaf",
        "local attention bias/data/factcc/test_ann_ensemble.csv",
    ),
    _FACTCC_TERMS,
    "sha256:ede9e0df8963d1d528f22283cd8ada0a378aeb4ceab027ebc841b82121a49104",
)


_GECO_READERS = {
    "pp21": "aa409e48e2bb53397485a30f55ec4571483fd71861bad9c62786f50bc930dc3c",
    "pp22": "0ad1b4b3af9657150a158a9f2a6ee171d5e9aa78c68b568b1559f07887f562c9",
    "pp23": "b88645ba0899beb3db34801c3eb27daae5f646303f62fe23f468e6b2f523e939",
    "pp25": "3f3737fb98ec74b0852b6f6b38bbfd86910e0cc43de3730c9b76d803f71921e2",
    "pp26": "1fd7b572c7ea6551cdb100e0e1c39a70cd0f1138cff28fbcc2c765413231468f",
    "pp27": "ef7ad51efa8a3d421449bd55f6721ac3b54bac176dbc3210e18bcae41c77c68b",
    "pp28": "1cabfa50004a2517d05b27df60345109afe910a6b4760cb4349273f8a0470f10",
    "pp29": "822b7386cfebfa3f38f06fb05105c952977ef7f0a528139e0cede9e23d744f08",
    "pp30": "153250d4b98caa4c7263d4d12963ace324a5972a725e9b3a5c54a3bdb82ab17c",
    "pp31": "a6ab1ec79be7736d269c79379a874198faa223baa56fb66257fc0a08266d547d",
    "pp32": "5618699e6977d287b5e4aa58e90d51078224a1bb761b936b14e65f8788aec992",
    "pp33": "ac1d9a3f3ac8906d9e9976cd838a0b5016ff33a0548265f5f35c7e74de415ca6",
    "pp34": "e8eff125ee63c5836866f6e0349d8b7e8793acd2eca791b51217d412afe5de0d",
    "pp35": "73289893319e777b80b5c4f20dffdb9fa63d8cc7e3388353ab68cda817cc2b02",
}


def _geco_file(name: str, sha256: str) -> Published:
    address = at_commit(
        "beinborn/relative_importance",
        "7e18a19b4e46f2d6269c4c33b2966fec20823499",
        f"extract_human_fixations/data/geco/{name}",
    )
    terms = "GECO's: https://expsy.ugent.be/downloads/geco"
    return Published(f"downloads/geco/{name}", address, terms, f"sha256:{sha256}")


def _gather(folder: Path, *files: Path) -> None:
    folder.mkdir()
    for file in files:
        shutil.copyfile(file, folder / file.name)


GECO = Built(
    "gaze/geco",
    "Hollenstein and Beinborn's extract: the text, and a file for each reader",
    _gather,
    (
        _geco_file(
            "EnglishMaterial_corrected.csv",
            "eef296de7008d9a1cb31526e3499dac4ced3cbfa96d1d54429c04b43617f213a",
        ),
        *(_geco_file(f"{reader}-relfix-feats.csv", sha256) for reader, sha256 in _GECO_READERS.items()),
    ),
)
PROVO = Published(
    "gaze/provo/provo.csv",
    at_commit("SPOClab-ca/cmcl-shared-task", "20ef911fc97caaad9c802ce3083d876e7b0603ea", "data/provo.csv"),
    "Provo's: https://osf.io/sjefs",
    "sha256:61c8920d3b328933fec85923e137c6a7a14333b150fbbfddc787d9b300f7dacd",
)
IITB_HGC = Published(
    "gaze/iitb_hgc/IITB_HGC.jsonl",
    "https://huggingface.co/datasets/cfilt/IITB-HGC/resolve/main/IITB_HGC.jsonl",
    "see https://huggingface.co/datasets/cfilt/IITB-HGC",
    "md5:cde5dd88534e87d9b2f1ab6e47133b5c",
)


# Its terms are for the user to accept, so nothing that derives from Matterport3D is downloaded.
_MATTERPORT_TERMS = (
    "Matterport3D's, for non-commercial academic use: https://kaldir.vc.in.tum.de/matterport/MP_TOS.pdf"
)
_SIMULATOR = "https://github.com/peteanderson80/Matterport3DSimulator"


def _by_hand(path: str, address: str, advice: str, sha256: str = "") -> Published:
    return Published(f"navigation/{path}", address, _MATTERPORT_TERMS, sha256 and f"sha256:{sha256}", advice)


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
