import json

import numpy as np
import pytest

from hallu_jax.claims import nli
from hallu_jax.claims.development_sets import read_set
from hallu_jax.claims.nli import NliModel
from hallu_jax.errors import HalluError
from tests.tiny import tiny_component

LABELS = ("contradiction", "neutral", "entailment")
PAIRS = [
    ("the river", "a ferry"),
    ("the museum " * 30, "closed"),
    ("a", "the " * 40),
    ("the river", "a ferry"),
]


def read(labels):
    return NliModel(tiny_component(labels=labels, max_positions=32), "entailment").read(PAIRS)


@pytest.fixture(scope="module")
def readings():
    readings = read(LABELS)
    assert np.isfinite(readings.doubt).tolist() == [True, True, False, True]
    return readings


def test_classes_match_in_any_case(readings):
    np.testing.assert_array_equal(read([label.upper() for label in LABELS]), readings)


def test_reading_in_groups_changes_nothing(readings, monkeypatch):
    monkeypatch.setattr(nli, "GROUP_CHARACTERS", 1)
    np.testing.assert_allclose(read(LABELS), readings, atol=1e-4)


@pytest.mark.parametrize("labels", [(), ("LABEL_0", "LABEL_1"), ("entailment",)])
def test_a_model_without_the_classes_is_refused(labels):
    with pytest.raises(HalluError, match="needs the class 'entailment'"):
        read(labels)


def test_an_empty_claim_in_a_published_layout_is_named(tmp_path):
    (tmp_path / "set.jsonl").write_text(json.dumps({"candidate": "", "article": "A.", "has_error": True}))
    with pytest.raises(HalluError, match=r"row 0 .* the claim is empty"):
        read_set("defacto", tmp_path / "set.jsonl", rows=None, held_out=())
