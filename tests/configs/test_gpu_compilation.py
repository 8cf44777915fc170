"""Shallow networks of each family, compiled for H100s that are not there."""

import dataclasses
import functools
import json
import re

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from hallu_jax.benchmark import estimate, machine, sweep
from hallu_jax.benchmark.estimate import compiled_step, footprint
from hallu_jax.benchmark.made_up import configs, weights
from hallu_jax.benchmark.plan import Point
from hallu_jax.claims.spans.close_reader import with_stacked_layers
from hallu_jax.cli.main import main
from hallu_jax.inference.model import scoring_precision
from hallu_jax.io.model_folder import ModelFolder, save_model_folder
from hallu_jax.models.encoder import example_text_batch, stacked
from hallu_jax.models.generation import generate, greedy_ids
from hallu_jax.models.span_classifier import SpanClassifier, SpanClassifierConfig
from hallu_jax.models.speaker import example_steps
from hallu_jax.models.text import DecoderConfig, TextConfig, TextModel
from hallu_jax.training.optimizer import without
from tests.tiny import randomised, tiny_component
from tests.training import toy

pytestmark = pytest.mark.slow

pytest.importorskip("jax_cuda12_plugin", reason="it needs the extra [estimate]")

TINY = "init_from="
FAMILIES = {
    "claims_gaze": [TINY],
    "answers_finetune": [TINY, "adapter_rank=0"],
    "answers_close_reader": ["init_from={deberta}", "model.frozen_layers=1", "adapter_rank=2"],
    "navigation_smoke": ["model.vision.layers=0", "model.co.schedule=1:0"],
    "navigation_pretraining_cpu": [
        *("model.text.layers=0", "model.vision.layers=0", "model.co.schedule=0:0", "inputs.caption_encoder=")
    ],
    "navigation_cpu": ["model.text.layers=0", "model.co.schedule=0:0", "inputs.caption_encoder="],
    "navigation_t5_cpu": ["model.decoder_layers=1", "inputs.caption_encoder="],
    "speaker_cpu": ["model.decoder_layers=1", "inputs.caption_encoder="],
    "follower_cpu": ["inputs.caption_encoder="],
}


@pytest.fixture(autouse=True)
def without_the_compilation_cache():
    jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()
    yield
    jax.config.update("jax_enable_compilation_cache", True)
    compilation_cache.reset_cache()


@pytest.fixture
def set_up(monkeypatch, tmp_path):
    monkeypatch.setattr(sweep, "make_self_contained", functools.partial(configs.make_self_contained, rows=64))
    start = tiny_component("deberta", labels=("entailment", "other"), layers=2)
    start = dataclasses.replace(start, tokenizer=weights.tokenizer())  # It has each made-up word whole.
    save_model_folder(ModelFolder("encoder", {"encoder": start}), tmp_path / "start")

    def make(name, *settings, devices=8):
        flags = tuple(f"--config.{setting.format(deberta=tmp_path / 'start')}" for setting in settings)
        setup = sweep.set_up(Point(name, flags, 16, 32, num_devices=devices, target="h100"), tmp_path)
        return setup, setup.batch(setup.plan_of(0))

    return make


def size(tree):
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def host_waits(program):
    """Returns the instructions at which a GPU's host waits for the device."""
    lines = program.as_text().splitlines()
    waits = re.compile(r" (conditional|infeed|outfeed|send|recv)\(|custom_call_target=\S*callback")
    return [x for x in lines if waits.search(x) or (" while(" in x and "known_trip_count" not in x)]


def compiled(function, *arguments):
    (device,) = machine.target_devices("h100", 1)
    sharding = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments)
    with machine.as_on_a_gpu(device), scoring_precision():
        return jax.jit(function).lower(*shapes).compile()


def assert_stays_on_the_devices(parallel, program):
    assert host_waits(program) == []
    state = parallel.abstract_state()
    shards = sum(np.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in jax.tree.leaves(state))
    assert program.memory_analysis().alias_size_in_bytes == shards


# One GPU runs the same code without the collectives, so the two papers' models stand for the rest there.
@pytest.mark.parametrize(
    ("name", "devices"), [*((name, 8) for name in FAMILIES), ("claims_gaze", 1), ("navigation_smoke", 1)]
)
def test_a_step_sums_each_gradient_once_donates_its_state_and_never_waits(set_up, name, devices):
    setup, batch = set_up(name, *FAMILIES[name], devices=devices)
    program, step = compiled_step(setup.parallel, batch), setup.parallel.step
    assert_stays_on_the_devices(setup.parallel, program)
    scalars = 2 + 3 * ("pretraining" in name)  # The loss, the request to stop, and the loss's logged parts.
    gradients = size(without(step.shapes.params, step.frozen)) + 4 * scalars
    share = footprint(program, devices).collectives / gradients
    assert (0.9 < share <= 1) if devices > 1 else share == 0  # XLA drops gradients that are always 0.


