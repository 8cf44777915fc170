import json
import math
import runpy

import numpy as np
import pytest

from hallu_jax.errors import HalluError, RowError
from hallu_jax.navigation.graph import Buildings, Route, floor_plan
from hallu_jax.navigation.inputs.paths import MOTION_SIZE, motion_features
from tests.navigation.scenes import BUILDING, CONNECTIVITY, PATH

BUILDINGS = Buildings(CONNECTIVITY)
UPSTAIRS = Route("cottage", ("lounge_rug", "staircase_railing", "attic_trunk", "attic_window"), 0.0)


def changed_building(folder, change):
    nodes = json.loads((CONNECTIVITY / "cottage_connectivity.json").read_text())
    change(nodes)
    (folder / "cottage_connectivity.json").write_text(json.dumps(nodes))
    return Buildings(folder)


def test_headings_turns_and_climbs():
    geometry = BUILDINGS.geometry(UPSTAIRS)
    np.testing.assert_allclose(np.degrees(geometry.headings), [0, 90, 90, 0])
    np.testing.assert_allclose(np.degrees(geometry.turns), [90, 0, -90, 0], atol=1e-9)
    np.testing.assert_allclose(geometry.climbs, [1.4, 1.4, 0, 0])
    np.testing.assert_allclose(geometry.distances, [math.hypot(2.5, 1.4)] * 2 + [2.5, 0])


def test_motion_tells_left_from_right_and_up_from_down():
    motion = motion_features(BUILDINGS.geometry(UPSTAIRS))
    assert motion.shape == (4, MOTION_SIZE)
    left, right, up, down = motion[:, [2, 3, 7, 8]].T.tolist()
    assert (left, right, up, down) == ([0, 0, 1, 0], [1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0])


def test_a_path_may_be_one_viewpoint():
    geometry = BUILDINGS.geometry(Route("cottage", ("lounge_rug",), 2.0))
    assert geometry.next_headings.tolist() == [2.0]
    assert np.isfinite(motion_features(geometry)).all()


def test_an_excluded_viewpoint_is_not_in_the_graph(tmp_path):
    buildings = changed_building(tmp_path, lambda nodes: nodes[0].update(included=False))
    assert "bedroom_bed" not in buildings.graph("cottage")


@pytest.mark.parametrize("field", ["pose", "unobstructed"])
def test_a_damaged_graph_is_named(tmp_path, field):
    with pytest.raises(RowError, match=rf"cottage_connectivity\.json.*{field}"):
        changed_building(tmp_path, lambda nodes: nodes[3][field].pop()).graph("cottage")


def test_a_folder_without_graphs_is_refused(tmp_path):
    with pytest.raises(HalluError, match="connectivity"):
        Buildings(tmp_path / "absent")


def test_a_floor_plan_shows_the_floors_of_the_path():
    plan = floor_plan(BUILDINGS, Route("cottage", tuple(PATH), 0.0))
    assert (len(plan.nodes), len(plan.edges)) == (16, 22)
    assert [plan.nodes[index] for index in plan.path] == [(0, 0), (0, 2.5), (2.5, 2.5), (5, 2.5)]
    assert plan.turns == pytest.approx((0, 90, 0))


def test_the_example_instructions_name_the_true_turn():
    for item in json.loads((BUILDING / "train.json").read_text()):
        turns = BUILDINGS.geometry(Route(item["scan"], item["path"], item["heading"])).turns
        side = "right" if max(turns, key=abs) > 0 else "left"
        assert all(side in instruction for instruction in item["instructions"])


def test_the_example_building_is_what_its_script_writes(tmp_path):
    runpy.run_path(str(BUILDING / "make_building.py"))["main"](tmp_path)
    written = list(tmp_path.rglob("*.json*"))
    assert len(written) == 5
    assert all(file.read_text() == (BUILDING / file.relative_to(tmp_path)).read_text() for file in written)
