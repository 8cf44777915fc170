import pytest

from hallu_jax.claims.synthesis.article import detokenise


@pytest.mark.parametrize(
    ("tokenised", "plain"),
    [
        ("Oslo -LRB- CNN -RRB- -- It cost $ 5 , or 3 % .", "Oslo (CNN) -- It cost $5, or 3%."),
        ("`` We ca n't go , '' she said . `` It 's late . ''", '"We can\'t go," she said. "It\'s late."'),
        ("The boys ' song ` Rain ' came from Acme Inc. .", "The boys' song 'Rain' came from Acme Inc."),
        ("He had a .22 rifle ... and left .", "He had a .22 rifle ... and left."),
    ],
)
def test_tokenisation_is_undone(tokenised, plain):
    assert detokenise(tokenised) == plain


def test_ordinary_text_is_left_alone():
    text = "Prices rose by 3 % last month. Type ` to begin, then wait . Nothing else changed."
    assert detokenise(text) == text
