"""The best checkpoint, early stopping, class weights, and naming a checkpoint as a model."""

import os
import shutil
import signal
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import hallu_jax
from hallu_jax.api import open_model
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import load_model_folder
from hallu_jax.io.model_names import pretrained
from hallu_jax.training.run import Stopped
from hallu_jax.training.scoring import Criterion
from hallu_jax.training.workdir import claim
from tests.training.toy import ToyTask, assert_same, exported, get_config, kept, logged, run

pytestmark = pytest.mark.slow

# The development labels are flipped, so the more the model learns, the worse it scores.
WORSENING = {"data__dev": "100/0/flipped", "num_steps": 40, "eval_every": 5, "checkpoint_every": 20}


@pytest.fixture(scope="module")
def worsening(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("worsening")
    run(workdir, **WORSENING)
    return workdir


def best(workdir):
    losses = logged(workdir, "dev_loss")
    return min(losses, key=losses.get)


def test_a_best_step_between_checkpoints_is_saved_and_any_kept_step_is_a_model(worsening):
    assert list(logged(worsening, "dev_loss")) == list(range(5, 41, 5))
    assert best(worsening) < 20
    assert kept(worsening) == [best(worsening), 20, 40]
    step = worsening / "checkpoints" / str(best(worsening))
    assert_same(hallu_jax.load_model(step).params, exported(worsening))
    last = pretrained(worsening / "checkpoints/40").params
    assert not np.allclose(last["head"]["kernel"], exported(worsening)["head"]["kernel"])
    for name in ("checkpoints/35", "checkpoints"):
        with pytest.raises(
            HalluError, match=rf"best, /latest or /STEP; the run kept {best(worsening)}, 20, 40"
        ):
            hallu_jax.load_model(worsening / name)


def test_another_criterion_chooses_again_among_the_kept_steps(worsening, tmp_path):
    workdir = shutil.copytree(worsening, tmp_path / "run")
    run(workdir, best_metric="dev_loss", best_mode="max", **WORSENING)
    assert_same(exported(workdir), pretrained(workdir / "checkpoints/40").params)
    run(workdir, **WORSENING)
    assert_same(exported(workdir), exported(worsening))


@pytest.mark.parametrize(("metric", "mode"), [("perplexity", "min"), ("dev_loss", "min"), ("roc_auc", "max")])
def test_a_metric_is_optimised_in_its_own_direction(metric, mode):
    config = get_config(best_metric=metric)
    assert Criterion.of(ToyTask(config), config).mode == mode


def test_the_best_or_latest_checkpoint_of_a_live_run_can_be_saved(worsening, tmp_path, capsys):
    workdir = Path(shutil.copytree(worsening, tmp_path / "run", ignore=shutil.ignore_patterns("model")))
    with pytest.raises(HalluError, match=r"did you mean .*checkpoints/best"):
        load_model_folder(workdir)
    for name, step in (("best", best(worsening)), ("latest", 40)):
        with claim(workdir):
            assert main(["save", str(workdir / "checkpoints" / name), str(tmp_path / name / "model")]) == 0
        assert capsys.readouterr().out.endswith(f"checkpoints/{step}\n")
        stored = open_model(workdir / f"checkpoints/{step}")
        assert_same(exported(tmp_path / name), stored.components["toy"].params)
    assert_same(exported(tmp_path / "best"), exported(worsening))


def test_a_run_stops_early_and_stays_stopped(worsening, tmp_path):
    for _ in range(2):
        assert max(run(tmp_path, early_stopping_patience=3, **WORSENING)) == best(worsening) + 15 < 40
        assert_same(exported(tmp_path), exported(worsening))
    # By another criterion it has not stalled.
    assert max(run(tmp_path, early_stopping_patience=3, best_mode="max", **WORSENING)) == 40


def test_a_misspelt_metric_loses_no_step(worsening, tmp_path):
    with pytest.raises(HalluError, match=r"best_metric must be one of loss, accuracy, .*not 'acuracy'"):
        run(tmp_path, best_metric="acuracy", **WORSENING)
    assert kept(tmp_path) == [5]
    run(tmp_path, best_metric="accuracy", **WORSENING)
    accuracy = logged(tmp_path, "dev_accuracy")
    assert accuracy == logged(worsening, "dev_accuracy")
    assert kept(tmp_path) == [max(accuracy, key=accuracy.get), 20, 40]


def test_a_signal_cuts_scoring_short_and_the_next_start_makes_it_up(worsening, tmp_path):
    class Signalled(ToyTask):
        def loss(self, params, batch, dropout_key):
            if dropout_key is None:  # Traced for the first development batch.
                os.kill(os.getpid(), signal.SIGTERM)
            return super().loss(params, batch, dropout_key)

    with pytest.raises(Stopped, match="saved at step 5"):
        run(tmp_path, Signalled, **WORSENING)
    assert not logged(tmp_path, "dev_loss")
    run(tmp_path, **WORSENING)
    for name in ("loss", "mean_loss", "dev_loss"):
        assert logged(tmp_path, name) == logged(worsening, name)
    assert_same(exported(tmp_path), exported(worsening))


class Weighted(ToyTask):
    classes = ("faithful", "hallucinated")


def test_each_loss_gets_the_weight_of_its_class():
    task = Weighted(get_config(class_weights="hallucinated=3, faithful=0.5"))
    assert task.weighted(jnp.array([2.0, 2.0, 4.0]), jnp.array([0, 1, 0.5])).tolist() == [1, 6, 7]


@pytest.mark.parametrize(
    ("task", "weights", "message"),
    [
        (ToyTask, "hallucinated=3", "weights no classes"),
        (Weighted, "1=3", "CLASS=WEIGHT, for faithful and hallucinated"),
        (Weighted, "faithful=-1", "not negative"),
    ],
)
def test_class_weights_that_cannot_apply_are_refused(tmp_path, task, weights, message):
    with pytest.raises(HalluError, match=message):
        run(tmp_path, task, class_weights=weights)
