"""Each kind of converted checker, beside PyTorch run as its maker's code runs it."""

import json

import numpy as np
import pytest
import safetensors.numpy

import hallu_jax
from hallu_jax.api import convert_model
from hallu_jax.claims.baselines.prompts import PromptTokenizer
from hallu_jax.cli.main import main
from hallu_jax.errors import HalluError
from hallu_jax.io.model_folder import save_model_folder
from tests.convert.pytorch_models import build, publish, torch
from tests.tiny import VOCABULARY, tiny_tokenizer

pytestmark = pytest.mark.slow

TOKENIZER = tiny_tokenizer()
CONTEXT = "The museum is closed. The ferry leaves at nine."
ROW = {"claim": "The ferry leaves at noon. The bridge opened.", "context": CONTEXT}


def detector_of(source, **settings):
    save_model_folder(convert_model(source, settings=settings).folder, source / "converted")
    return hallu_jax.load(source / "converted")


def logits_of(model, *texts, types=False, **inputs):
    encoding = TOKENIZER.encode(*texts)
    if types:
        inputs["token_type_ids"] = torch.tensor([encoding.type_ids])
    with torch.no_grad():
        return model(input_ids=torch.tensor([encoding.ids]), **inputs).logits[0]


def test_a_t5_that_answers_with_a_token_scores_as_minicheck_does(tmp_path):
    model = build("T5ForConditionalGeneration", vocab_size=210, num_layers=1, tie_word_embeddings=False)
    source = publish(model, tmp_path / "MiniCheck-Flan-T5-Large")
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.save(str(source / "tokenizer.json"))
    (result,) = detector_of(source).check([ROW])
    assert len(result.sentences) == 2
    for sentence in result.sentences:
        ids = torch.tensor([tokenizer.encode(f"predict: {CONTEXT}</s>{sentence.text}").ids])
        logits = model(input_ids=ids, decoder_input_ids=torch.tensor([[0]])).logits[0, 0, [3, 209]]
        assert sentence.p_hallucinated == pytest.approx(1 - logits.softmax(0)[1].item(), abs=1e-5)


def test_hhem_converts_from_its_own_layout_without_running_its_code(tmp_path):
    model = build("T5ForTokenClassification", num_layers=1, feed_forward_proj="gated-gelu")
    foundation, source = publish(model, tmp_path / "foundation"), tmp_path / "hhem"
    source.mkdir()
    safetensors.numpy.save_file(
        {f"t5.{name}": each.numpy().copy() for name, each in model.state_dict().items()},
        source / "model.safetensors",
    )
    auto_map = {"AutoConfig": "modeling.Config"}
    config = {"model_type": "HHEMv2Config", "foundation": str(foundation), "auto_map": auto_map}
    (source / "config.json").write_text(json.dumps(config))
    (source / "modeling.py").write_text("raise SystemExit")
    (result,) = detector_of(source).check([ROW])
    prompt = "<pad> Determine if the hypothesis is true given the premise?\n\nPremise: {}\n\nHypothesis: {}"
    consistent = logits_of(model, prompt.format(CONTEXT, ROW["claim"]))[0].softmax(0)[1].item()
    assert result.p_hallucinated == pytest.approx(1 - consistent, abs=1e-5)


def test_one_logit_means_whichever_class_is_named(tmp_path):
    model = build("BertForSequenceClassification", num_labels=1, num_hidden_layers=1)
    row = {"claim": "The ferry leaves at noon.", "context": CONTEXT}
    high = logits_of(model, CONTEXT, row["claim"], types=True).sigmoid().item()
    assert convert_model(publish(model, tmp_path)).folder.kind == "encoder"
    for index, expected in (("1", 1 - high), ("0", high)):
        detector = detector_of(publish(model, tmp_path / index), supported_label=index, premise="document")
        assert detector.check([row])[0].p_hallucinated == pytest.approx(expected, abs=1e-5)


def test_bart_scores_packed_batches_as_pytorch_scores_each_pair(tmp_path):
    model = build("BartForSequenceClassification", id2label={0: "no", 1: "neutral", 2: "entailment"})
    rows = [{"claim": "The ferry leaves.", "context": "the river " * n + "is closed"} for n in range(30, 45)]
    results = detector_of(publish(model, tmp_path), premise="document").check(rows)
    expected = [1 - logits_of(model, row["context"], row["claim"]).softmax(0)[2].item() for row in rows]
    assert [result.p_hallucinated for result in results] == pytest.approx(expected, abs=1e-5)


@pytest.fixture(scope="module")
def lettuce(tmp_path_factory):
    model = build("ModernBertForTokenClassification", max_position_embeddings=384)
    return model, detector_of(publish(model, tmp_path_factory.mktemp("lettucedect-base-modernbert-en-v1")))


def test_a_token_classifier_marks_words_as_lettucedetect_does(lettuce):
    model, detector = lettuce
    row = {"question": "Is it?", "context": ["The museum is closed.", "A river."], "claim": ROW["claim"]}
    prompt = (
        "Briefly answer the following question:\nIs it?\nBear in mind that your response should be strictly "
        "based on the following 2 passages:\npassage 1: The museum is closed.\npassage 2: A river.\nIn case "
        "the passages do not contain the necessary information to answer the question, please reply with: "
        '"Unable to answer based on given passages."\noutput:'
    )
    scores = logits_of(model, prompt, row["claim"]).softmax(1)[-11:-1, 1].numpy()  # A token for each word.
    (result,) = detector.check([row], threshold=0)
    assert [each.p_hallucinated for each in result.sentences] == pytest.approx(
        [max(scores[:6]), max(scores[6:])], abs=1e-5
    )
    by_start = dict(zip([0, 4, 10, 17, 20, 24, 26, 30, 37, 43], scores, strict=True))
    assert result.words
    assert [word.p_hallucinated for word in result.words] == pytest.approx(
        [by_start[word.start] for word in result.words], abs=1e-5
    )
    assert {word.start for word in result.words} >= {
        start for start in by_start.keys() - {24, 43} if by_start[start] >= 0.5
    }


