import io
import json

import numpy as np
import pandas as pd
import pytest

from hallu_jax.errors import RowError
from hallu_jax.navigation.graph import Buildings, Route

TABLE = "viewpoint,x,y,z,links\n1,0,0,0,2\n2,0,2.5,0,3\n3,4,2.5,3,\n"
ROWS = [(1, 0, 0, 0, [2]), (2, 0, 2.5, 0, [1, 3]), (3, 4, 2.5, 3, [])]
WRITERS = {
    "plain.csv": lambda file: file.write_text(TABLE),
    "european.csv": lambda file: file.write_text(
        TABLE.replace(",", ";").replace(".", ",").upper(), "utf-8-sig"
    ),
    "both_ends.csv": lambda file: file.write_text(TABLE.replace("0,3\n", '0,"1, 3"\n')),
    "spaces.tsv": lambda file: file.write_text(TABLE.replace("0,3\n", "0,1 3\n").replace(",", "\t")),
    "pandas.csv": lambda file: pd.read_csv(io.StringIO(TABLE)).to_csv(file),
    "pandas.xlsx": lambda file: pd.read_csv(io.StringIO(TABLE)).to_excel(file),
    "pandas.parquet": lambda file: pd.read_csv(io.StringIO(TABLE)).to_parquet(file),
    "lists.json": lambda file: file.write_text(
        json.dumps([dict(zip(("viewpoint", "x", "y", "z", "links"), row, strict=True)) for row in ROWS])
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_gives_the_geometry_of_a_route(tmp_path, name):
    WRITERS[name](file := tmp_path / f"flat_viewpoints.{name.split('.')[1]}")
    for buildings in (Buildings(tmp_path), Buildings(file)):
        geometry = buildings.geometry(Route("flat", ("1", "2", "3", "2"), 0.0))
        np.testing.assert_allclose(abs(np.degrees(geometry.turns)), [0, 90, 180, 0])
        assert (geometry.turns[1] > 0, list(geometry.climbs)) == (True, [0, 3, -3, 0])
        assert sorted(buildings.graph("flat").edges(data="weight")) == [("1", "2", 2.5), ("2", "3", 5)]


def test_heights_are_optional_and_names_may_hold_spaces(tmp_path):
    (tmp_path / "flat_viewpoints.csv").write_text(
        "viewpoint,x,y,links\nfront door,0,0,\nhall,0,1,front door\n"
    )
    assert list(Buildings(tmp_path).graph("flat").edges(data="weight")) == [("front door", "hall", 1)]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("0,3\n", "0,4\n", "row 1: '2' links to '4', which is not in the table"),
        ("3,4,", "2,4,", "row 2: the viewpoint '2' is listed twice"),
        ("3,4,", ",4,", "row 2: it has no viewpoint"),
        ("3,4,", "3,4 ft,", "row 2: x must be a number of metres, not '4 ft'"),
        ("2.5,3,", "2.5,,", "row 2: z must be a number"),
        ("2,0,2.5", "2,0,0", "same position"),
        ("links", "doors", "no links column"),
        (TABLE, "", "lists no viewpoints"),
    ],
)
def test_a_faulty_table_is_explained(tmp_path, old, new, complaint):
    (tmp_path / "flat_viewpoints.csv").write_text(TABLE.replace(old, new))
    with pytest.raises(RowError, match=complaint):
        Buildings(tmp_path).graph("flat")


def test_two_files_for_one_building_are_refused(tmp_path):
    (tmp_path / "flat_viewpoints.csv").write_text(TABLE)
    (tmp_path / "flat_connectivity.json").write_text("[]")
    with pytest.raises(RowError, match="keep one"):
        Buildings(tmp_path).graph("flat")
