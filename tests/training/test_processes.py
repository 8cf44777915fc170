"""Real processes: killed ones, and two hosts on loopback."""

import multiprocessing
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from hallu_jax.errors import HalluError, RunError
from tests.training import toy
from tests.training.toy import assert_same, exported, logged, run

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
# `hallu-jax train`, with the CPU collectives bound to loopback instead of the host's name.
COMMAND = """
import functools, sys
sys.modules["torch"] = None  # tensorboardX would spend seconds importing it.
from jax._src.lib import _jax
_jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
from hallu_jax.cli.main import main
sys.exit(main(["train", *sys.argv[1:]]))
"""


def start(workdir, *flags, **variables):
    return subprocess.Popen(
        [sys.executable, "-c", COMMAND, toy.__file__, "--workdir", workdir, *flags],
        cwd=ROOT,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(*processes, status):
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * len(processes), "\n".join(outputs)
    assert not any("Traceback" in output for output in outputs), "\n".join(outputs)
    return outputs


def two_hosts(workdir, mode, second_only=None, devices=2, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    variables |= {
        "HALLU_JAX_COORDINATOR": address,
        "HALLU_JAX_HOSTS": "2",
        "JAX_NUM_CPU_DEVICES": str(devices),
    }
    settings = (f"parallel={mode}", f"num_devices={2 * devices}", "dropout=0", "data.dev=21/1")
    flags = [f"--config.{setting}" for setting in settings]
    return [
        start(workdir, *flags, HALLU_JAX_HOST="0", **variables),
        start(workdir, *flags, HALLU_JAX_HOST="1", **variables | (second_only or {})),
    ]


def test_kills_at_the_worst_moments_change_nothing(tmp_path, unbroken):
    def folders():
        return sorted(path.name.partition("-")[0] for path in (tmp_path / "checkpoints").iterdir())

    finish(start(tmp_path, TOY_KILL="os.rename@checkpoints/8.orbax"), status=-signal.SIGKILL)
    assert folders() == ["4", "8.orbax"]
    assert max(logged(tmp_path)) >= 8
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 13, "lo')
    finish(start(tmp_path, TOY_KILL="shutil.rmtree@4.deleted"), status=-signal.SIGKILL)
    assert folders() == ["12", "4.deleted", "8"]
    finish(start(tmp_path, TOY_KILL="os.rename@/model.partial-"), status=-signal.SIGKILL)
    assert not (tmp_path / "model").exists()

    assert run(tmp_path) == logged(unbroken)
    assert_same(exported(tmp_path), exported(unbroken))
    assert folders() == ["12", "8"]
    assert not list(tmp_path.glob("model.*"))


@pytest.mark.parametrize("mode", ["pmap", "fsdp"])
def test_two_hosts_stop_together_resume_and_match_one_device(tmp_path, undropped, mode):
    workdir, rows = tmp_path / "run", tmp_path / "rows"
    outputs = finish(*two_hosts(workdir, mode, {"TOY_SIGNAL": "SIGTERM@6"}), status=128 + signal.SIGTERM)
    assert all("4 x cpu on 2 host(s)" in output and "saved at step" in output for output in outputs)
    converting = {"TOY_CONVERT": "tests/fixtures/airbert_tiny", "HALLU_JAX_CACHE": str(tmp_path / "first")}
    own_cache = {"HALLU_JAX_CACHE": str(tmp_path / "second")}
    outputs = finish(*two_hosts(workdir, mode, own_cache, TOY_ROWS_READ=str(rows), **converting), status=0)
    first, second = (re.findall("Converted to .+", output) for output in outputs)
    assert first == second != []
    assert set(rows.read_text().split()) == {"4"}  # Half of each batch.
    for name in ("loss", "gradient_norm", "dev_loss", "dev_rows", "dev_in_order"):
        assert logged(workdir, name) == pytest.approx(logged(undropped, name), abs=1e-5)
    assert_same(exported(workdir), exported(undropped), 1e-4)


def test_a_host_that_cannot_start_stops_the_other(tmp_path):
    (tmp_path / "file").touch()
    first, second = finish(*two_hosts(tmp_path / "file" / "run", "pmap"), status=2)
    assert "cannot write to the workdir" in first
    assert "host 0 has stopped" in second


def test_a_host_that_loses_another_says_so_and_exits(tmp_path):
    first, second = two_hosts(tmp_path, "pmap", {"TOY_SIGNAL": "SIGKILL@9"}, devices=1)
    finish(second, status=-signal.SIGKILL)
    (output,) = finish(first, status=1)
    assert output.splitlines()[-1].startswith("hallu-jax: error: training broke down")


def test_reader_processes_give_the_same_run_and_outlive_a_signal_to_the_group(tmp_path, unbroken):
    """Each reader signals the whole process group, as Slurm or a terminal would."""
    command = [sys.executable, "-m", "hallu_jax", "train", toy.__file__, "--workdir", tmp_path]
    command += ["--config.read_processes=2"]
    options = {"cwd": ROOT, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    signalling = os.environ | {"TOY_SIGNAL_GROUP": "3"}
    finish(subprocess.Popen(command, env=signalling, start_new_session=True, **options), status=143)
    assert 0 < max(logged(tmp_path)) < 12
    assert run(tmp_path, read_processes=3) == logged(unbroken)
    assert not multiprocessing.active_children()


def test_a_reader_that_dies_or_cannot_start_stops_the_run(tmp_path, monkeypatch):
    class Local(toy.ToyTask):
        pass

    with pytest.raises(HalluError, match="top of a module"):
        run(tmp_path, Local, read_processes=1)
    monkeypatch.setenv("TOY_SIGNAL", "SIGKILL@2")
    with pytest.raises(RunError, match="a reader process died"):
        run(tmp_path, toy.HazardTask, read_processes=1)
