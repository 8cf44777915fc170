"""`prepare regions`, whose result must read exactly as its source."""

from types import SimpleNamespace

import numpy as np
import pytest

from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.io.fingerprints import fingerprint
from hallu_jax.navigation.graph import Buildings, Route
from hallu_jax.navigation.inputs.regions import RegionEncoder
from hallu_jax.navigation.scene.formats import REGION_COLUMNS, open_observations
from hallu_jax.navigation.settings import RegionSettings
from tests.navigation.random_scene import write_building, write_regions
from tests.navigation.scenes import CAPTIONS, region_record, write_store


@pytest.fixture
def routes(tmp_path):
    routes = write_building(tmp_path, [2, 5])
    records = write_regions(tmp_path, routes, 4)
    lines = ("\t".join(str(each.get(name, "x")) for name in REGION_COLUMNS) for each in records.values())
    (tmp_path / "features.tsv").write_text("\n".join(lines))
    return [Route(each["scan"], tuple(each["path"]), each["heading"]) for each in routes]


def prepare(source, folder):
    return main(["prepare", "regions", f"--source={source}", f"--data-dir={folder}"])


@pytest.mark.parametrize("name", ["features.lmdb", "features.tsv"])
def test_batches_and_digests_are_those_of_the_source(tmp_path, routes, name):
    assert prepare(tmp_path / name, tmp_path) == prepare(tmp_path / name, tmp_path) == 0
    settings = RegionSettings(observations="regions", max_regions=4)
    config = SimpleNamespace(feature_size=4, max_steps=8, motion_size=0)

    def read(path):
        seen = open_observations(path)
        paths = RegionEncoder(Buildings(tmp_path / "connectivity"), seen, settings, config)
        return paths.pad([*map(paths.encode, routes)]), seen.content(routes[0].scan, routes[0].path[1])

    (batch, content), (expected, stored) = read(tmp_path / "regions"), read(tmp_path / name)
    np.testing.assert_equal(batch, expected)
    assert not batch["region_features"][~batch["region_mask"]].any()
    assert fingerprint(content) == fingerprint(stored)


def test_a_failure_leaves_the_earlier_store(tmp_path, routes, capsys):
    prepare(tmp_path / "features.lmdb", tmp_path)
    write_store(tmp_path / "bad.lmdb", {"a": region_record("a"), "b": region_record("b", width=5)})
    assert prepare(tmp_path / "bad.lmdb", tmp_path) == prepare(CAPTIONS, tmp_path) == 2
    errors = capsys.readouterr().err
    assert "'b'" in errors
    assert "not an LMDB store" in errors
    assert open_observations(tmp_path / "regions").has(routes[0].scan, routes[0].path[0])


def test_a_link_to_an_empty_folder_is_filled(tmp_path, routes):
    (tmp_path / "disk").mkdir()
    (tmp_path / "regions").symlink_to("disk")
    assert prepare(tmp_path / "features.lmdb", tmp_path) == 0
    assert (tmp_path / "regions").is_symlink()
    assert open_observations(tmp_path / "disk").has(routes[0].scan, routes[0].path[0])


@pytest.mark.parametrize("prepared", [False, True])
def test_a_users_file_in_that_folder_is_kept(tmp_path, routes, prepared):
    (tmp_path / "regions").mkdir()
    if prepared:
        prepare(tmp_path / "features.lmdb", tmp_path)
    (tmp_path / "regions/notes.txt").write_text("mine")
    assert prepare(tmp_path / "features.lmdb", tmp_path) == 2
    assert (tmp_path / "regions/notes.txt").exists()


@pytest.mark.parametrize(("name", "message"), [("features.f32", "has 8 bytes"), ("regions.index", "damaged")])
def test_a_cut_off_copy_is_refused(tmp_path, routes, name, message):
    prepare(tmp_path / "features.lmdb", tmp_path)
    file = tmp_path / "regions" / name
    file.write_bytes(file.read_bytes()[:8])
    with pytest.raises(HalluError, match=message):
        open_observations(tmp_path / "regions")
