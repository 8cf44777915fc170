"""Each operation is held to its definition, on shortened statements as the generator gives them."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.claims.synthesis import corruptions, rephrase
from hallu_jax.claims.synthesis.draft import render, shorten, statements
from hallu_jax.claims.synthesis.generator import OPERATIONS
from tests.claims.synthesis.articles import TEXTS, all_statements, main_clause, needs_english, parsed

pytestmark = needs_english
seeds = st.integers(0, 10_000)


def results(operation, seed):
    """The draft, its article, the result, and the words that the operation removed and put in."""
    rng, found = Random(seed), []
    for statement, article in all_statements():
        draft = shorten(statement, rng, rng.choice([10, 16, 100]))
        for result in operation(draft, article):
            removed = [word for word in draft if word not in result]
            found.append((draft, article, result, removed, [word for word in result if word.changed]))
    return found


def texts(operation, text):
    return {render(result)[0] for result in operation(*main_clause(text))}


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_makes_one_marked_change(name):
    found = [each for seed in range(3) for each in results(OPERATIONS[name][0], seed)]
    assert found
    for draft, _, result, _, added in found:
        text, (start, end) = render(result)
        assert text != render(draft)[0]
        first = result.index(added[0])
        after = result[first + len(added) :]
        assert result[:first] == draft[:first]
        assert after == draft[len(draft) - len(after) :]
        assert [c for c in text[start:end].lower() if c.isalnum()] == [
            c for word in added for c in word.text.lower() if c.isalnum()
        ]


@pytest.mark.parametrize(
    ("operation", "types"),
    [
        (corruptions.entity_swap, corruptions.NAME_TYPES),
        (corruptions.number_swap, corruptions.NUMBER_TYPES),
        (corruptions.date_swap, corruptions.DATE_TYPES),
    ],
)
@given(seed=seeds)
def test_a_swap_takes_another_entity_of_the_group_from_the_article(operation, types, seed):
    for _, article, _, removed, added in results(operation, seed):
        old, new = (" ".join(word.text.lower() for word in words) for words in (removed, added))
        assert old not in new and new not in old
        assert {word.token.ent_type_ for word in (*removed, *added)} <= set(types)
        assert [word.token for word in added] in [list(entity) for entity in article.entities]


@given(seeds)
def test_a_pronoun_keeps_its_case(seed):
    for _, _, _, [old], [new] in results(corruptions.pronoun_swap, seed):
        assert new.text in corruptions.PRONOUNS[corruptions.pronoun_case(old.token)]
        assert new.text.lower() != old.text.lower()


def test_pronouns_are_told_from_look_alikes():
    assert not texts(corruptions.pronoun_swap, "The workers walked out of the hall at noon.")
    assert "The crew painted our boat in May." in texts(
        corruptions.pronoun_swap, "The crew painted her boat in May."
    )
    assert "The crew thanked him in May." in texts(corruptions.pronoun_swap, "The crew thanked her in May.")
    assert "The boy hurt herself in May." in texts(corruptions.pronoun_swap, "The boy hurt himself in May.")


@given(seeds)
def test_negation_adds_or_removes_exactly_one_not(seed):
    def count(draft):
        text = render(draft)[0]
        return text.count(" not") + text.count("n't")

    for draft, _, result, _, _ in results(corruptions.negation, seed):
        assert abs(count(result) - count(draft)) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The ferry can't leave the port.", {"The ferry can leave the port."}),
        ("The ferry won't leave the port.", {"The ferry will leave the port."}),
        ("The ferry may leave the port.", {"The ferry may not leave the port."}),
        (
            "The ferry will leave the port.",
            {f"The ferry {no} leave the port." for no in ("will not", "won't")},
        ),
        (
            "The ferry is, however, very late.",
            {f"The ferry {no}, however, very late." for no in ("is not", "isn't")},
        ),
        ("The ferry has never left the port.", set()),
        ("There is no ferry in the port.", set()),
    ],
)
def test_negation_leaves_whole_words(text, expected):
    assert texts(corruptions.negation, text) == expected


@pytest.mark.parametrize(
    ("operation", "same_sentence"), [(corruptions.wrong_subject, True), (corruptions.splice, False)]
)
@given(seed=seeds)
def test_a_misjoined_subject_replaces_the_subject_alone(operation, same_sentence, seed):
    for draft, _, _, removed, added in results(operation, seed):
        assert removed == [word for word in draft if word.subject]
        assert (added[0].token.sent == removed[0].token.sent) == same_sentence


@given(seeds)
def test_a_wrong_object_is_a_noun_that_the_claim_lacked(seed):
    for draft, _, _, removed, added in results(corruptions.wrong_object, seed):
        assert {"dobj", "pobj", "attr"} & {word.token.dep_ for word in removed}
        assert {word.text for word in added if word.token.pos_ in ("NOUN", "PROPN")} - {w.text for w in draft}


@pytest.mark.parametrize("operation", [corruptions.cut, corruptions.lost_head])
@given(seed=seeds)
def test_a_deletion_only_removes_words(operation, seed):
    for draft, _, result, _, _ in results(operation, seed):
        remaining = iter(word.token for word in draft)
        assert len(result) < len(draft)
        assert all(word.token in remaining for word in result)


@given(seeds)
def test_a_wrong_speaker_is_nobody_whom_the_article_quotes(seed):
    for draft, _, result, _, added in results(corruptions.wrong_speaker, seed):
        assert render(result[len(added) :]) == render(draft)
        assert added[-1].text in ("say", "says")
        assert not {"Lund", "Walsh"} & {word.text for word in added}


def test_misjoins_read_as_summarisers_write_them():
    assert "The boy has left the country." in texts(
        corruptions.wrong_subject, "The mother of the boy has left the country."
    )
    assert texts(corruptions.lost_head, "Police arrested the mayor's driver on Monday.") == {
        "Police arrested the mayor on Monday."
    }
    assert "The curator gave the mayor." in texts(
        corruptions.cut, "The curator gave a painting to the mayor."
    )
    assert not texts(corruptions.wrong_subject, "Maria Lund, the captain, was very tired.")


def test_a_sentence_yields_what_it_states_and_nothing_it_only_supposes():
    def stated(text):
        return {render(draft)[0] for draft in statements(parsed(text).doc[:])}

    assert stated("The museum, which opened in May 1921, has bought a painting, police said.") >= {
        "The museum opened in May 1921.",
        "The museum, which opened in May 1921, has bought a painting.",
        "Police say the museum, which opened in May 1921, has bought a painting.",
    }
    for text in (
        "The ferry will leave if the captain signs the papers.",
        "The owner denied that the captain signed the papers.",
        "The owner did not say that the captain signed the papers.",
    ):
        assert stated(text) == {text}


@given(seeds, st.integers(1, 20))
def test_shortening_only_drops_words_and_keeps_a_subject(seed, target):
    for draft, _ in all_statements():
        short, remaining = shorten(draft, Random(seed), target), iter(draft)
        assert all(word in remaining for word in short)
        assert any(word.subject for word in short)


@pytest.mark.parametrize(
    ("text", "shortest"),
    [
        (
            "Maria Lund, the captain, sold the old boat to a friend on Monday.",
            "Lund sold the boat to a friend.",
        ),
        ("The former mayor almost sold the boat if reports are true.", None),
        ("The mayor did not sell the old boat on Monday.", None),
    ],
)
def test_shortening_keeps_what_limits_a_statement(text, shortest):
    assert render(shorten(main_clause(text)[0], Random(0), 1))[0] == (shortest or text)


def test_rewordings():
    story = "Captain Maria Lund left the port on Monday. "
    assert texts(rephrase.resolve_pronoun, story + "She sold the boat in May.") == {
        "Captain Maria Lund sold the boat in May."
    }
    assert texts(rephrase.fuller_mention, story + "Lund sold a boat in May.") == {
        "Captain Maria Lund sold a boat in May."
    }
    assert "The man has been held in May." in texts(rephrase.news_tense, "The man was held in May.")
    assert texts(rephrase.synonym, "The man hired an old attorney.") == {"The man hired an old lawyer."}
    assert texts(rephrase.plain_report, "The man told reporters the boat sank.") == {
        "The man said the boat sank."
    }


@given(seeds)
def test_rewording_shortening_and_noise_never_touch_the_change(seed):
    rng, article = Random(seed), parsed(TEXTS[seed % 2])
    draft = rng.choice([draft for draft, owner in all_statements() if owner is article])
    for operation, _ in OPERATIONS.values():
        for false in list(operation(draft, article))[:2]:
            edited = rephrase.add_noise(rephrase.rephrase(shorten(false, rng, 6), article, rng), rng)
            assert [word for word in edited if word.changed] == [word for word in false if word.changed]


@given(seeds)
def test_noise_doubles_a_word_or_drops_one_without_meaning(seed):
    for draft, _ in all_statements():
        noisy = rephrase.add_noise(draft, Random(seed))
        assert abs(len(noisy) - len(draft)) == 1
        assert set(noisy) <= set(draft)
        assert {word.text.lower() for word in set(draft) - set(noisy)} <= {"the", "a", "an", "that", ","}
