import collections
import os
import pickle

import h5py
import lmdb
import numpy as np
import pytest

from hallu_jax.errors import HalluError, RowError
from hallu_jax.inference.embedding import SentenceEncoder
from hallu_jax.navigation.graph import Buildings
from hallu_jax.navigation.scene import formats
from hallu_jax.navigation.scene.captions import HashedWords, SentenceVectors
from hallu_jax.navigation.scene.formats import open_observations
from tests.navigation.scenes import (
    BUILDING,
    CAPTIONS,
    CONNECTIVITY,
    PATH,
    encoded,
    region_record,
    write_captions,
    write_store,
)
from tests.tiny import tiny_component

RECORDS = {viewpoint: region_record(viewpoint, count) for count, viewpoint in enumerate(PATH, 1)}
VIEWS = {viewpoint: np.random.default_rng(n).normal(size=(36, 5)) for n, viewpoint in enumerate(PATH)}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HALLU_JAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def embedded(monkeypatch):
    """The captions that reach the sentence encoder, which a bag of words replaces."""
    texts = []

    def embed(self, new):
        texts.extend(new)
        return HashedWords().embed(new).reshape(-1, 16, 16).sum(axis=1)

    monkeypatch.setattr(SentenceVectors, "embed", embed)
    return texts


def write_views(path, views=VIEWS, *, start="", end="\n"):
    lines = [f"cottage\t{name}\t640\t480\t60\t{encoded(array)}{end}" for name, array in views.items()]
    path.write_bytes((start + "".join(lines)).encode())
    return path


def test_regions_read_the_same_from_lmdb_and_tsv(tmp_path):
    table = tmp_path / "regions.tsv"
    table.write_text("".join("\t".join(record.values()) + "\n" for record in RECORDS.values()))
    ordered = {viewpoint: collections.OrderedDict(record) for viewpoint, record in RECORDS.items()}
    store = write_store(tmp_path / "store", ordered)
    first, *others = (open_observations(path) for path in (store, store / "data.mdb", table))
    expected = first.panorama("cottage", PATH[2])
    assert expected.features.shape == (3, 4)
    np.testing.assert_allclose(expected.boxes[0], [0.1, 0.1, 0.6, 0.6, 0.25], atol=1e-6)
    for other in (*others, pickle.loads(pickle.dumps(first))):
        assert other.kind == "regions"
        assert not other.has("cottage", "attic_trunk")
        np.testing.assert_equal(vars(other.panorama("cottage", PATH[2])), vars(expected))


def test_a_record_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    store = open_observations(write_store(tmp_path / "store", RECORDS | {"zz": MakesFolder()}))
    with pytest.raises(RowError, match="only plain data"):
        store.panorama("cottage", "zz")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "record",
    [
        region_record("zz", count=0),
        region_record("zz", width=7),
        region_record("zz") | {"features": encoded(np.full((3, 4), np.nan))},
        region_record("zz") | {"boxes": "not base64"},
        {"features": ""},
        [1, 2],
    ],
)
def test_a_damaged_record_spoils_only_its_viewpoint(tmp_path, record):
    store = open_observations(write_store(tmp_path / "store", RECORDS | {"zz": record}))
    with pytest.raises(RowError, match="'zz'"):
        store.panorama("cottage", "zz")
    assert len(store.panorama("cottage", PATH[0]).features) == 1


