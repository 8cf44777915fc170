import pytest

from hallu_jax.errors import HalluError
from tests.training.toy import ToyTask, logged, run

pytestmark = pytest.mark.slow


def logging_task(name):
    class Logging(ToyTask):
        def loss(self, params, batch, dropout_key):
            losses, outputs = super().loss(params, batch, dropout_key)
            return losses, outputs | {name: 2 * losses.mean(), "constant": 3}

    return Logging


@pytest.mark.parametrize(("mode", "devices", "parts"), [("pmap", 1, 1), ("pmap", 2, 2), ("fsdp", 2, 2)])
def test_a_scalar_of_the_loss_is_logged_as_the_whole_batchs_mean(tmp_path, mode, devices, parts):
    layout = {"parallel": mode, "num_devices": devices, "accumulation_steps": parts}
    losses = run(tmp_path, logging_task("doubled"), num_steps=2, data__dev="5", data__buckets=1, **layout)
    assert logged(tmp_path, "doubled") == pytest.approx({step: 2 * x for step, x in losses.items()})
    assert logged(tmp_path, "constant") == {1: 3, 2: 3}
    assert logged(tmp_path, "dev_rows") == {2: 5}
    assert not logged(tmp_path, "right")


@pytest.mark.parametrize("name", ["loss", "dev_accuracy"])
def test_a_scalar_cannot_take_a_name_of_the_trainers(tmp_path, name):
    with pytest.raises(HalluError, match=f"scalar named '{name}'"):
        run(tmp_path, logging_task(name), num_steps=1)