def test_fsdp_peaks_below_pmap_with_at_most_three_times_its_traffic(set_up):
    """Gathering for each accumulation step, or gathering what is frozen, would take more."""
    found, settings = {}, ["accumulation_steps=2", "frozen=encoder/embeddings"]
    for mode in ("pmap", "fsdp"):
        setup, batch = set_up("claims_gab", TINY, f"parallel={mode}", *settings)
        program = compiled_step(setup.parallel, batch)
        assert_stays_on_the_devices(setup.parallel, program)
        before_entry = program.as_text().partition("\nENTRY ")[0]  # A footprint counts a loop's body once.
        assert " while(" in program.as_text()
        assert "all-gather" not in before_entry
        training, step = footprint(program, 8), setup.parallel.step
        scoring = footprint(setup.parallel.trace_evaluation(batch).lower().compile(), 8)
        # The state stays on the devices during a scoring, and only fsdp scores a copy of what it trains.
        copied = size(without(step.shapes.params, step.frozen)) if mode == "fsdp" else 0
        beside = training.held + copied - size(step.shapes.params)
        found[mode] = training, scoring._replace(held=scoring.held + beside)
    for fsdp, pmap in zip(found["fsdp"], found["pmap"], strict=True):
        assert fsdp.peak < pmap.peak
        assert pmap.collectives <= fsdp.collectives <= 3 * pmap.collectives


@pytest.mark.parametrize("mode", ["pmap", "fsdp"])
def test_cudnns_attention_compiles_in_both_directions(set_up, mode):
    setup, batch = set_up("claims_gaze_fast", TINY, f"parallel={mode}")
    program = compiled_step(setup.parallel, batch)
    assert_stays_on_the_devices(setup.parallel, program)
    assert {"Softmax", "SoftmaxBackward"} <= set(re.findall(r'__cudnn\$fmha(\w+)"', program.as_text()))


def test_the_defaults_scoring_of_a_long_window_never_waits():
    """Each of several GPUs runs this same program, on batches of its own."""
    encoder = tiny_component("deberta", layers=2).config.encoder
    network = SpanClassifier(SpanClassifierConfig(encoder=encoder, max_length=512))
    params = randomised(network.param_shapes())
    params["encoder"] = stacked(params["encoder"], encoder)
    batch = {name: np.repeat(x, 256, axis=1) for name, x in network.example_batch().items()}
    assert host_waits(compiled(network.run, params, batch)) == []


def test_the_close_readers_scoring_never_waits():
    reader = with_stacked_layers(tiny_component("deberta", labels=("entailment", "other"), layers=2))
    assert host_waits(compiled(reader.network().run, reader.params, example_text_batch(384))) == []


def test_a_speaker_writes_without_waiting(set_up):
    speaker = set_up("speaker_cpu", *FAMILIES["speaker_cpu"])[0].parallel.step.task.network
    write = functools.partial(generate, speaker, length=9)
    assert host_waits(compiled(write, speaker.param_shapes(), example_steps(speaker.config.steps))) == []


def test_a_text_model_writes_without_waiting():
    encoder = tiny_component("t5").config.encoder
    network = TextModel(
        TextConfig(
            encoder=encoder, decoder=DecoderConfig(layers=1, heads=2, mlp_width=32, start_id=0, end_id=1)
        )
    )
    write = functools.partial(greedy_ids, network.config, length=9)
    params = network.param_shapes()
    params["outputs"] = params["encoder"]["t5"]["words"]
    assert host_waits(compiled(write, params, network.example_batch())) == []
    assert host_waits(jax.jit(write).lower(params, network.example_batch()).compile())  # A CPU stops early.


def test_the_command_gives_a_plan_for_an_a100(tmp_path, capsys):
    flags = ["--estimate", "--target=a100", "--devices=8", f"--output={tmp_path / 'plan.json'}"]
    assert main(["benchmark", toy.__file__, *flags, "--batch-sizes=64"]) == 0
    (plan,) = json.loads((tmp_path / "plan.json").read_text())["estimates"]
    assert (plan["target"], plan["fits"], plan["collective_bytes"]) == ("a100", True, 4 * 673 + 8)
    assert 12 * 673 < plan["peak_memory_bytes"] < 1e6
    assert "NVIDIA A100" in capsys.readouterr().out


def test_a_run_that_does_not_fit_is_given_settings_that_do(monkeypatch, tmp_path):
    def plan(room):
        monkeypatch.setattr(machine.Target, "usable_bytes", room)
        return estimate.estimate(
            Point(toy.__file__, batch_size=1024, num_devices=2, target="h100"), tmp_path
        )[0]

    room = plan(10**9)["peak_memory_bytes"] // 2
    tight = plan(room)
    assert not tight["fits"]
    assert 1 < tight["would_fit"]["accumulation_steps"] <= 8
    assert tight["would_fit"]["peak_memory_bytes"] <= room
    assert plan(100)["would_fit"] is None
