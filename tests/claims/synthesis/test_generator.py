import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.claims.datasets.synthetic import SyntheticClaims
from hallu_jax.claims.synthesis.generator import generate, make_claims
from hallu_jax.errors import HalluError
from hallu_jax.inference import spacy_model
from hallu_jax.training.datasets import open_split, prepare
from tests.claims.synthesis.articles import TEXTS, needs_english, parsed


@needs_english
@given(st.sampled_from(TEXTS), st.integers(0, 10_000), st.integers(1, 8))
def test_claims_come_in_seeded_balanced_pairs_with_their_offsets(text, seed, pairs):
    claims = make_claims(parsed(text), pairs=pairs, seed=seed)
    assert claims == make_claims(parsed(text), pairs=pairs, seed=seed)
    assert [claim.hallucinated for claim in claims] == [False, True] * pairs
    assert len({claim.text for claim in claims}) == len(claims)
    for claim in claims:
        sentence = text[slice(*claim.source)]
        assert sentence[0].isupper() and sentence.rstrip('"').endswith(".") and "(CNN)" not in sentence
        assert (claim.changed is not None) == claim.hallucinated
        assert not claim.changed or 0 <= claim.changed[0] < claim.changed[1] <= len(claim.text)


@needs_english
def test_neither_copying_nor_length_gives_the_label_away():
    claims = [
        (t, claim)
        for t in TEXTS
        for seed in range(20)
        for claim in make_claims(parsed(t), pairs=6, seed=seed)
    ]
    rewritten = [claim.hallucinated for text, claim in claims if claim.text[1:-1] not in text]
    assert 0.5 <= sum(rewritten) / len(rewritten) < 0.62
    true, false = (sum(len(claim.text.split()) for _, claim in claims[start::2]) for start in (0, 1))
    assert true / false == pytest.approx(1, abs=0.1)
    assert len({claim for _, claim in claims}) > len(claims) / 3


@needs_english
def test_claims_come_from_the_opening_only():
    [claims] = generate([TEXTS[0]], pairs=20, seed=0, opening=200)
    assert claims and all(claim.source[1] <= 200 for claim in claims)


def through_another_language(sentences):
    return [sentence.replace("ferry", "hovercraft") for sentence in sentences]


def losing_a_sentence(sentences):
    return sentences[1:]


@pytest.fixture
def articles(tmp_path):
    path = tmp_path / "articles.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in [*TEXTS, TEXTS[0], "Too short."]))
    return path


@needs_english
def test_the_builder_splits_by_article(articles, tmp_path):
    prepare(SyntheticClaims, articles, tmp_path, {"dev_fraction": 0.34, "pairs": 3})
    train, dev = (list(open_split(f"synthetic_claims:{split}", tmp_path)) for split in ("train", "dev"))
    assert [row["label"] for row in train + dev] == [0, 1] * 6
    assert sorted({row["context"] for row in rows}.pop() for rows in (train, dev)) == TEXTS
    assert all((row["changed_start"] == -1) == (row["operation"] == "faithful") for row in train)


@needs_english
def test_back_translation_reaches_both_classes(articles, tmp_path):
    options = {"back_translation": f"{__name__}:through_another_language", "pairs": 30}
    prepare(SyntheticClaims, articles, tmp_path, options)
    rows = [row for row in open_split("synthetic_claims:train", tmp_path) if "hovercraft" in row["claim"]]
    assert {row["label"] for row in rows} == {0, 1}
    assert all("ferry" in row["context"][row["source_start"] : row["source_end"]] for row in rows)


@needs_english
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"back_translation": "no_such_module:translate"}, "MODULE:FUNCTION"),
        ({"back_translation": f"{__name__}:losing_a_sentence"}, "one string for each"),
        ({"pairs": 0}, "at least 1"),
        ({"opening": 10**7}, "opening must be"),
    ],
)
def test_bad_options_are_refused(articles, tmp_path, options, message):
    with pytest.raises(HalluError, match=message):
        prepare(SyntheticClaims, articles, tmp_path, options)


def test_a_missing_parser_says_how_to_get_it(articles, tmp_path, monkeypatch):
    monkeypatch.setattr(spacy_model, "is_installed", lambda: False)
    monkeypatch.setattr(
        "hallu_jax.claims.synthesis.generator.load_english", spacy_model.load_english.__wrapped__
    )
    with pytest.raises(HalluError, match="spacy download en_core_web_sm"):
        prepare(SyntheticClaims, articles, tmp_path)
