"""Reading times."""

import shutil
from pathlib import Path

from hallu_jax.experiments.inputs import Built, Published
from hallu_jax.experiments.sources.github import at_commit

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
