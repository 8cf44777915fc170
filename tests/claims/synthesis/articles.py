"""Made-up articles, parsed once."""

import functools

import pytest

from hallu_jax.claims.synthesis.article import Article, parseable
from hallu_jax.claims.synthesis.draft import statements
from hallu_jax.inference.spacy_model import MISSING, is_installed, load_english

needs_english = pytest.mark.skipif(not is_installed(), reason=MISSING)

TEXTS = [
    "Oslo (CNN) -- A crowded ferry carrying 240 passengers hit a rock near Bergen on Monday, police said. "
    "The owner of the ferry has hired a lawyer from Sweden. Maria Lund, the captain of the ship, said "
    "that she could not see the rock in the fog. She was questioned by officers on Tuesday after the "
    "company published her report. Rescuers saved 31 children and took the injured passengers to a "
    "hospital.\nThe company's chairman won't resign before the inquiry ends in March.",
    "The museum, which opened in 1921, has bought a rare painting from a collector in Paris. "
    'Peter Walsh, a curator at the museum, said the purchase was "a dream for our city." '
    "He paid $4 million for the painting with a gift from the mayor's sister. Visitors can't see "
    "the picture until the workers finish the new gallery in 2031. Anna Berg sold tickets to 500 "
    "students, and they walked out of the hall by themselves.",
]


@functools.cache
def parsed(text):
    return Article(load_english()(parseable(text)))


def main_clause(text):
    """The longest statement of a text's last sentence, and its article."""
    article = parsed(text)
    return max(statements(list(article.doc.sents)[-1]), key=len), article


@functools.cache
def all_statements():
    articles = [parsed(text) for text in TEXTS]
    return [
        (draft, each) for each in articles for sentence in each.sentences for draft in statements(sentence)
    ]
