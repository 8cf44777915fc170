"""Makes a corridor of viewpoints with random features, in the authors' file formats, and walks along it."""

import base64
import json
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import lmdb
import numpy as np
from jaxtyping import Int

from hallu_jax.navigation.graph import SUFFIX
from hallu_jax.navigation.scene.formats import VIEWS

SCAN, VIEWPOINTS = "corridor", 24
REGIONS, REGION_WIDTH, VIEW_WIDTH = 100, 2048, 512
NOUNS = ("bed", "chair", "couch", "desk", "lamp", "mirror", "piano", "plant", "sink", "table")
_CLAUSES = ("turn left at the {} .", "walk past the {} and", "turn right at the {} ,", "stop by the {} then")
_UNREAD_COLUMNS = {"cls_prob": 1601, "attr_prob": 401}  # Half of a real record, which is unpickled whole.


def write_graph(folder: Path) -> Path:
    nodes = []
    for index in range(VIEWPOINTS):
        pose = np.eye(4)
        pose[:2, 3] = 2 * (index // 2), 2 * ((index + 1) // 2)
        near = [abs(index - other) == 1 for other in range(VIEWPOINTS)]
        nodes.append(
            {"image_id": f"v{index}", "pose": pose.ravel().tolist(), "included": True, "unobstructed": near}
        )
    (folder / f"{SCAN}{SUFFIX}").write_text(json.dumps(nodes), encoding="utf-8")
    return folder


def write_regions(folder: Path, rng: np.random.Generator, width: int = REGION_WIDTH) -> Path:
    path = folder / "regions.lmdb"
    with lmdb.open(str(path), map_size=1 << 32) as store, store.begin(write=True) as transaction:
        for index in range(VIEWPOINTS):
            arrays = {
                "features": rng.random((REGIONS, width)),
                "boxes": np.sort(rng.uniform(0, 600, (REGIONS, 4))),
                "featureHeading": rng.uniform(-np.pi, np.pi, REGIONS),
                "featureElevation": rng.uniform(-0.5, 0.5, REGIONS),
                **{name: np.zeros((REGIONS, size)) for name, size in _UNREAD_COLUMNS.items()},
            }
            record = {
                "image_w": "600",
                "image_h": "600",
                **{name: _encoded(each) for name, each in arrays.items()},
            }
            transaction.put(f"{SCAN}-v{index}".encode(), pickle.dumps(record))
    return path


def write_views(folder: Path, rng: np.random.Generator) -> Path:
    path = folder / "views.tsv"
    lines = (
        f"{SCAN}\tv{index}\t640\t480\t60\t{_encoded(rng.random((VIEWS, VIEW_WIDTH)))}\n"
        for index in range(VIEWPOINTS)
    )
    path.write_text("".join(lines), encoding="ascii")
    return path


def instruction_lengths(count: int, rng: np.random.Generator) -> Int[np.ndarray, "instructions"]:
    """Draws lengths like those of R2R's instructions: about 30, and no more than the authors read."""
    return np.clip(np.round(rng.lognormal(np.log(29), 0.35, count)), 10, 56).astype(int)


def instructions(
    lengths: Iterable[int], rng: np.random.Generator, steps: tuple[int, ...] = (5, 6, 7)
) -> Iterator[dict[str, Any]]:
    """Makes instructions with the given numbers of words, a mark of punctuation being one."""
    for index, length in enumerate(lengths):
        clauses = (rng.choice(_CLAUSES).format(rng.choice(NOUNS)) for _ in range(length // 5 + 1))
        start = index % (VIEWPOINTS - max(steps))
        yield {
            "instruction": " ".join(" ".join(clauses).split()[:length]),
            "scan": SCAN,
            "path": [f"v{start + step}" for step in range(steps[index % len(steps)])],
            "heading": 0.0,
        }


def _encoded(array: np.ndarray) -> str:
    return base64.b64encode(array.astype("<f4").tobytes()).decode()
