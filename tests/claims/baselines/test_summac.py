import json

import numpy as np
import pytest
from scipy.special import expit

import hallu_jax
from hallu_jax.claims.baselines.summac.detector import summac_conv
from hallu_jax.claims.baselines.summac.train import SummacTask
from hallu_jax.io.model_folder import load_model_folder
from hallu_jax.training.config import load_config
from hallu_jax.training.loop import train
from tests.tiny import tiny_component

NLI = tiny_component(labels=("contradiction", "neutral", "entailment"))
CLAIMS, PASSAGES = ["The ferry leaves.", "A bridge opened."], ["The museum is closed.", "The river."]
ROW = {"claim": " ".join(CLAIMS), "context": " ".join(PASSAGES)}
# Only the number of passages tells the classes apart, whatever the inference model says.
LABELLED = [
    ROW | {"label": "faithful"},
    {"claim": CLAIMS[0], "context": PASSAGES[0], "label": "hallucinated"},
]


@pytest.fixture(autouse=True)
def tiny_nli(monkeypatch):
    for module in ("entailment", "summac.detector", "summac.train"):
        monkeypatch.setattr(f"hallu_jax.claims.baselines.{module}.pretrained", lambda _: NLI)


def task_on(tmp_path, rows, *overrides):
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    settings = [f"data.train={path}", f"data.dev={path}", "num_devices=1", "batch_size=2", *overrides]
    config = load_config("summac_conv", [f"--config.{setting}" for setting in settings])
    return SummacTask(config), config


def test_a_sentence_is_scored_by_the_bin_of_every_passage():
    pairs = [{"claim": claim, "context": passage} for claim in CLAIMS for passage in PASSAGES]
    alone = hallu_jax.load("nli-document").check(pairs, batch_size=4)
    entailment = 1 - np.reshape([result.p_hallucinated for result in alone], (2, 2))
    detector = hallu_jax.load("summac-conv")
    conv = detector.folder.component("conv")
    weights, bins = conv.params["conv"], (entailment * conv.config.bins).astype(int)
    expected = expit(weights["kernel"][bins, 0].sum(axis=1) + weights["bias"])

    result, too_long = detector.check([ROW, ROW | {"claim": "zqzqzq " * 110}], batch_size=4)
    assert [sentence.p_hallucinated for sentence in result.sentences] == pytest.approx(expected, abs=1e-5)
    assert result.p_hallucinated == pytest.approx(expected.mean(), abs=1e-5)
    assert [each.evidence[0].text for each in result.sentences] == [PASSAGES[i] for i in entailment.argmax(1)]
    assert "too many tokens" in too_long.error


def test_training_gives_a_detector_with_a_fitted_threshold_and_the_weights_to_ship(tmp_path, monkeypatch):
    trained, config = task_on(tmp_path, LABELLED, "num_steps=30", "optimizer.learning_rate=0.3")
    model = train(trained, config, tmp_path / "run")
    detector = hallu_jax.load(model)
    faithful, hallucinated = (result.p_hallucinated for result in detector.check(LABELLED, batch_size=4))
    assert faithful < hallucinated
    assert detector.threshold == pytest.approx((faithful + hallucinated) / 2, abs=1e-5)

    monkeypatch.setattr("hallu_jax.claims.baselines.summac.detector.FITTED", model / "fitted.json")
    shipped, exported = summac_conv(), load_model_folder(model)
    assert shipped.threshold == exported.threshold
    np.testing.assert_equal(shipped.component("conv").params, exported.component("conv").params)


def test_the_loss_is_that_of_the_mean_score_and_ignores_padding(tmp_path):
    trained, _ = task_on(tmp_path, [])
    params = summac_conv().component("conv").params
    examples = [{"entailment": np.array([[0.1, 0.99], [0.5, 0.0]]), "label": label} for label in (0, 1)]
    losses, outputs = trained.loss(params, trained.collate(examples, 2), None)
    score = outputs["score"][0]
    np.testing.assert_allclose(losses, -np.log([1 - score, score]), rtol=1e-4)
    np.testing.assert_allclose(trained.loss(params, trained.collate(examples, 5), None)[0], losses, rtol=1e-6)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROW | {"label": "perhaps"}, r"row 0 \(from 0\).*perhaps"),
        (ROW | {"label": 1}, "--config.data.hallucinated_label"),
        (ROW | {"claim": "Hello!", "label": "faithful"}, "no usable rows"),
    ],
)
def test_a_file_that_cannot_be_learnt_from_is_refused(tmp_path, row, message):
    trained, config = task_on(tmp_path, [row])
    with pytest.raises(hallu_jax.HalluError, match=message):
        trained.examples(*config.data.train)
