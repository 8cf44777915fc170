"""Each pair is held to its definition in section 4.3 of the paper, judging by its text alone."""

import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.errors import HalluError
from hallu_jax.navigation.candidates import DIRECTIONS, ROOMS, find_candidates
from hallu_jax.navigation.rows import BEGIN, END, marked_span
from hallu_jax.navigation.synthesis.corruptions import (
    Recipe,
    SourceInstruction,
    insert_sentence,
    replace_word,
    synthesise,
)

NOUNS = ["sofa", "lamp", "door", "rug", "piano"]
WORDS = [*NOUNS, *NOUNS, "left", "up", "out of", "enter", "second", "kitchen", "living room", "stairs"]


def sentence(words):
    return " then ".join(words).capitalize() + "."


sentences = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(sentence)
instructions = st.lists(sentences, min_size=1, max_size=3).map(" ".join)
generators = st.integers(0, 10_000).map(random.Random)


def original(text):
    return SourceInstruction(text, find_candidates(text, NOUNS))


def unmarked(text):
    return text.replace(f"{BEGIN} ", "").replace(f" {END}", "")


def words(text):
    return [word.text.lower() for word in find_candidates(unmarked(text), NOUNS)]


def marked_index(text):
    return len(words(text[: text.index(BEGIN)]))


def changed(before, after):
    return {i for i, (old, new) in enumerate(zip(words(before), words(after), strict=True)) if old != new}


def split(text):
    return re.findall(r"\S[^.]*\.", text)


def assert_one_corruption(before, after):
    old, new = words(before), words(after)
    first, *rest = sorted(changed(before, after))
    if old[first] in NOUNS:
        (second,) = rest
        assert old[second] in NOUNS
        assert (new[first], new[second]) == (old[second], old[first])
    else:
        assert not rest
        assert new[first] in (ROOMS if old[first] in ROOMS else DIRECTIONS[old[first]])


@given(instructions, generators, st.booleans())
def test_a_replacement_falsifies_the_marked_word(text, rng, twice):
    for pair in filter(None, (replace_word(original(text), rng, twice=twice) for _ in range(10))):
        index = marked_index(pair.positive)
        assert marked_index(pair.negative) == index
        assert marked_span(pair.positive).text == original(text).candidates[index].text
        assert marked_span(pair.negative).text.lower() == words(pair.negative)[index]
        assert pair.kind == original(text).candidates[index].type
        assert index in changed(pair.positive, pair.negative)
        assert_one_corruption(pair.positive, pair.negative)
        assert all(each[0].isupper() for each in split(unmarked(pair.negative)))
        if twice:
            assert_one_corruption(text, pair.positive)
            assert changed(text, pair.positive).isdisjoint(changed(pair.positive, pair.negative))
        else:
            assert unmarked(pair.positive) == text


@given(instructions, st.none() | instructions, generators, st.booleans())
def test_an_insertion_adds_one_sentence_and_marks_a_word_of_it(text, other, rng, in_both):
    own = original(text)
    pair = insert_sentence(own, original(other) if other else own, rng, in_both=in_both)
    parts = split(pair.negative)
    place = next(index for index, part in enumerate(parts) if BEGIN in part)
    added = unmarked(parts.pop(place))
    assert place > 0
    assert " ".join(parts) == text
    assert added in split(other or text)
    assert parts[place : place + 1] != [added]  # Of two equal neighbours, the second is marked.
    assert marked_span(pair.negative).text.lower() == words(pair.negative)[marked_index(pair.negative)]

    assert marked_span(pair.positive).text.lower() == words(pair.positive)[marked_index(pair.positive)]
    assert unmarked(pair.positive) == (unmarked(pair.negative) if in_both else text)
    if in_both:
        assert BEGIN not in split(pair.positive)[place]
    if other is None:
        assert marked_span(pair.positive).text == marked_span(pair.negative).text


