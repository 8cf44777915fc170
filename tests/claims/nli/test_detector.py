"""The pipeline of nli-features, on tiny random networks with the shipped numbers."""

import dataclasses
import json
import re

import numpy as np
import pytest

import hallu_jax
from hallu_jax.claims import rows as claim_rows
from hallu_jax.claims.baselines.entailment import nli_folder
from hallu_jax.claims.evidence import EvidenceSelector, evidence_parts
from hallu_jax.claims.nli.detector import SupportDetector, choose_premises, default_recipe, support_folder
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import ModelFolder, save_model_folder
from tests.tiny import tiny_component

pytestmark = pytest.mark.slow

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


def with_words(detector, words):
    settings = {name: value for name, value in detector.folder.settings.items() if name != "words"}
    settings |= {"words": words} if words else {}
    changed = SupportDetector(dataclasses.replace(detector.folder, settings=settings))
    changed._nli, changed.selector = detector._nli, detector.selector  # They are compiled already.
    return changed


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
    expected = detector.check(ROWS, threshold=0)
    results = detector.check(ROWS[::-1], threshold=0, batch_size=1)[::-1]
    np.testing.assert_allclose(scores(results), scores(expected), atol=1e-4)
    for result, other in zip(results, expected, strict=True):
        np.testing.assert_allclose(scores(result.words), scores(other.words), atol=1e-4)


def test_only_flagged_sentences_list_words_and_no_score_depends_on_that(detector):
    rows = [{"claim": " 😀 The ferry leaves at noon. The bridge\n  is closed.", "context": CONTEXT}]
    (everything,) = detector.check(rows, threshold=0)
    assert all(rows[0]["claim"][word.start : word.end] == word.text for word in everything.words)
    worst = max(everything.sentences, key=lambda sentence: sentence.p_hallucinated)
    inside = tuple(word for word in everything.words if worst.start <= word.start < worst.end)
    assert 0 < len(inside) < len(everything.words)
    assert detector.check(rows, threshold=worst.p_hallucinated)[0].words == inside

    (plain,) = with_words(detector, None).check(rows, threshold=0)
    assert (plain.words, plain.sentences) == ((), everything.sentences)


def test_no_word_of_a_copied_sentence_is_blamed(detector):
    (result,) = detector.check([{"claim": "the museum is closed", "context": CONTEXT}], threshold=0)
    assert (result.hallucinated, result.words) == (True, ())


def test_a_sentence_read_in_overlapping_parts_lists_each_word_once(detector):
    claim = "the ferry " * 50 + "- " * 100 + "at noon " * 35
    every_word = with_words(detector, {"intercept": 0, "weights": {"mismatch": 1}, "threshold": 0})
    (result,) = every_word.check([{"claim": claim, "context": CONTEXT}], threshold=0)
    assert [word.text for word in result.words] == claim.replace("-", "").split()


@pytest.mark.parametrize(
    "words", [{"weights": {}}, "none", {"intercept": 0, "weights": {"colour": 1}, "threshold": 0.5}]
)
def test_damaged_numbers_give_a_clear_error(detector, words):
    with pytest.raises(HalluError, match=r"damaged \(words|weighs an unknown feature, 'colour'"):
        with_words(detector, words).check(ROWS[:1])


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
    (search,) = EvidenceSelector(*evidence_parts("lexical")).search([claim], [context])
    premises = choose_premises(claim, context, search, "lexical")
    assert premises.narrow.text == parts[3]
    assert [span.text for span in premises.wide] == [parts[1], parts[3]]


@pytest.mark.parametrize("premise", ["evidence", "sentences", "document"])
def test_nli_baselines_read_to_the_end_of_a_long_context(detector, tmp_path, premise):
    save_model_folder(nli_folder(detector.folder.component("classifier"), premise), tmp_path)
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
        swap = {"operation": "number_swap", "changed_start": 20 if wrong else -1, "changed_end": 23}
        return {"claim": claim, "context": context, "label": "INCORRECT" if wrong else "CORRECT", **swap}

    def write(name, rows):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return str(tmp_path / name)

    dev = write("dev.jsonl", [row(number, wrong) for number in range(12) for wrong in (0, 1)])
    flags = [f"--{name}={value}" for name, value in networks.items()]
    held_out = write("test.jsonl", [row(3, 0)])
    flags += ["--held-out", held_out, "--save", str(tmp_path / "model")]
    assert main(["refit", f"mine={dev}", "--words", f"swaps={dev}", *flags]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split()[:3] == ["mine", "22", "1.000"]
    right, wrong = hallu_jax.load(tmp_path / "model").check([row(50, 0), row(50, 1)], threshold=0.5)
    assert right.p_hallucinated < 0.5 < wrong.p_hallucinated
    assert (right.words, [word.text for word in wrong.words]) == ((), ["150"])

    assert main(["words", f"swaps={dev}", "--held-out", held_out, "--model", str(tmp_path / "model")]) == 0
    assert re.search(
        r"11 claims.*all sentences flagged( +1\.000 \[1\.000, 1\.000\]){4}", capsys.readouterr().out, re.S
    )
