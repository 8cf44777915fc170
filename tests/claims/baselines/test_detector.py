import numpy as np
import pytest

import hallu_jax
from hallu_jax.claims.baselines import entailment
from hallu_jax.inference import spacy_model
from hallu_jax.io.model_names import pretrained
from hallu_jax.io.record import Record
from tests.tiny import tiny_component

CONTEXT = "The ferry sails from Lisbon to Madrid on Monday."


def test_verbatim_outcomes_are_grouped_by_document_and_skip_bad_labels():
    rows = [
        {"claim": "the ferry sails.", "context": CONTEXT, "label": "CORRECT"},
        {"claim": "The ferry sinks.", "context": CONTEXT, "label": "INCORRECT"},
        {"claim": "The ferry sails.", "context": CONTEXT, "label": "perhaps"},
        {"claim": "The ferry sails.", "context": "It rains.", "label": "CORRECT"},
    ]
    judged = hallu_jax.load("verbatim").score_labelled([Record(index, row) for index, row in enumerate(rows)])
    assert [result.status for result in judged.results] == ["ok", "ok", "error", "ok"]
    copied, changed, elsewhere = judged.outcomes
    assert (copied.score, copied.hallucinated, copied.subset) == (0, False, "verbatim")
    assert (changed.score, changed.hallucinated, changed.subset) == (1, True, "not verbatim")
    assert copied.group == changed.group != elsewhere.group


def test_word_count_rises_with_the_content_words_that_the_context_lacks():
    claims = ["The ferry also sails on Mondays.", "A ferry sails from Oslo.", "A ferry sails" + " north" * 10]
    results = hallu_jax.load("word-count").check({"claim": claim, "context": CONTEXT} for claim in claims)
    assert [word.text for word in results[1].words if word.hallucinated] == ["Oslo"]
    assert [result.p_hallucinated for result in results] == pytest.approx([0, 1 / 11, 10 / 20])
    assert [result.hallucinated for result in results] == [False, False, True]


@pytest.mark.skipif(not spacy_model.is_installed(), reason=spacy_model.MISSING)
def test_entity_overlap_names_the_absent_entity():
    claims = ["the ferry sails from lisbon on monday.", "The ferry sails from Berlin on Monday."]
    right, wrong = hallu_jax.load("entity-overlap").check(
        {"claim": claim, "context": CONTEXT} for claim in claims
    )
    assert not right.hallucinated
    assert wrong.hallucinated
    assert [word.text for word in wrong.words if word.hallucinated] == ["Berlin"]


@pytest.mark.skipif(not spacy_model.is_installed(), reason=spacy_model.MISSING)
@pytest.mark.parametrize(
    ("claim", "absent"),
    [
        ("Anna Berg's crew rescued three sailors.", []),
        ("Anna Miller rescued three sailors.", ["Anna Miller"]),
        ("Anna Berg rescued five sailors.", ["five"]),
    ],
)
def test_entity_overlap_seeks_whole_names_and_spelled_numbers(claim, absent):
    context = "Anna Berg and Tom Miller rescued three sailors."
    (result,) = hallu_jax.load("entity-overlap").check([{"claim": claim, "context": context}])
    assert [word.text for word in result.words if word.hallucinated] == absent


def test_a_built_in_name_gives_its_network_to_start_from(monkeypatch):
    network = tiny_component(labels=("contradiction", "entailment"))
    monkeypatch.setattr(entailment, "pretrained", lambda _: network)
    assert pretrained("summac-zs") is network
    with pytest.raises(hallu_jax.HalluError, match="no network"):
        pretrained("verbatim")


def test_summac_takes_the_best_passage_for_each_sentence_and_then_the_mean(monkeypatch):
    network = tiny_component(labels=("contradiction", "neutral", "entailment"))
    monkeypatch.setattr(entailment, "pretrained", lambda _: network)
    claims, passages = ["The ferry leaves.", "A bridge opened."], ["The museum is closed.", "The river."]
    rows = [{"claim": claim, "context": passage} for claim in claims for passage in passages]
    alone = [result.p_hallucinated for result in hallu_jax.load("nli-document").check(rows, batch_size=4)]
    row = {"claim": " ".join(claims), "context": " ".join(passages)}
    (result,) = hallu_jax.load("summac-zs").check([row], batch_size=4)
    assert np.diff(np.sort(alone)).min() > 1e-5
    assert result.p_hallucinated == pytest.approx(np.reshape(alone, (2, 2)).min(axis=1).mean(), abs=2e-6)
