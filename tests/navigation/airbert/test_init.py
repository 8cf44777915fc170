import numpy as np
import pytest

from hallu_jax.errors import HalluError
from hallu_jax.models.encoder_config import EncoderConfig
from hallu_jax.models.layers import BlockConfig
from hallu_jax.navigation.airbert.guided_init import guided_params
from hallu_jax.navigation.training.scene import learn_vocabulary
from tests.navigation.scenes import tiny_config

BLOCK = BlockConfig(width=64, heads=4, mlp_width=8)
CONFIG = tiny_config(
    text=EncoderConfig(vocab_size=100, layers=1, block=BLOCK), vision=BLOCK, co_width=64, co_heads=4
)


def test_frequent_words_are_whole_and_rare_ones_are_spelled():
    texts = ["Turn [unused0] LEFT [unused1], turn left.", "Turn at the sofas"]
    smallest = learn_vocabulary([], 1000).get_vocab_size()
    tokenizer = learn_vocabulary(texts, smallest + 2)
    assert tokenizer.encode("Turn left at").tokens == ["turn", "left", "a", "##t"]
    assert tokenizer.get_vocab() == learn_vocabulary(texts[::-1], smallest + 2).get_vocab()


def normed(x):
    return (x - x.mean(axis=-1, keepdims=True)) / x.std(axis=-1, keepdims=True)


def test_the_heads_start_out_on_neighbours_the_same_word_and_the_mark():
    params = guided_params(CONFIG, seed=0)
    ids, types = np.arange(40), np.arange(40) == 30
    ids[25] = ids[10]
    words, positions, kinds = (
        params["embeddings"][name]["embedding"] for name in ("words", "positions", "types")
    )
    x = normed(words[ids] + positions[:40] + kinds[types.astype(int)])
    layer = params["layer_0"]
    query, key = (
        (x @ layer[name]["kernel"] + layer[name]["bias"]).reshape(40, 4, 16) for name in ("query", "key")
    )
    before, after, alike, mark = np.einsum("NH,SNH->NS", query[10], key)
    assert before.argmax() in (8, 9)
    assert after.argmax() in (11, 12)
    assert set(alike.argsort()[-2:]) == {10, 25}
    assert mark.argmax() == 30


def test_a_word_starts_near_a_caption_that_means_the_same():
    vectors = np.random.default_rng(0).normal(size=(100, CONFIG.feature_size))
    params = guided_params(CONFIG, 0, dict(enumerate(vectors)))
    layer = params["region_embeddings"]["features"]
    captions = normed(vectors @ layer["kernel"] + layer["bias"])
    similarity = normed(params["embeddings"]["words"]["embedding"]) @ captions.T
    assert np.mean(similarity.argmax(axis=1) == np.arange(100)) > 0.9


def test_too_few_heads_are_refused():
    with pytest.raises(HalluError, match="4 or more heads"):
        guided_params(tiny_config(), seed=0)
