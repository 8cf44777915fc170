import json
import logging
import re
import resource
import shutil
import signal
import struct
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.image import imread
from orbax.checkpoint import PyTreeCheckpointHandler
from tensorboardX.proto.event_pb2 import Event

from hallu_jax.errors import HalluError, RunError
from hallu_jax.training.checkpoints import Progress
from hallu_jax.training.dashboards import Board
from hallu_jax.training.loop import continued_pace, train
from hallu_jax.training.optimizer import Pace
from hallu_jax.training.run import Stopped
from hallu_jax.training.workdir import claim
from tests.damage import cut_short, zero_weights
from tests.training.toy import HazardTask, ToyTask, assert_same, exported, get_config, kept, logged, run

pytestmark = pytest.mark.slow


def contents(workdir):
    return {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture
def finished(tmp_path, unbroken):
    return Path(shutil.copytree(unbroken, tmp_path / "run"))


@pytest.fixture
def messages(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("hallu_jax"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("hallu_jax"), "handlers", [])
    caplog.set_level(logging.INFO, "hallu_jax")
    return caplog


def test_the_best_checkpoint_is_kept_and_exported_across_an_extension(tmp_path):
    """The development labels are flipped, so the more the model learns, the worse it scores."""
    options = {"data__dev": "100/0/flipped", "optimizer__schedule_steps": 60, "checkpoint_every": 15}
    run(tmp_path, num_steps=15, **options)
    early = exported(tmp_path)
    run(tmp_path, num_steps=60, log_every=20, **options)
    dev, mean = logged(tmp_path, "dev_loss"), logged(tmp_path, "mean_loss")
    assert list(dev) == [15, 30, 45, 60]
    assert min(dev, key=dev.get) == 15
    assert list(mean)[14:] == [15, 20, 30, 40, 45, 60]
    assert mean[60] < 0.7 * mean[1]
    assert kept(tmp_path) == [15, 45, 60]
    assert_same(exported(tmp_path), early)


@pytest.mark.parametrize("decay", ["linear", "cosine"])
def test_extending_a_run_never_raises_its_rate(tmp_path, messages, decay):
    options = {"optimizer__decay": decay, "optimizer__final_fraction": 0.01, "keep_checkpoints": 9}
    run(tmp_path, **options)
    planned = logged(tmp_path, "learning_rate")
    shutil.rmtree(tmp_path / "checkpoints/12")  # As if it had been killed after step 8.
    run(tmp_path, num_steps=20, **options)
    assert "never rises again" not in messages.text
    extended = logged(tmp_path, "learning_rate")
    assert extended[8] == planned[8] > extended[9] > planned[9]

    shutil.rmtree(tmp_path / "checkpoints/20")
    run(tmp_path, num_steps=20, **options)
    assert logged(tmp_path, "learning_rate") == extended
    run(tmp_path, num_steps=24, **options)
    assert "never rises again" in messages.text
    rates = [*logged(tmp_path, "learning_rate").values()]
    assert len(rates) == 24
    assert (np.diff(rates[1:]) < 0).all()


def test_a_checkpoint_without_a_pace_takes_it_from_the_workdirs_config(finished):
    pace = continued_pace(Progress({}, step=8), get_config(num_steps=20), finished)
    assert pace == Pace(length=12, end=20, start=7, position=7)


def test_an_undefined_metric_is_null_and_never_the_best(tmp_path, messages):
    class Scripted(ToyTask):
        best_metric, best_mode, scores = "auc", "max", iter([np.nan, 0.7, 0.6])

        def metrics(self, outputs):
            return {"auc": next(self.scores)}

    run(tmp_path, Scripted, data__dev="21/1")
    assert logged(tmp_path, "dev_auc") == {4: None, 8: 0.7, 12: 0.6}
    assert "from step 8 (the best by dev_auc" in messages.text


@pytest.mark.parametrize("steps", [12, 5])
def test_repeating_a_finished_run_changes_nothing(finished, unbroken, steps):
    shutil.rmtree(finished / "model")
    before = contents(finished)
    run(finished, num_steps=steps)
    assert before.items() <= contents(finished).items()
    assert_same(exported(finished), exported(unbroken))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_saves_first_and_the_run_resumes_exactly(tmp_path, unbroken, monkeypatch, name):
    handler = signal.getsignal(signal.Signals[name])
    options = {"checkpoint_every": 100, "log_every": 12}
    monkeypatch.setenv("TOY_SIGNAL", f"{name}@7")
    with pytest.raises(Stopped, match=f"stopped by {name}") as stopped:
        run(tmp_path, HazardTask, **options)
    assert stopped.value.exit_status == 128 + signal.Signals[name]
    assert signal.getsignal(signal.Signals[name]) == handler
    assert 0 < kept(tmp_path)[0] < 12
    assert run(tmp_path, **options) == {12: logged(unbroken)[12]}
    assert logged(tmp_path, "mean_loss")[12] == pytest.approx(np.mean([*logged(unbroken).values()]))
    assert_same(exported(tmp_path), exported(unbroken))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"batch_size": 4, "seed": 1}, "batch_size was 8 and is now 4; .*seed was 0"),
        ({"optimizer__learning_rate": 0.1}, "optimizer.learning_rate was 0.03"),
        ({"data__train": "100/0/flipped"}, "data.train"),
        ({"data__dev": "10"}, "data.dev"),
    ],
)
def test_a_changed_config_does_not_resume(finished, changes, message):
    before = contents(finished)
    with pytest.raises(HalluError, match=message) as error:
        run(finished, num_steps=20, **changes)
    assert error.value.exit_status == 2
    assert contents(finished) == before


