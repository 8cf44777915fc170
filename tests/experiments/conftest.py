import pytest

from hallu_jax.evaluation.metrics import bootstrap_intervals
from hallu_jax.experiments.inputs import MIRROR


@pytest.fixture(autouse=True)
def mirror(server, monkeypatch):
    """Every download of these tests comes from the loopback server."""
    monkeypatch.setenv(MIRROR, server.address)


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setitem(bootstrap_intervals.__kwdefaults__, "resamples", 5)
