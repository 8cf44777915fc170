import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.io.record import Record
from hallu_jax.models.tagger import KEEP, REMOVE, REPLACE
from hallu_jax.navigation.graph import Route
from hallu_jax.navigation.synthesis.pair_rows import CorrectInstruction
from hallu_jax.navigation.tagger.corrections import (
    fixed_options,
    gold_corrections,
    is_recalled,
    offered_options,
)
from hallu_jax.navigation.tagger.inputs import TaggerEncoder
from hallu_jax.navigation.tagger.mistakes import encode_variant, make_variants
from hallu_jax.navigation.training.scene import learn_vocabulary
from hallu_jax.results import Span, Word
from tests.navigation.scenes import BUILDING, ROUTE

NOUNS = ["bed", "couch", "desk", "fridge", "lamp", "piano", "sink", "table"]
CORRECT = [
    CorrectInstruction(row, Route(each["scan"], tuple(each["path"]), each["heading"]), text)
    for row, each in enumerate(json.loads((BUILDING / "train.json").read_text())[:30])
    for text in each["instructions"]
]
TOKENIZER = learn_vocabulary([each.text for each in CORRECT], 300)
ENCODER = TaggerEncoder(TOKENIZER, 64)


def words(pieces):
    return [piece.text for piece in pieces if piece.text not in ("and", ".")]


@given(st.integers(0, 1000))
def test_undoing_the_labelled_edits_gives_the_correct_instruction(seed):
    variants = list(make_variants(CORRECT, 2, seed=seed, nouns=NOUNS))
    assert {piece.edit for each in variants for piece in each.mistaken} == {KEEP, REPLACE, REMOVE}
    for each in variants:
        undone = [p.original or p.text for p in each.mistaken if p.edit != REMOVE]
        assert [word for word in undone if word not in ("and", ".")] == words(each.correct)
        assert all(p.text != p.original for p in each.mistaken)
        said = " ".join(other.text.lower() for other in CORRECT if other.route.path == each.source.route.path)
        assert not [
            p for p in each.mistaken if p.edit == REPLACE and p.is_landmark and p.text in said.split()
        ]


def test_every_other_copy_is_mirrored_and_the_seed_decides_the_rest():
    variants = list(make_variants(CORRECT, 2, seed=0, nouns=NOUNS))
    swap = {"left": "right", "right": "left"}
    for plain, mirror in zip(variants[: len(CORRECT)], variants[len(CORRECT) :], strict=True):
        assert (plain.mirrored, mirror.mirrored) == (False, True)
        assert [swap.get(word, word) for word in words(plain.correct)] == words(mirror.correct)
    assert variants == list(make_variants(CORRECT, 2, seed=0, nouns=NOUNS))
    assert variants != list(make_variants(CORRECT, 2, seed=1, nouns=NOUNS))


def test_labels_fall_on_the_tokens_of_their_words():
    for variant in make_variants(CORRECT, 1, seed=0, nouns=NOUNS):
        example = encode_variant(variant, ENCODER)
        replaced = [piece for piece in variant.mistaken if piece.edit == REPLACE]
        assert example["ids"][example["asked"]].tolist() == [ENCODER.first_token(p.text) for p in replaced]
        assert example["answers"].tolist() == [ENCODER.first_token(p.original) for p in replaced]
        removed = " ".join(piece.text for piece in variant.mistaken if piece.edit == REMOVE)
        assert example["ids"][example["edits"] == REMOVE].tolist() == ENCODER.encode(removed)[1:-1].tolist()


def test_only_the_second_of_two_like_clauses_is_a_repeat():
    text = "Walk to the bed and turn left. Walk to the bed and turn left."
    tokens = ENCODER.tokenize(text)

    def at(offset):
        return tokens.repetition[tokens.tokens_of(Span(offset, offset + 1, ""))[0]].tolist()

    assert at(text.index("bed")) == at(text.index("left")) == [0, 0, 0]
    assert (at(text.rindex("bed")), at(text.rindex("left"))) == ([1, 1, 0], [1, 0, 1])
    np.testing.assert_array_equal(
        ENCODER.tokenize(text.replace("bed", "[unused0] bed [unused1]")).ids, tokens.ids
    )


def test_recall_counts_removal_as_one_of_three_options():
    labels = {
        "id2label": {"0-1": 0, "4": -1, "6": 1},
        "id2gold_alternative": {"0-1": "turn left/go on", "4": "REMOVE"},
    }
    record = Record(0, ROUTE | labels | {"original_instr": "turn right at the bed and stop"})
    turn, bed = gold_corrections(record)
    assert (turn.row["spans"], bed.answers) == ([[0, 10]], {""})
    offered = offered_options(Word(0, 10, "", kind="remove", suggestions=("a", "b", "Turn left")))
    assert (is_recalled(turn, offered), is_recalled(bed, offered)) == (False, True)
    assert is_recalled(turn, offered_options(Word(0, 10, "", kind="replace", suggestions=("a", "Turn left"))))
    assert fixed_options("turn right") == ["", "turn left"]


@pytest.mark.parametrize("text", ["", "\u200b"])
def test_an_instruction_with_no_words_can_be_read(text):
    assert len(ENCODER.tokenize(text).ids) == 2
