import json
from dataclasses import replace
from importlib import resources

import pytest
from tokenizers import BertWordPieceTokenizer, Tokenizer
from wordfreq import top_n_list

import hallu_jax
from hallu_jax.claims.detector import Finding
from hallu_jax.claims.text.sentences import split_statements
from hallu_jax.io.model_folder import ModelFolder
from hallu_jax.results import Span
from tests.fakes import NewWords
from tests.tiny import tiny_component

PASSAGES = ["The harbour opens early.", "The ferry leaves at 18:00. Tickets cost five pounds."]
ANSWER = "Hello.\n\nThe **ferry** leaves at 18:00. Tickets cost *ten* pounds.\n\nHope this helps."


class WholeAnswers(NewWords):
    """Scores every sentence 0.4, or 0.9 if it greets, and takes one about documents to assert nothing."""

    reads_whole_answers = True

    def assess(self, cases, batch_size):
        self.seen += cases
        return [
            [
                Finding(
                    span,
                    0.9 if "Hello" in span.text else 0.4,
                    (Span(0, len(case.context), case.context),),
                    checkable="documents" not in span.text,
                )
                for span in split_statements(case.claim)
            ]
            for case in cases
        ]


def check(claim, context=PASSAGES, detector=None, **options):
    return (detector or NewWords()).check(
        [{"claim": claim, "context": context, "question": "When?"}], **options
    )[0]


@pytest.mark.parametrize("thoughts", ["", " <think>\nIt costs nine.\n</think>\n\n"])
def test_findings_index_the_users_text(thoughts):
    claim = thoughts + ANSWER
    result = check(claim)
    assert [(each.text, each.checkable, each.hallucinated) for each in result.sentences] == [
        ("Hello.", False, False),
        ("The **ferry** leaves at 18:00.", True, False),
        ("Tickets cost *ten* pounds.", True, True),
        ("Hope this helps.", False, False),
    ]
    assert [word.text for word in result.words] == ["ten"]
    assert all(claim[each.start : each.end] == each.text for each in (*result.sentences, *result.words))
    evidence = {"start": 27, "end": 52, "text": "Tickets cost five pounds.", "passage": 1}
    assert result.to_dict()["sentences"][2]["evidence"] == [evidence]
    assert (result.question, result.passages, result.abstained) == ("When?", tuple(PASSAGES), False)


def test_evidence_in_a_text_names_no_passage():
    (evidence,) = check("The harbour opens early.", PASSAGES[0]).to_dict()["sentences"][0]["evidence"]
    assert evidence == {"start": 0, "end": 24, "text": PASSAGES[0]}


@pytest.mark.parametrize(
    "claim",
    [
        "**Zq**\n\nThe harbour opens early.",
        "## Zq\n\nThe harbour opens early.",
        "The harbour opens early.\nReference: Zq",
        "The harbour opens early [Zq].",
        "The [harbour](https://Zq.example) opens early.",
        "The harbour opens early.\n\nSources:\n- Zq",
        "I don't see any Zq.",
        "Thank you for the Zq!",
        "```Zq\nThe harbour\n```",
        "The harbour <think>Zq</think> opens early.",
        "<think>Zq. The harbour opens early.",
    ],
)
def test_no_part_of_an_answer_goes_unread(claim):
    result, whole = check(claim), WholeAnswers()
    assert result.hallucinated and "Zq" in [word.text for word in result.words]
    check(claim, detector=whole)
    assert whole.seen[0].claim == claim


def test_an_answer_that_is_all_thoughts_is_an_error():
    assert "after its <think> block" in check("<think>The harbour opens early.</think>\n").error


def test_what_seems_to_assert_nothing_is_still_flagged_by_a_detector_of_whole_answers():
    result = check("Hello. The documents are silent.", detector=WholeAnswers())
    assert [(each.checkable, each.hallucinated) for each in result.sentences] == [
        (False, True),
        (False, False),
    ]
    assert (result.p_hallucinated, result.hallucinated, result.abstained) == (0.9, True, True)
    assert [(each.passage, each.text) for each in result.sentences[1].evidence] == list(enumerate(PASSAGES))


