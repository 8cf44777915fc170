import json

import jax
import numpy as np
import pytest

from hallu_jax.benchmark.made_up import weights
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import Component
from hallu_jax.models.follower import TURNS
from hallu_jax.models.text import TextConfig
from hallu_jax.navigation.follower import train as follower_training
from hallu_jax.navigation.follower.inputs import ChoiceEncoder, pad_texts
from hallu_jax.navigation.follower.model import NETWORK, FollowerModel
from hallu_jax.navigation.follower.train import FollowerTask
from hallu_jax.navigation.graph import Route
from hallu_jax.training.config import load_config
from hallu_jax.training.step import lower_step
from tests.navigation.followers import tiny_follower
from tests.navigation.scenes import CONNECTIVITY, PATH, write_captions
from tests.navigation.speakers import SCENE

pytestmark = pytest.mark.slow

ROUTE, IDS = Route("cottage", tuple(PATH), 0.3), np.arange(5, 12)


def encoded(route=ROUTE, folder=None, **scene):
    return FollowerModel.open(folder or tiny_follower(), **SCENE | scene).paths.encode(route)


@pytest.mark.parametrize("architecture", ["tracker", "vln_bert"])
def test_a_choice_depends_on_no_later_step_and_on_no_padding(architecture):
    model = Model(tiny_follower(architecture).component(NETWORK))
    whole = encoded()
    other = encoded(Route("cottage", (*PATH[:2], "bedroom_dresser"), ROUTE.heading))
    tight = model(ChoiceEncoder.pad([whole]) | pad_texts([IDS], len(IDS))).log_probs[0]
    padded = model(ChoiceEncoder.pad([whole, other], 6, 8) | pad_texts([IDS, IDS], 16)).log_probs
    probabilities, options = np.exp(np.asarray(padded)), tight.shape[1]
    np.testing.assert_allclose(probabilities[0, :4, :options], np.exp(tight), atol=1e-5)
    np.testing.assert_allclose(probabilities[1, :2], probabilities[0, :2], atol=1e-5)
    np.testing.assert_allclose(np.exp(tight).sum(axis=1, where=whole.option_mask), 1, atol=1e-5)
    assert not np.allclose(probabilities[1, 2], probabilities[0, 2], atol=1e-3)


def test_nothing_is_seen_from_a_viewpoint_that_is_not_reached(tmp_path):
    def exchange(captions):
        captions[PATH[-1]] = captions["attic_trunk"]

    plain, changed = encoded(), encoded(observations=write_captions(tmp_path, exchange))
    np.testing.assert_array_equal(plain.views[:-1], changed.views[:-1])
    assert not np.array_equal(plain.views[-1], changed.views[-1])
    assert not encoded(folder=tiny_follower(use_views=False)).views.any()


def test_in_a_mirror_only_the_turns_change(tmp_path):
    nodes = json.loads((CONNECTIVITY / "cottage_connectivity.json").read_text())
    for node in nodes:
        node["pose"][3] *= -1
    (tmp_path / "cottage_connectivity.json").write_text(json.dumps(nodes))
    plain, mirror = encoded(), encoded(Route("cottage", ROUTE.path, -ROUTE.heading), connectivity=tmp_path)
    for name in sorted(vars(plain).keys() - {"views", "view_turns"}):
        ours, theirs = getattr(plain, name), getattr(mirror, name)
        if name in TURNS:
            ours, theirs = np.exp(-1j * ours), np.exp(1j * theirs)
        np.testing.assert_allclose(ours, theirs, atol=1e-5, err_msg=name)


def test_the_full_size_step_lowers(monkeypatch):
    layers = {name: {} for name in ("embeddings", *(f"layer_{index}" for index in range(12)))}
    bert = Component("text", TextConfig(encoder=weights.BERT_BASE), {"encoder": layers})
    monkeypatch.setattr(follower_training, "pretrained", lambda _: bert)
    config = load_config("follower_paper")
    task = FollowerTask(config)
    batch = task.network.example_batch() | {"step_mask": np.ones((1, 1), bool)}
    state, metrics = lower_step(task, config, batch).out_info
    assert metrics["loss"].shape == ()
    assert sorted(task.start.params["encoder"]) == sorted(state.params["encoder"])
    assert round(sum(leaf.size for leaf in jax.tree.leaves(state.params)) / 1e6) == 149
