"""Write the default claim detector's training file, and the development files that choose its thresholds.

    python launch/answers_mix.py INPUTS answers --held-out TEST_FILE [TEST_FILE ...]

The manual's claims page lists what INPUTS holds. No training row is on a near-copy of a held-out or
development document. `hallu-jax reproduce ragtruth-retrained` also gets the inputs, trains and scores.
"""

import argparse
import sys
from pathlib import Path

from hallu_jax.cli.process import configure_process
from hallu_jax.errors import HalluError
from hallu_jax.experiments.recipes.mix import write_mix
from hallu_jax.experiments.sources.answers import MIX_SETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--held-out", type=Path, nargs="+", required=True, metavar="TEST_FILE")
    arguments = parser.parse_args()
    configure_process()
    names = [*MIX_SETS, "synthetic_news"]
    files = {name: arguments.inputs / f"{name}.jsonl" for name in names}
    files["factcc_test"] = arguments.inputs / "factcc_test.csv"
    write_mix(files, arguments.held_out, arguments.output)


if __name__ == "__main__":
    try:
        main()
    except (HalluError, OSError) as error:
        sys.exit(f"error: {error}")
