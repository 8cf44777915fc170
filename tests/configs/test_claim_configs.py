import pkgutil

import jax
import pytest

from hallu_jax.claims import evidence
from hallu_jax.claims import train as starting_point
from hallu_jax.io.model_folder import Component
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.models.text import TextConfig
from hallu_jax.registry import TASKS
from hallu_jax.training.config import load_config
from hallu_jax.training.step import Step
from tests.tiny import tiny_component, tiny_tokenizer

ENCODERS = {
    "google-bert/bert-base-uncased": (12, BlockConfig(width=768, heads=12, mlp_width=3072)),
    "sentence-transformers/all-MiniLM-L6-v2": (6, BlockConfig(width=384, heads=12, mlp_width=1536)),
}
POOLER = 768 * 768 + 768  # The authors' checkpoints hold one for each BERT, used or not.
PARAMETERS = {
    "claims_gab": 109_483_009,
    "claims_document": 109_483_009,
    "claims_lab": 219_259_522 - 2 * POOLER,
    "claims_gaze": 219_259_522 - 2 * POOLER,
    "saliency_gaze": 109_531_521 - POOLER,
}
SMALL = {
    "claims_finetune": 0,
    "saliency_cpu": 1,
    "claims_gab_cpu": 1,
    "claims_lab_cpu": 2,
    "claims_gaze_cpu": 2,
    "saliency_base": 1,
    "claims_gab_base": 1,
    "claims_gaze_base": 2,
}


@pytest.fixture
def build(monkeypatch, tmp_path):
    """A shipped config and its task, on an encoder that has the published sizes and no weights."""

    def build(name):
        config = load_config(name)

        def shapes_alone(_):
            layers, block = ENCODERS[config.init_from]
            encoder = EncoderConfig(vocab_size=30522, layers=layers, block=block)
            return Component("text", TextConfig(encoder=encoder), {}, tiny_tokenizer())

        monkeypatch.setattr(starting_point, "pretrained", shapes_alone)
        monkeypatch.setattr(evidence, "pretrained", lambda _: tiny_component())
        monkeypatch.chdir(tmp_path)
        (tmp_path / config.model.get("saliency_from", "")).mkdir(parents=True, exist_ok=True)
        return pkgutil.resolve_name(TASKS[config.task])(config), config

    return build


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_papers_networks_have_the_authors_parameters(build, name):
    task, _ = build(name)
    assert sum(leaf.size for leaf in jax.tree.leaves(task.network.param_shapes())) == PARAMETERS[name]


@pytest.mark.parametrize(("name", "frozen_tables"), SMALL.items())
def test_the_other_configs_build_and_freeze_what_they_say(build, name, frozen_tables):
    assert len(Step(*build(name)).frozen) == frozen_tables
