"""The one-pass detector's figures, as means over the models given, each at its stored threshold.

    python launch/one_pass_tables.py MODEL... --dev labels/dev.json --words labels/test.json \
        --spans hear/t5_test75_gold_highlights_corrected.json --r2r R2R/R2R_val_seen.json \
        --connectivity connectivity --observations captions

--dev fits the path-blind baseline. --r2r supplies the wrong paths: others through the same building.
"""

import argparse
import dataclasses
from collections.abc import Sequence

import numpy as np

import hallu_jax
from hallu_jax.evaluation.intervals import bootstrap_interval
from hallu_jax.evaluation.seeds import Runs
from hallu_jax.evaluation.thresholds import fit_threshold
from hallu_jax.inference.detector import Detector
from hallu_jax.io.record import Record
from hallu_jax.io.rows import read_records
from hallu_jax.navigation.one_pass.recall import (
    Correction,
    fixed_options,
    gold_corrections,
    is_recalled,
    options,
)
from hallu_jax.navigation.probe import wrong_routes
from hallu_jax.navigation.rows import COLUMNS, read_route
from hallu_jax.report.tables import Table


def on_wrong_paths(records: Sequence[Record], others: Sequence[Record]) -> list[Record]:
    routes = wrong_routes([read_route(record) for record in (*records, *others)])
    return [
        dataclasses.replace(record, fields={**record.fields, "path": route.path, "heading": route.heading})
        for record, route in zip(records, routes, strict=False)
    ]


def scored(detectors: Sequence[Detector], records: Sequence[Record], threshold: float | None = None) -> Runs:
    thresholds = [detector.threshold if threshold is None else threshold for detector in detectors]
    return Runs([detector.judge(records).outcomes for detector in detectors], thresholds)


def detection_tables(title: str, runs: dict[str, Runs]) -> str:
    (_, ours), *others = runs.items()
    names = {
        "f1": "F1",
        "precision": "Precision",
        "recall": "Recall",
        "macro_f1": "Macro F1",
        "roc_auc": "AUC",
    }
    rows = [[name, *(f"{mean[m]}" for m in names)] for name, run in runs.items() for mean in [run.mean()]]
    for name, run in others:
        gain = ours.mean(minus=run)
        rows.append([f"Ours minus: {name}", *(f"{gain[metric]:+.3f}" for metric in names)])
    seeds = "; ".join(f"{names[m]} {', '.join(f'{v:.3f}' for v in ours.each(m))}" for m in ("f1", "roc_auc"))
    return Table(title, ["Model", *names.values()], rows, f"By seed: {seeds}.").markdown()


def recall_table(detectors: Sequence[Detector], records: Sequence[Record]) -> str:
    gold = [correction for record in records for correction in gold_corrections(record)]
    rows = [each.row for each in gold]
    offered = [[options(result.words[0]) for result in d.check(rows, threshold=0)] for d in detectors]
    subsets = {"All": gold, "To be replaced": [each for each in gold if "" not in each.answers]}

    def recall(runs: Sequence[Sequence[Sequence[str]]], subset: Sequence[Correction]) -> str:
        hits = np.mean([[*map(is_recalled, gold, run)] for run in runs], axis=0)
        hits = hits[[each in subset for each in gold]]
        groups = [each.row["instruction"] for each in subset]
        return f"{bootstrap_interval(lambda drawn: hits[drawn].mean(), groups=groups)}"

    fixed = [[fixed_options(each.span.text) for each in gold]]
    cells = [[name, str(len(s)), recall(offered, s), recall(fixed, s)] for name, s in subsets.items()]
    return Table("Recall@3", ["Hallucinated spans", "Count", "Ours", "Fixed guesses"], cells).markdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+")
    for flag in ("dev", "words", "spans", "r2r", "connectivity", "observations"):
        parser.add_argument(f"--{flag}", required=True)
    arguments = parser.parse_args()
    scene = {"connectivity": arguments.connectivity, "observations": arguments.observations}
    dev, words, spans, r2r = (
        list(read_records(getattr(arguments, name), columns=COLUMNS))
        for name in ("dev", "words", "spans", "r2r")
    )
    detectors = [hallu_jax.load(model, **scene) for model in arguments.models]
    blind, every_word = (hallu_jax.load(name, **scene) for name in ("path-blind", "every-word"))
    blind.learn(dev)
    fitted = blind.judge(dev).outcomes
    threshold = fit_threshold(
        labels=[o.hallucinated for o in fitted], scores=[o.score for o in fitted], metric="f1"
    )
    for title, records in (("Words", words), ("Spans", spans)):
        runs = {
            "Ours": scored(detectors, records),
            "Ours, given a wrong path": scored(detectors, on_wrong_paths(records, r2r)),
            "Path-blind regression": scored([blind], records, threshold),
            "Flag every word": scored([every_word], records),
        }
        print(detection_tables(title, runs))
    print(recall_table(detectors, spans))


if __name__ == "__main__":
    main()
