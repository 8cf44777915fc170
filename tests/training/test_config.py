import copy
import json

import pytest

from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.training.config import (
    FREE_ON_RESUME,
    check_resumable,
    fixed_settings,
    flat_settings,
    load_config,
    shipped_configs,
)
from hallu_jax.training.workdir import record, recorded_config
from tests.training import toy


@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_loads_locked(name):
    config = load_config(name)
    assert config.is_locked
    assert config.task


def test_train_alone_lists_each_config_on_a_line(capsys):
    assert main(["train"]) == 0
    lines = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert list(lines) == list(shipped_configs())
    assert "example building" in lines["navigation_smoke"]
    assert "base_config" not in lines


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["claims_smoke"], "needs --workdir"), (["--workdir", "run"], "needs a CONFIG")],
)
def test_training_needs_a_config_and_a_workdir(capsys, arguments, message):
    assert main(["train", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_flags_take_the_type_of_their_key():
    flags = "--config.dropout=0 --config.seed 7 --config.remat --config.data.train=a=1.csv,b:dev[:5]"
    config = load_config(toy.__file__, [*flags.split(), "--config.optimizer.learning_rate=1e-3"])
    assert (config.dropout, config.seed, config.remat, config.optimizer.learning_rate) == (
        0.0,
        7,
        True,
        0.001,
    )
    assert config.data.train == ["a=1.csv", "b:dev[:5]"]
    assert not load_config(toy.__file__, ["--config.remat=False"]).remat


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.num_step=3", "the nearest is 'num_steps'"),
        ("--config.learning_rate=3", "the nearest is 'optimizer.learning_rate'"),
        ("--config.data.trian=x", "the nearest is 'data.train'"),
        ("--config.optimizer=x", "is not a key"),
        ("--config.wandb=x", "the nearest is 'wandb_project'"),
        ("--config.patience=2", "the nearest is 'early_stopping_patience'"),
        ("--config.mlflow=x", r"is not a key of \S+$"),
        ("--num_steps=3", "--config.KEY=VALUE"),
        ("--config.seed", "needs a value"),
        ("--config.num_steps=many", "must be a whole number"),
        ("--config.num_steps=0", "at least 1"),
        ("--config.dropout=1", "below 1"),
        ("--config.optimizer.learning_rate=nan", "finite"),
        ("--config.optimizer.multipliers=head", "optimizer.multipliers looks like 'classifier=10"),
        ("--config.class_weights=faithful=much", "class_weights looks like"),
        ("--config.parallel=ddp", "pmap or fsdp"),
    ],
)
def test_a_bad_flag_is_refused(flag, message):
    with pytest.raises(HalluError, match=message):
        load_config(toy.__file__, [flag])


@pytest.mark.parametrize(
    "name", ["claims_smok", "common", "parsing", "base_config", "__init__", "missing/file.py"]
)
def test_an_unknown_config_lists_the_shipped_ones(name):
    with pytest.raises(HalluError, match="claims_smoke"):
        load_config(name)


@pytest.mark.parametrize(
    ("text", "message"),
    [("seed: 0 1", "SyntaxError"), ("x = 1", "get_config"), ("def get_config(): return {}", "base_config")],
)
def test_a_file_that_is_not_a_config_is_refused(tmp_path, text, message):
    (tmp_path / "config.py").write_text(text)
    with pytest.raises(HalluError, match=message):
        load_config(str(tmp_path / "config.py"))


def test_the_keys_that_may_change_exist():
    assert flat_settings(load_config("navigation_one_pass")).keys() >= FREE_ON_RESUME


def test_attention_dropout_follows_dropout_until_it_is_set():
    assert load_config("claims_gaze", ["--config.dropout=0.3"]).attention_dropout == 0.3
    assert load_config("claims_gaze_fast", ["--config.dropout=0.3"]).attention_dropout == 0


