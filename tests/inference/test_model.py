import jax
import numpy as np

from hallu_jax.inference import model as models
from hallu_jax.inference.model import Model
from tests.tiny import tiny_component

BATCH = {"input_ids": np.arange(8).reshape(2, 4), "attention_mask": np.ones((2, 4), np.int32)}


def test_scoring_keeps_full_precision_whatever_the_process_prefers():
    model = Model(tiny_component())
    for run in (model, model.compiled(lambda outputs: outputs.hidden)):
        with jax.default_matmul_precision("tensorfloat32"):
            program = jax.jit(run).lower(BATCH).as_text()
        assert program.count("precision = [HIGHEST, HIGHEST]") == program.count("dot_general") > 0


def test_a_long_job_takes_the_devices_in_turn_and_gives_the_same_outputs(monkeypatch):
    devices = jax.local_devices()[:3]
    monkeypatch.setattr(models, "scoring_devices", lambda: devices)
    monkeypatch.setattr(models, "BATCHES_ON_ONE_DEVICE", 2)
    run = Model(tiny_component()).compiled(lambda outputs: outputs.hidden)
    outputs = [run(BATCH) for _ in range(7)]
    assert [devices.index(output.device) for output in outputs] == [0, 0, 0, 1, 2, 0, 1]
    for output in outputs:
        np.testing.assert_array_equal(output, outputs[0])


def test_compiling_beforehand_serves_every_device(monkeypatch, caplog):
    monkeypatch.setattr(models, "scoring_devices", lambda: jax.local_devices()[:3])
    monkeypatch.setattr(models, "BATCHES_ON_ONE_DEVICE", 0)
    run = Model(tiny_component()).compiled(lambda outputs: outputs.hidden)
    with jax.log_compiles():
        run(BATCH, compile_only=True)
        assert "Compiling" in caplog.text
        caplog.clear()
        assert len({run(BATCH).device for _ in range(3)}) == 3
    assert "Compiling" not in caplog.text
