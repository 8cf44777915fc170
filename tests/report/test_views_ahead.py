"""The pictures that the report holds of each step."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

from tests.fakes import ROUTE, SCENE, LeftIsWrong, run, write_rows
from tests.navigation.panoramas import compass, direction, equirectangular, save

pytest.importorskip("py360convert")


@pytest.mark.parametrize("command", ["check", "evaluate"])
def test_each_step_looks_the_way_that_the_path_goes_on(tmp_path, monkeypatch, command):
    path = ["kitchen_stove", "kitchen_fridge", "kitchen_table", "lounge_couch", "lounge_plant"]
    for name in (*path[:2], path[4]):
        save(tmp_path / f"pictures/cottage/{name}.png", equirectangular(compass))
    (tmp_path / f"pictures/cottage/{path[2]}.jpg").touch()
    rows = [
        ROUTE
        | {"path": path, "heading": 2, "instruction": f"Turn {side}.", "spans": [[5, 9]], "label": label}
        for side, label in (("left", "hallucinated"), ("back", "faithful"))
    ]
    flags = ["--report", tmp_path / "report.html", "--panoramas", tmp_path / "pictures", *SCENE]
    assert run(monkeypatch, LeftIsWrong(), command, write_rows(tmp_path / "in.jsonl", rows), *flags) == 0

    data = json.loads(
        re.search('type="application/json">(.*?)</script>', (tmp_path / "report.html").read_text())[1]
    )
    assert [row["route"]["views"] for row in data["rows"]] == [[0, 1, 2, 3, 4]] * 2
    assert "kitchen_table.jpg is not a picture" in data["views"][2]["error"]
    assert data["views"][3] == {"error": "there is no picture of lounge_couch"}
    for step, heading in ((0, 0), (1, 90), (4, 180)):
        view = Image.open(io.BytesIO(base64.b64decode(data["views"][step]["url"].partition(",")[2])))
        np.testing.assert_allclose(view.getpixel((80, 60)), compass(direction(heading, 0)) * 1.0, atol=6)


def test_pictures_without_a_report_are_refused(tmp_path, monkeypatch, capsys):
    assert run(monkeypatch, None, "check", tmp_path / "in.jsonl", "--panoramas", tmp_path, *SCENE) == 2
    assert "--panoramas goes with --report" in capsys.readouterr().err
