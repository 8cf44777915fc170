import json
from functools import partial

import jax
import numpy as np
import pytest

import hallu_jax
from hallu_jax.cli.main import main
from hallu_jax.convert import speaker
from hallu_jax.convert.conversion import Options, TorchCheckpoint
from hallu_jax.convert.state_dict import read_tensors
from hallu_jax.errors import HalluError
from hallu_jax.models.generation import generate
from hallu_jax.navigation.graph import Route
from hallu_jax.results import Span
from tests.convert.pytorch_models import torch
from tests.convert.pytorch_speaker import CHECKPOINT, PytorchSpeaker, path_inputs, write_random_speaker

pytestmark = pytest.mark.slow

assert_close = partial(np.testing.assert_allclose, atol=1e-4, rtol=0)
PATH_INPUTS = ("view_inputs", "action_inputs", "path_lengths")


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    return write_random_speaker(tmp_path_factory.mktemp("random"))


@pytest.fixture(scope="module")
def expected(golden):
    return dict(np.load(golden / "io.npz"))


@pytest.fixture(scope="module")
def converted(golden, tmp_path_factory):
    folder = tmp_path_factory.mktemp("speaker") / "model"
    assert main(["convert", str(golden), str(folder), "--set", "angle_size=8"]) == 0
    return folder


@pytest.fixture(scope="module")
def loaded(golden, converted):
    scene = {"connectivity": golden / "connectivity", "observations": golden / "views.tsv"}
    return hallu_jax.load_speaker(converted, **scene)


@pytest.fixture(scope="module")
def examples(golden):
    rows = json.loads((golden / "examples.json").read_text()).values()
    routes = [Route(row["scan"], tuple(row["path"]), row["heading"]) for row in rows]
    return [row["generated_instr"] for row in rows], routes


def test_the_restated_speaker_gives_the_outputs_of_the_authors_code(shared):
    """The other tests hold the package to the restated one, and so run without the authors' files."""
    folder = shared / "golden" / "speaker_tiny"
    theirs, rows = np.load(folder / "io.npz"), json.loads((folder / "examples.json").read_text()).values()
    model, state = (
        PytorchSpeaker(),
        torch.load(folder / CHECKPOINT, weights_only=True)["speaker_model"]["state_dict"],
    )
    assert not model.load_state_dict(state, strict=False).missing_keys
    inputs = path_inputs(folder, rows)
    for name, array in (
        inputs | model.outputs(inputs["view_inputs"], inputs["action_inputs"], theirs["labels"])
    ).items():
        assert_close(array, theirs[name], err_msg=name)


def test_the_authors_own_sample_converts_and_comes_back(shared, tmp_path):
    folder = shared / "golden" / "speaker_tiny"
    assert main(["convert", str(folder), str(tmp_path / "model"), "--set", "angle_size=8"]) == 0
    theirs, rows = np.load(folder / "io.npz"), json.loads((folder / "examples.json").read_text()).values()
    model = hallu_jax.load_model(tmp_path / "model")
    assert_close(model({name: theirs[name] for name in (*PATH_INPUTS, "labels")}).logits, theirs["logits"])
    for row, labels in zip(rows, theirs["labels"], strict=True):
        assert model.tokenizer.encode(row["generated_instr"]).ids == labels[labels > 0].tolist()
    assert_comes_back(folder, tmp_path / "model", tmp_path / "out")


def test_an_export_has_the_checkpoints_tensors(golden, converted, tmp_path):
    assert_comes_back(golden, converted, tmp_path / "out")


def assert_comes_back(source, model, destination):
    assert main(["export", str(model), str(destination)]) == 0
    theirs, ours = (
        torch.load(each / CHECKPOINT, weights_only=True)["speaker_model"]["state_dict"]
        for each in (source, destination)
    )
    assert ours.keys() == {name for name in theirs if not name.startswith("encoder.")}
    assert all(torch.equal(tensor, theirs[name]) for name, tensor in ours.items())


def test_the_outputs_are_the_authors(converted, expected):
    outputs = hallu_jax.load_model(converted)({name: expected[name] for name in (*PATH_INPUTS, "labels")})
    for name in ("encoder_inputs", "encoder_outputs", "logits", "label_log_probs"):
        assert_close(getattr(outputs, name), expected[name], err_msg=name)
    assert_close(-outputs.label_log_probs.mean(), expected["loss"])


def test_an_unpadded_path_gives_the_authors_other_outputs(converted, expected):
    alone = {name: expected[name][:1, :5] for name in PATH_INPUTS[:2]}
    alone |= {"path_lengths": [5], "labels": expected["labels"][:1, :23]}
    assert_close(hallu_jax.load_model(converted)(alone).logits[0], expected["unpadded_logits_0"])


def test_greedy_decoding_is_the_authors(converted, expected):
    model = hallu_jax.load_model(converted)
    paths = {name: expected[name] for name in PATH_INPUTS}
    written = jax.jit(partial(generate, model.module, length=12))(model.params, paths)
    np.testing.assert_array_equal(written.ids, expected["greedy_ids"][:, 1:])


def test_paths_are_encoded_as_the_authors_encode_them(loaded, examples, expected):
    batch = loaded.paths.pad([loaded.paths.encode(route) for route in examples[1]], 7)
    for name in PATH_INPUTS:
        assert_close(batch[name], expected[name], err_msg=name)


def test_a_row_alone_has_the_probabilities_of_the_authors_batch(loaded, examples, expected):
    for row, (text, route) in enumerate(zip(*examples, strict=True)):
        (scored,) = loaded.score([text], [route])
        count = np.count_nonzero(expected["labels"][row])
        assert [token.id for token in scored.tokens] == expected["labels"][row, :count].tolist()
        assert_close([t.log_probability for t in scored.tokens], expected["label_log_probs"][row, :count])
        # Every piece but the end token belongs to exactly one word, bare word starts included.
        by_words = sum(np.log(scored.probability(word)) for word in scored.words)
        assert by_words == pytest.approx(scored.log_probability - scored.tokens[-1].log_probability)


def test_markers_change_no_probability(loaded, examples):
    texts = ["Go down the hallway.", "Go down the [unused0] hallway [unused1]."]
    plain, marked = loaded.score(texts, examples[1][:1] * 2)
    assert marked.log_probability == pytest.approx(plain.log_probability)
    assert marked.probability(Span(22, 29, "")) == pytest.approx(plain.probability(Span(12, 19, "")))


@pytest.mark.parametrize(
    ("changes", "angle_size", "message"),
    [
        ({}, "128", "--set angle_size"),
        ({"transformer.lm_head.weight": np.zeros((160, 32))}, "8", "ties them"),
        ({"action_transform.weight": np.zeros((1, 1))}, "8", "second Transformer"),
        ({"lstm.weight_ih_l1": np.zeros((1, 1))}, "8", "has no place"),
    ],
)
def test_another_kind_of_speaker_is_refused(golden, changes, angle_size, message):
    tensors = read_tensors(golden / "best_val_unseen_bleu") | changes
    source = TorchCheckpoint(tensors, golden, json.loads((golden / "config.json").read_text()), None)
    with pytest.raises(HalluError, match=message):
        speaker.convert(source, Options({"angle_size": angle_size}))
