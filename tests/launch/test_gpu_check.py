import functools
import json
import os
import runpy
import subprocess
import sys
import types
from pathlib import Path

import jax
import pytest

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "launch" / "gpu_check.py"
ABSENT = ("tensorflow_datasets", "grain")


def run(*arguments, **variables):
    command = [sys.executable, SCRIPT, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_without_a_gpu_nothing_is_measured(tmp_path):
    done = run(tmp_path / "results")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "sees no GPU" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_rehearsal_needs_no_tfds_or_grain(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({ABSENT}))\n")
    done = run(tmp_path, "--rehearse", "--minutes=1440", PYTHONPATH=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert "airbert_tiny, float32" in str(json.loads((tmp_path / "parity.json").read_text())["parity"])
    for name in ("claims_smoke", "navigation_smoke"):
        assert len(json.loads((tmp_path / f"{name}.json").read_text())["configs"]) == 2


def test_a_benchmark_is_stopped_at_the_deadline(tmp_path):
    script = runpy.run_path(SCRIPT)
    script["benchmark"].__globals__["time"] = types.SimpleNamespace(monotonic=lambda: 0)
    assert script["benchmark"]("claims_smoke", [], tmp_path, 0) == "not reached in time"
    assert script["benchmark"]("claims_smoke", [], tmp_path, 0.01) == "not finished in time"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("obeys_lengths", [True, False])
def test_parity_tells_a_kernel_that_ignores_lengths(monkeypatch, obeys_lengths):
    """JAX's own attention stands in for cuDNN's, behind the same call."""
    changes = {"implementation": "xla"} | ({} if obeys_lengths else {"key_value_seq_lengths": None})
    attend = jax.nn.dot_product_attention

    @functools.wraps(attend)
    def stand_in(*arrays, **options):
        return attend(*(each.astype("float32") for each in arrays), **options | changes).astype("bfloat16")

    monkeypatch.setattr(jax.nn, "dot_product_attention", stand_in)
    found = list(runpy.run_path(SCRIPT)["training_parity"](("cudnn",)))
    assert [each.difference < each.tolerance for each in found] == [True] * 2 + [obeys_lengths] * 2, found
