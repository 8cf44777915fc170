"""`hallu-jax benchmark`: time the comparisons with PyTorch, or any config."""

import argparse
import importlib.util
import itertools
import logging
import os
from pathlib import Path

from hallu_jax.benchmark.plan import CHECKS, COMPARISONS, ESTIMATE, MEASURE, READ_FILES, Job, Options, Point
from hallu_jax.cli.options import count
from hallu_jax.cli.process import configure_process
from hallu_jax.errors import HalluError, RunError
from hallu_jax.io.output import check_output, to_json, write_whole

_SWEPT = ("batch_sizes", "lengths", "precisions", "devices")
_WIDTH = 150  # Of tables in a log file.

logger = logging.getLogger(__name__)


def add_benchmark_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        help=f"a comparison ({', '.join(COMPARISONS)}; default: all of them), a check ({', '.join(CHECKS)}), "
        "or a config's name or file",
    )
    parser.add_argument(
        "--output",
        metavar="FILE.json",
        type=Path,
        default=Path("benchmark.json"),
        help="the results, with their plot beside them as FILE.png (default: benchmark.json)",
    )
    group = parser.add_argument_group("comparisons")
    group.add_argument(
        "--file", metavar="FILE", type=Path, help="claims or answers to time (default: made up)"
    )
    group.add_argument("--rounds", metavar="N", type=count, help="more rounds narrow the intervals")
    group.add_argument(
        "--eager-peers", action="store_true", help="do not try torch.compile, which saves minutes"
    )
    group = parser.add_argument_group(
        "configs", "Every combination is measured. --config.KEY=VALUE changes any other key."
    )
    group.add_argument("--batch-sizes", metavar="N", type=count, nargs="+")
    group.add_argument("--lengths", metavar="N", type=count, nargs="+", help="tokens (default: in buckets)")
    group.add_argument("--precisions", choices=("float32", "bfloat16"), nargs="+")
    group.add_argument("--devices", metavar="N", type=count, nargs="+", help="on a CPU they are virtual")
    group.add_argument("--steps", metavar="N", type=count, help=f"timed steps (default: {Point.steps})")
    group.add_argument("--fixed-batch", action="store_true", help="repeat one batch, with no input pipeline")
    group.add_argument(
        "--estimate", action="store_true", help="run nothing; give the compiler's plan of memory"
    )
    group.add_argument(
        "--target", choices=("h100", "a100"), help="estimate for this GPU, which the machine need not have"
    )
    parser.set_defaults(overrides=[])


def run_benchmark(arguments: argparse.Namespace) -> None:
    # Before JAX is imported, and for the processes that measure. PyTorch needs room on a GPU too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if arguments.devices:
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(max(arguments.devices)))
    output, plot = arguments.output, arguments.output.with_suffix(".png") if arguments.output.name else Path()
    names = list(dict.fromkeys(arguments.names or COMPARISONS))
    fixed, swept = _fixed_jobs(names, arguments), _config_jobs(names, arguments)
    # Every config is loaded now, so that a mistake in the last does not wait for the first to be measured.
    inputs = [arguments.file, *(source for job in swept for source in _sources(job.options))]
    check_output(output, flag="--output", suffixes=[".json"], inputs=inputs)
    check_output(plot, flag="--output", suffixes=[".png"], inputs=inputs)

    from rich.console import Console

    from hallu_jax.benchmark.report import conclusions, hardware_line, tables, write_plot
    from hallu_jax.benchmark.runner import run_jobs

    for results in run_jobs(fixed + swept, configure_process):
        # After each job, so that an interrupted run keeps its work. Earlier results outlive a failure.
        if measured := len(results["failures"]) < results["jobs"]:
            write_whole(output, to_json(results, indent=2) + "\n")
            plot.unlink(missing_ok=True)  # It shows the results just replaced.
    if measured:
        console = Console(markup=False, emoji=False, highlight=False)
        console.width = console.width if console.is_terminal else _WIDTH
        console.print(hardware_line(results))
        for table in tables(results):
            table.print(console)
        for line in conclusions(results):
            console.print(line)
        logger.info("Wrote %s%s", output, f" and {plot}" if write_plot(results, plot) else "")
    if results["failures"]:
        raise RunError(f"not measured: {'; '.join(each['name'] for each in results['failures'])}")


def _fixed_jobs(names: list[str], arguments: argparse.Namespace) -> list[Job]:
    compared = [name for name in names if name in COMPARISONS]
    if compared and not importlib.util.find_spec("torch"):
        raise HalluError(
            "the comparisons need their peers: pip install 'hallu-jax[benchmark]'; "
            "beside hallu-jax[cuda12], add 'torch==2.10.*', since later releases bring CUDA 13"
        )
    if arguments.file and not set(READ_FILES) & set(names):
        raise HalluError(f"--file is for {', '.join(READ_FILES)}")
    if arguments.file and not arguments.file.is_file():
        raise HalluError(f"there is no file {arguments.file}")
    if arguments.rounds and not (compared or "startup" in names):
        raise HalluError("--rounds is for the comparisons and startup; a config takes --steps")
    if arguments.rounds == 1:
        raise HalluError("an interval needs at least 2 rounds")
    options = Options(arguments.rounds, arguments.file, not arguments.eager_peers)
    jobs = []
    for function in dict.fromkeys(COMPARISONS[name] for name in compared):
        sharing = tuple(name for name in compared if COMPARISONS[name] == function)
        jobs.append(Job(" and ".join(sharing), "comparisons", function, options, sharing))
    return jobs + [Job(name, "checks", CHECKS[name], options) for name in names if name in CHECKS]


def _config_jobs(names: list[str], arguments: argparse.Namespace) -> list[Job]:
    from hallu_jax.training.config import PREFIX, shipped_configs
    from hallu_jax.training.settings import unknown_key

    configs = [name for name in names if name not in COMPARISONS | CHECKS]
    for name in configs:
        if name not in shipped_configs() and not Path(name).is_file():
            raise unknown_key(
                name, [*COMPARISONS, *CHECKS, *shipped_configs()], "a comparison, a check or a config"
            )
    if not configs:
        given = [
            key for key in (*_SWEPT, "steps", "fixed_batch", "estimate", "target") if getattr(arguments, key)
        ]
        for flag in (*(f"--{key.replace('_', '-')}" for key in given), *arguments.overrides):
            known = flag.startswith(PREFIX) or flag not in arguments.overrides
            raise HalluError(f"{flag} is for configs; name one" if known else f"unknown argument '{flag}'")
    if arguments.target and not arguments.estimate:
        raise HalluError("--target compiles for a GPU but cannot run on it; add --estimate")
    swept = (dict.fromkeys(getattr(arguments, key) or [None]) for key in _SWEPT)
    steps = arguments.steps or Point.steps
    overrides, fixed, target = tuple(arguments.overrides), arguments.fixed_batch, arguments.target
    points = [
        Point(name, overrides, rows, length, precision, devices, steps, fixed, target)
        for name, rows, length, precision, devices in itertools.product(configs, *swept)
    ]
    section, function = ("estimates", ESTIMATE) if arguments.estimate else ("configs", MEASURE)
    return [Job(str(point), section, function, point) for point in points]


def _sources(point: Point) -> list[str]:
    """Whatever in its config may name a file."""
    from hallu_jax.training.config import load_config

    data = load_config(point.config, point.flags).data
    values = [each for value in data.values() for each in (value if isinstance(value, list) else [value])]
    return [value for value in values if value and isinstance(value, str)]
