import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.errors import HalluError
from hallu_jax.inference import spacy_model
from hallu_jax.navigation.candidates import (
    DIRECTIONS,
    ROOMS,
    find_all_candidates,
    find_candidates,
    find_words_to_score,
    word_type,
)

needs_tagger = pytest.mark.skipif(not spacy_model.is_installed(), reason=spacy_model.MISSING)
PIECES = [*DIRECTIONS, *ROOMS[:8], "sofa", "OUT  OF", "İ", "🙂", "ß", "upstairs", ",", "\n", "-"]


def typed(candidates):
    return [(candidate.text, candidate.type) for candidate in candidates]


@needs_tagger
def test_directions_rooms_and_tagged_nouns():
    found = find_candidates("Walk out of the living room and go left. Stop by the piano.")
    assert typed(found) == [
        ("out of", "direction"),
        ("living room", "room"),
        ("left", "direction"),
        ("piano", "object"),
    ]


@needs_tagger
def test_offsets_count_code_points_and_a_batch_equals_single_calls():
    texts = ["🙂  Pass the café,\tthen the sofa.", "", "Exit bedroom"]
    batch = find_all_candidates(texts)
    assert batch == [find_candidates(text) for text in texts]
    assert {"café", "sofa"} <= {texts[0][word.start : word.end] for word in batch[0]}
    assert typed(batch[2]) == [("Exit", "direction"), ("bedroom", "room")]


def test_a_repeated_word_is_a_candidate_each_time():
    assert [(word.start, word.end) for word in find_candidates("left, left, leftover", [])] == [
        (0, 4),
        (6, 10),
    ]


@pytest.mark.parametrize(("phrases", "kind"), [(DIRECTIONS, "direction"), (ROOMS, "room")])
def test_every_listed_phrase_is_one_candidate(phrases, kind):
    for phrase in phrases:
        assert typed(find_candidates(f"Go {phrase.upper()}.", ["room"])) == [(phrase.upper(), kind)]


@given(st.lists(st.sampled_from(PIECES)).map(" ".join))
def test_candidates_are_exact_ordered_and_apart(text):
    found = find_candidates(text, ["sofa"])
    assert all(text[word.start : word.end] == word.text for word in found)
    assert all(first.end <= second.start for first, second in itertools.pairwise(found))
    assert sum(word.type == "object" for word in found) == text.count("sofa")


@given(st.lists(st.sampled_from([*PIECES, "elephant", "the", "Walk", "coffee table"])).map(" ".join))
def test_checking_adds_the_words_that_a_list_of_nouns_leaves_out(text):
    nouns = ["sofa", "coffee table"]
    (found,) = find_words_to_score([text], nouns)
    assert set(found) >= set(find_candidates(text, nouns))
    assert all(first.end <= second.start for first, second in itertools.pairwise(found))
    words = [word.text for word in found]
    assert words.count("elephant") == text.count("elephant")
    assert not {"the", "Walk", "coffee", "table"} & set(words)


def test_a_fixed_list_needs_no_tagger_and_a_missing_tagger_is_explained(monkeypatch):
    monkeypatch.setattr(spacy_model, "is_installed", lambda: False)
    spacy_model.load_english.cache_clear()
    assert typed(find_candidates("Pass the coffee table and the lamp", ["coffee table"])) == [
        ("coffee table", "object")
    ]
    with pytest.raises(HalluError, match="python -m spacy download en_core_web_sm"):
        find_candidates("Pass the lamp")


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("direction", ["Left", "in", "turn", "out", "walk out of", "stop by", "on the right"]),
        ("room", ["Kitchen", "living  room", "living", "room", "stairs", "master bedroom"]),
        ("object", ["doorway", "water fountain", "TV", ""]),
    ],
)
def test_types_of_labelled_words(kind, texts):
    assert [word_type(text) for text in texts] == [kind] * len(texts)
