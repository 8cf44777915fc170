import json

import pytest

from hallu_jax.errors import HalluError
from hallu_jax.inference import spacy_model
from hallu_jax.io.record import Record
from hallu_jax.navigation.datasets import R2rPairs
from hallu_jax.navigation.synthesis.pair_rows import read_correct, read_pairs
from hallu_jax.training.datasets import prepare
from hallu_jax.training.sources import open_source
from tests.navigation.scenes import BUILDING, PATH, ROUTE

needs_tagger = pytest.mark.skipif(not spacy_model.is_installed(), reason=spacy_model.MISSING)
LEFT, RIGHT, UP, DOWN = (f"Go [unused0] {word} [unused1]." for word in ("left", "right", "up", "down"))


def records(*rows):
    return [Record(index, ROUTE | row) for index, row in enumerate(rows)]


def pairs_of(*rows):
    return [each.pair for each in read_pairs(records(*rows), "file", count=6, seed=0, nouns=[])]


@pytest.mark.parametrize(
    ("texts", "labels", "expected"),
    [
        ([LEFT, RIGHT], [1, 0], [(LEFT, RIGHT)]),
        ([LEFT, RIGHT], [0, 1], [(RIGHT, LEFT)]),
        ([LEFT, UP, RIGHT, DOWN], [1, 1, 0, 0], [(LEFT, RIGHT), (UP, DOWN)]),
        ([LEFT, RIGHT, UP], [1, 0, 0], [(LEFT, RIGHT), (LEFT, UP)]),
        ([], [], []),
    ],
)
def test_the_authors_items_become_pairs(texts, labels, expected):
    assert [pair[:2] for pair in pairs_of({"generated_instrs": texts, "labels": labels})] == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"generated_instrs": [LEFT, RIGHT], "labels": [1, 1]}, "needs both"),
        ({"generated_instrs": [LEFT, RIGHT], "labels": [1]}, "`labels` must be a list"),
        ({"generated_instrs": [LEFT, "Go right."], "labels": [1, 0]}, "needs one word between"),
        ({"positive": LEFT}, "needs one word between"),
        ({"positive": LEFT, "negative": RIGHT, "heading": None}, "no heading"),
    ],
)
def test_a_bad_row_is_named(row, message):
    with pytest.raises(HalluError, match=f"file, row 1: .*{message}"):
        pairs_of({"positive": LEFT, "negative": RIGHT}, row)


def test_plain_instructions_are_corrupted_but_labelled_ones_are_not_taken_as_correct():
    text = "Go left into the kitchen. Go up the stairs. Enter the attic."
    assert len(pairs_of({"instructions": [text]})) == 6
    with pytest.raises(HalluError, match="marked or labelled"):
        pairs_of({"original_instr": "Go left", "labeled_instr": "Go left (0)"})


def test_a_models_instruction_is_admitted_from_a_success_of_four_in_five():
    shares = (0.79, 0.8, "1", 0)
    rows = [
        {"generated_instr": f"At {share}", "instructions": ["Human"], "follower_success": share}
        for share in shares
    ]
    assert [each.text for each in read_correct(records(*rows), "file")] == ["At 0.8", "At 1"]
    for share in (None, 80, "high"):
        with pytest.raises(HalluError, match="follower_success"):
            read_correct(records({"generated_instr": "Go up", "follower_success": share}), "file")


@pytest.fixture
def r2r(tmp_path):
    items = json.loads((BUILDING / "train.json").read_text())
    train = [*items[:20], ROUTE | {"instructions": ["Turn right into the lounge."]}]
    (tmp_path / "R2R_train.json").write_text(json.dumps(train))
    (tmp_path / "R2R_val_unseen.json").write_text(json.dumps(items[20:30]))
    (tmp_path / "R2R_val_seen.json").write_text("must never be read")
    return tmp_path


def write_generated(folder, path):
    item = ROUTE | {"path": path, "generated_instr": "Saunter right past the couch.", "follower_success": 1}
    (folder / "generated.json").write_text(json.dumps({"7_0": item}))
    return str(folder / "generated.json")


@needs_tagger
def test_the_prepared_set_reads_back_as_pairs(r2r):
    options = {"pairs": 120, "val_pairs": 10, "generated": write_generated(r2r, PATH)}
    assert prepare(R2rPairs, r2r, r2r / "data", options) == {"train": 120, "val_unseen": 10}
    source = open_source("r2r_pairs:train", r2r / "data")
    pairs = list(read_pairs(source, source.name, count=0, seed=0, nouns=None))
    assert len({each.pair for each in pairs}) == 120
    assert {
        each.route.path for each in pairs if "Saunter" in each.pair.positive and each.pair.kind != "insertion"
    } == {tuple(PATH)}


def test_generated_instructions_must_be_of_training_paths(r2r):
    with pytest.raises(HalluError, match="not a training path"):
        prepare(R2rPairs, r2r, r2r / "data", {"generated": write_generated(r2r, ["elsewhere"])})