def test_a_run_saved_without_attention_dropout_resumes_only_at_its_dropout(tmp_path):
    current = fixed_settings(load_config("claims_gaze"))
    saved = {key: value for key, value in current.items() if key != "attention_dropout"}
    check_resumable(saved, current, tmp_path)
    with pytest.raises(HalluError, match=r"attention_dropout was 0\.1"):
        check_resumable(saved, current | {"attention_dropout": 0.0}, tmp_path)


TEXT_AND_VALUE = {
    "frozen": ("words, head/bias,", ["words", "head/bias"]),
    "class_weights": ("hallucinated = 3", {"hallucinated": 3}),
    "optimizer.multipliers": ("words=10,*/bias=0.5", {"words": 10, "*/bias": 0.5}),
    "data.train": ("a.json,b:train[:5]", ["a.json", "b:train[:5]"]),
    "data.dev": ("", []),
    "data.blend_followers": ("a,b", ["a", "b"]),
    "inputs.nouns": ("couch,coffee table", ["couch", "coffee table"]),
    "model.co.schedule": ("6:0, 7:1", [[6, 0], [7, 1]]),
}
OWN_FILE = """
from ml_collections import ConfigDict
from hallu_jax.configs.common import base_config

def get_config():
    config = base_config()
    config.inputs, config.model = ConfigDict(), ConfigDict({{"co": {{}}}})
    config.update_from_flattened_dict({settings})
    return config.lock()
"""


def assert_has_the_values(config):
    settings = flat_settings(config)
    assert {key: settings[key] for key in TEXT_AND_VALUE} == {k: v for k, (_, v) in TEXT_AND_VALUE.items()}
    assert list(config.optimizer.multipliers) == ["words", "*/bias"]


def test_flags_give_lists_and_maps_that_survive_copying_and_the_workdir(tmp_path):
    config = load_config(
        "navigation_cpu", [f"--config.{k}={text}" for k, (text, _) in TEXT_AND_VALUE.items()]
    )
    record(tmp_path, config)
    for each in config, copy.deepcopy(config), recorded_config(tmp_path):
        assert_has_the_values(each)
        assert each.to_dict() == config.to_dict()


@pytest.mark.parametrize("form", [0, 1], ids=["text", "value"])
def test_a_config_file_may_hold_text_or_lists_and_maps(tmp_path, form):
    settings = {key: forms[form] for key, forms in TEXT_AND_VALUE.items()}
    (tmp_path / "config.py").write_text(OWN_FILE.format(settings=settings))
    assert_has_the_values(load_config(str(tmp_path / "config.py")))


def test_a_lone_file_may_have_a_comma_in_its_name(tmp_path):
    (file := tmp_path / "rows, final.csv").touch()
    assert load_config("claims_smoke", [f"--config.data.train={file}"]).data.train == [str(file)]


def test_an_old_workdir_is_brought_up_to_date(tmp_path):
    config = load_config("answers_finetune", ["--config.optimizer.multipliers=marks=5,*/bias=2"])
    old = config.to_dict() | {"frozen": "", "class_weights": ""}
    old["data"] |= {"train": "", "dev": ""}
    old["optimizer"]["multipliers"] = "marks=5,*/bias=2"
    old["model"]["close_weight"] = 0.3
    del old["model"]["asides"], old["matmul_precision"], old["eval_every"]
    (tmp_path / "config.json").write_text(json.dumps(old))
    assert recorded_config(tmp_path).to_dict() == config.to_dict()

    saved, current = flat_settings(old), fixed_settings(config)
    check_resumable(saved, current, tmp_path)
    for key, value in {"model.asides": True, "optimizer.multipliers": {"*/bias": 2, "marks": 5}}.items():
        with pytest.raises(HalluError, match=f"{key} was"):
            check_resumable(saved, current | {key: value}, tmp_path)


def test_a_run_with_lists_and_maps_resumes(tmp_path):
    settings = {"optimizer__multipliers": "words=2,*/bias=3", "frozen": "hidden", "data__buckets": 1}
    toy.run(tmp_path, num_steps=1, **settings)
    settings |= {"optimizer__multipliers": {"words": 2, "*/bias": 3}, "frozen": ["hidden"]}
    assert list(toy.run(tmp_path, num_steps=2, **settings)) == [1, 2]
