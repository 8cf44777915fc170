import json

import numpy as np
import pytest

from hallu_jax.errors import HalluError, RowError
from hallu_jax.navigation.scene.captions import HashedWords
from hallu_jax.navigation.scene.formats import open_observations

LAMP = {"heading": -90, "distance": 1}
SECTORS = [{}, {"chair _1": {"heading": 45, "distance": 3}, "lamp": LAMP}, {"lamp": LAMP}]


@pytest.fixture(params=[None, 4])
def folder(request, tmp_path):
    content = json.dumps({"hall": [{}, {}], "study": SECTORS}, indent=request.param)
    (tmp_path / "cottage.json").write_text(content, encoding="utf-8-sig")
    return tmp_path


def add_rooms(folder, study=1):
    (folder / "house_pano_info.json").write_text(json.dumps({"cottage": {"hall": 2, "study": study}}))
    (folder / "region_label.txt").write_text("a,bathroom\r\no,office\r\n-,no-label\r\n")


def test_each_object_is_one_region_and_the_nearest_comes_first(folder):
    seen = open_observations(folder)
    panorama = seen.panorama("cottage", "study")
    assert seen.kind == "objects"
    np.testing.assert_allclose(panorama.features[4:], HashedWords().embed(["lamp", "chair"]))
    np.testing.assert_allclose(panorama.headings[4:], [-np.pi / 2, np.pi / 4])
    np.testing.assert_allclose(panorama.boxes[4:, 4], [1 / 4, 1 / 16])


def read_study(folder, sectors, **earlier):
    (folder / "cottage.json").write_text(json.dumps({**earlier, "study": sectors}))
    return open_observations(folder).content("cottage", "study")[4:]


def test_an_object_that_spans_sectors_is_one_region_and_one_apart_from_it_is_another(tmp_path):
    sectors = [{} for _ in range(8)]
    for sector, heading in {7: 320, 0: -10, 1: 20, 4: 170}.items():
        sectors[sector]["couch"] = {"heading": heading, "distance": 1.5}
    sectors[1]["couch_2"] = {"heading": 50, "distance": 2}
    assert read_study(tmp_path, sectors) == [("couch", -10, 1.5), ("couch", 170, 1.5), ("couch", 50, 2)]


def test_objects_are_recognised_after_viewpoints_without_sectors(tmp_path):
    empty = {f"viewpoint_{number}": [] for number in range(100)}
    assert read_study(tmp_path, [{"lamp": LAMP}], **empty) == [("lamp", -90, 1)]


def test_a_negative_distance_is_named(tmp_path):
    with pytest.raises(HalluError, match=r"lamp\.distance"):
        read_study(tmp_path, [{"lamp": {"heading": 0, "distance": -1}}])


def test_a_rooms_name_needs_no_letter(folder):
    add_rooms(folder)
    (folder / "region_label.txt").write_text("bathroom\noffice\n-\n")
    seen = open_observations(folder)
    assert [seen.content("cottage", each)[0][0] for each in ("study", "hall")] == ["office", ""]


def test_a_viewpoint_with_no_objects_is_still_seen(folder):
    assert not open_observations(folder).panorama("cottage", "hall").features.any()
    with pytest.raises(RowError, match="no objects for viewpoint 'attic'"):
        open_observations(folder).panorama("cottage", "attic")


def test_the_room_lies_all_around(folder):
    add_rooms(folder)
    seen = open_observations(folder)
    np.testing.assert_allclose(
        seen.panorama("cottage", "study").features[:4], HashedWords().embed(["office"] * 4)
    )
    assert not seen.panorama("cottage", "hall").features.any()


def test_a_room_without_a_name_is_an_error(folder):
    add_rooms(folder, study=3)
    with pytest.raises(RowError, match="a line for each room"):
        open_observations(folder).panorama("cottage", "study")


def test_an_object_without_a_heading_is_named(tmp_path):
    (tmp_path / "cottage.json").write_text(json.dumps({"study": [{"lamp": {"distance": 1}}]}))
    with pytest.raises(HalluError, match=r"lamp\.heading"):
        open_observations(tmp_path)
