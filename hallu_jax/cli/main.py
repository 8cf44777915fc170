"""The entry point. Command modules import nothing heavy until they run, so `--help` is instant."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from hallu_jax import __version__
from hallu_jax.cli.process import configure_process
from hallu_jax.errors import HalluError
from hallu_jax.io.locations import cache_explained
from hallu_jax.io.output import holding_outputs

# Each is a module here with `add_arguments(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "check": "score each claim or instruction in a file",
    "serve": "check claims over HTTP",
    "evaluate": "measure a detector on a labelled file",
    "calibrate": "fit a threshold on a labelled file and save the model with it",
    "convert": "turn a PyTorch checkpoint into a model folder",
    "export": "write a model's network as a PyTorch checkpoint",
    "observe": "turn panoramas into view features, regions or captions",
    "prepare": "build a data set, or list them",
    "train": "train a model from a config",
    "save": "write a run's best or latest checkpoint as a model folder",
    "reproduce": "rebuild a published table from its inputs, or list the tables",
    "benchmark": "measure throughput, of any config or beside PyTorch",
    "describe": "write instructions for paths with a speaker",
    "follow": "walk buildings by each instruction of a file, with followers",
    "gaze": "analyse eye-tracking data, or score a saliency model on it",
    "probe": "test whether a navigation model reads the path",
    "words": "measure how well a claim detector finds the wrong words",
    "combine": "join a wide and a close reader into a detector like the default",
    "refit": "fit the numbers of nli-features on development sets",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = _parse(argv)
    configure_process()
    try:
        with cache_explained(), holding_outputs():
            return arguments.run(arguments)
    except HalluError as error:
        print(f"hallu-jax: error: {error}", file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:  # The reader, such as `head`, has what it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # The shell's status for SIGPIPE.
    except OSError as error:
        print(f"hallu-jax: error: {error}", file=sys.stderr)
        return HalluError.exit_status
    except KeyboardInterrupt:
        print("hallu-jax: interrupted", file=sys.stderr)
        return 130


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="hallu-jax", description="Find hallucinations in generated text.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in argv[:1]:
            module = importlib.import_module(f"hallu_jax.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments, unknown = parser.parse_known_args(argv)
    # A command with a default for `overrides` takes flags that only its config knows.
    if hasattr(arguments, "overrides"):
        arguments.overrides = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments
