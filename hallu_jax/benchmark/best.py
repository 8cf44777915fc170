"""Which of a config's measured settings is the fastest, and how far that can be trusted."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

BUSY_SHARE = 0.1  # Of the cores' time. If other programs take more, settings cannot be ranked.
_SETTING = ("config", "mode", "batch_size", "length", "padded_lengths", "precision", "devices")

Entry = Mapping[str, Any]


def best_settings(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """Returns the fastest setting for each config, mode and length, since other lengths are other work."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry["config"], entry["mode"], entry["length"]].append(entry)
    found = []
    for group in groups.values():
        best, *others = sorted(group, key=lambda entry: -entry["examples_per_second"])
        found.append(
            _setting(best)
            | {
                "compared": len(group),
                "within_noise": [_setting(each) for each in others if not _is_faster(best, each)],
                "machine_busy": any((each["other_cpu_share"] or 0) > BUSY_SHARE for each in group),
            }
        )
    return found


def _setting(entry: Entry) -> dict[str, Any]:
    return {key: entry[key] for key in (*_SETTING, "examples_per_second")}


def _is_faster(first: Entry, second: Entry) -> bool:
    """Returns whether their intervals are apart. A single step gives none."""
    high, low = first["examples_per_second_interval"], second["examples_per_second_interval"]
    return bool(high and low and high[0] > low[1])
