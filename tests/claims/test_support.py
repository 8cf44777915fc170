"""The default detector's pipeline, on tiny random networks with the shipped numbers."""

import dataclasses
import json

import numpy as np
import pytest

import hallu_jax
from hallu_jax.claims import rows as claim_rows
from hallu_jax.claims.built_in import default_recipe, support_folder
from hallu_jax.claims.evidence import EvidenceSelector
from hallu_jax.claims.premises import choose_premises
from hallu_jax.claims.support import SupportDetector
from hallu_jax.cli.main import main
from hallu_jax.io.model_folder import ModelFolder, save_model_folder
from tests.tiny import tiny_component

CONTEXT = "Café 😀 news. The ferry leaves at nine.\n\nThe museum is closed. It was opened in 1911."
ROWS = [
    {
        "id": "a",
        "claim": " 😀 The ferry leaves at noon. The museum is closed.",
        "context": CONTEXT,
        "by": "x",
    },
    {"Claim": "the museum opened in 1911", "Article": CONTEXT},
    {
        "claim": "The bridge is closed.",
        "text": "the river " * 200 + "the bridge is closed " + "a ferry " * 200,
    },
]


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    root = tmp_path_factory.mktemp("networks")
    nli = tiny_component("deberta", labels=("entailment", "neutral", "contradiction"), max_positions=96)
    save_model_folder(ModelFolder("encoder", {"encoder": nli}), root / "nli")
    save_model_folder(ModelFolder("encoder", {"encoder": tiny_component()}), root / "encoder")
    return {"nli": str(root / "nli"), "evidence": f"hybrid:{root / 'encoder'}"}


@pytest.fixture(scope="module")
def detector(networks):
    return SupportDetector(support_folder(default_recipe() | networks))


def scores(results):
    return [result.p_hallucinated for result in results]


def test_each_sentence_has_a_score_and_located_evidence(detector):
    first, second, long = detector.check(ROWS)
    assert (first.id, first.input["by"], second.row) == ("a", "x", 1)
    assert [sentence.text for sentence in first.sentences] == [
        "😀 The ferry leaves at noon.",
        "The museum is closed.",
    ]
    assert first.p_hallucinated == max(scores(first.sentences))
    assert first.sentences[0].evidence[0].text == "The ferry leaves at nine."
    for sentence in first.sentences:
        assert ROWS[0]["claim"][sentence.start : sentence.end] == sentence.text
        assert all(CONTEXT[span.start : span.end] == span.text for span in sentence.evidence)
    assert "the bridge is closed" in long.sentences[0].evidence[0].text


def test_neither_order_nor_batch_size_changes_a_score(detector):
    expected = scores(detector.check(ROWS))
    np.testing.assert_allclose(scores(detector.check(ROWS[::-1], batch_size=1))[::-1], expected, atol=1e-4)


def test_a_score_at_the_threshold_is_flagged(detector):
    (result,) = detector.check(ROWS[:1])
    assert detector.check(ROWS[:1], threshold=result.p_hallucinated)[0].hallucinated
    assert not detector.check(ROWS[:1], threshold=result.p_hallucinated + 1e-9)[0].hallucinated


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"claim": " ", "context": CONTEXT}, "claim is empty"),
        ({"claim": "A ferry.", "context": None}, "context is empty"),
        ({"claim": "A ferry."}, "no context"),
        ({"claim": "...", "context": CONTEXT}, "no words"),
        ({"claim": ["A ferry."], "context": CONTEXT}, "must be text"),
        ({"claim": "A \ud83d ferry.", "context": CONTEXT}, "surrogate"),
        ({"claim": "x" * (claim_rows.MAX_CLAIM_CHARACTERS + 1), "context": CONTEXT}, "limit"),
        ({"claim": "qwerty " * 30, "context": CONTEXT}, "too many tokens"),
        ("A ferry.", "not a mapping"),
    ],
)
def test_a_bad_row_is_an_error_and_the_next_is_scored(detector, row, message):
    bad, good = detector.check([row, ROWS[1]])
    assert (bad.status, bad.p_hallucinated, bad.hallucinated) == ("error", None, None)
    assert message in bad.error
    assert good.status == "ok"


def test_the_wide_premise_gathers_a_spread_fact_and_leaves_out_the_unrelated():
    claim = "The town library was built by the navy in 1911."
    parts = [
        "Cats sleep.",
        "The town library is old.",
        "Dogs bark.",
        "Work ended: built by the navy in 1911.",
    ]
    context = " ".join(parts)
    (search,) = EvidenceSelector({"method": "lexical", "encoders": []}, {}).search([claim], [context])
    premises = choose_premises(claim, context, search, "lexical")
    assert premises.narrow.text == parts[3]
    assert [span.text for span in premises.wide] == [parts[1], parts[3]]


@pytest.mark.parametrize("premise", ["evidence", "sentences", "document"])
def test_nli_baselines_read_to_the_end_of_a_long_context(detector, tmp_path, premise):
    from hallu_jax.convert.text import nli_settings

    settings = nli_settings(premise, "entailment", {"method": "lexical", "encoders": []})
    save_model_folder(dataclasses.replace(detector.folder, kind="claim_nli", settings=settings), tmp_path)
    baseline = hallu_jax.load(tmp_path)
    endings = [
        f"The bridge is {word * 8}." for word in ("closed ", "noon ", "a 1 ", "z z ", "not ", "q ", "? 7 ")
    ]
    rows = [{"claim": "The bridge is closed.", "context": "The river. " * 60 + ending} for ending in endings]
    assert np.ptp(scores(baseline.check(rows))) > 1e-6


def test_refit_learns_a_separable_set_and_skips_held_out_documents(networks, tmp_path, capsys):
    def row(number, wrong):
        context = f"The ferry leaves the river museum at {number} on the bridge."
        claim = f"The ferry leaves at {number + 100 * wrong}."
        return {"claim": claim, "context": context, "label": "INCORRECT" if wrong else "CORRECT"}

    def write(name, rows):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return str(tmp_path / name)

    dev = write("dev.jsonl", [row(number, wrong) for number in range(12) for wrong in (0, 1)])
    flags = [f"--{name}={value}" for name, value in networks.items()]
    held_out = write("test.jsonl", [row(3, 0)])
    assert (
        main(["refit", f"mine={dev}", *flags, "--held-out", held_out, "--save", str(tmp_path / "model")]) == 0
    )
    assert capsys.readouterr().out.splitlines()[-1].split()[:3] == ["mine", "22", "1.000"]
    right, wrong = hallu_jax.load(tmp_path / "model").check([row(50, 0), row(50, 1)])
    assert right.p_hallucinated < 0.5 < wrong.p_hallucinated
