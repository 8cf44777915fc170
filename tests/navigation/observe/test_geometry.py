"""Views, skyboxes and boxes, on panoramas with known bearings."""

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

pytest.importorskip("py360convert")

import py360convert

from hallu_jax.errors import RowError
from hallu_jax.navigation.graph import Buildings
from hallu_jax.navigation.observe.cameras import (
    CAPTION_CAMERA,
    MAX_REGIONS,
    MIN_REGIONS,
    REGION_CAMERA,
    VIEW_CAMERA,
    Detections,
    choose_regions,
)
from hallu_jax.navigation.observe.pictures import find_pictures
from tests.navigation.panoramas import (
    compass,
    direction,
    equirectangular,
    save,
    skybox_faces,
    spot,
    write_poses,
)

CAMERA = VIEW_CAMERA.with_height(60)
FACING_NORTH = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


def centre_of_red(view):
    weights = view[..., 0] / view[..., 0].sum()
    rows, columns = np.indices(weights.shape) + 0.5
    return (columns * weights).sum(), (rows * weights).sum()


def read(folder, buildings=None, height=64):
    (picture,) = find_pictures(folder).values()
    return picture.read(height, buildings).astype(int)


@pytest.mark.parametrize(
    ("camera", "bearings"),
    [
        (CAMERA, [(30 * (k % 12), 30 * (k // 12 - 1)) for k in range(36)]),
        (CAPTION_CAMERA.with_height(60), [(45 * (k // 3), 30 * (k % 3 - 1)) for k in range(24)]),
    ],
)
def test_each_view_looks_its_way(camera, bearings):
    views = np.array(camera.cut(equirectangular(compass)))
    centres = views[:, 29:31, camera.width // 2 - 1 : camera.width // 2 + 1].mean(axis=(1, 2))
    np.testing.assert_allclose(centres, compass(direction(*np.transpose(bearings))), atol=1.5)


@pytest.mark.parametrize(("heading", "view"), [(110, 15), (200, 18), (-10, 23)])
def test_a_landmark_to_the_right_and_above_appears_where_a_pinhole_puts_it(heading, view):
    focal = 30 / np.tan(np.radians(30))
    right, up = np.tan(np.radians(20)), np.tan(np.radians(15)) / np.cos(np.radians(20))
    seen = CAMERA.cut(equirectangular(spot(heading, 15, radius=2), 360))[view]
    assert seen.shape == (60, 80, 3)
    assert centre_of_red(seen) == pytest.approx((40 + focal * right, 30 - focal * up), abs=0.2)


def test_tilted_views_are_those_of_py360convert():
    picture, views = equirectangular(compass), CAMERA.cut(equirectangular(compass))
    fov = (np.degrees(2 * np.arctan(np.tan(np.radians(30)) * 4 / 3)), 60)
    for view, heading, elevation in ((2, 60, -30), (33, -90, 30)):
        np.testing.assert_allclose(
            views[view], py360convert.e2p(picture, fov, heading, elevation, (60, 80)) * 1.0, atol=3
        )


@pytest.mark.parametrize("layout", ["faces", "strip"])
def test_a_skybox_is_turned_and_levelled_by_its_pose(tmp_path, layout):
    rotation = Rotation.from_euler("zx", [70, 12], degrees=True).as_matrix() @ FACING_NORTH
    faces, folder = skybox_faces(compass, rotation, 128), tmp_path / "house/matterport_skybox_images"
    if layout == "strip":
        save(folder / "a_skybox_small.png", np.hstack(faces))
        save(folder / "a_skybox_depth_small.png", np.hstack(faces)[..., 0])
    else:
        for number, face in enumerate(faces):
            save(folder / f"a_skybox{number}_sami.png", face)
    seen = read(tmp_path, Buildings(write_poses(tmp_path, "house", {"a": rotation})), 256)
    assert abs(seen - equirectangular(compass, 256)).max() <= 3
    with pytest.raises(RowError, match="needs --connectivity"):
        read(tmp_path)


def test_a_pose_faces_skybox_image_3_with_image_0_above_and_image_4_to_the_right(tmp_path):
    for number in range(6):
        save(tmp_path / f"house/a_skybox{number}_sami.png", np.full((8, 8), 10 * number, np.uint8))
    buildings = Buildings(write_poses(tmp_path, "house", {"a": FACING_NORTH}))
    seen = read(tmp_path, buildings)[..., 0] // 10
    assert [seen[32, 64], seen[32, 96], seen[32, 0], seen[32, 32], seen[0, 0], seen[-1, 0]] == [
        3,
        4,
        1,
        2,
        0,
        5,
    ]
    (tmp_path / "house/a_skybox2_sami.png").unlink()
    with pytest.raises(RowError, match="lacks face 2"):
        read(tmp_path, buildings)


@pytest.mark.parametrize(
    ("name", "mode", "turned"),
    [
        ("a.JPG", "RGB", False),
        ("a.jpeg", "CMYK", False),
        ("a_equirectangular.png", "RGBA", False),
        ("a.jpg", "RGB", True),
    ],
)
def test_a_picture_reads_alike_however_it_was_saved(tmp_path, name, mode, turned):
    image, exif = Image.fromarray(equirectangular(compass, 200)).convert(mode), Image.Exif()
    if turned:
        image, exif[ExifTags.Base.Orientation] = image.rotate(90, expand=True), 6
    (tmp_path / "house").mkdir()
    image.save(tmp_path / "house" / name, exif=exif, quality=98)
    (tmp_path / "house" / f"._{name}").write_bytes(b"macOS")
    assert list(find_pictures(tmp_path)) == [("house", "a")]
    assert abs(read(tmp_path) - equirectangular(compass)).mean() < 2


def red_boxes(views):
    """A detector of one class, with a query that finds red and one that finds nothing."""
    boxes, scores = np.full((36, 2, 4), 0.01), np.zeros((36, 2, 1))
    for index, view in enumerate(views):
        if box := Image.fromarray(view[..., 0]).point(lambda value: 255 * (value > 127)).getbbox():
            low, high = np.reshape(box, (2, 2)) / len(view)
            boxes[index, 0] = *(low + high) / 2, *(high - low)
            scores[index, 0] = 1 - abs((low + high) / 2 - 0.5).max() / 2
    return Detections(np.arange(72.0).reshape(36, 2, 1), boxes, scores)


def test_an_object_in_many_views_is_one_region_at_its_bearing():
    camera = REGION_CAMERA.with_height(100)
    picture = equirectangular(spot(100, 22), 256) + equirectangular(spot(185, -40), 256)
    found = red_boxes(camera.cut(picture))
    assert (found.probabilities > 0.5).sum() > 8
    regions = choose_regions(found, camera)
    assert list(regions.probabilities[:, 0] > 0.5) == [True] * 2 + [False] * (MIN_REGIONS - 2)
    sure = np.argsort(regions.headings[:2])
    assert list(regions.views[sure]) == [27, 6]
    assert list(regions.features[sure, 0]) == [54, 12]
    np.testing.assert_allclose(np.degrees(regions.headings[sure]), [100, 185], atol=1)
    np.testing.assert_allclose(np.degrees(regions.elevations[sure]), [22, -40], atol=1)


def test_objects_of_other_classes_in_one_place_are_kept_up_to_the_limit():
    found = Detections(np.zeros((36, 120, 1)), np.full((36, 120, 4), 0.5), np.tile(np.eye(120), (36, 1, 1)))
    regions = choose_regions(found, REGION_CAMERA)
    assert list(regions.probabilities.argmax(axis=1)) == list(range(MAX_REGIONS))
    assert regions.boxes[0].tolist() == [150, 150, 450, 450]
