import gc
import importlib.metadata
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.file_server import server  # noqa: F401

# Parallel workers inherit the settings below, so the first process hands on the user's own.
_USER_ENVIRONMENT = json.loads(os.environ.setdefault("HALLU_JAX_TESTS_USER", json.dumps(dict(os.environ))))
# Before JAX is imported: virtual devices, no network, and nothing written to the user's cache.
_CACHE = tempfile.TemporaryDirectory(prefix="hallu_jax_tests_")
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Tiny models spend their time compiling.
# XLA's older emitters compile a quarter sooner, but are being retired. `--pretrained` tests use the new ones.
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HALLU_JAX_CACHE"] = _CACHE.name
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{_CACHE.name}/compiled")
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
gc.set_threshold(50_000)  # Tracing makes many small objects, and searching them took a tenth of the time.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Reference data that cannot be committed, in a folder beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data folder is not beside the checkout")
    return folder


def pytest_collection_modifyitems(config, items):
    """Leaves out the slow tests, unless they are asked for or their own file is named."""
    named = {Path(argument.partition("::")[0]).resolve() for argument in config.args}
    if not config.getoption("--slow"):
        slow = {item for item in items if item.get_closest_marker("slow") and item.path not in named}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")
    parser.addoption("--pretrained", action="store_true", help="also test with real weights")
    parser.addoption("--whole-flow", action="store_true", help="train the runs of `reproduce` at a tiny size")


@pytest.fixture(scope="session")
def online_environment(request):
    """The environment of a user's own command, with their caches and their network."""
    if not request.config.getoption("--pretrained"):
        pytest.skip("it downloads 1 GB of weights; pass --pretrained")
    return _USER_ENVIRONMENT


_SKIPPED_MODULES = []


def pytest_collectreport(report):
    if report.skipped:
        _SKIPPED_MODULES.append(report.nodeid)


def pytest_collection_finish(session):
    """Workers note the skipped modules themselves, since xdist passes on only one for each reason."""
    if hasattr(session.config, "cache"):
        session.config.cache.set("skipped/modules", _SKIPPED_MODULES)


def pytest_terminal_summary(terminalreporter, config):
    """Lists the skipped tests and modules, for `pytest @.pytest_cache/d/skipped/tests` to run just those."""
    if hasattr(config, "cache") and not hasattr(config, "workerinput"):
        skipped = {report.nodeid for report in terminalreporter.stats.get("skipped", [])}
        skipped |= set(config.cache.get("skipped/modules", []))
        (config.cache.mkdir("skipped") / "tests").write_text("".join(f"{each}\n" for each in sorted(skipped)))
