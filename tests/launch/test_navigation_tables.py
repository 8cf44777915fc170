"""The script that makes the paper's tables, with a built-in detector in place of each trained one."""

import runpy
import shutil
from pathlib import Path

import pytest

from hallu_jax.evaluation import intervals
from hallu_jax.experiments.workspace import Workspace
from hallu_jax.io.model_folder import save_model_folder
from hallu_jax.navigation.baselines.detectors import every_word
from tests.navigation.scenes import BUILDING
from tests.navigation.speakers import SCENE_FLAGS

SCRIPT = Path(__file__).parents[2] / "launch" / "navigation_tables.py"


@pytest.mark.parametrize("size", ["cpu", "paper"])
def test_each_model_is_trained_once_and_fills_its_rows(size, tmp_path, monkeypatch, capsys):
    configs = {}

    def train(self, run):
        configs[run.name] = self.config(run)
        save_model_folder(every_word(), self.path(run))

    for split in ("dev", "test"):
        shutil.copy(BUILDING / "dev.json", tmp_path / f"{split}.json")
    main = runpy.run_path(str(SCRIPT))["main"]
    monkeypatch.setattr(Workspace, "make", train)
    monkeypatch.setitem(intervals.bootstrap_intervals.__kwdefaults__, "resamples", 5)
    flags = [size, *(f"--{name}={tmp_path}" for name in ("runs", "r2r", "labels")), *SCENE_FLAGS]
    main([*flags, *(["--regions=store", "--airbert=start.bin"] if size == "paper" else [])])

    assert len(configs) == 7
    assert (configs["likelihood"].loss, configs["scratch"].init_from) == ("likelihood", "")
    assert configs["speaker"].data.train.endswith("R2R_train.json")
    if size == "paper":
        assert (configs["navigation"].init_from, configs["scratch"].data.observations) == (
            "start.bin",
            "store",
        )
        assert configs["lstm"].data.observations != "store"
    tables = capsys.readouterr().out.split("### ")[1:]
    assert [table.partition(":")[0] for table in tables] == ["Table 1", "Table 2", "Table 5", "Figure 2"]
    rows = {line.split(" | ")[0]: line.split(" | ")[1:] for line in tables[0].splitlines()}
    assert rows["| LSTM"][:-1] == rows["| Flag every word"][:-1] != rows["| Random"][:-1]
    assert rows["| LSTM"][2].startswith("100.0")
