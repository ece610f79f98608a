"""Options and value types that several commands share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(readable=False, allow_dash=True)
"""Only for completion: the library says what is wrong with a file."""


def size(text: str) -> int:
    parts = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(text).lower())
    if not parts:
        raise click.BadParameter(f"{text!r} is no size; write it like 500M, 2GB or 1GiB.")
    power = " kmgt".index(parts[2] or " ")
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** power)


def pids(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", text):
        raise click.BadParameter(f"{text!r} is no list of pids; write it like 4711,4712.")
    return tuple(map(int, text.split(",")))


def _flattened(ctx: click.Context, param: click.Parameter, lists: Any) -> tuple[int, ...]:
    return tuple(pid for given in lists for pid in given)


def pid_list(*names: str, help: str) -> Callable[[Command], Command]:
    return click.option(
        *names, type=pids, multiple=True, callback=_flattened, metavar="PID[,PID]", help=help
    )


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


dump = click.option(
    "--dump",
    "dumps",
    multiple=True,
    type=PATH,
    metavar="PATH",
    help="A dump, perf map or log of V8, a folder of them, or PID=FILE. May repeat.",
)
force = click.option("-f", "--force", is_flag=True, help="Read an input that another user owns.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
verbose = click.option("-v", "--verbose", count=True, help="List every process and warning.")
cache_dir = click.option(
    "--cache-dir",
    type=PATH,
    metavar="DIR",
    help="The cache's folder.  [default: $XDG_CACHE_HOME/jitinject/buildid]",
)
cache_size = click.option(
    "--cache-size", type=size, default="1GB", show_default=True, help="The most that it may hold."
)
rewriting = together(
    click.option(
        "--elf-dir", type=PATH, metavar="DIR", help="Where ELF files go.  [default: OUTPUT.elf]"
    ),
    click.option("--all", "all_code", is_flag=True, help="Write all code, sampled or not."),
    click.option("--pack", is_flag=True, help="A few ELF files per process, not one per method."),
    click.option("--methods", is_flag=True, help="One row per method, with inlined frames."),
    click.option("--low-memory", is_flag=True, help="Trade time for memory."),
    click.option("--max-errors", type=click.IntRange(1), metavar="N", help="Stop after N errors."),
    click.option("--strict", is_flag=True, help="Exit with 1 if anything was skipped or guessed."),
)
source = together(
    click.option(
        "--source", is_flag=True, help="Show the text of the sampled methods beside their figures."
    ),
    click.option(
        "--source-dir",
        "source_dirs",
        type=PATH,
        multiple=True,
        metavar="DIR",
        help="Look for sources here, and not in the working folder. Implies --source. May repeat.",
    ),
)