def test_an_unfinished_sentence_is_closed_before_another_follows():
    own = original("go left ")
    assert (
        insert_sentence(own, own, random.Random(0), in_both=False).negative
        == f"go left. go {BEGIN} left {END}. "
    )


@pytest.fixture(scope="module")
def corpus():
    rng = random.Random(0)
    return [" ".join(sentence(rng.sample(WORDS, 3)) for _ in range(3)) for _ in range(100)]


def test_pairs_are_distinct_and_keep_their_shares_at_the_papers_density(corpus):
    drawn = list(synthesise(corpus, 23 * len(corpus), nouns=NOUNS))
    assert len({pair[:2] for _, pair in drawn}) == 2300
    assert {index for index, _ in drawn} == set(range(len(corpus)))
    kinds = Counter(pair.kind for _, pair in drawn)
    assert kinds.keys() == {"direction", "room", "object", "insertion"}
    assert kinds["insertion"] / 2300 == pytest.approx(0.25, abs=0.03)
    twice = [unmarked(pair.positive) != corpus[index] for index, pair in drawn if pair.kind != "insertion"]
    assert sum(twice) / len(twice) == pytest.approx(0.5, abs=0.03)


def test_the_seed_alone_decides(corpus):
    first, again, other = (list(synthesise(corpus, 50, seed=seed, nouns=NOUNS)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("texts", [[], ["Wait here."], ["Turn left."]])
def test_a_corpus_that_runs_out_ends_the_stream(texts):
    assert len(list(synthesise(texts, 1000, nouns=NOUNS))) <= 3


def test_a_share_must_be_one():
    with pytest.raises(HalluError, match="insertions is a share"):
        Recipe(insertions=25)


def test_a_likely_landmark_was_written_after_the_same_words():
    texts = ["Stop by the sofa.", "Stop by the lamp.", "Go to the piano.", "Go to the kitchen."]
    recipe = Recipe(insertions=0, landmarks=1)
    pairs = [pair for _, pair in synthesise(texts, 9, recipe=recipe, nouns=NOUNS)]
    assert {pair.kind for pair in pairs} == {"landmark"}
    swaps = {(marked_span(pair.positive).text, marked_span(pair.negative).text) for pair in pairs}
    assert swaps == {("sofa", "lamp"), ("lamp", "sofa"), ("piano", "kitchen"), ("kitchen", "piano")}


def test_a_short_clause_is_repeated_soon_and_only_its_copy_is_wrong():
    text = "Turn left, and then go on for a very long time to the sofa. Wait. Rest there. Stop"
    pairs = [pair for _, pair in synthesise([text], 99, recipe=Recipe(repetitions=1), nouns=NOUNS)]
    assert {pair.kind for pair in pairs} == {"repetition"}
    assert {marked_span(pair.positive).start for pair in pairs} == {len(f"Turn {BEGIN} ")}
    marked = f"{BEGIN} left {END}"
    assert {pair.negative for pair in pairs} == {
        text.replace(end, f"{end}{joint} {marked}", 1)
        for end in ("left", "sofa", "Wait")
        for joint in (" and turn", ". Turn")
    }
    for pair in pairs:
        assert pair.positive.replace(marked, "left") == pair.negative.replace(marked, "left")


@pytest.mark.parametrize(
    ("text", "copies"),
    [
        ("Turn left. Turn left.", set()),
        ("TURN LEFT", {"TURN [LEFT]"}),
        ("İlk turn left.", {"İlk turn [left]"}),
        ("Veer left 2.5 meters.", {"veer [left] 2.5 meters", "Veer [left] 2.5 meters"}),
    ],
)
def test_a_repeated_clause_is_whole_and_was_said_once(text, copies):
    pairs = synthesise([text], 9, recipe=Recipe(repetitions=1), nouns=NOUNS)
    wrong = (pair.negative.replace(f"{BEGIN} ", "[").replace(f" {END}", "]") for _, pair in pairs)
    assert {re.split(r" and |\. ", each)[-1].rstrip(".") for each in wrong} == copies
