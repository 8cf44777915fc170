import dataclasses
import json
from importlib import resources

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import hallu_jax
from hallu_jax.claims import train as starting_point
from hallu_jax.claims.gaze.detector import PairFinder
from hallu_jax.claims.gaze.train import ClassifierTask
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import Component
from hallu_jax.io.rows import read_records
from hallu_jax.models.gaze import SaliencyConfig, SaliencyModel
from hallu_jax.training.config import load_config
from hallu_jax.training.loop import train
from tests.tiny import randomised, tiny_component, tiny_tokenizer

pytestmark = pytest.mark.slow

CONTEXT = "The bridge opened at nine. The ferry leaves at noon. The museum is closed."
ROW = {"claim": "the ferry leaves at nine", "context": CONTEXT, "label": "INCORRECT"}


@pytest.fixture
def build(monkeypatch):
    """A task that starts from the given networks, by name."""

    def build(*overrides, **networks):
        networks = {"encoder": tiny_component(layers=2), **networks}
        monkeypatch.setattr(starting_point, "pretrained", lambda name: networks[name.rpartition("/")[2]])
        settings = [f"--config.{setting}" for setting in ["init_from=encoder", *overrides]]
        return ClassifierTask(load_config("claims_finetune", settings))

    return build


@pytest.fixture
def read(tmp_path):
    def read(task, rows):
        path = tmp_path / "rows.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        examples = task.examples(str(path))
        decode = tiny_tokenizer().decode
        return [
            (decode(examples[i]["input_ids"].tolist()), examples[i]["label"]) for i in range(len(examples))
        ]

    return read


def test_the_smoke_config_learns_and_check_runs_the_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config("claims_smoke", ["--config.num_devices=1", "--config.checkpoint_every=120"])
    model = train(ClassifierTask(config), config, "run")
    lines = [json.loads(line) for line in (tmp_path / "run" / "metrics.jsonl").read_text().splitlines()]
    assert lines[-1]["mean_loss"] < lines[0]["mean_loss"] / 4

    rows = [
        record.fields for record in read_records(resources.files("hallu_jax.examples") / "labelled_dev.csv")
    ]
    results = hallu_jax.load(model).check(rows)
    labels = np.array([row["label"] == "hallucinated" for row in rows])
    scores = np.array([result.p_hallucinated for result in results])
    assert ((scores >= 0.5) == labels).mean() > 0.9
    # Checking reads a row exactly as training did.
    assert -np.log(np.where(labels, scores, 1 - scores)).mean() == pytest.approx(
        lines[-1]["dev_loss"], rel=1e-3
    )


def test_a_rows_own_evidence_is_used_and_other_evidence_is_selected_once(build, read, monkeypatch):
    rows = [
        {**ROW, "evidence": ""},
        {**ROW, "evidence": "The river is closed."},
        {"claim": "a museum", "Evidence": ["The river.", "A bridge."], "label": "supported"},
        {**ROW, "evidence": "['The river.', 'A bridge.']"},
        {**ROW, "claim": "The museum is not closed. The bridge opened."},
    ]
    expected = [
        ("the ferry leaves at noon. the ferry leaves at nine", 1),
        ("the river is closed. the ferry leaves at nine", 1),
        ("the river. a bridge. a museum", 0),
        ("the river. a bridge. the ferry leaves at nine", 1),
        ("the museum is closed. the bridge opened at nine. the museum is not closed. the bridge opened.", 1),
    ]
    assert read(build(), rows) == expected
    monkeypatch.delattr(PairFinder, "find")
    assert read(build(), rows) == expected


def test_a_long_document_keeps_the_window_with_most_of_the_claim(build, read, caplog):
    row = {**ROW, "context": "The river is closed. " * 20 + CONTEXT}
    ((text, _),) = read(build("model.evidence=document", "model.max_length=32"), [row])
    assert "ferry leaves at noon" in text
    assert "1 of 1 pairs exceed" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"claim": " "}, "claim is empty"),
        ({"label": "maybe"}, "not understood"),
        ({"evidence": 7}, "evidence must be text"),
        ({"claim": "a " * 300}, "room"),
    ],
)
def test_a_bad_row_stops_the_run_or_is_counted(build, read, caplog, change, message):
    rows = [ROW, ROW | change]
    with pytest.raises(HalluError, match=f"row 1 .*{message}.*skip_bad_rows"):
        read(build(), rows)
    assert len(read(build("data.skip_bad_rows=true"), rows)) == 1
    assert "left out 1 rows" in caplog.text


