"""The links, commands, flags, configs and Python names of the manual all exist."""

import ast
import contextlib
import functools
import io
import pkgutil
import re
import shlex
import textwrap
from pathlib import Path

import pytest

import hallu_jax
from hallu_jax.cli.main import COMMANDS, _parse
from hallu_jax.errors import HalluError
from hallu_jax.training.config import load_config

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "hallu_jax"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = "|".join(module.name for module in pkgutil.iter_modules(hallu_jax.__path__))
FILE_NAME = re.compile(r".*[.](py|jsonl?|csv|tsv|png|html|md|txt|log|sh)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page
def test_relative_links_and_anchors_resolve(page):
    links = re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in prose(PAGES[0])] == []


def code_blocks(page, language):
    blocks = re.findall(rf"(?ms)^ *```(?:{language})\n(.*?)^ *```", page.read_text(encoding="utf-8"))
    return [textwrap.dedent(block) for block in blocks]


def code_spans(page):
    return re.findall(r"`([^`]+)`", prose(page))


def command_lines(page):
    """Yields the arguments of each `hallu-jax` in the page's shell blocks, up to a pipe or a redirection."""
    script = "\n".join(code_blocks(page, "sh|bash|console")).replace("\\\n", " ")
    for name, value in re.findall(r'(?m)^(\w+)="(--.*)"', script):  # Flags that are kept in a variable.
        script = script.replace(f"${name}", value)
    script = re.sub(r"\$SLURM_\w+", "0", script)
    for quote, line in re.findall(r"(?m)^[^#\n]*?('?)(?<![\w/-])hallu-jax (.*)", script):
        words = shlex.split(line.partition(quote)[0] if quote else line, comments=True)
        ends = (at for at, word in enumerate(words) if re.fullmatch(r"[|&;]+|\d?[<>].*", word))
        yield words[: next(ends, None)]


def found_in(files, pattern):
    return {found for file in files for found in re.findall(pattern, file.read_text(encoding="utf-8"))}


@functools.cache
def fields_and_keys():
    """Returns the package's own names that could be taken for a config's, such as `navigation_error`."""
    return found_in(PACKAGE.rglob("*.py"), r'(\w+)(?:"?: |"\])')


@functools.cache
def flags_of(command):
    flags = set()
    for action in (["analyse"], ["score"]) if command == "gaze" else ([],):
        with contextlib.redirect_stdout(io.StringIO()) as shown, pytest.raises(SystemExit):
            _parse([command, *action, "--help"])
        flags |= set(re.findall(r"(?m)^  (?:-h, )?(--[\w-]+)", shown.getvalue()))
    return flags


def fault_in_command(words):
    try:
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            arguments = _parse(words)
    except SystemExit as stop:
        return stop.code and shown.getvalue().splitlines()[-1]
    overrides = getattr(arguments, "overrides", [])
    if unknown := [flag for flag in overrides if not flag.startswith("--config.")]:
        return f"unknown arguments {unknown}"
    if arguments.command == "train" and arguments.config and not arguments.config.endswith(".py"):
        try:
            load_config(arguments.config, [flag for flag in overrides if "$" not in flag])
        except HalluError as error:
            return str(error)
    return None


@each_page
def test_each_command_line_parses_and_its_config_loads(page):
    faults = {shlex.join(words): fault_in_command(words) for words in command_lines(page)}
    assert {line: fault for line, fault in faults.items() if fault} == {}


@each_page
def test_each_command_and_flag_in_a_sentence_exists(page):
    """A flag after a command's name must be that command's, and a flag by itself any command's."""
    scripts = [*(ROOT / "launch").glob("*.*"), ROOT / "tests/conftest.py", *PACKAGE.glob("benchmark/*.py")]
    of_any = found_in(scripts, r"--[a-z][\w-]*").union(["--version"], *map(flags_of, COMMANDS))
    unknown = []
    for span in code_spans(page):
        first = span.removeprefix("hallu-jax ").split()[0]
        if first in COMMANDS or first.startswith("--"):
            known = flags_of(first) if first in COMMANDS else of_any
            flags = re.findall(r"(?<!\S)--(?!config\.)[a-z][\w-]*", span)
            unknown += [(span, flag) for flag in flags if flag not in known]
        elif span.startswith("hallu-jax ") and first.islower():
            unknown.append((span, first))
    assert unknown == []


@each_page
def test_each_config_in_a_sentence_or_a_benchmark_loads(page):
    words = [*code_spans(page), *(w for line in command_lines(page) if line[0] == "benchmark" for w in line)]
    for name in set(words) - fields_and_keys():
        if re.fullmatch(r"(answers|claims|navigation|follower|speaker|saliency)_\w+", name):
            load_config(name)


def python_names(page):
    yield from re.findall(
        r"\bhallu_jax(?:\.\w+)+", "\n".join([*code_spans(page), *code_blocks(page, "python")])
    )
    for span in code_spans(page):
        if (name := re.match(rf"({PACKAGES})(\.\w+)+(?=$|\()", span)) and not FILE_NAME.fullmatch(name[0]):
            yield f"hallu_jax.{name[0]}"
    for node in (node for block in code_blocks(page, "python") for node in ast.walk(ast.parse(block))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("hallu_jax"):
            yield from (f"{node.module}.{each.name}" for each in node.names)


def imports(name):
    with contextlib.suppress(ImportError, AttributeError):
        pkgutil.resolve_name(name)
        return True
    return False


@each_page
def test_each_python_name_imports(page):
    assert [name for name in python_names(page) if not imports(name)] == []


def test_the_manual_is_really_searched():
    assert {"check", "train"} <= {words[0] for page in PAGES for words in command_lines(page)}
    assert "hallu_jax.load" in {name for page in PAGES for name in python_names(page)}
    assert fault_in_command(["check", "rows.csv", "--tresh=1"])
    assert fault_in_command(["train", "claims_smoek", "--workdir=run"])
