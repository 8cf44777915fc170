import signal
import subprocess
import sys

import pytest

from hallu_jax.io.staging import staged_folder

# Sends itself a signal just before it renames the folder named last.
WRITER = """
import os, pathlib, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it as ignored.
from hallu_jax.io.staging import staged_folder
path, number, renamed = pathlib.Path(sys.argv[1]), int(sys.argv[2]), [sys.argv[3]]
def stop(event, arguments):
    if event == "os.rename" and pathlib.Path(arguments[0]).name in renamed:
        renamed.clear()
        os.kill(os.getpid(), number)
sys.addaudithook(stop)
with staged_folder(path) as staged:
    (staged / "weights").write_text("later")
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("renamed", ["model [1]", "hallu-jax.new"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_stopped_writer_loses_nothing_and_leaves_nothing_for_good(tmp_path, number, renamed):
    (path := tmp_path / "model [1]").mkdir()
    (path / "weights").write_text("earlier")
    done = subprocess.run([sys.executable, "-c", WRITER, path, str(number), renamed], capture_output=True)
    assert done.returncode in (-number, 128 + number)
    if number == signal.SIGKILL:
        assert names(tmp_path)[-1].startswith("model [1].partial-")
        with pytest.raises(ZeroDivisionError), staged_folder(path):
            raise ZeroDivisionError
    assert names(tmp_path) == [path.name]
    assert (path / "weights").read_text() == "earlier"


def test_what_a_late_thread_writes_after_a_failure_goes_with_the_next_write(tmp_path):
    with pytest.raises(ZeroDivisionError), staged_folder(tmp_path / "model") as staged:
        raise ZeroDivisionError
    (staged / "params").mkdir(parents=True)
    with staged_folder(tmp_path / "model"):
        pass
    assert names(tmp_path) == ["model"]


def test_a_live_writer_and_a_users_folder_are_left_alone(tmp_path):
    (tmp_path / "model.partial-mine").mkdir()
    with staged_folder(tmp_path / "model") as first:
        with staged_folder(tmp_path / "model"):
            pass
        (first / "weights").touch()
    assert names(tmp_path) == ["model", "model.partial-mine"]
    assert names(tmp_path / "model") == ["weights"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
