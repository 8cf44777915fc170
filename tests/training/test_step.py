from functools import partial

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from hallu_jax.errors import HalluError
from hallu_jax.models.text import TextModel
from hallu_jax.training.optimizer import learning_rate_schedule, make_optimizer
from hallu_jax.training.step import Step, lower_step
from tests.tiny import tiny_component
from tests.training.toy import ToyExamples, ToyTask, assert_same, exported, get_config, logged, run

pytestmark = pytest.mark.slow

PARAMS = {"a": {"kernel": np.ones((2, 2), np.float32), "bias": np.ones(2, np.float32)}}
CONSTANT = {"optimizer__decay": "constant", "optimizer__warmup_fraction": 0.0}


def first_update(grads, **changes):
    optimizer = make_optimizer(get_config(**CONSTANT, **changes), PARAMS)
    return optimizer.update(jax.tree.map(lambda p: p * grads, PARAMS), optimizer.init(PARAMS), PARAMS)[0]["a"]


@pytest.mark.parametrize(
    ("decay", "expected"),
    [
        ("linear", [0, 0.5, 1, 0.875, 0.5, 0.5]),
        ("cosine", [0, 0.5, 1, 0.9268, 0.5, 0.5]),
        ("constant", [0, 0.5, 1, 1, 1, 1]),
    ],
)
def test_schedules(decay, expected):
    config = get_config(num_steps=100)
    config.optimizer.update(learning_rate=1.0, warmup_fraction=0.2, decay=decay, final_fraction=0.5)
    schedule = learning_rate_schedule(config)
    assert [float(schedule(update)) for update in (0, 10, 20, 40, 100, 150)] == pytest.approx(
        expected, abs=1e-4
    )


def test_weight_decay_spares_vectors():
    update = first_update(0.0, optimizer__weight_decay=0.5)
    np.testing.assert_allclose(update["kernel"], -0.03 * 0.5)
    np.testing.assert_array_equal(update["bias"], 0)


@pytest.mark.parametrize(("clip_norm", "gradient"), [(0.0, 10.0), (6**0.5, 1.0)])
def test_clipping_and_epsilon(clip_norm, gradient):
    update = first_update(10.0, optimizer__clip_norm=clip_norm, optimizer__epsilon=1.0)
    np.testing.assert_allclose(update["bias"], -0.03 * gradient / (gradient + 1), rtol=1e-4)


def test_a_multiplier_changes_one_subtree():
    update = first_update(1.0, optimizer__multipliers="*/bias=10", optimizer__weight_decay=0.0)
    np.testing.assert_allclose(update["bias"], 10 * update["kernel"][0], rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frozen": "word"}, "the nearest is 'words'"),
        ({"frozen": "*"}, "nothing to train"),
        ({"optimizer__multipliers": {"haed": 2}}, "the nearest is 'head'"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_refused(changes, message):
    config = get_config(**changes)
    with pytest.raises(HalluError, match=message):
        Step(ToyTask(config), config)


def test_frozen_subtrees_keep_their_pretrained_values_and_have_no_optimizer_state(tmp_path):
    pretrained = {"words": {"embedding": np.linspace(-1, 1, 24 * 16, dtype=np.float32).reshape(24, 16)}}
    pretrained["head"] = {"kernel": np.full((16, 1), 0.1, np.float32)}
    original = jax.tree.map(np.copy, pretrained)

    class Pretrained(ToyTask):
        def pretrained_params(self):
            return pretrained

    run(tmp_path, Pretrained, frozen="words, hidden/bias", data__buckets=1)
    params = exported(tmp_path)
    assert_same(params["words"], original["words"])
    assert not params["hidden"]["bias"].any()
    assert (params["head"]["kernel"] != original["head"]["kernel"]).all()
    assert_same(pretrained, original)  # Donation did not reach the task's own arrays.
    config = get_config(frozen="words")
    assert (24, 16) not in map(np.shape, jax.tree.leaves(Step(ToyTask(config), config).shapes.optimizer))


def test_pretrained_parameters_of_another_shape_are_refused():
    config = get_config()
    misfits = {"head": {"bias": np.zeros(2)}, "tail": np.zeros(1)}
    with pytest.raises(HalluError, match="head/bias, tail"):
        Step(ToyTask(config), config).initial_params(misfits)


def test_new_parameters_are_the_seeds_own_and_each_shape_is_compiled_once(caplog):
    """One program for all the draws of full-size Airbert did not compile in eight minutes on an H100."""
    config = get_config(seed=5)
    task = ToyTask(config)
    task.network = tiny_component(layers=4).network()
    expected = flatten_dict(task.network.init_params(jax.random.key(5)), sep="/")
    given = {"encoder/embeddings/words/embedding": expected["encoder/embeddings/words/embedding"] + 1}
    step = Step(task, config)
    jax.clear_caches()
    with jax.log_compiles():
        params = step.initial_params(unflatten_dict(given, sep="/"))
    jax.tree.map(
        partial(np.testing.assert_allclose, rtol=1e-6), flatten_dict(params, sep="/"), expected | given
    )
    shapes = {each.shape for path, each in expected.items() if each.ndim == 2 and path not in given}
    assert caplog.text.count("Compiling jit(_normal)") == len(shapes)


def test_bfloat16_computes_nearly_the_same_with_a_float32_state(tmp_path, undropped):
    losses = run(tmp_path, precision="bfloat16", dropout=0.0)
    assert losses != pytest.approx(logged(undropped), abs=1e-5)
    assert losses == pytest.approx(logged(undropped), abs=0.02)
    assert {leaf.dtype for leaf in jax.tree.leaves(exported(tmp_path))} == {np.dtype("float32")}


class EncoderTask(ToyTask):
    def __init__(self, config):
        super().__init__(config)
        self.network = TextModel(tiny_component(labels="ab").config, self.dtype, self.remat)

    def loss(self, params, batch, dropout_key):
        outputs = self.network.apply({"params": params}, batch, train=True, rngs={"dropout": dropout_key})
        return (outputs.logits[:, 0] - batch["label"]) ** 2, {}


def test_rematerialisation_recomputes_and_gives_the_same_gradient():
    results, products = [], []
    for remat in (False, True):
        config = get_config(remat=remat)
        task = EncoderTask(config)
        batch = task.collate(ToyExamples(8), 16)
        lowered = lower_step(task, config, batch)
        state = Step(task, config).initial_state(jax.device_put(tiny_component(labels="ab").params))
        results.append(lowered.compile()(state, jax.tree.map(lambda x: x[None], batch))[1])
        products.append(lowered.as_text().count("dot_general"))
    assert_same(*results, 1e-4)
    assert products[1] > products[0]


def test_lowering_allocates_no_parameters():
    config = get_config(accumulation_steps=2)
    task = EncoderTask(config)
    before = sum(array.nbytes for array in jax.live_arrays())
    text = lower_step(task, config, task.collate(ToyExamples(1), 16)).as_text()
    assert "tensor<2x4x16xi32>" in text
    assert "callback" not in text
    assert sum(array.nbytes for array in jax.live_arrays()) - before < 1000
