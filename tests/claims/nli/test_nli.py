import json

import numpy as np
import pytest
from scipy.special import logit, softmax

from hallu_jax.claims.nli import model as nli
from hallu_jax.claims.nli.development_sets import read_set
from hallu_jax.claims.nli.model import NliModel, token_features
from hallu_jax.errors import HalluError
from hallu_jax.inference.batching import pad_batch
from hallu_jax.inference.model import Model
from hallu_jax.inference.tokens import token_arrays
from tests.tiny import tiny_component

pytestmark = pytest.mark.slow

LABELS = ("contradiction", "neutral", "entailment")
PAIRS = [
    ("the river", "a ferry"),
    ("the museum " * 30, "closed"),
    ("a", "the " * 40),
    ("the river", "a ferry"),
]


def read(labels):
    return NliModel(tiny_component(labels=labels, max_positions=32), "entailment").read(PAIRS)[0]


@pytest.fixture(scope="module")
def readings():
    readings = read(LABELS)
    assert np.isfinite(readings.not_entailed).tolist() == [True, True, False, True]
    return readings


def test_classes_match_in_any_case(readings):
    np.testing.assert_array_equal(read([label.upper() for label in LABELS]), readings)


def test_token_features_come_from_the_window_that_gave_the_score(readings):
    model = NliModel(tiny_component(labels=LABELS, max_positions=32), "entailment")
    scores, features = model.read(PAIRS, per_token=True)
    np.testing.assert_allclose(scores, readings, atol=1e-5)
    assert [each and each.offsets.tolist() for each in features[:3]] == [[[0, 1], [2, 7]], [[0, 6]], None]

    premise = "the museum " * 14 + "a ferry " * 7
    parts = [" ".join(premise.split()[start : start + 28]) for start in (0, 14)]
    scores, (whole, *windows) = model.read([(text, "closed") for text in (premise, *parts)], per_token=True)
    np.testing.assert_allclose(whole.values, windows[scores.not_entailed[1:].argmin()].values, atol=1e-4)


def test_token_features_agree_with_the_networks_own_attention_and_head():
    component = tiny_component(labels=LABELS)
    model, ids = Model(component), component.tokenizer.encode("the river", "a ferry")
    batch = pad_batch([token_arrays(ids) | {"sides": np.array([0, 1, 1, 0, 2, 2, 0])}], 1, 10, 0)
    outputs, kept = model.module.run(model.params, batch, capture_intermediates=True)
    features = token_features(model.config, model.params, batch, outputs, np.array([True, False, False]))[0]

    called = kept["intermediates"]["encoder"]["layer_0"].values()
    (weights,) = (x for each in called if isinstance(each, dict) for x in each["__call__"] if x.ndim == 4)
    attention = weights[0, :, 0, 4:6].mean(axis=0)
    np.testing.assert_allclose(features[4:6, 0], np.log(attention / attention.mean()), atol=1e-4)
    np.testing.assert_allclose(features[1:3, 1], 0, atol=1e-5)  # The premise matches itself.
    assert features[4:6, 1].min() > 0.01
    np.testing.assert_allclose(features[0, 2], logit(softmax(outputs.logits[0])[0]), atol=1e-4)


def test_reading_in_groups_changes_nothing(readings, monkeypatch):
    monkeypatch.setattr(nli, "GROUP_CHARACTERS", 1)
    np.testing.assert_allclose(read(LABELS), readings, atol=1e-4)


@pytest.mark.parametrize("labels", [(), ("LABEL_0", "LABEL_1"), ("LABEL_0",)])
def test_a_model_without_the_classes_is_refused(labels):
    with pytest.raises(HalluError, match="needs the class 'entailment'"):
        read(labels)


def test_an_empty_claim_in_a_published_layout_is_named(tmp_path):
    (tmp_path / "set.jsonl").write_text(json.dumps({"candidate": "", "article": "A.", "has_error": True}))
    with pytest.raises(HalluError, match=r"row 0 .* the claim is empty"):
        read_set("defacto", tmp_path / "set.jsonl", rows=None, held_out=())
