import numpy as np
import pytest

from hallu_jax.claims import evidence
from hallu_jax.claims.evidence import EvidenceSelector, Search, evidence_parts, parse_evidence, vote
from hallu_jax.claims.text.lexical import TermIndex
from hallu_jax.inference.embedding import SentenceEncoder
from hallu_jax.io.model_folder import ModelFolder, save_model_folder
from hallu_jax.results import Span
from tests.tiny import tiny_component

CONTEXT = "The museum is closed. The ferry leaves at nine. The bridge opened."


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("encoder") for _ in range(2)]
    for seed, path in enumerate(paths):
        save_model_folder(ModelFolder("encoder", {"encoder": tiny_component(seed=seed)}), path)
    return ",".join(map(str, paths))


@pytest.mark.parametrize(
    ("choices", "texts", "winner"),
    [([0, 1, 1], "abc", 1), ([2, 1, 1, 2, 0], "abc", 2), ([0, 1, 2], "abb", 1)],
    ids=["majority", "tie to the earliest encoder", "counted by text"],
)
def test_vote(choices, texts, winner):
    assert vote(np.eye(3)[choices], texts) == winner


def test_each_method_uses_its_own_scores():
    cosines = np.array([[0.9, 0.8, 0.7, 0], [0.9, 0.8, 0.7, 0], [0.0, 0.8, 0.7, 0]])
    search = Search([Span(0, 1, text) for text in "abcd"], cosines, np.array([0, 0, 0.5, 0.6]), TermIndex([]))
    assert [search.best(method) for method in ("vote", "mean", "hybrid", "lexical")] == [0, 1, 2, 3]


@pytest.mark.parametrize("method", ["lexical", "vote", "mean", "hybrid"])
def test_a_copied_sentence_is_located(encoders, method):
    selector = EvidenceSelector(*evidence_parts(method if method == "lexical" else f"{method}:{encoders}"))
    assert selector.select(["The ferry leaves at nine."], [CONTEXT]) == [
        Span(22, 47, "The ferry leaves at nine.")
    ]


def test_a_document_is_embedded_once_and_memory_is_bounded(encoders, monkeypatch):
    embedded, embed = [], SentenceEncoder.embed
    monkeypatch.setattr(
        SentenceEncoder, "embed", lambda self, texts, _: embedded.extend(texts) or embed(self, texts)
    )
    monkeypatch.setattr(evidence, "REMEMBERED_PASSAGES", 3)
    selector = EvidenceSelector(*evidence_parts(encoders.split(",")[0]))
    selector.select(["ferry", "bridge"], [CONTEXT, CONTEXT])
    selector.select(["museum"], [CONTEXT])
    assert embedded.count("The bridge opened.") == 1
    selector.select(["river"], ["The river."])
    selector.select(["museum"], [CONTEXT])
    assert embedded.count("The bridge opened.") == 2


def test_the_papers_selector_is_a_vote_of_five_with_labse_first():
    method, names = parse_evidence("paper")
    assert (method, len(names), names[0]) == ("vote", 5, "sentence-transformers/LaBSE")
