"""Each comparison whole, on tiny networks. Their times mean nothing here; their outputs must agree."""

import dataclasses
import json

import jax
import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

from hallu_jax.benchmark import machine
from hallu_jax.benchmark.comparisons import airbert, answers, bert, claims, training
from hallu_jax.benchmark.comparisons.contest import agreement
from hallu_jax.benchmark.made_up import text
from hallu_jax.benchmark.plan import Options
from hallu_jax.benchmark.report import tables, write_plot
from hallu_jax.benchmark.runner import SECTIONS
from hallu_jax.claims.nli.detector import default_recipe
from hallu_jax.errors import HalluError, RunError
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from tests.claims.spans.networks import tiny_folder
from tests.convert.pytorch_models import build, publish
from tests.navigation.scenes import tiny_config

pytestmark = pytest.mark.slow

OPTIONS = Options(rounds=2, compile_peers=False)
ENCODER = EncoderConfig(vocab_size=30522, layers=1, block=BlockConfig(width=16, heads=2, mlp_width=32))


@pytest.fixture(autouse=True)
def small_products_and_own_settings(monkeypatch):
    monkeypatch.setattr(machine, "product_size", lambda: 64)
    yield
    jax.config.update("jax_default_matmul_precision", None)


def assert_reported(entries, folder, **expected):
    """`expected` has each name's `equal_work` and `parity_checked`."""
    assert {each["name"]: (each["equal_work"], each["parity_checked"]) for each in entries} == expected
    for each in entries:
        low, high = each["speedup_interval"]
        assert low <= each["speedup"] <= high
        assert each["speedup"] == pytest.approx(sum(each["peers"][0]["rounds"]) / sum(each["ours"]["rounds"]))
    results = json.loads(
        json.dumps({key: [] for key in SECTIONS} | machine.describe() | {"comparisons": entries})
    )
    (table,) = tables(results)
    assert len(table.rows) == sum(len(each["peers"]) for each in entries)
    assert write_plot(results, folder / "plot.png")


def test_bert_forward_is_against_the_fastest_peer(tmp_path):
    entries = bert.bert_forward(OPTIONS, tmp_path, ENCODER)
    assert_reported(entries, tmp_path, bert_forward=(True, True))
    speedups = {peer["against"]: peer["speedup"] for peer in entries[0]["peers"]}
    assert (set(speedups), entries[0]["not_run"]) == ({"PyTorch", "ONNX Runtime"}, {})
    assert entries[0]["speedup"] == min(speedups.values())


def test_bert_train_shows_equal_work_too(tmp_path):
    entries = training.bert_train(OPTIONS, tmp_path, dataclasses.replace(ENCODER, layers=2))
    assert_reported(entries, tmp_path, bert_train=(False, True))
    assert [peer["equal_work"] for peer in entries[0]["peers"]] == [False, True]


def test_both_trainers_move_the_weights_alike(tmp_path):
    both = training.Contestants(ENCODER.with_dropout(0), tmp_path, rows=4, saliency=True)
    batch = both.task.collate(both.examples([9, 12, 16, 5]), 16)
    before = np.asarray(both.logits(batch))
    for _ in range(3):
        both.update(batch)
        both.peer_update({}, batch)
    ours, theirs = (np.asarray(each.logits(batch)) - before for each in (both, both.theirs))
    assert np.abs(theirs).min() > 1e-5
    np.testing.assert_allclose(ours, theirs, rtol=0.02)


def test_gaze_train_paper_is_against_padding_and_shows_buckets_too(tmp_path):
    entries = training.gaze_train_paper(OPTIONS, tmp_path, ENCODER)
    assert_reported(entries, tmp_path, gaze_train_paper=(False, True))
    assert [peer["equal_work"] for peer in entries[0]["peers"]] == [False, True]


def test_the_timed_batches_are_as_long_as_an_epochs():
    lengths = text.pair_lengths(8192, np.random.default_rng(0))
    timed = [length for _, length in training.typical_batches(lengths, 2 * training.GAZE_ROUNDS)]
    assert np.mean(timed) == pytest.approx(np.mean(np.ceil(lengths / 16) * 16), rel=0.03)


def test_airbert_agrees_with_a_padded_pass_per_word(tmp_path):
    config = tiny_config(motion_size=0, vision_layers=1)
    config = dataclasses.replace(config, text=dataclasses.replace(config.text, vocab_size=300))
    entries = airbert.airbert(OPTIONS, tmp_path, config)
    assert_reported(entries, tmp_path, airbert_exact=(False, True), airbert_one_pass=(False, False))


def test_the_default_is_timed_beside_each_peer_at_each_precision(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text(
        "claim,context\n" + "".join(f"It is at {n}.,The ferry leaves at nine.\n" for n in range(4))
    )
    folder = tiny_folder(layer={"intercept": 0, "weights": {"wide": 0.1, "close_per_sentence": 1}})
    exact, rounded = answers.answers(dataclasses.replace(OPTIONS, file=file), tmp_path, folder)
    assert_reported([exact, rounded], tmp_path, answers_check=(False, True), answers_check_int8=(False, True))
    peers = {name + way for name in ("PyTorch", "ONNX Runtime") for way in ("", ", two batches at once")}
    assert {peer["against"] for peer in exact["peers"]} == peers
    assert rounded["against"].startswith("ONNX Runtime, dynamic int8")
    assert 0 < rounded["parity_difference"] < 0.1


def test_claims_check_scores_a_users_file_alike(tmp_path):
    labels = {"id2label": dict(enumerate(("entailment", "neutral", "contradiction")))}
    nli = build("DebertaV2ForSequenceClassification", max_position_embeddings=512, **labels)
    encoder = publish(build("BertModel", max_position_embeddings=512), tmp_path / "encoder")
    recipe = default_recipe() | {"nli": str(publish(nli, tmp_path / "nli")), "evidence": f"hybrid:{encoder}"}
    file = tmp_path / "rows.csv"
    context = "The ferry leaves at nine. The museum is closed."
    file.write_text("Claim;Context\n" + "".join(f"The ferry leaves at {n}.;{context}\n" for n in range(5)))
    entries = claims.claims_check(dataclasses.replace(OPTIONS, file=file), tmp_path, recipe)
    assert_reported(entries, tmp_path, claims_check=(True, True))
    assert "5 rows of rows.csv" in entries[0]["work"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a,b\n", "too few for 2 rounds"), ("a,b\n,b\n", "row 1"), ("a,b\n" * 4, "the 3 rows")],
)
def test_a_file_that_cannot_be_timed_is_refused_before_any_model_loads(tmp_path, monkeypatch, rows, message):
    monkeypatch.setattr("hallu_jax.benchmark.comparisons.contest.MOST_ROWS", 3)
    (tmp_path / "rows.csv").write_text(f"claim,context\n{rows}")
    with pytest.raises(HalluError, match=message):
        claims.claims_check(dataclasses.replace(OPTIONS, file=tmp_path / "rows.csv"), tmp_path)


@pytest.mark.parametrize("theirs", [[1, 2.01], [1, np.nan], [[1, 2]]])
def test_no_time_counts_unless_the_outputs_agree(theirs):
    with pytest.raises(RunError, match="no time counts"):
        agreement("a peer", [1, 2], theirs)
