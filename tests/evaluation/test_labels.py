import pytest

from hallu_jax.errors import HalluError, RowError
from hallu_jax.evaluation.labels import parse_label


@pytest.mark.parametrize(
    ("wrong", "right", "chosen"),
    [
        ("INCORRECT", " correct ", None),
        ("REFUTES", "Supports", None),
        ("hallucinated", "non_hallucinated", None),
        ("NOT ENOUGH INFO", "SUPPORTS", "refutes"),
        (1, 0, "1"),
        ("0.0", 1.0, "0"),
        (True, "FALSE", "true"),
        (True, False, "1"),
        ("No", "yes", "no"),
        (-1, 1, "-1"),
        ("Bad.", "good", "bad"),
        ("ＩＮＣＯＲＲＥＣＴ", "Correct.", None),
    ],
)
def test_polarity(wrong, right, chosen):
    assert parse_label(wrong, chosen) is True
    assert parse_label(right, chosen) is False


@pytest.mark.parametrize("label", [0, 1, "1", 1.0, True, "no"])
def test_a_bare_label_stops_the_run(label):
    with pytest.raises(HalluError, match="--hallucinated-label") as caught:
        parse_label(label)
    assert not isinstance(caught.value, RowError)


@pytest.mark.parametrize(
    ("label", "chosen"),
    [
        (None, None),
        ("", "bad"),
        (float("nan"), "1"),
        ("maybe", None),
        (2, "1"),
        (0.5, "1"),
        ("CORECT", "INCORRECT"),
    ],
)
def test_a_missing_or_unknown_label_spoils_only_its_row(label, chosen):
    with pytest.raises(RowError):
        parse_label(label, chosen)
