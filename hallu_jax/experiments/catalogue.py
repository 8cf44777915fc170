"""Lists the tables that `hallu-jax reproduce` knows."""

import pkgutil
from typing import TYPE_CHECKING

from hallu_jax.errors import HalluError

if TYPE_CHECKING:
    from hallu_jax.experiments.plan import Experiment

SIZES = ("cpu", "paper")
# Each is a function from a size to an `Experiment`.
TABLES = {
    "gaze-table-2": "hallu_jax.experiments.tables.gaze:experiment",
    "gaze-bert-base": "hallu_jax.experiments.tables.gaze:with_bert_base",
    "navigation-table-1": "hallu_jax.experiments.tables.navigation:experiment",
    "navigation-figure-2": "hallu_jax.experiments.tables.pretraining:experiment",
    "one-pass": "hallu_jax.experiments.tables.tagger:experiment",
    "follower": "hallu_jax.experiments.tables.follower:experiment",
    "ragtruth": "hallu_jax.experiments.tables.ragtruth:shipped",
    "ragtruth-retrained": "hallu_jax.experiments.tables.ragtruth:retrained",
}


def experiment(name: str, size: str) -> "Experiment":
    if name not in TABLES:
        raise HalluError(f"'{name}' is not a table; there are: {', '.join(TABLES)}")
    return pkgutil.resolve_name(TABLES[name])(size)
