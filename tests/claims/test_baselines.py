import pytest

import hallu_jax
from hallu_jax.inference import spacy_model
from hallu_jax.io.record import Record

CONTEXT = "The ferry sails from Lisbon to Madrid on Monday."


def test_verbatim_outcomes_are_grouped_by_document_and_skip_bad_labels():
    rows = [
        {"claim": "the ferry sails.", "context": CONTEXT, "label": "CORRECT"},
        {"claim": "The ferry sinks.", "context": CONTEXT, "label": "INCORRECT"},
        {"claim": "The ferry sails.", "context": CONTEXT, "label": "perhaps"},
        {"claim": "The ferry sails.", "context": "It rains.", "label": "CORRECT"},
    ]
    judged = hallu_jax.load("verbatim").judge([Record(index, row) for index, row in enumerate(rows)])
    assert [result.status for result in judged.results] == ["ok", "ok", "error", "ok"]
    copied, changed, elsewhere = judged.outcomes
    assert (copied.score, copied.hallucinated, copied.subset) == (0, False, "verbatim")
    assert (changed.score, changed.hallucinated, changed.subset) == (1, True, "not verbatim")
    assert copied.group == changed.group != elsewhere.group


@pytest.mark.skipif(not spacy_model.is_installed(), reason=spacy_model.MISSING)
def test_entity_overlap_names_the_absent_entity():
    claims = ["the ferry sails from lisbon on monday.", "The ferry sails from Berlin on Monday."]
    right, wrong = hallu_jax.load("entity-overlap").check(
        {"claim": claim, "context": CONTEXT} for claim in claims
    )
    assert not right.hallucinated
    assert wrong.hallucinated
    assert [word.text for word in wrong.words if word.hallucinated] == ["Berlin"]
