from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from hallu_jax.errors import HalluError
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import load_model_folder
from hallu_jax.training.hosts import choose_devices
from hallu_jax.training.parallel import MODES
from hallu_jax.training.scoring import score
from hallu_jax.training.step import Step
from tests.training.toy import ToyExamples, ToyTask, assert_same, exported, get_config, logged, run

pytestmark = pytest.mark.slow

both_modes = pytest.mark.parametrize("mode", MODES)
PLAIN = {"dropout": 0.0, "data__dev": "21/1"}


def set_up(mode, devices, task_class=ToyTask, **changes):
    config = get_config(**changes)
    task = task_class(config)
    parallel = MODES[mode](Step(task, config), jax.devices()[:devices], config.accumulation_steps)
    return config, task, parallel, parallel.initial_state({})


@both_modes
@pytest.mark.parametrize(("devices", "parts"), [(4, 1), (2, 2)])
def test_devices_and_accumulation_do_not_change_the_run(tmp_path, undropped, mode, devices, parts):
    losses = run(tmp_path, parallel=mode, num_devices=devices, accumulation_steps=parts, **PLAIN)
    assert losses == pytest.approx(logged(undropped), abs=1e-5)
    for name in ("gradient_norm", "dev_loss"):  # Adam would hide gradients of the wrong scale.
        assert logged(tmp_path, name) == pytest.approx(logged(undropped, name), abs=1e-5)
    assert_same(exported(tmp_path), exported(undropped), 1e-4)


@both_modes
def test_no_two_devices_parts_or_steps_share_a_dropout_mask(mode):
    class MaskTask(ToyTask):
        def loss(self, params, batch, dropout_key):
            """The loss is the random draw of the marked row."""
            draws = jax.random.uniform(dropout_key, batch["marked"].shape)
            return draws * batch["marked"] + 0 * params["head"]["bias"], {}

    _, _, parallel, state = set_up(mode, 4, MaskTask, accumulation_steps=2)

    def draw(step, row):
        start = jax.tree.map(jnp.copy, state._replace(step=state.step + step))
        return float(parallel.update(start, {"marked": np.arange(8) == row})[1]["loss"])

    draws = [draw(step, row) for step in range(2) for row in range(8)]
    assert len(set(draws)) == 16
    assert draw(0, 0) == draws[0]


@both_modes
@pytest.mark.parametrize("rows", [503, 3])
def test_evaluation_counts_every_row_once_on_eight_devices(mode, rows):
    config, task, parallel, state = set_up(mode, 8, batch_size=16)
    examples = ToyExamples(rows)
    losses, outputs = jax.jit(parallel.step.evaluate)(
        parallel.to_host(state.params), task.collate(examples, 16)
    )
    losses, outputs = jax.device_get((losses, outputs))
    expected = {"loss": losses.mean(), "accuracy": outputs["right"].mean(), "rows": rows, "in_order": 1}
    assert score(parallel, state.params, examples, config) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("mode", "share"), [("pmap", 1), ("fsdp", 1 / 4)])
def test_each_device_holds_its_share_of_a_donated_state(mode, share):
    _, task, parallel, before = set_up(mode, 4, dropout=0.0)
    with jax.transfer_guard_device_to_host("disallow"):
        state, _ = parallel.update(before, task.collate(ToyExamples(8), 16))
    assert all(array.is_deleted() for array in jax.tree.leaves(before.params))
    matrices = [array for array in jax.tree.leaves(state) if array.ndim == 2]
    assert len(matrices) == 3 * 3  # The parameters and Adam's two moments.
    assert {array.addressable_shards[0].data.size / array.size for array in matrices} == {share}


@pytest.mark.parametrize(("first", "second"), [("pmap", "fsdp"), ("fsdp", "pmap")])
def test_a_checkpoint_from_four_devices_resumes_on_two_and_predicts_on_one(
    tmp_path, undropped, first, second
):
    run(tmp_path, parallel=first, num_devices=4, num_steps=8, optimizer__schedule_steps=12, **PLAIN)
    losses = run(tmp_path, parallel=second, num_devices=2, optimizer__schedule_steps=12, **PLAIN)
    assert losses == pytest.approx(logged(undropped), abs=1e-5)
    batch = ToyTask(get_config()).collate(ToyExamples(3), 16)
    models = [Model(load_model_folder(path / "model").components["toy"]) for path in (tmp_path, undropped)]
    assert_same(models[0](batch), models[1](batch), 1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"platform": "gpu"}, "no gpu device"),
        ({"num_devices": 16, "batch_size": 16}, "num_devices is 16, but JAX has 8"),
        ({"attention_kernel": "cudnn", "precision": "bfloat16", "attention_dropout": 0.0}, "NVIDIA GPU"),
        ({"num_devices": 3}, "8 does not divide over 3"),
        ({"accumulation_steps": 3}, "3 accumulation"),
    ],
)
def test_a_run_without_the_devices_it_needs_does_not_start(tmp_path, changes, message):
    with pytest.raises(HalluError, match=message):
        run(tmp_path / "run", **changes)
    assert not (tmp_path / "run").exists()


def test_several_hosts_leave_a_compilation_cache_that_is_already_in_use(monkeypatch):
    def is_stored(name):
        def program(x):
            return x + 1

        program.__name__ = name
        jax.jit(program)(np.float32(1))
        return any(Path(jax.config.jax_compilation_cache_dir).glob(f"jit_{name}-*"))

    seconds = jax.config.jax_persistent_cache_min_compile_time_secs
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        assert is_stored("on_one_host")
        with monkeypatch.context() as patch:
            patch.setattr(jax, "process_count", lambda: 2)
            choose_devices(get_config(num_devices=0))
        assert not is_stored("on_two_hosts")
    finally:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", seconds)
        jax.config.update("jax_enable_compilation_cache", True)
        compilation_cache.reset_cache()


@both_modes
@pytest.mark.parametrize(("setting", "precision"), [("tensorfloat32", "HIGH"), ("float32", "HIGHEST")])
def test_every_product_of_an_update_has_the_configured_precision(mode, setting, precision):
    config = get_config(matmul_precision=setting)
    task = ToyTask(config)
    parallel = MODES[mode](Step(task, config), jax.devices()[:2])
    program = parallel.trace(task.collate(ToyExamples(8), 16)).lower().as_text()
    assert program.count(f"precision = [{precision}, {precision}]") == program.count("dot_general") > 0


@both_modes
def test_a_batch_is_on_its_way_one_step_early_and_trains_the_same(mode):
    _, task, parallel, state = set_up(mode, 2)
    batches, read = [task.collate(ToyExamples(8, seed), 16) for seed in range(3)], []
    stream = parallel.prefetched(read.append(index) or batch for index, batch in enumerate(batches))
    placed = [next(stream)]
    assert read == [0, 1]
    for batch, each in zip(batches, [*placed, *stream], strict=True):
        losses = [parallel.update(jax.tree.map(jnp.copy, state), x)[1]["loss"] for x in (batch, each)]
        assert losses[0] == losses[1]


def test_fsdp_gathers_only_what_it_trains_for_a_scoring():
    _, _, parallel, state = set_up("fsdp", 4, frozen="words")
    whole = parallel.whole(state.params)
    assert whole["words"]["embedding"] is state.params["words"]["embedding"]
    assert all(array.is_fully_replicated for array in jax.tree.leaves(whole))
    assert_same(whole, state.params)


def test_both_modes_draw_the_same_dropout_masks(tmp_path):
    losses = [run(tmp_path / mode, parallel=mode, num_devices=2, num_steps=3) for mode in MODES]
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)
