from functools import partial

import jax
import numpy as np
import pytest

from hallu_jax.models.encoder_decoder import EncoderDecoder
from hallu_jax.models.generation import Sampling, generate, nucleus
from hallu_jax.models.speaker import Speaker
from tests.navigation.speakers import tiny_classifier_config, tiny_speaker_config
from tests.tiny import randomised

SPEAKER = Speaker(tiny_speaker_config(feature_size=4))
PARAMS = randomised(SPEAKER.param_shapes())
RNG = np.random.default_rng(0)
PATHS = {
    "view_inputs": RNG.normal(size=(4, 5, 3, 8)).astype(np.float32),
    "action_inputs": RNG.normal(size=(4, 5, 24)).astype(np.float32),
    "path_lengths": np.array([3, 5, 1, 2]),
}
FIRST_UNPADDED = {name: rows[:1, :3] if rows.ndim > 1 else rows[:1] for name, rows in PATHS.items()}


def test_the_cache_gives_the_probabilities_of_teacher_forcing_and_padding_changes_none():
    allowed = np.isin(np.arange(SPEAKER.config.text.vocab_size), [SPEAKER.config.end_id, *range(10, 22)])
    sampling = Sampling(jax.random.split(jax.random.key(1), 4), temperature=2.0)
    write = jax.jit(lambda: generate(SPEAKER, PARAMS, PATHS, sampling, allowed, length=24))
    ids, log_probs = jax.device_get(write())
    ends = ids == SPEAKER.config.end_id
    real = ends.cumsum(axis=1) - ends == 0
    assert len(set(real.sum(axis=1))) > 1
    assert allowed[ids[real]].all()
    assert not ids[~real].any()

    run = jax.jit(partial(SPEAKER.run, PARAMS))
    forced = run(PATHS | {"labels": ids}).label_log_probs
    np.testing.assert_allclose(log_probs, np.where(real, forced, 0), atol=1e-5)
    alone = run(FIRST_UNPADDED | {"labels": ids[:1, :5]}).label_log_probs
    np.testing.assert_allclose(alone[0], forced[0, :5], atol=1e-5)


@pytest.mark.parametrize(("top_p", "kept"), [(0.01, [1]), (0.6, [1, 2]), (0.81, [0, 1, 2])])
def test_the_nucleus_is_the_fewest_tokens_that_reach_the_share(top_p, kept):
    logits = np.log([[0.15, 0.5, 0.3, 0.05]])
    assert np.flatnonzero(np.isfinite(nucleus(logits, top_p))).tolist() == kept


@pytest.mark.parametrize("cell", ["t5", "lstm"])
def test_a_classifier_reads_its_own_path_and_no_padding(cell):
    network = EncoderDecoder(tiny_classifier_config(cell, feature_size=4))
    run = jax.jit(partial(network.run, randomised(network.param_shapes())))
    ids = np.tile([5, 9, 8, 6, 7, 7], (8, 1))
    texts = {"input_ids": ids, "text_mask": ids != 7, "token_type_ids": (ids == 9).astype(int)}
    logits = np.asarray(run(PATHS | texts).logit).reshape(4, 2)
    np.testing.assert_allclose(logits[:, 0], logits[:, 1], atol=1e-6)
    assert np.diff(np.sort(logits[:, 0])).min() > 1e-4
    alone = run(FIRST_UNPADDED | {name: rows[:1, :4] for name, rows in texts.items()})
    np.testing.assert_allclose(alone.logit[0], logits[0, 0], atol=1e-5)
