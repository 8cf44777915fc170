import jax
import numpy as np
import pytest

from hallu_jax.models.speaker import example_steps
from hallu_jax.navigation.baselines.train import EncoderDecoderTask
from hallu_jax.navigation.speaker.train import SpeakerTask
from hallu_jax.training.config import load_config
from hallu_jax.training.step import lower_step

IDS = np.ones((1, 2, 80), np.int32)


def lowered_parameters(task_class, name, texts):
    config = load_config(name)
    task = task_class(config)
    state, metrics = lower_step(task, config, example_steps(task.network.config.steps) | texts).out_info
    assert metrics["loss"].shape == ()
    return sum(leaf.size for leaf in jax.tree.leaves(state.params))


def test_the_papers_speaker_has_the_parameters_that_the_authors_use():
    texts = {"labels": IDS[:, 0], "label_counts": IDS[:, 0, 0]}
    assert lowered_parameters(SpeakerTask, "speaker_paper", texts) == 56_636_672 - 22_743_808


@pytest.mark.parametrize(("name", "millions"), [("navigation_lstm", 8), ("navigation_t5_base", 62)])
def test_a_classifier_lowers_at_full_size(name, millions):
    texts = {"input_ids": IDS, "token_type_ids": IDS, "text_mask": IDS > 0}
    assert round(lowered_parameters(EncoderDecoderTask, name, texts) / 1e6) == millions
