import pytest

from tests.training.toy import run


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The workdir of an uninterrupted run on one device, with dropout on. Do not change it."""
    workdir = tmp_path_factory.mktemp("unbroken")
    run(workdir)
    return workdir


@pytest.fixture(scope="session")
def undropped(tmp_path_factory):
    """Likewise with dropout off, and with development data."""
    workdir = tmp_path_factory.mktemp("undropped")
    run(workdir, dropout=0.0, data__dev="21/1")
    return workdir
