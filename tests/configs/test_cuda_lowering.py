"""Each full-size training step, as it is handed to the CUDA compiler for eight devices."""

import functools
import math
import re

import jax
import pytest
from jax._src.cudnn import fused_attention_stablehlo

from hallu_jax.benchmark import sweep
from hallu_jax.benchmark.made_up import configs, weights
from hallu_jax.benchmark.plan import Point
from hallu_jax.claims import train as starting_point
from hallu_jax.io.model_folder import Component
from hallu_jax.models.text import TextConfig
from hallu_jax.training import hosts
from hallu_jax.training.optimizer import without

pytestmark = pytest.mark.slow

FULL_SIZE = [
    *("navigation_paper_cpu", "navigation_t5_small"),
    *("claims_gab", "claims_gaze", "claims_document", "saliency_gaze", "claims_gaze_fast"),
    *("navigation_paper", "navigation_paper_fast", "navigation_one_pass", "speaker_paper"),
    *("navigation_pretraining", "navigation_lstm", "navigation_t5_base"),
]
# Two of Airbert's 30 attentions have a single query, and are folded.
BY_CUDNN = {"claims_gaze_fast": 24, "navigation_paper_fast": 28}
HOST_TRAFFIC = re.compile(r"callback|stablehlo\.(infeed|outfeed|send|recv)")
_REDUCED = re.compile(r'"stablehlo\.all_reduce".*?\}\) : \(tensor<((?:\d+x)*)f?(\w+)>', re.DOTALL)


@pytest.fixture
def lowered(monkeypatch, tmp_path):
    """On made-up data, with no weights."""
    tiny = starting_point.starting_point("")
    bert = Component("text", TextConfig(encoder=weights.BERT_BASE), {}, tiny.tokenizer)
    monkeypatch.setattr(weights, "save_random_encoder", lambda encoder, path: "bert-base")
    monkeypatch.setattr(starting_point, "pretrained", lambda _: bert)
    monkeypatch.setattr(sweep, "make_self_contained", functools.partial(configs.make_self_contained, rows=64))
    monkeypatch.setattr(hosts, "choose_devices", lambda config: jax.devices()[: config.num_devices])
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91000)

    def lower(name, *flags):
        setup = sweep.set_up(Point(name, flags, num_devices=8), tmp_path)
        traced = setup.parallel.trace(setup.batch(setup.plan_of(0)))
        return setup.parallel.step, traced.lower(lowering_platforms=("cuda",)).as_text()

    return lower


def assert_stays_on_the_devices(step, text):
    assert not HOST_TRAFFIC.search(text)
    donated = len(re.findall(r"jax\.buffer_donor|tf\.aliasing_output", text))
    assert donated == len(jax.tree.leaves(step.shapes))


@pytest.mark.parametrize("name", FULL_SIZE)
def test_each_gradient_is_summed_once_and_nothing_else_travels(lowered, name):
    step, text = lowered(name)
    assert "mhlo.num_partitions = 8" in text
    assert_stays_on_the_devices(step, text)
    assert not re.search(r"stablehlo\.(all_gather|all_to_all|reduce_scatter|collective_)", text)
    summed = [math.prod(map(int, re.findall(r"\d+", shape))) for shape, _ in _REDUCED.findall(text)]
    trainable = [leaf.size for leaf in jax.tree.leaves(without(step.shapes.params, step.frozen))]
    scalars = 2 + 3 * ("pretraining" in name)  # The loss, the request to stop, and the loss's logged parts.
    assert sorted(summed) == sorted(trainable + [1] * scalars)
    assert text.count("__cudnn$fmhaSoftmaxBackward") == BY_CUDNN.get(name, 0)


def test_the_sharded_step_splits_every_matrix(lowered):
    step, text = lowered("navigation_paper", "--config.parallel=fsdp")
    assert_stays_on_the_devices(step, text)
    arguments = re.search(r"func\.func public @main\((.*?)\) -> ", text)[1].split("%arg")
    matrices = sum(leaf.ndim > 1 for leaf in jax.tree.leaves(step.shapes))
    assert sum('{"devices"}' in each for each in arguments if re.search("donor|aliasing", each)) == matrices
