import re

from hallu_jax.claims.synthesis.news import NewsArticle, answer_row, mark, news_answers
from tests.claims.synthesis.articles import TEXTS, needs_english


def test_marks_become_offsets():
    row = answer_row(f"It is {mark('red')} and {mark('very ' + mark('old'))}.", "", None, "", "")
    assert (row["claim"], row["spans"]) == ("It is red and very old.", [[6, 9], [14, 22]])


@needs_english
def test_news_claims_come_in_pairs_and_withheld_text_is_marked():
    articles = [NewsArticle(str(at), text) for at, text in enumerate(TEXTS)]
    rows = [row for seed in range(20) for row in news_answers(articles, seed=seed)]
    claims = [row["label"] for row in rows if row["task"] == "news_claim"]
    assert claims == ["supported", "hallucinated"] * 40
    summaries = [row for row in rows if row["task"] == "news_summary"]
    shortened = [row for row in summaries if row["context"] not in TEXTS]
    assert {row["label"] for row in shortened} == {"supported", "hallucinated"}
    for row in summaries:
        clean = "".join(
            " " if any(a <= at < b for a, b in row["spans"]) else c for at, c in enumerate(row["claim"])
        )
        for name in re.findall(r"Sweden|Bergen|Monday|Tuesday|March|Paris|\d+", clean):
            assert name in row["context"], row
