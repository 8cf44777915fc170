import pytest

from hallu_jax.claims.datasets.factcc import Factcc
from hallu_jax.errors import HalluError
from hallu_jax.training.datasets import open_split, prepare
from tests.claims.datasets.made_up import CONTEXT, write_csv, write_lines

ROW = {"id": "a", "claim": "the ferry leaves at noon.", "label": "INCORRECT", "text": CONTEXT}


def test_the_published_layout(tmp_path):
    source, other = tmp_path / "source", ROW | {"text": "Snow fell on the hills.", "label": "CORRECT"}
    write_lines(
        source / "generated/data-train.jsonl", [ROW | {"augmentation": "DateSwap"}, ROW | {"claim": "."}]
    )
    write_lines(source / "generated/data-dev.jsonl", [ROW, ROW])
    write_lines(source / "annotated/val/data-dev.jsonl", [ROW | {"text": f"(CNN) {CONTEXT}"}, other])
    write_lines(source / "annotated/test/data-dev.jsonl", [ROW] * 3)
    assert prepare(Factcc, source, tmp_path) == {"train": 1, "dev": 2, "val": 1, "test": 3}
    train, val = (open_split(f"factcc:{split}", tmp_path)[0] for split in ("train", "val"))
    assert (train["label"], train["operation"], train["context"]) == (1, "DateSwap", CONTEXT)
    assert (val["label"], val["context"]) == (0, other["text"])


def test_a_csv_copy(tmp_path):
    rows = [["SUPPORTS", "It left.", CONTEXT], ["REFUTES", "It stayed.", CONTEXT]]
    prepare(Factcc, write_csv(tmp_path / "train_sample.csv", "label claim text", rows), tmp_path)
    assert [row["label"] for row in open_split("factcc:train", tmp_path)] == [0, 1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test.jsonl": {"claim": "It left.", "label": "CORRECT", "filepath": "a.story"}}, "pair_data.py"),
        ({"test.jsonl": ROW | {"label": "maybe"}}, "row 0: the label 'maybe'"),
        ({"a/train.jsonl": ROW, "b/train.jsonl": ROW}, "are the train split"),
        ({"latest.jsonl": ROW}, "found no examples"),
    ],
)
def test_a_bad_source_is_explained(tmp_path, files, message):
    for name, row in files.items():
        write_lines(tmp_path / "source" / name, [row])
    with pytest.raises(HalluError, match=message):
        prepare(Factcc, tmp_path / "source", tmp_path)
