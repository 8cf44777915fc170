import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from hallu_jax.claims.rows import Case
from hallu_jax.claims.spans import shipped
from hallu_jax.claims.spans.detector import SpanDetector, doubtful, layer_inputs
from hallu_jax.evaluation.logistic import Logistic
from tests.claims.spans.networks import tiny_folder

pytestmark = pytest.mark.slow

CONTEXT = "The ferry leaves at nine. The museum is closed."
WEIGHTS = {"wide": 0.1, "close": 0.3, "per_sentence": 0.8, "close_per_sentence": 2.0}
LAYER = {"intercept": -0.2, "weights": WEIGHTS}
logits = st.floats(-9, 9)


@pytest.fixture(scope="module")
def detector():
    return SpanDetector(tiny_folder(layer=LAYER))


def test_the_two_worst_sentences_are_read_again_and_the_layer_weighs_both_readings(detector):
    claim = "The ferry leaves at noon. The river is closed. The bridge opened. A museum opened."
    (reading,) = readings = detector.skim([Case(claim, CONTEXT)], None)
    detector.read_closely(readings, None, None)
    assert set(np.flatnonzero(~np.isnan(reading.close))) == set(np.argsort(reading.wide)[-2:])
    (result,) = detector.check([{"claim": claim, "context": CONTEXT}])
    close_or_wide = np.where(np.isnan(reading.close), reading.wide, reading.close)
    expected = expit(-0.2 + 0.8 / 4 + 0.1 * reading.wide + (0.3 + 2 / 4) * close_or_wide)
    assert [each.p_hallucinated for each in result.sentences] == pytest.approx(expected)
    assert result.p_hallucinated == pytest.approx(expected.max())


@given(st.lists(logits, min_size=1, max_size=2).map(np.array), st.floats(-20, 20))
def test_a_reading_is_skipped_only_where_it_cannot_change_the_verdict(wide, close):
    layer = Logistic(-0.3, {"wide": 1.0, "close_per_sentence": 0.5})
    unread, read = (layer.log_odds(layer_inputs(wide, np.full(len(wide), c))) >= 0 for c in (np.nan, close))
    skipped = ~doubtful(wide, layer)
    assert (unread == read)[skipped].all()
    assert skipped[np.abs(wide) > 4].all() and not skipped[np.abs(wide) < 1].any()


@given(st.integers(3, 200), st.floats(1, 9), logits)
def test_the_shipped_layer_flags_an_unread_sentence_that_the_wide_reader_doubts(sentences, doubt, others):
    layer = Logistic(**json.loads((shipped.WEIGHTS / "recipe.json").read_bytes())["settings"]["layer"])
    wide, unread = np.array([doubt, -doubt, *[others] * (sentences - 2)]), np.full(sentences, np.nan)
    doubted, trusted, *_ = layer.probability(layer_inputs(wide, unread))
    assert trusted < 0.5 < doubted


@pytest.mark.parametrize(
    "claim", ["**{}**", "## {}\n\nThe ferry.", "The ferry [{}].", "| a |\n|---|\n| {} |"]
)
def test_every_word_can_be_flagged(claim):
    folder = tiny_folder()
    folder.settings["word_threshold"] = 0
    (result,) = SpanDetector(folder).check([{"claim": claim.format("1987"), "context": CONTEXT}], threshold=0)
    assert "1987" in [word.text for word in result.words]


def test_a_short_answer_shows_the_passage_that_answers_its_question(detector):
    (result,) = detector.check([{"claim": "No.", "context": CONTEXT, "question": "Is the museum open?"}])
    assert result.sentences[0].evidence[0].text == "The museum is closed."


@pytest.mark.parametrize("question", ["And my dog?", "Is swimming fine?"])
def test_where_no_word_is_shared_the_evidence_has_another_form_of_one(detector, question):
    context = f"{CONTEXT} Dogs and swimmers pay."
    (result,) = detector.check([{"claim": "Yes.", "context": context, "question": question}])
    assert result.sentences[0].evidence[0].text == "Dogs and swimmers pay."


@pytest.mark.parametrize("bias", [-99, 99])
def test_the_head_for_asides_describes_a_sentence_and_leaves_its_score_alone(detector, bias):
    folder, row = tiny_folder(layer=LAYER), {"claim": "The bridge opened.", "context": CONTEXT}
    folder.component("classifier").params["asides"]["bias"][:] = bias
    (result,), (before,) = (each.check([row], threshold=0) for each in (SpanDetector(folder), detector))
    assert (result.abstained, result.sentences[0].checkable) == (bias > 0, bias < 0)
    assert (result.p_hallucinated, result.hallucinated) == (before.p_hallucinated, True)


def test_a_close_reader_that_gives_no_number_makes_an_error_row():
    folder = tiny_folder(layer=LAYER)
    folder.component("close_reader").params["classifier"]["bias"][:] = np.nan
    (result,) = SpanDetector(folder).check([{"claim": "The bridge opened.", "context": CONTEXT}])
    assert "not a number" in result.error
