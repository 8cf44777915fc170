"""Runs `hallu-jax`. Command modules import nothing heavy until they run, so `--help` is instant."""

import argparse
import importlib
import os
import sys
from collections.abc import Mapping, Sequence

from hallu_jax import __version__
from hallu_jax.cli.process import configure_process
from hallu_jax.errors import HalluError
from hallu_jax.io.downloads import cache_explained
from hallu_jax.io.output import holding_outputs

# Each command's module and summary. It has `add_NAME_arguments(parser)` and `run_NAME(arguments)`,
# which returns an exit status if it can end in more ways than success or an error.
EVERYDAY_COMMANDS = {
    "check": ("check", "score each claim or instruction in a file"),
    "evaluate": ("evaluate", "measure a detector on a labelled file"),
    "calibrate": ("evaluate", "fit a threshold on a labelled file and save the model with it"),
    "train": ("train", "train a model from a config"),
    "convert": ("convert", "turn a PyTorch checkpoint into a model folder"),
    "export": ("convert", "write a model's network as a PyTorch checkpoint"),
    "benchmark": ("benchmark", "measure throughput, of any config or beside PyTorch"),
    "serve": ("serve", "check claims over HTTP"),
}
OTHER_COMMANDS = {
    "prepare": ("prepare", "build a data set, or list them"),
    "save": ("train", "write a run's best or latest checkpoint as a model folder"),
    "reproduce": ("reproduce", "rebuild a published table from its inputs, or list the tables"),
    "gaze": ("gaze", "analyse eye-tracking data, or score a saliency model on it"),
    "words": ("development", "measure how well a claim detector finds the wrong words"),
    "combine": ("development", "join a wide and a close reader into a detector like the default"),
    "refit": ("development", "fit the numbers of nli-features on development sets"),
    "observe": ("observe", "turn panoramas into view features, regions or captions"),
    "describe": ("instructions", "write instructions for paths with a speaker"),
    "follow": ("instructions", "walk buildings by each instruction of a file, with followers"),
    "probe": ("probe", "test whether a navigation model reads the path"),
}
COMMANDS = EVERYDAY_COMMANDS | OTHER_COMMANDS


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = _parse(argv)
    configure_process()
    try:
        with cache_explained(), holding_outputs():
            return arguments.run(arguments) or 0
    except BrokenPipeError:  # The reader, such as `head`, has what it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # The shell's status for SIGPIPE.
    except (HalluError, OSError) as error:
        print(f"hallu-jax: error: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, HalluError) else HalluError.exit_status
    except KeyboardInterrupt:
        print("hallu-jax: interrupted", file=sys.stderr)
        return 130


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    listing = _listing("commands", EVERYDAY_COMMANDS), _listing("more commands", OTHER_COMMANDS)
    parser = argparse.ArgumentParser(
        prog="hallu-jax",
        description="\n\n".join(["Find hallucinations in generated text.", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", help="one of the above; each has its own --help"
    )
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, description=summary, allow_abbrev=False)
        if name in argv[:1]:
            module = importlib.import_module(f"hallu_jax.cli.{module_name}")
            getattr(module, f"add_{name}_arguments")(command)
            command.set_defaults(run=getattr(module, f"run_{name}"))
    arguments, unknown = parser.parse_known_args(argv)
    # A command with a default for `overrides` takes flags that only its config knows.
    if hasattr(arguments, "overrides"):
        arguments.overrides = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def _listing(title: str, commands: Mapping[str, tuple[str, str]]) -> str:
    return "\n".join([f"{title}:", *(f"  {name:<12}{summary}" for name, (_, summary) in commands.items())])
