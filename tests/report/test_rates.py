from hallu_jax.report.tables import Rate
from hallu_jax.results import Result


def width(paths):
    rate = Rate()
    for row, path in enumerate(paths):
        flagged = row < len(paths) // 2
        scored = {"p_hallucinated": float(flagged), "hallucinated": flagged, "threshold": 0.5}
        rate.add(Result(row=row, input={"path": [path]}, **scored))
    return rate.interval.high - rate.interval.low


def test_instructions_for_one_path_do_not_count_as_independent():
    assert width("aaaaabbbbbcccccddddd") > 1.5 * width("abcdefghijklmnopqrst")
