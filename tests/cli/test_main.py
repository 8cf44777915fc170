import os
import subprocess
import sys

import pytest

from hallu_jax.cli.main import COMMANDS, main

pytestmark = pytest.mark.slow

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


def test_help_leads_with_the_everyday_commands(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    assert listed[:8] == [
        "check",
        "evaluate",
        "calibrate",
        "train",
        "convert",
        "export",
        "benchmark",
        "serve",
    ]
    assert set(listed) >= set(COMMANDS)


@pytest.mark.parametrize(
    "command",
    [
        "observe pictures --encoder any --output views.tsv",
        "check rows.jsonl --report page.html --panoramas pictures --connectivity graphs",
    ],
)
def test_a_missing_extra_is_named(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "py360convert", None)
    assert main(command.split()) == 2
    assert "needs the extra [images]: pip install py360convert" in capsys.readouterr().err


def test_a_command_keeps_xlas_own_caches_off_the_disk_and_starts_quietly():
    """XLA dies on a GPU if it cannot write them. The extra [estimate] would log a traceback."""
    script = """
from hallu_jax.cli.process import configure_process
configure_process()
import jax
from jax._src.compiler import get_compile_options
jax.devices()
options = get_compile_options(1, 1).executable_build_options.debug_options
print(repr(options.xla_gpu_per_fusion_autotune_cache_dir))
"""
    environment = {k: v for k, v in os.environ.items() if not k.endswith(("_PLATFORMS", "_XLA_CACHES"))}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout == "''\n"
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("device", "given", "searches"), [("/", None, False), ("/", "", True), ("/none", None, True)]
)
def test_on_a_gpu_xla_searches_for_no_kernels_unless_the_user_sets_its_flags(device, given, searches):
    """XLA would also die of a flag that it does not know."""
    script = f"""
from hallu_jax.cli import process
process._NVIDIA_DEVICES = [{device!r}]
process.configure_process()
import jax, os
jax.jit(jax.lax.neg)(2)
print("autotune_level=0" not in os.environ.get("XLA_FLAGS", ""))
"""
    environment = {k: v for k, v in (os.environ | {"XLA_FLAGS": given}).items() if v is not None}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout == f"{searches}\n", done.stderr
