import json
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hallu_jax
from hallu_jax.claims.gaze.detector import WindowEncoder
from hallu_jax.claims.gaze.saliency import align, word_saliency
from hallu_jax.claims.gaze.train_saliency import SaliencyTask
from hallu_jax.claims.text.tokens import NO_WORD, word_features
from hallu_jax.errors import HalluError
from hallu_jax.inference.model import Model
from hallu_jax.io.model_folder import Component
from hallu_jax.models.gaze import ClassifierConfig, GazeClassifier, SaliencyConfig
from hallu_jax.models.span_classifier import SpanClassifier, SpanClassifierConfig, WordSaliencyConfig
from hallu_jax.training.config import load_config
from hallu_jax.training.loop import train
from tests.tiny import randomised, tiny_component, tiny_tokenizer

pytestmark = pytest.mark.slow

TOKENIZER = tiny_tokenizer()
ENCODER = WindowEncoder(TOKENIZER, 32)
TIMES = {"the": 0.0, "of": 0.1, "ferry": 0.5, "museum,": 0.8, "zygote": 1.0}


def pieces(word):
    return TOKENIZER.encode(word, add_special_tokens=False).ids


@given(
    st.lists(st.sampled_from([*TIMES, "Café", "\u200b", "9.5"]), min_size=3, max_size=30), st.integers(0, 2)
)
def test_every_piece_belongs_to_its_own_word(words, claim_words):
    seen = set()
    for window, owners in align(ENCODER, words, claim_words):
        assert (owners != NO_WORD).tolist() == (window.in_first | window.in_second).tolist()
        for piece, owner, in_claim in zip(window.input_ids, owners, window.in_second, strict=True):
            assert owner == NO_WORD or (piece in pieces(words[owner]) and in_claim == (owner < claim_words))
        seen |= set(owners.tolist())
    assert seen - {NO_WORD} == {index for index, word in enumerate(words) if pieces(word)}


def test_a_classifier_gives_the_saliency_of_its_module_for_a_text_of_any_length():
    encoder = tiny_component(max_positions=16).config.encoder
    config = ClassifierConfig(encoder=encoder, saliency=SaliencyConfig(encoder=encoder), max_length=16)
    params = randomised(GazeClassifier(config).param_shapes())
    model = Model(Component("gaze_classifier", config, params, TOKENIZER))
    (long, short) = word_saliency(model, [["ferry"] * 40, ["the", "xy"]])

    ids = np.array([TOKENIZER.encode("the xy").ids])
    direct = model({"input_ids": ids, "attention_mask": np.ones_like(ids)}).saliency[0]
    np.testing.assert_allclose(short, [direct[1], direct[2:4].mean()], atol=1e-5)
    assert long.shape == (40,) and long.min() > 0
    with pytest.raises(HalluError, match="no saliency module"):
        word_saliency(Model(tiny_component()), [["the"]])


def test_a_span_classifier_gives_the_saliency_of_its_word_module():
    config = SpanClassifierConfig(
        encoder=tiny_component().config.encoder, saliency=WordSaliencyConfig(), max_length=16
    )
    params = randomised(SpanClassifier(config).param_shapes())
    module = Model(Component("word_saliency", config.saliency, params["saliency"]))
    texts = [["The", "zygote", "divides."], ["ferry"]]
    expected = [module({"word_features": word_features(words)[None]}).saliency[0] for words in texts]
    for model in (module, Model(Component("span_classifier", config, params, TOKENIZER))):
        jax.tree.map(partial(np.testing.assert_allclose, atol=1e-6), word_saliency(model, texts), expected)


def task_on(tmp_path, rows, *overrides):
    path = tmp_path / "gaze.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    settings = ["init_from=", f"data.train={path}", f"data.dev={path}", "num_devices=1", "data.buckets=1"]
    config = load_config("saliency_cpu", [f"--config.{setting}" for setting in [*settings, *overrides]])
    return SaliencyTask(config), config


def test_each_measured_word_counts_once(tmp_path):
    row = {"words": ["the", "qzxq", "of"], "durations": [0.2, 1, 0.7], "measured": [True, True, False]}
    task, config = task_on(tmp_path, [row])
    example = task.examples(*config.data.train)[0]
    assert example["word"].tolist() == [-1, 0, 1, 1, 1, 1, 2, -1]
    np.testing.assert_allclose(example["weight"], [0, 1, 0.25, 0.25, 0.25, 0.25, 0, 0])
    np.testing.assert_allclose(example["target"], [0, 0.2, 1, 1, 1, 1, 0, 0])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"claim": "a"}, "list of `words`"),
        ({"words": ["a", "b"], "durations": [0.5]}, "one value for each word"),
        ({"words": ["a"], "durations": [250]}, "from 0 to 1"),
        ({"words": ["a"], "durations": ["long"]}, "numbers"),
    ],
)
def test_unusable_gaze_data_is_refused(tmp_path, row, message):
    task, config = task_on(tmp_path, [row])
    with pytest.raises(HalluError, match=f"row 0.*{message}"):
        task.examples(*config.data.train)


def test_the_first_phase_learns_reading_times(tmp_path):
    texts = [np.random.default_rng(seed).choice(list(TIMES), 6).tolist() for seed in range(16)]
    rows = [{"words": words, "durations": [TIMES[word] for word in words]} for words in texts]
    task, config = task_on(tmp_path, rows, "num_steps=60", "optimizer.learning_rate=3e-3")
    model = hallu_jax.load_model(train(task, config, tmp_path / "run"))
    last = json.loads((tmp_path / "run" / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["dev_spearman"] > 0.9
    np.testing.assert_allclose(word_saliency(model, [list(TIMES)])[0], list(TIMES.values()), atol=0.2)