def test_a_cut_off_store_is_refused(tmp_path):
    store = write_store(tmp_path / "store", {name: region_record(name, width=2048) for name in PATH})
    os.truncate(store / "data.mdb", (store / "data.mdb").stat().st_size // 2)
    with pytest.raises(HalluError, match="incomplete"):
        open_observations(store)


def test_a_store_whose_pages_are_lost_is_refused(tmp_path):
    file = write_store(tmp_path / "store", RECORDS) / "data.mdb"
    with lmdb.open(str(file.parent), readonly=True) as environment:
        head = 2 * environment.stat()["psize"]
    content = file.read_bytes()
    file.write_bytes(content[:head].ljust(len(content), b"\0"))  # As a download that reserved its space.
    with pytest.raises(HalluError, match="damaged"):
        open_observations(file.parent)


def test_views_read_the_same_from_tsv_and_hdf5(tmp_path):
    with h5py.File(tmp_path / "views.hdf5", "w") as file:
        file.update({f"cottage_{viewpoint}": array for viewpoint, array in VIEWS.items()})
    header = "\ufeffscanId\tviewpointId\timage_w\timage_h\tvfov\tfeatures\r\n"
    for path in (
        tmp_path / "views.hdf5",
        write_views(tmp_path / "views.tsv"),
        write_views(tmp_path / "saved.tsv", start=header, end="\r\n\r\n"),
    ):
        views = open_observations(path)
        panorama = views.panorama("cottage", PATH[1])
        assert (views.kind, views.feature_size) == ("views", 5)
        np.testing.assert_allclose(panorama.features, VIEWS[PATH[1]], atol=1e-6)
        np.testing.assert_allclose(np.degrees([panorama.headings[27], panorama.elevations[27]]), [90, 30])


def test_a_large_table_is_indexed_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CACHE_INDEX_FROM_BYTES", 0)
    path = write_views(tmp_path / "views.tsv")
    assert open_observations(path).has("cottage", PATH[0])
    with monkeypatch.context() as patch:
        patch.delattr(formats.FeatureTable, "_scan")
        assert open_observations(path).has("cottage", PATH[0])
    write_views(path, {PATH[1]: VIEWS[PATH[1]]})
    assert not open_observations(path).has("cottage", PATH[0])


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"\x89HDF\r\n\x1a\n", b"a\tb\t1\t1\t1\tAAAA\n"])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "features").write_bytes(content)
    with pytest.raises(HalluError, match="cannot read observations"):
        open_observations(tmp_path / "features")


def test_a_folder_of_other_json_is_refused_but_one_damaged_file_spoils_only_its_building(tmp_path):
    with pytest.raises(HalluError, match=r"no file in .* holds captions"):
        open_observations(CONNECTIVITY)
    (write_captions(tmp_path) / "annex.json").write_text("{")
    captions = open_observations(tmp_path)
    assert captions.has("cottage", PATH[0])
    with pytest.raises(RowError, match=r"annex\.json"):
        captions.has("annex", PATH[0])


def test_a_scene_may_be_named_from_the_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", str(BUILDING))
    assert open_observations("~/captions").has("cottage", PATH[0])
    assert PATH[0] in Buildings("~/connectivity").graph("cottage")


def test_a_sector_is_the_mean_of_its_captions(tmp_path):
    sectors = ["down: a river\nmiddle: the ferry\ntop: a bridge", "noon"]
    folder = write_captions(tmp_path / "captions", lambda all_: all_.clear() or all_.update(here=sectors))
    encoder = tiny_component()
    captions = open_observations(folder, encoder)
    captions.panorama("cottage", "here")
    panorama = pickle.loads(pickle.dumps(captions)).panorama("cottage", "here")
    total = SentenceEncoder(encoder).embed(["a river", "the ferry", "a bridge", "noon"])[:3].sum(axis=0)
    np.testing.assert_allclose(panorama.features[0], total / np.linalg.norm(total), atol=1e-5)
    np.testing.assert_allclose(panorama.headings, [0, np.pi])


def test_each_caption_is_embedded_once_and_only_when_needed(tmp_path, embedded):
    folder = write_captions(tmp_path / "captions")
    write_captions(folder, lambda captions: captions[PATH[0]].append("a ferry"), scan="annex")
    captions = open_observations(folder, tiny_component())
    first = captions.panorama("cottage", PATH[0]).features
    count = len(embedded)
    assert count == len(set(embedded))
    captions.panorama("annex", PATH[0])
    assert embedded[count:] == ["a ferry"]
    again = open_observations(CAPTIONS, tiny_component()).panorama("cottage", PATH[0]).features
    assert len(embedded) == count + 1
    np.testing.assert_array_equal(again, first)


@pytest.mark.parametrize("change", ["captions", "encoder", "damage"])
def test_a_stale_or_damaged_cache_is_not_used(tmp_path, cache, embedded, change):
    folder = write_captions(tmp_path / "captions")
    open_observations(folder, tiny_component()).panorama("cottage", PATH[0])
    embedded.clear()
    if change == "captions":
        write_captions(folder, lambda captions: captions[PATH[0]].reverse())
    if change == "damage":
        os.truncate(next(cache.rglob("*.npy")), 200)
    open_observations(folder, tiny_component(seed=int(change == "encoder"))).panorama("cottage", PATH[0])
    assert embedded


def test_hashed_words_never_change():
    assert np.flatnonzero(HashedWords().embed(["A wall."])).tolist() == [67, 246]
