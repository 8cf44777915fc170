from hallu_jax.evaluation.metrics import Confusion, character_confusion, flagged_spans
from hallu_jax.results import Word


def test_flagged_words_join_across_space_and_punctuation_only():
    text = "Oslo, Bergen or 7 Tromsø."
    flags = {"Tromsø": True, "Oslo": True, "Bergen": True, "or": False, "7": None, "erg": True}
    words = [Word(text.index(w), text.index(w) + len(w), w, hallucinated=flag) for w, flag in flags.items()]
    assert [text[start:end] for start, end in flagged_spans(text, words)] == ["Oslo, Bergen", "Tromsø"]


def test_a_character_in_overlapping_spans_counts_once():
    counts = character_confusion(20, labelled=[(2, 8), (4, 10)], flagged=[(7, 12)])
    assert counts == Confusion(tp=3, fp=2, fn=5, tn=10)
