import json

import pytest

from hallu_jax.claims.spans.train import WideReaderTask
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.training.config import load_config
from tests.tiny import tiny_component


@pytest.fixture
def build(monkeypatch):
    """A task on a tiny pretrained DeBERTa."""
    start = ModelFolder("encoder", {"encoder": tiny_component("deberta", layers=2)})
    monkeypatch.setattr("hallu_jax.claims.spans.train.named_model", lambda _: start)

    def build(*overrides):
        settings = ["init_from=tiny", "adapter_rank=0", "model.max_length=64", "num_devices=1", *overrides]
        return WideReaderTask(load_config("answers_finetune", [f"--config.{each}" for each in settings]))

    return build


@pytest.fixture
def write(tmp_path):
    def write(rows):
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(tmp_path / "rows.jsonl")

    return write