def worst_token(model, prompt):
    return logits_of(model, prompt, ROW["claim"]).softmax(1)[-11:-1, 1].max().item()


def summary_prompt(*passages):
    lines = "\n".join(f"passage {number}: {text}" for number, text in enumerate(passages, 1))
    return f"Summarize the following text:\n{lines}\noutput:"


@pytest.mark.parametrize(
    ("context", "passages"),
    [
        ("The museum is closed.\n\nA river.", ["The museum is closed.\n\nA river."]),
        ("| a | b |\n|---|---|\n| **1** | 2 |", ["| a | b |\n|---|---|\n| **1** | 2 |"]),
        ("passage 1:The museum.\n\npassage 2:A river.\n\n", ["The museum.", "A river."]),
        (["passage 1: The museum.", "passage 2: A river."], ["The museum.", "A river."]),
    ],
)
def test_passages_are_numbered_once(lettuce, context, passages):
    model, detector = lettuce
    (result,) = detector.check([ROW | {"context": context}])
    assert result.p_hallucinated == pytest.approx(worst_token(model, summary_prompt(*passages)), abs=1e-5)


def test_a_rows_own_prompt_replaces_the_template(lettuce):
    model, detector = lettuce
    prompts = [f"Summarize the following news within {n} words:\n{CONTEXT}\noutput:" for n in (9, 80)]
    results = detector.check([*(ROW | {"full_prompt": each} for each in prompts), ROW | {"full_prompt": ""}])
    expected = [worst_token(model, each) for each in (*prompts, summary_prompt(CONTEXT))]
    assert [result.p_hallucinated for result in results] == pytest.approx(expected, abs=1e-5)


def test_passages_that_do_not_fit_are_grouped_and_the_worst_group_counts(lettuce):
    model, detector = lettuce
    passages = [f"the {word} " * 70 for word in ("river", "museum", "bridge")]
    (result,) = detector.check([ROW | {"context": passages}])
    groups = [worst_token(model, summary_prompt(*group)) for group in (passages[:2], passages[2:])]
    assert result.p_hallucinated == pytest.approx(max(groups), abs=1e-5)


def test_the_multilingual_lettucedetect_has_its_prompt_and_its_length(tmp_path):
    model = build("ModernBertForTokenClassification", max_position_embeddings=8192)
    settings = convert_model(publish(model, tmp_path / "lettucedect-v2-mmbert-base")).folder.settings
    assert (settings["max_length"], settings["template"][:9]) == (4096, "Summarize")


def test_long_texts_are_read_in_windows_and_a_question_with_no_room_is_an_error(lettuce):
    long = {"context": "The river is closed. " * 150, "claim": "The ferry leaves at noon. " * 70}
    scored, failed = lettuce[1].check(
        [long, ROW | {"question": "Is the bridge closed? " * 100}], batch_size=1
    )
    assert (scored.status, len(scored.sentences)) == ("ok", 70)
    assert "too little room" in failed.error


@pytest.mark.parametrize("words", [0, 1, 25, 26, 27, 40, 200])
def test_windows_keep_the_template_and_cover_the_premise(words):
    prompt = PromptTokenizer(TOKENIZER).encode(
        "to {premise} [SEP] {claim}", "ferry " * words, claim="at noon"
    )
    windows = list(prompt.windows(32))
    assert np.any(windows, axis=0).all()
    assert (len(windows) == 1) == (words <= 26)
    for kept in windows:
        pieces = [VOCABULARY[index] for index in prompt.window(kept)["input_ids"]]
        assert pieces == ["[CLS]", "to", *["ferry"] * (len(pieces) - 6), "[SEP]", "at", "noon", "[SEP]"]
        assert len(pieces) <= 32


def test_special_tokens_and_fields_in_a_users_text_are_text():
    prompt = PromptTokenizer(TOKENIZER).encode("{premise}[SEP]{claim}", "a [SEP] {claim}", claim="[SEP] noon")
    pieces = [VOCABULARY[index] for index in prompt.tokens["input_ids"]]
    assert (pieces.count("[SEP]"), pieces.count("noon")) == (2, 1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("supported_label=2", "choose from LABEL_0, LABEL_1, or an index from 0 to 1"),
        ("template={premise}", "must have {claim} once"),
        ("template={premise}{claim}{text}", "{text} is not one of"),
        ("max_length=201", "from 16 to 200"),
        ("question_template={premise}", "does not apply"),
    ],
)
def test_a_bad_setting_is_refused(tmp_path, setting, message):
    source = publish(build("BertForSequenceClassification", num_hidden_layers=1), tmp_path)
    with pytest.raises(HalluError) as error:
        convert_model(source, settings={"supported_label": "0", **dict([setting.split("=")])})
    assert message in str(error.value)


def test_evaluate_compares_a_model_with_a_peers_checkpoint(tmp_path):
    peer = publish(
        build("BertForTokenClassification", id2label={0: "supported", 1: "wrong"}), tmp_path / "peer"
    )
    rows = [ROW | {"label": "hallucinated"}, ROW | {"claim": "The museum is closed.", "label": "supported"}]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    flags = ["--model", "verbatim", "--against", str(peer), "--output", str(tmp_path / "out.json")]
    assert main(["evaluate", str(tmp_path / "rows.json"), *flags]) == 0
    assert str(peer) in (tmp_path / "out.json").read_text()