def test_a_second_run_in_the_workdir_is_refused(finished):
    before = contents(finished)
    with claim(finished), pytest.raises(HalluError, match="another run is using"):
        run(finished, num_steps=20)
    assert contents(finished) == before


def test_a_model_whose_checkpoints_are_gone_is_not_overwritten(finished):
    shutil.rmtree(finished / "checkpoints")
    with pytest.raises(HalluError, match="has a model but no checkpoint"):
        run(finished)
    assert len(logged(finished)) == 12


def test_a_folder_with_another_config_is_left_alone(tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(HalluError, match="not a run's"):
        run(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_another_programs_log_is_left_alone(tmp_path):
    for name in ("config.json", "metrics.jsonl"):
        (tmp_path / name).write_text('{"step": 7}\n')
    with pytest.raises(HalluError, match="not a run's"):
        run(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"step": 7}\n'] * 2


def test_an_unwritable_workdir_fails_before_any_data_is_read(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(HalluError, match="cannot write to the workdir"):
        run(tmp_path / "file" / "run", data__train="never opened")


@pytest.mark.parametrize("damage", [cut_short, zero_weights, shutil.rmtree])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(finished, unbroken, messages, damage):
    damage(finished / "checkpoints/12")
    (finished / "checkpoints/12").mkdir(exist_ok=True)
    assert run(finished) == logged(unbroken)
    assert_same(exported(finished), exported(unbroken))
    assert re.search("Going back to step 8: .*checkpoints/12", messages.text)
    assert (finished / "checkpoints/12.damaged").is_dir()


def test_nothing_changes_when_every_checkpoint_is_damaged(finished):
    for step in kept(finished):
        zero_weights(finished / f"checkpoints/{step}")
    before = contents(finished)
    with pytest.raises(HalluError, match=r"12 is damaged .*no earlier one is sound"):
        run(finished)
    assert contents(finished) == before


def test_a_damaged_best_checkpoint_gives_way_to_the_next_best(tmp_path, messages):
    options = {"data__dev": "100/0/flipped", "num_steps": 45, "checkpoint_every": 15}
    run(tmp_path, **options)
    zero_weights(tmp_path / "checkpoints/15")
    run(tmp_path, **options)
    assert "The best step is lost" in messages.text
    assert "from step 30" in messages.messages[-1]


def test_a_full_disk_during_export_gives_one_line(finished):
    before, limits = contents(finished), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(RunError, match=r"model \(File too large\); the checkpoint of step 12 is whole$"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
        try:
            run(finished)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: each for path, each in contents(finished).items() if ".partial-" not in str(path)} == before
    run(finished)  # It also removes what TensorStore's other threads wrote after the failure.
    assert {path.name for path in finished.glob("model*")} == {"model"}


def test_a_resumed_run_is_one_run_in_weights_and_biases(finished, monkeypatch):
    wandb = pytest.importorskip("wandb")
    for name in ("CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(finished.parent))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for steps in (13, 14):
        losses = run(finished, num_steps=steps, wandb_project="toy")
    wandb.teardown()
    files = list(finished.glob("wandb/offline-run-*/*.wandb"))
    assert len({file.name for file in files}) == 1
    recorded = b"".join(file.read_bytes() for file in files)
    assert all(f"{losses[step]}".encode()[:10] in recorded for step in (13, 14))


def test_a_failed_save_stops_the_run_and_leaves_the_last_checkpoint(tmp_path, unbroken, monkeypatch):
    finalize = PyTreeCheckpointHandler.finalize

    def full_disk(self, folder):
        if folder.name.startswith("8"):
            raise OSError(28, "No space left on device")
        finalize(self, folder)

    with monkeypatch.context() as patch:
        patch.setattr(PyTreeCheckpointHandler, "finalize", full_disk)
        with pytest.raises(RunError, match=r"No space left.*checkpoint of step 4 is whole"):
            run(tmp_path, keep_checkpoints=1)
    assert run(tmp_path) == logged(unbroken)
    assert kept(tmp_path) == [8, 12]


def test_a_full_disk_under_the_logs_stops_the_run(finished, monkeypatch):
    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Board, "write", full_disk)
    with pytest.raises(RunError, match=r"No space left.*checkpoint of step 12 is whole"):
        run(finished, num_steps=14)


@pytest.mark.parametrize("broken", ["loss", "gradient norm"])
def test_a_non_finite_step_is_never_saved(finished, broken):
    class Diverging(ToyTask):
        def loss(self, params, batch, dropout_key):
            zero = 0 * params["head"]["bias"]
            return jnp.ones(8) * (1 / zero if broken == "loss" else jnp.sqrt(zero)), {}

    with pytest.raises(RunError, match=rf"the {broken} is not finite .* at step 13; .* step 12 is whole"):
        run(finished, Diverging, num_steps=20, checkpoint_every=1)
    assert kept(finished) == [8, 12]
    assert max(logged(finished)) == 12


def test_a_run_describes_itself(tmp_path, monkeypatch, messages):
    monkeypatch.chdir(tmp_path)
    config = get_config(num_devices=4, profile_steps=2, dropout=0.0)
    assert train(ToyTask(config), config, "runs/a") == tmp_path / "runs/a/model"
    workdir = tmp_path / "runs/a"
    for fact in ("4 x cpu on 1 host", "8 global, 2 per device", "float32 compute", "Parameters: 673"):
        assert fact in messages.messages[0]
    assert "examples/s, 0:00:00 left" in messages.messages[-2]
    assert json.loads((workdir / "config.json").read_text()) == config.to_dict()
    assert {"jax", "flax", "hallu-jax"} <= json.loads((workdir / "versions.json").read_text()).keys()
    assert (imread(workdir / "curves.png")[..., :3].std(axis=-1) > 0.1).sum() > 300  # The curve's colour.
    assert list(workdir.glob("tensorboard/plugins/profile/*/*.xplane.pb"))

    (events,) = workdir.glob("tensorboard/events.*")
    data, scalars = events.read_bytes(), {}
    while data:  # A length, its checksum, an event and its checksum.
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        scalars |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    assert {step: value for (tag, step), value in scalars.items() if tag == "loss"} == logged(workdir)


def test_a_terminal_gets_a_progress_bar(finished, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "120")
    losses = run(finished, num_steps=14)
    shown = capsys.readouterr().err
    assert all(part in shown for part in ("14/14", f"loss {losses[14]:.4f}", "examples/s", "0:00:00"))
