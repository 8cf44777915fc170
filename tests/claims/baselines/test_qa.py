import dataclasses

import pytest

import hallu_jax
from hallu_jax.claims.baselines import qa
from hallu_jax.claims.baselines.qa import Generator, QaDetector, answer_f1
from hallu_jax.inference import spacy_model
from tests.convert.pytorch_models import build, publish, torch
from tests.tiny import tiny_component, tiny_tokenizer

needs_parser = pytest.mark.skipif(not spacy_model.is_installed(), reason=spacy_model.MISSING)


@pytest.fixture(scope="module")
def t5():
    return build("T5ForConditionalGeneration", num_layers=1, tie_word_embeddings=False)


@pytest.fixture(scope="module")
def folder(t5, tmp_path_factory):
    source = publish(t5, tmp_path_factory.mktemp("t5"))
    tiny_tokenizer().save(str(source / "tokenizer.json"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(qa, "TEXT_TO_TEXT", source)
        return qa.qa_overlap()


def test_replies_are_those_of_pytorch_and_a_long_prompt_is_not_cut(t5, folder):
    prompts, tokenizer = ["the ferry leaves at noon", "a bridge", "the museum is closed"], tiny_tokenizer()
    expected = [
        tokenizer.decode(t5.generate(torch.tensor([each.ids]), max_new_tokens=8)[0].tolist())
        for each in tokenizer.encode_batch(prompts)
    ]
    assert len(set(expected)) > 1
    assert Generator(folder.component("generator")).replies([*prompts, "a " * 1024], 8, None) == [
        *expected,
        None,
    ]


@pytest.mark.parametrize(
    ("first", "second", "f1"),
    [("The Ferry.", "a ferry", 1), ("nine sailors", "nine", 2 / 3), ("noon", "", 0), ("", "the", 1)],
)
def test_answers_are_compared_as_in_squad(first, second, f1):
    assert answer_f1(first, second) == pytest.approx(f1)


def scripted(_, prompts, *__):
    """Asks for a phrase by its last word, and answers with that word if the text has it."""

    def reply(kind, text, wanted):
        if "endless" in text or not wanted:
            return None
        return wanted.split()[-1] if kind == "ask" or wanted in text else "nobody"

    return [reply(*prompt.split("|")) for prompt in prompts]


@needs_parser
def test_a_sentence_scores_the_share_of_answers_that_its_evidence_does_not_give(folder, monkeypatch):
    monkeypatch.setattr(Generator, "replies", scripted)
    prompts = {"question_prompt": "ask|{text}|{answer}", "answer_prompt": "answer|{text}|{question}"}
    detector = QaDetector(dataclasses.replace(folder, settings={**folder.settings, **prompts, "passages": 1}))
    context = "The ferry is closed. The museum opens at nine."
    claims = ["The museum opens at noon. The ferry is closed.", "The ferry is endless."]
    result, unread = detector.check({"claim": claim, "context": context} for claim in claims)
    assert [sentence.p_hallucinated for sentence in result.sentences] == [0.5, 0]
    assert result.p_hallucinated == 0.25
    assert result.sentences[0].evidence[0].text == "The museum opens at nine."
    assert "over 1024 tokens" in unread.error


def test_a_folder_whose_network_cannot_write_is_refused(folder):
    with pytest.raises(hallu_jax.HalluError, match="cannot write text"):
        QaDetector(dataclasses.replace(folder, components={"generator": tiny_component()}))
