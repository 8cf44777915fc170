import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.claims.evidence import EvidenceSelector, evidence_parts
from hallu_jax.claims.rows import Case
from hallu_jax.claims.spans.close_reader import PairEncoder
from hallu_jax.claims.spans.windows import AnswerEncoder
from hallu_jax.claims.text.layout import Layout
from hallu_jax.claims.text.rewriting import Rewritten
from hallu_jax.claims.text.tokens import ABSENT, OUTSIDE_WINDOW, OVERLAP_KINDS, PUNCTUATION, TRIGRAM
from hallu_jax.claims.text.values import spelling_edits
from tests.tiny import tiny_component, tiny_tokenizer

FILLER = "The museum is closed. "
sentences = st.lists(
    st.sampled_from(["the", "ferry", "noon", "zq9", "river,", "\n", "é", "\n\n**\n\n"]), max_size=40
).map(lambda words: " ".join(["A", *words]) + ".")
texts = st.lists(sentences, min_size=1, max_size=6).map(" ".join)


def encode(claim, context, question="", max_length=48):
    selector = EvidenceSelector(*evidence_parts("lexical"))
    (encoded,) = AnswerEncoder(tiny_tokenizer(), max_length, selector).encode(
        [Case(claim, context, question)]
    )
    return encoded


def decoded(window):
    return tiny_tokenizer().decode(window.inputs["input_ids"].tolist(), skip_special_tokens=False)


@given(texts, texts, st.just("") | texts)
def test_wide_windows_fit_and_hold_each_token_of_the_answer_once(claim, context, question):
    encoded = encode(claim, context, question)
    held = np.concatenate([window.inputs["input_ids"][window.positions] for window in encoded.windows])
    assert held.tolist() == tiny_tokenizer().encode(claim, add_special_tokens=False).ids
    for window in encoded.windows:
        (length,) = {len(array) for array in window.inputs.values()}
        assert length <= 48
        assert (window.inputs["token_type_ids"] == 0).sum() > 2  # Some of the context.
    assert set(np.concatenate(encoded.tokens_of_statements())) == set(range(len(held)))