@pytest.mark.parametrize("context", [PASSAGES, []])
def test_another_detector_is_spared_a_few_whole_sentences(context):
    detector = NewWords()
    result = check("I don't know. Anything else?", context, detector, threshold=0)
    assert (result.status, result.abstained, result.hallucinated, detector.seen) == ("ok", True, False, [])


@pytest.mark.parametrize(("kind", "aside"), [(NewWords, 1), (WholeAnswers, 0.4)])
@pytest.mark.parametrize("context", [[], "[]", [" ", None]])
def test_an_empty_list_supports_no_claim(kind, aside, context):
    result = check("The documents are silent. The ferry leaves.", context, kind())
    assert [(each.p_hallucinated, each.evidence) for each in result.sentences] == [(aside, ()), (1, ())]
    assert result.hallucinated


def test_a_published_model_can_ask_for_the_context_as_it_is():
    detector, passages = WholeAnswers(), ['{"pier": 2}', '{"pier": 2}']
    detector.reads_raw_context = True
    check("It is pier 2.", passages, detector)
    assert (detector.seen[0].context, detector.seen[0].passages) == ("\n\n".join(passages), tuple(passages))


@pytest.mark.parametrize(
    ("claim", "context", "part"),
    [
        ("Bu ilaç hamilelikte kullanılmalıdır.", "Bu ilaç hamilelikte kullanılmamalıdır.", "context"),
        ("图书馆每周五闭馆。", "The library is closed on Mondays.", "claim"),
        ("It is closed on Mondays.", "Das Museum ist montags geschlossen.", "context"),
        ("Santiago de Compostela", "The walk ends in Santiago de Compostela, where most people stay.", None),
        ("Ylä-Savon Pallo won.", {"home": "Ylä-Savon Pallo", "away": "Jyväskylän Jalkapalloklubi"}, None),
        ("Yes.", "The fee is 40 euros.", None),
        ("The CEO is 山田太郎.", "The firm was founded in 1990 and is now led by 山田太郎.", None),
        ("It has 3 orders.", {"name": "山田太郎", "city": "東京都渋谷区", "orders": 3}, None),
        (
            "The species are Escherichia coli, Staphylococcus aureus, Pseudomonas aeruginosa.",
            "The study found that Pseudomonas aeruginosa grew faster than both other species that were "
            "tested, which were Escherichia coli and Staphylococcus aureus.",
            None,
        ),
    ],
)
def test_another_language_is_an_error_row(claim, context, part):
    result = check(claim, context, hallu_jax.load("word-count"))
    assert (result.error and result.error.split()[1], result.hallucinated is None) == (part, bool(part))


@pytest.mark.parametrize(("languages", "status"), [("en", "error"), ("de", "ok"), ("en de es fr", "ok")])
def test_only_a_model_with_an_english_vocabulary_is_limited_to_english(languages, status):
    pieces = ["[UNK]", "[CLS]", "[SEP]", *"abcdefghijklmnopqrstuvwxyz"]
    pieces += [f"##{letter}" for letter in pieces[3:]]
    pieces += [word for language in languages.split() for word in top_n_list(language, 1000)]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    tokenizer = Tokenizer.from_str(BertWordPieceTokenizer(vocabulary, strip_accents=False).to_str())
    detector = NewWords()
    detector.folder = ModelFolder("claim_nli", {"classifier": replace(tiny_component(), tokenizer=tokenizer)})
    assert check("Es ist offen.", "Das Museum ist montags geschlossen.", detector).status == status


def test_the_example_answers_are_read():
    lines = (resources.files("hallu_jax.examples") / "answers.jsonl").read_text(encoding="utf-8").splitlines()
    results = hallu_jax.load("word-count").check(map(json.loads, lines))
    assert all(result.status == "ok" and result.question and not result.warnings for result in results)