def test_skipped_rows_are_counted_by_label_and_spans_point_to_their_config(build, read, caplog):
    long, right = {"claim": "the ferry " * 150}, ROW | {"label": "CORRECT"}
    read(build(), [ROW, right])
    assert "answers_finetune" not in caplog.text
    rows = [
        ROW | long,
        ROW | long,
        ROW | {"label": None, "spans": [[4, 9]]},
        right,
        right | long,
        ROW | {"label": "?"},
    ]
    assert [label for _, label in read(build("data.skip_bad_rows=true"), rows)] == [1, 0]
    assert "left out 4 rows: 1 of 2 faithful, 2 of 3 hallucinated, 1 of 1 unlabelled" in caplog.text
    assert "answers_finetune" in caplog.text


def test_training_reads_markdown_and_pleasantries_as_check_does(build, read, caplog):
    answer = {
        "response": "Sure! The **ferry** leaves at nine [1].",
        "retrieved_contexts": CONTEXT.split(". "),
    }
    rows = [answer | {"label": "INCORRECT"}, answer | {"response": "I hope this helps!", "label": "CORRECT"}]
    evidence = "the bridge opened at nine the ferry leaves at noon"  # A passage for each sentence.
    assert read(build(), rows) == [(f"{evidence} sure! the * * ferry * * leaves at nine [ 1 ].", 1)]
    assert "1 of 1 faithful (1: it asserts nothing" in caplog.text


def test_bare_labels_need_their_meaning(build, read):
    rows = [ROW | {"label": 0}, ROW | {"label": 1}]
    with pytest.raises(HalluError, match=r"--config\.data\.hallucinated_label"):
        read(build(), rows)
    assert [label for _, label in read(build("data.hallucinated_label=0"), rows)] == [1, 0]


def test_a_misspelt_label_does_not_pass_in_silence(build, read, caplog):
    rows = [ROW | {"label": "good"}, ROW | {"label": "bad"}]
    read(build("data.hallucinated_label=bad"), rows)
    assert "every row" not in caplog.text
    read(build("data.hallucinated_label=bda"), rows)
    assert "every row is faithful" in caplog.text


@pytest.mark.parametrize("family", ["bert", "roberta", "mpnet", "deberta", "t5"])
def test_any_encoder_starts_both_modules(build, family):
    settings = ["model.layers=1", "model.saliency=true", "model.mark_overlap=true"]
    task = build(*settings, encoder=tiny_component(family, layers=2))
    shapes = task.network.param_shapes()
    given = flatten_dict(task.pretrained_params())
    new = {path[-2] for path in flatten_dict(shapes) if path not in given}
    assert new == {"overlap", "classifier", "head_in", "head_out"}
    assert {path[0] for path in given if "layer_1" in path} == {"saliency"}

    example = {"input_ids": np.arange(5, 10), "token_type_ids": np.array([0, 0, 0, 1, 1]), "label": 1}
    losses, _ = jax.eval_shape(task.loss, shapes, task.collate([example] * 2, 8), jax.random.key(0))
    assert losses.shape == (2,)


def test_the_second_phase_starts_from_the_first_and_a_classifier_from_itself(build, tmp_path):
    config = SaliencyConfig(encoder=tiny_component().config.encoder, head_width=8)
    first = Component(
        "saliency", config, randomised(SaliencyModel(config).param_shapes(), 1), tiny_tokenizer()
    )
    (tmp_path / "first").mkdir()
    settings = ["model.saliency=true", f"model.saliency_from={tmp_path}/first"]
    task = build(*settings, first=first)
    jax.tree.map(np.testing.assert_array_equal, task.pretrained_params()["saliency"], first.params)

    params = randomised(task.network.param_shapes(), 2)
    trained = Component("gaze_classifier", task.network.config, params, tiny_tokenizer())
    again = build("model.saliency=true", encoder=trained)
    jax.tree.map(np.testing.assert_array_equal, again.pretrained_params(), params)
    assert "classifier" not in build("model.head=flat", encoder=trained).pretrained_params()

    other = tiny_tokenizer()
    other.add_tokens(["quay"])
    with pytest.raises(HalluError, match="different vocabularies"):
        build(*settings, first=dataclasses.replace(first, tokenizer=other))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["model.head=mean"], "model.head must be"),
        (["model.layers=3"], "has 2"),
        (["model.max_length=0"], "at least 8"),
        (["model.saliency=true", "model.head=first_token"], "no use of saliency"),
        (["model.saliency_from=somewhere"], "model.saliency=true"),
        (["model.saliency=true", "model.saliency_from=nowhere"], "train a saliency config first"),
    ],
)
def test_settings_that_cannot_work_are_refused(build, settings, message):
    with pytest.raises(HalluError, match=message):
        build(*settings)
