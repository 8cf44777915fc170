from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.claims.gaze.detector import ClassifierDetector, WindowEncoder, classifier_parts
from hallu_jax.errors import RowError
from hallu_jax.io.model_folder import Component, ModelFolder
from hallu_jax.models.gaze import ClassifierConfig, GazeClassifier, SaliencyConfig
from tests.tiny import randomised, tiny_component, tiny_tokenizer

MAX_LENGTH = 32
CONTEXT = "The bridge opened at nine. The ferry leaves at noon. The museum is closed."
WORDS = st.lists(
    st.sampled_from(["the", "ferry", "noon", "rivers", "x", "9.", "[SEP]"]), min_size=1, max_size=40
)
ENCODER = WindowEncoder(tiny_tokenizer(), MAX_LENGTH)


def detector(evidence, split_claims):
    encoder = tiny_component().config.encoder
    config = ClassifierConfig(
        encoder=encoder, saliency=SaliencyConfig(encoder=encoder), max_length=MAX_LENGTH
    )
    params = randomised(GazeClassifier(config).param_shapes())
    component = Component("gaze_classifier", config, params, tiny_tokenizer())
    settings, _ = classifier_parts(evidence, split_claims=split_claims)
    return ClassifierDetector(ModelFolder("claim_classifier", {"classifier": component}, asdict(settings)))


@pytest.fixture(scope="module")
def by_sentence():
    return detector("lexical", split_claims=True)


@pytest.fixture(scope="module")
def on_document():
    return detector("document", split_claims=False)


@given(WORDS, WORDS.map(lambda words: words[:10]))
def test_windows_hold_all_of_the_evidence_and_each_the_whole_claim(evidence, claim):
    evidence, claim = " ".join(evidence), " ".join(claim)
    whole = WindowEncoder(tiny_tokenizer(), 512).pair(evidence, claim)[0]
    try:
        windows = ENCODER.pair(evidence, claim)
    except RowError:
        assert len(whole.input_ids) > MAX_LENGTH and whole.in_second.sum() > MAX_LENGTH * 3 // 4 - 3
        return
    read = {tuple(offset) for window in windows for offset in window.offsets[window.in_first]}
    assert read == {tuple(offset) for offset in whole.offsets[whole.in_first]}
    for window in windows:
        assert len(window.input_ids) <= MAX_LENGTH
        assert window.input_ids[window.in_second].tolist() == whole.input_ids[whole.in_second].tolist()
        assert window.tokens["token_type_ids"].sum() == whole.in_second.sum() + 1


def test_each_sentence_has_its_evidence_and_each_word_its_place(by_sentence):
    claim = "  The ferry leaves at 9.30.  The museum isn't closed."
    (result,) = by_sentence.check([{"claim": claim, "context": CONTEXT}], batch_size=4)
    assert [sentence.evidence[0].text for sentence in result.sentences] == [
        "The ferry leaves at noon.",
        "The museum is closed.",
    ]
    assert result.p_hallucinated == max(sentence.p_hallucinated for sentence in result.sentences)
    assert " ".join(word.text for word in result.words) == "The ferry leaves at 9.30 The museum isn't closed"
    assert all(claim[word.start : word.end] == word.text and 0 < word.saliency < 1 for word in result.words)


def test_a_long_document_gets_the_score_of_its_best_window(on_document):
    claim = "the ferry leaves at noon"
    context = "\n " + " ".join(["the river is closed"] * 9 + [claim] + ["a bridge opened"] * 9)
    text = context.strip()
    spans = [window.offsets[window.in_first] for window in ENCODER.pair(text, claim)]
    parts = [text[span.min() : span.max()] for span in spans]
    whole, *each = on_document.check(
        ({"claim": claim, "context": c} for c in [context, *parts]), batch_size=4
    )
    scores = [result.p_hallucinated for result in each]
    (evidence,) = whole.sentences[0].evidence
    assert len(set(scores)) > 2
    assert whole.p_hallucinated == pytest.approx(min(scores), abs=1e-5)
    assert context[evidence.start : evidence.end] == evidence.text == parts[np.argmin(scores)]


def test_a_claim_too_long_is_an_error_and_leaves_the_other_rows_alone(on_document):
    good = {"claim": "the museum is closed", "context": CONTEXT}
    refused, scored = on_document.check([{"claim": "ferry " * 40, "context": CONTEXT}, good], batch_size=4)
    assert (refused.status, refused.hallucinated) == ("error", None)
    assert "40 tokens" in refused.error
    assert scored.p_hallucinated == pytest.approx(on_document.check([good])[0].p_hallucinated, abs=1e-5)
