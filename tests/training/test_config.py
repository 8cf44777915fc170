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
    assert config.data.train == "a=1.csv,b:dev[:5]"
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
        ("--config.parallel=ddp", "pmap or fsdp"),
    ],
)
def test_a_bad_flag_is_refused(flag, message):
    with pytest.raises(HalluError, match=message):
        load_config(toy.__file__, [flag])


@pytest.mark.parametrize("name", ["claims_smok", "common", "__init__", "missing/file.py"])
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
