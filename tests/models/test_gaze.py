from itertools import pairwise

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hallu_jax.inference.batching import pad_batch
from hallu_jax.models.gaze import ClassifierConfig, GazeClassifier, SaliencyConfig, overlap_marks
from tests.tiny import randomised, tiny_component

PAIR = {"input_ids": np.array([5, 9, 10, 11, 6, 9, 10, 6]), "token_type_ids": np.array([0] * 5 + [1] * 3)}


def classifier(head, family="bert"):
    encoder = tiny_component(family).config.encoder
    config = ClassifierConfig(
        encoder=encoder, saliency=SaliencyConfig(encoder=encoder), head=head, max_length=16, mark_overlap=True
    )
    network = GazeClassifier(config)
    return network, {"params": randomised(network.param_shapes())}


@pytest.mark.parametrize("head", ["pooled", "flat"])
def test_the_logit_does_not_depend_on_the_padding_of_the_batch(head):
    network, variables = classifier(head)
    short, long = (jax.jit(network.apply)(variables, pad_batch([PAIR], 1, length, 0)) for length in (8, 16))
    np.testing.assert_allclose(short.logit, long.logit, atol=1e-5)

    if head == "pooled":  # Equation 4, with one weight vector for every real position.
        layer, weights = variables["params"]["classifier"], np.asarray(long.saliency[0, :8])
        mean = np.average(long.hidden[0, :8], axis=0, weights=weights)
        np.testing.assert_allclose(long.logit, mean @ layer["kernel"] + layer["bias"], atol=1e-5)


def test_the_flat_head_refuses_a_longer_input():
    network, variables = classifier("flat")
    with pytest.raises(ValueError, match="16 positions, not 17"):
        network.apply(variables, pad_batch([PAIR], 1, 17, 0))


segment = st.lists(st.integers(0, 3), min_size=1, max_size=5)


@given(segment, segment)
def test_overlap_marks_agree_with_a_plain_search(first, second):
    def expected(own, other):
        bigrams = set(pairwise(other))
        padded = [None, *own, None]
        return [
            (token in other) + ((before, token) in bigrams) + 2 * ((token, after) in bigrams)
            for before, token, after in zip(padded, own, padded[2:], strict=False)
        ]

    pair = {
        "input_ids": np.array(first + second),
        "token_type_ids": np.array([0] * len(first) + [1] * len(second)),
    }
    batch = pad_batch([pair], 1, 12, 0)  # The padding id is also a real token here, and must match nothing.
    marks = jax.jit(overlap_marks)(batch["input_ids"], batch["token_type_ids"], batch["attention_mask"] > 0)
    padding = [0] * (12 - len(first + second))
    assert marks[0].tolist() == expected(first, second) + expected(second, first) + padding
