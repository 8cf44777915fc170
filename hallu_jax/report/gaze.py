"""Makes the tables of `hallu-jax gaze`, and its page of fixation heat maps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hallu_jax.claims.datasets.trials import Trial
from hallu_jax.evaluation.metrics import Interval
from hallu_jax.report.page import write_page
from hallu_jax.report.tables import Table

FIGURES = {
    "words_fixated": "Share of context words fixated",
    "time_on_top_sentence": "Share of context time on the most-fixated sentence",
    "words_in_top_sentence": "  its share of the words",
    "time_on_top_two_sentences": "Share of context time on the two most-fixated",
    "words_in_top_two_sentences": "  their share of the words",
    "same_top_sentence": "Two readers fixate the same sentence most",
    "same_top_sentence_by_chance": "  by chance",
    "verdict_kappa": "Agreement of verdicts (Fleiss' kappa)",
    "verdict_accuracy": "Verdicts that match the true label",
}


def analysis_tables(
    figures: Mapping[str, Interval], histogram: Sequence[int], accuracy: Mapping[str, Interval]
) -> list[Table]:
    step = 100 // len(histogram)
    encoders = any(method.startswith("only ") for method in accuracy)
    return [
        Table(
            "Reading behaviour",
            ["Figure", "Value [95% interval]"],
            [[title, f"{figures[name]}"] for name, title in FIGURES.items() if name in figures],
        ),
        Table(
            "Readings by the share of context words fixated",
            ["Share", "Readings"],
            [[f"{at * step}-{(at + 1) * step}%", f"{count:,}"] for at, count in enumerate(histogram)],
        ),
        Table(
            "Finding the most-fixated sentence",
            ["Method", "Accuracy [95% interval]"],
            [[method, f"{interval}"] for method, interval in accuracy.items()],
            None
            if encoders
            else "For the paper's five encoders and their combinations, add --evidence paper.",
        ),
    ]


def correlation_table(results: Mapping[str, Any], fitted_on: str) -> Table:
    """Returns a table of each split's `Correlations`."""
    rows = [
        [spec, f"{each.texts:,}", f"{each.model}", f"{each.baseline}", f"{each.difference:+.3f}"]
        for spec, each in results.items()
    ]
    return Table(
        "Spearman correlation with reading times: mean over texts [95% interval]",
        ["Data", "Texts", "Model", "Baseline", "Difference"],
        rows,
        f"The baseline is word length and frequency, fitted on {fitted_on}.",
    )


def write_heat_maps(path: Path, name: str, tables: Sequence[Table], trials: Sequence[Trial]) -> None:
    write_page(path, "gaze.html", name=name, tables=tables, maps=[_heat_map(trial) for trial in trials])


def _heat_map(trial: Trial) -> dict[str, Any]:
    times = trial.mean_durations()
    words = list(zip([*trial.claim, *trial.context], times, times / times.max(), strict=True))
    return {
        "trial": trial,
        "parts": {"Claim": words[: len(trial.claim)], "Context": words[len(trial.claim) :]},
    }
