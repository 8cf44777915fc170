import os
import pkgutil
import subprocess
import sys

import pytest

from hallu_jax import registry
from hallu_jax.cli.main import COMMANDS, main

HELP_FOR_ALL = """
import contextlib, sys
from hallu_jax.cli.main import COMMANDS, main
for arguments in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*arguments, "--help"])
heavy = {"jax", "numpy", "spacy", "pandas", "torch", "transformers", "tensorflow_datasets", "grain"}
sys.exit(", ".join(heavy & set(sys.modules)) or 0)
"""


def test_help_imports_no_heavy_library():
    done = subprocess.run([sys.executable, "-c", HELP_FOR_ALL], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"usage: hallu-jax {name}" in done.stdout for name in COMMANDS)


COMPILE = """
from hallu_jax.cli.process import configure_process
configure_process()
import jax
print(jax.jit(jax.lax.neg)(2))
"""


def test_a_damaged_program_is_compiled_again_and_an_unwritable_cache_is_explained(tmp_path):
    def messages(cache):
        variables = {
            "JAX_COMPILATION_CACHE_DIR": str(cache),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        command = [sys.executable, "-c", COMPILE]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert done.stdout == "-2\n"
        return done.stderr.splitlines()

    assert not messages(tmp_path)
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(bytes(10))
    assert not messages(tmp_path)
    assert any(entry.read_bytes())
    (line,) = messages(entry / "below a file")
    assert "HALLU_JAX_CACHE" in line


def test_a_misspelt_flag_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["convert", "a", "b", "--verfy"])
    assert "--verfy" in capsys.readouterr().err


def test_an_unreachable_hub_gives_one_line(tmp_path, capsys):
    assert main(["convert", "nobody/nothing", str(tmp_path / "model")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "nobody/nothing" in line


@pytest.mark.parametrize(
    "table", ["CLAIM_DETECTORS", "NAVIGATION_DETECTORS", "BUILT_IN_MODELS", "TASKS", "DATASETS"]
)
def test_every_listed_name_resolves(table):
    assert all(callable(pkgutil.resolve_name(path)) for path in getattr(registry, table).values())