def test_the_question_comes_between_the_context_and_the_answer():
    (window,) = encode("At noon.", "The ferry leaves at noon.", "The ferry?").windows
    assert decoded(window) == "[CLS] the ferry leaves at noon. [SEP] the ferry? at noon. [SEP]"
    assert (window.inputs["marks"] // OVERLAP_KINDS).tolist() == [0] * 8 + [1] * 3 + [2] * 3 + [0]


@pytest.mark.parametrize("before", [0, 40, 200])
def test_the_one_supporting_passage_is_read_wherever_it_lies(before):
    context = FILLER * before + "The bridge opened at nine. " + FILLER * (200 - before)
    encoded = encode("The bridge opened at nine.", context)
    assert "bridge opened at nine" in decoded(encoded.windows[0]).partition("[SEP]")[0]


@pytest.mark.parametrize(("count", "length"), [(1, 384 + 6), (2, 768 + 6), (3, 1024)])
def test_a_short_answer_is_read_beside_part_of_a_long_context(count, length):
    """The question and the special tokens take six more."""
    context = FILLER * 300 + "The ferry leaves at noon. " + FILLER * 300
    (window,) = encode("The ferry leaves. " * count, context, "The river?", 1024).windows
    assert len(window.inputs["input_ids"]) == length
    assert "the ferry leaves at noon." in decoded(window)


def test_one_long_sentence_is_read_whole_and_with_more_context():
    (window,) = encode("The ferry leaves, " * 38 + "at noon.", FILLER * 300, max_length=1024).windows
    assert len(window.inputs["input_ids"]) - 3 == 4 * len(window.positions) == 4 * 155


def test_every_sentence_gets_its_best_passage_before_any_gets_a_second():
    context = "The ferry leaves at noon. " * 30 + FILLER * 30 + "The bridge opened."
    (window,) = encode("The ferry leaves at noon. The bridge opened.", context).windows
    assert "bridge opened" in decoded(window).partition("[SEP]")[0]


def test_the_passage_that_answers_the_question_is_read_for_a_short_answer():
    encoded = encode("No.", FILLER * 50 + "The bridge opened at nine. " + FILLER * 50, "The bridge opened?")
    assert "bridge opened at nine" in decoded(encoded.windows[0]).partition("[SEP]")[0]


def test_sentences_whose_passages_do_not_fit_together_get_windows_of_their_own():
    facts = ["ferry leaves", "bridge opened", "river closed"]
    context = " ".join(
        f"At nine at noon at nine at noon at nine at noon at nine the {fact}." for fact in facts
    )
    encoded = encode(" ".join(f"The {fact}." for fact in facts), context)
    read = [decoded(window).split("[SEP]")[:2] for window in encoded.windows]
    assert len(read) == 2
    assert all(any(fact in passages and fact in answer for passages, answer in read) for fact in facts)


def test_marks_tell_copied_words_from_absent_and_unread_ones():
    context = "The ferry leaves at noon. " * 30 + FILLER * 30 + "A river."
    (window,) = encode("The ferry leaves at nine, a ferry.", context).windows
    marks = window.inputs["marks"][window.positions] % OVERLAP_KINDS
    assert marks.tolist() == [3, TRIGRAM, TRIGRAM, 2, ABSENT, PUNCTUATION, OUTSIDE_WINDOW, 1, PUNCTUATION]


def test_line_breaks_reach_the_model():
    (window,) = encode("the ferry\nthe river", "ferry noon\nriver nine").windows
    assert window.inputs["line_starts"].tolist() == [0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0]


def unmatched(claim, context):
    """The answer's words that are marked as absent from the context."""
    encoded = encode(claim, Layout(Case(claim, context)).text, max_length=256)
    (window,), answer = encoded.windows, encoded.answer
    absent = np.flatnonzero(window.inputs["marks"][window.positions] % OVERLAP_KINDS == ABSENT)
    return [answer.words[word].text for word in answer.words_of(absent)]


@pytest.mark.parametrize(
    ("same", "other", "written"),
    [
        ("March 4, 2025", "April 3, 2025", "2025-03-04"),
        ("2025-03-04", "2025-04-03", "2025-03-04"),
        ("25/03/2025", "26/03/2025", "March 25, 2025"),
        ("4th of March", "5th of March", "March 4"),
        ("6 p.m.", "6 am", "18:00"),
        ("18:30", "06:30", "6:30 PM"),
        ("40 euros", "40 dollars", "€40"),
        ("$2.5 million", "$25 million", "$2,500,000"),
        ("$2.5 million", "$2.5 billion", "2500000"),
        ("-5.0", "5.0", "-5"),
        ("5.0", "6.0", "3-5"),
        ("59.90", "59.09", "59.9"),
        ("$12.50", "$125", "$12.5"),
        ("5 mg", "5 g", "five milligrams"),
        ("1.5 km", "1.5 m", "1,500 metres"),
        ("8 gigabytes", "8 Gb", "8GB"),
        ("4 Mar 2025", "5 Mar 2025", "04-MAR-2025"),
        ("6\u202fpm", "6 am", "18:00"),
        ("two weeks", "two days", "14 days"),
        ("1 year", "1 month", "12 months"),
        ("5 kWh", "5 kW", "5 kilowatt-hours"),
        ("12 percent", "21 percent", "12%"),
        ("5 pounds", "5 ounces", "5 lb"),
    ],
)
def test_only_an_equal_value_is_marked_as_in_the_context(same, other, written):
    assert unmatched(f"It is {same} now.", f"It is {written} now.") == []
    assert unmatched(f"It is {other} now.", f"It is {written} now.") != []


@pytest.mark.parametrize(
    ("claim", "context", "absent"),
    [
        ("It is 6 am.", "It is 6:00 in the evening.", ["6", "am"]),
        ("It is 2.0.", "It is two hundred.", ["2.0"]),
        ("It is 20.", "It is twenty five.", ["20"]),
        ("It is -5.0.", "It is 5.", ["5.0"]),
        ("It is 5 pounds.", "It is £5.", ["pounds"]),
        ("It is 5 kg.", "It is twenty five kilograms.", ["kg"]),
    ],
)
def test_a_value_that_only_looks_the_same_is_absent(claim, context, absent):
    assert unmatched(claim, context) == absent


def test_an_equal_value_is_marked_with_the_neighbours_that_it_shares():
    (window,) = encode("leaves at 6 pm the museum", "leaves at 18:00 a river").windows
    marks = window.inputs["marks"][window.positions] % OVERLAP_KINDS
    assert marks[2:5].tolist() == [2, 2, 2]  # The word before is shared, and the one after is not.


def close_pair(claim, context, question="", index=0):
    pair = PairEncoder(tiny_component()).encode(encode(claim, context, question).searched, index)
    return pair and tiny_tokenizer().decode(pair["input_ids"].tolist(), skip_special_tokens=False).split(
        "[SEP]"
    )


def test_the_close_reader_gets_the_passages_that_cover_a_sentence_and_their_neighbours():
    far = "A river is closed in a river. " * 60
    context = f"{far}It is not a museum. The ferry leaves at noon. {far}The bridge opened. {far}"
    premise, sentence, _ = close_pair("No. The ferry leaves and the bridge opened.", context, "When?", 1)
    assert "it is not a museum. the ferry leaves at noon." in premise and "the bridge opened." in premise
    assert sentence.strip() == "the ferry leaves and the bridge opened."


def test_the_close_reader_gets_a_short_answer_after_its_question():
    premise, sentence, _ = close_pair(
        "Not.", FILLER * 99 + "The bridge opened. " + FILLER, "The bridge opened?"
    )
    assert "the bridge opened." in premise and sentence.strip() == "the bridge opened? not."


@pytest.mark.parametrize("preamble", [0, 40, 400])
def test_the_close_reader_gets_the_end_of_a_long_question(preamble):
    premise, sentence, _ = close_pair(
        "Not.", "The bridge opened.", "A river. " * preamble + "The bridge opened?"
    )
    assert "the bridge opened." in premise and sentence.strip().endswith("the bridge opened? not.")


@given(st.integers(0, 30))
def test_the_best_passage_is_never_cut_from_a_premise_of_many_tokens(before):
    rows = ["Zq9zq9zq9zq9zq9zq9zq9zq9zq9zq9."] * 30
    rows.insert(before, "The bridge opened.")
    assert "the bridge opened." in close_pair("A bridge opened.", " ".join(rows))[0]


def test_a_best_passage_that_cannot_be_read_whole_is_left_to_the_wide_reader():
    assert close_pair("The bridge opened.", "Zq9zq9zq9zq9 " * 70 + "the bridge opened.") is None


def test_a_sentence_too_long_for_the_close_reader_is_left_to_the_wide_one():
    assert close_pair("zqzqzqzq " * 40, FILLER) is None


@pytest.mark.parametrize(
    ("context", "sentence", "expected"),
    [
        (
            "Mon: 17:00-22:00; Sun: 16:00-21:00.",
            "From 5 PM to 9:30 PM.",
            "Mon: 5 PM-22:00; Sun: 16:00-21:00.",
        ),
        ("It costs $2,000,000 for 3 days.", "Three days, $2 million.", "It costs $2 million for Three days."),
        ("It weighs 1200 g, or 1200 lb.", "It weighs 1.2 kg.", "It weighs 1.2 kg, or 1200 lb."),
        ("Due on March 4, 2025.", "Due on 4 March.", "Due on 4 March, 2025."),
        ("Due on March 4.", "Due on 4 March 2026.", "Due on 4 March."),
        ("It was -5 then.", "It was five.", "It was -5 then."),
        ("It opens at 5 am.", "It opens at 17:00.", "It opens at 5 am."),
        ("Open 17:00-22:00.", "From 5 PM to 10 PM.", "Open 5 PM-10 PM."),
        ("It takes 14 days to 21 days.", "It takes 3 weeks.", "It takes 14 days to 3 weeks."),
        ("It costs $12.50.", "It costs $12.5.", "It costs $12.5."),
    ],
)
def test_the_close_reader_gets_equal_values_in_the_sentences_spelling(context, sentence, expected):
    assert Rewritten(context, spelling_edits(context, sentence)).text == expected


@pytest.mark.parametrize(
    ("context", "sentence"),
    [
        ("It needs Python 3.10.", "It needs Python 3.1."),
        ("See section 3.1.", "See section 3.10."),
        ("The code is 0420.", "The code is 420."),
        ("The code is 7.", "The code is 007."),
        ("No one was hurt.", "Nobody was hurt [1]."),
        ("It has 8GB.", "It has eight cores."),
        ("It takes 2 to 21 days.", "It takes 2 to 3 weeks."),
        ("It takes 6\u201312 months.", "It takes one year."),
        ("Choose 7, 14, or 21 days.", "Choose 3 weeks."),
        ("Between two and 3,000,000 came.", "In all, 3 million came."),
        ("It is open from 6 to 8 pm.", "It shuts at 20:00."),
    ],
)
def test_a_value_is_not_respelt_where_that_would_change_the_evidence(context, sentence):
    assert Rewritten(context, spelling_edits(context, sentence)).text == context
