import dataclasses
import functools

import jax
import numpy as np
import pytest

from hallu_jax.models.airbert import FULL_SIZE, Airbert, text_stream_params
from hallu_jax.models.encoder import Encoder
from tests.navigation.scenes import tiny_config
from tests.tiny import randomised, tiny_component

pytestmark = pytest.mark.slow

CONFIG = tiny_config(feature_size=4, motion_size=2)
PARAMS = randomised(Airbert(CONFIG).param_shapes())


def run(batch, config=CONFIG, params=PARAMS):
    return jax.jit(Airbert(config).apply)({"params": params}, batch)


def random_batch(texts=2, paths=2):
    rng = np.random.default_rng(0)
    return {
        "input_ids": rng.integers(1, 40, (texts, 6)),
        "text_mask": np.ones((texts, 6), bool),
        "region_features": rng.normal(size=(paths, 5, 4)),
        "region_locations": rng.uniform(0, 3, (paths, 5, 14)),
        "region_mask": np.ones((paths, 5), bool),
    }


def order(config):
    return " ".join(f"{kind[0].upper()}{index}" for kind, index in config.layer_order())


def test_the_full_size_model_has_the_published_order_and_size():
    assert order(FULL_SIZE) == "T0 T1 T2 T3 T4 T5 C0 T6 V0 C1 T7 V1 C2 T8 V2 C3 T9 V3 C4 T10 V4 C5 T11 V5"
    assert sum(leaf.size for leaf in jax.tree.leaves(Airbert(FULL_SIZE).param_shapes())) == 235_747_841


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [((), "T0 V0 V1"), (((0, 0), (0, 0)), "C0 C1 T0 V0 V1"), (((0, 1), (1, 2)), "V0 C0 T0 V1 C1")],
)
def test_any_schedule_runs_every_layer_once(schedule, expected):
    assert order(tiny_config(vision_layers=2, schedule=schedule)) == expected


@pytest.mark.parametrize("schedule", [((2, 0),), ((1, 0), (0, 0)), ((-1, 0),)])
def test_an_impossible_schedule_is_refused(schedule):
    with pytest.raises(ValueError, match="schedule"):
        tiny_config(schedule=schedule)


def test_dropping_masked_positions_changes_no_score():
    batch = random_batch()
    batch["text_mask"][:, 4:] = batch["region_mask"][:, [1, 4]] = False
    compact = {
        name: array[:, [0, 2, 3]] if "region" in name else array[:, :4] for name, array in batch.items()
    }
    np.testing.assert_allclose(run(batch).logit, run(compact).logit, atol=1e-5)


def test_consecutive_instructions_can_share_a_path():
    batch = random_batch(texts=4)
    repeated = {name: np.repeat(array, 4 // len(array), axis=0) for name, array in batch.items()}
    np.testing.assert_allclose(run(batch).logit, run(repeated).logit, atol=1e-5)


@pytest.mark.parametrize("schedule", [((0, 0),), ((1, 1),)])
def test_computing_only_the_logit_gives_the_same_one(schedule):
    network = Airbert(dataclasses.replace(CONFIG, vision_layers=1, schedule=schedule))
    apply = functools.partial(network.apply, {"params": randomised(network.param_shapes())})
    whole, short = jax.jit(lambda batch: (apply(batch), apply(batch, logit_only=True)))(random_batch())
    assert short.sequence_text.shape[1] == short.sequence_vision.shape[1] == 1
    np.testing.assert_allclose(short.logit, whole.logit, atol=1e-5)


def test_sum_fusion_adds_the_pooled_vectors():
    outputs = run(random_batch(), dataclasses.replace(CONFIG, fusion="sum"))
    expected = (outputs.pooled_text + outputs.pooled_vision) @ PARAMS["score"]["kernel"]
    np.testing.assert_allclose(outputs.logit, expected[:, 0] + PARAMS["score"]["bias"], atol=1e-5)


def test_the_text_stream_can_start_from_bert():
    bert = tiny_component(layers=2)
    config = tiny_config(
        text=dataclasses.replace(bert.config.encoder, layers=1), schedule=(), feature_size=4, motion_size=2
    )
    params = randomised(Airbert(config).param_shapes(), 1) | text_stream_params(bert.params["encoder"], 1)
    batch = random_batch()
    states = jax.jit(Encoder(bert.config.encoder).apply)(
        {"params": bert.params["encoder"]}, batch | {"attention_mask": batch["text_mask"]}
    )
    np.testing.assert_allclose(run(batch, config, params).sequence_text, states[1], atol=1e-5)
