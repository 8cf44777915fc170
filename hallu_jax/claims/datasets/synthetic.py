"""Builds the data sets that are generated from a user's articles."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Any, ClassVar

from hallu_jax.claims.datasets.answers import AnswerBuilder
from hallu_jax.claims.datasets.factcc import UNKNOWN, claim_example, claim_features
from hallu_jax.claims.datasets.tables import checked_records
from hallu_jax.claims.rows import CONTEXT_NAMES
from hallu_jax.claims.synthesis.article import detokenise
from hallu_jax.claims.synthesis.generator import Claim, generate, load_paraphraser
from hallu_jax.claims.synthesis.news import NewsArticle, news_answers
from hallu_jax.errors import HalluError
from hallu_jax.training.datasets import DatasetBuilder, Row

MAX_OPENING = 100_000  # The parser needs about a gigabyte for this many characters.
LOG_EVERY = 500

logger = logging.getLogger(__name__)


class SyntheticClaims(DatasetBuilder):
    """Builds pairs of a faithful and a hallucinated claim, split by article."""

    summary = "faithful and hallucinated claims in equal numbers, generated from English articles"
    homepage = "https://github.com/salesforce/factCC"
    terms = "those of your articles"
    credit = "the swaps, negation and noise follow Kryściński, McCann, Xiong and Socher 2020"
    source_help = "a file of articles, one to a row, in a field named text, article, document or context"
    defaults: ClassVar[Mapping[str, Any]] = {
        "pairs": 6,
        "seed": 0,
        "dev_fraction": 0.05,
        "opening": 3000,
        "back_translation": "",
    }

    def features(self) -> Mapping[str, Any]:
        return claim_features()

    def splits(self, source: Path) -> Mapping[str, Iterable[Row]]:
        options = self.options
        if options["pairs"] < 1 or not 0 <= options["dev_fraction"] < 1:
            raise HalluError("pairs must be at least 1, and dev_fraction at least 0 and below 1")
        if not 1 <= options["opening"] <= MAX_OPENING:
            raise HalluError(f"opening must be from 1 to {MAX_OPENING:,} characters")
        articles = _read_articles(source)
        Random(options["seed"]).shuffle(articles)
        held_out = round(len(articles) * options["dev_fraction"])
        return {"train": self._examples(articles[held_out:]), "dev": self._examples(articles[:held_out])}

    def _examples(self, articles: list[NewsArticle]) -> Iterator[Row]:
        """Yields pairs in random order, so that the start of a split is a fair sample of it."""
        options, translator = self.options, self.options["back_translation"]
        generated = generate(
            (article.text for article in articles),
            pairs=options["pairs"],
            seed=options["seed"],
            opening=options["opening"],
            paraphrase=load_paraphraser(translator) if translator else None,
        )
        pairs: list[tuple[NewsArticle, list[Claim]]] = []
        for done, (article, claims) in enumerate(zip(articles, generated, strict=True), 1):
            pairs += [(article, claims[at : at + 2]) for at in range(0, len(claims), 2)]
            if done % LOG_EVERY == 0 or done == len(articles):
                logger.info("Made %d claims from %d of %d articles", 2 * len(pairs), done, len(articles))
        Random(options["seed"]).shuffle(pairs)
        for article, pair in pairs:
            for claim in pair:
                yield claim_example(
                    article.id,
                    claim.text,
                    article.text,
                    hallucinated=claim.hallucinated,
                    operation=claim.operation,
                    source=claim.source,
                    changed=claim.changed or UNKNOWN,
                )


def _read_articles(path: Path, *, highlights: bool = False) -> list[NewsArticle]:
    """Returns each distinct article once: a repeated one must not land in both splits."""
    articles: dict[str, NewsArticle] = {}
    for row in checked_records(path, [CONTEXT_NAMES]):
        text, name = detokenise(row.text(*CONTEXT_NAMES)), str(row.record.get("id") or row.record.row)
        written = detokenise(row.text("highlights")) if highlights and row.has("highlights") else ""
        articles.setdefault(text, NewsArticle(name, text, written))
    return list(articles.values())


class SyntheticNews(AnswerBuilder):
    """Builds single sentences and summaries with labelled spans."""

    summary = "claims and summaries with labelled spans, generated from English news articles"
    homepage = "https://huggingface.co/datasets/abisee/cnn_dailymail"
    terms = "those of your articles"
    credit = "the swaps and negation follow Kryściński, McCann, Xiong and Socher 2020"
    source_help = "a file of articles, one to a row, in a field named text, article, document or context"
    defaults: ClassVar[Mapping[str, Any]] = {"seed": 0}

    def rows(self, source: Path) -> Mapping[str, Iterable[Row]]:
        return {"train": news_answers(_read_articles(source, highlights=True), seed=self.options["seed"])}
