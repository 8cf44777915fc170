import pytest

from hallu_jax.errors import RunError
from hallu_jax.evaluation.metrics import Outcome
from hallu_jax.evaluation.summary import Runs

LABELS = [True, False] * 10


def outcomes(scores):
    return [
        Outcome(row=row, score=score, hallucinated=label, group=str(row // 2), subset=str(row < 10))
        for row, (score, label) in enumerate(zip(scores, LABELS, strict=False))
    ]


PERFECT, BLIND = outcomes([0.9, 0.1] * 10), outcomes([0.5] * 20)


def test_the_mean_is_of_each_runs_metric_at_its_own_threshold():
    runs = Runs([PERFECT, PERFECT], [0.5, 0.95])
    assert runs.each("balanced_accuracy") == [1.0, 0.5]
    assert runs.mean()["balanced_accuracy"].value == 0.75
    assert len(runs.subset("True").outcomes[0]) == 10


def test_a_difference_is_paired():
    uneven = Runs([outcomes([0.9, 0.1] * 5 + [0.1, 0.9] * 5)], [0.5])
    alone, difference = uneven.mean()["roc_auc"], uneven.mean(minus=uneven)["roc_auc"]
    assert alone.low < 0.5 < alone.high
    assert (difference.low, difference.high) == (0, 0)
    assert Runs([PERFECT, BLIND], [0.5, 0.5]).mean(minus=Runs([BLIND], [0.5]))["roc_auc"].value == 0.25


def test_runs_on_other_labels_are_refused():
    with pytest.raises(RunError, match="same labels"):
        Runs([PERFECT], [0.5]).mean(minus=Runs([PERFECT[1:]], [0.5]))
