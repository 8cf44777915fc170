import math

import numpy as np
import pytest
from scipy.stats import binomtest

from hallu_jax.evaluation.comparison import mcnemar
from hallu_jax.evaluation.metrics import Interval, bootstrap_interval, rate_interval

VALUES = np.random.default_rng(1).normal(size=400)


def mean_interval(values, groups):
    return bootstrap_interval(lambda rows: values[rows].mean(), groups=groups)


def test_the_interval_of_a_mean_agrees_with_its_standard_error():
    interval = mean_interval(VALUES, range(400))
    assert interval.value == pytest.approx(VALUES.mean())
    assert interval.high - interval.low == pytest.approx(2 * 1.96 * VALUES.std() / 20, rel=0.1)
    assert interval == mean_interval(VALUES, range(400))


def test_copies_within_a_group_do_not_narrow_the_interval():
    single, copied = (
        mean_interval(VALUES, range(400)),
        mean_interval(VALUES.repeat(9), np.arange(400).repeat(9)),
    )
    assert (copied.low, copied.high) == pytest.approx((single.low, single.high))
    flags = VALUES > 1
    single = rate_interval(flags=flags, groups=range(400))
    copied = rate_interval(flags=flags.repeat(9), groups=np.arange(400).repeat(9))
    assert (copied.low, copied.high) == pytest.approx((single.low, single.high))


def test_one_group_has_no_interval():
    assert math.isnan(mean_interval(VALUES, ["a"] * 400).low)


@pytest.mark.parametrize("flagged", [0, 3, 10])
def test_the_rate_of_independent_rows_has_wilsons_interval(flagged):
    interval = rate_interval(flags=np.arange(10) < flagged, groups=range(10))
    assert (interval.low, interval.high) == pytest.approx(
        binomtest(flagged, 10).proportion_ci(method="wilson")
    )


def test_mcnemar_is_the_exact_test():
    assert mcnemar(1, 9) == pytest.approx(2 * (1 + 10) / 2**10)
    assert mcnemar(0, 0) == 1


def test_formatting():
    assert f"{Interval(0.5, 0.25, 0.75):.0%}" == "50% [25%, 75%]"
    assert (str(Interval(0.5)), str(Interval(math.nan))) == ("0.500", "undefined")
