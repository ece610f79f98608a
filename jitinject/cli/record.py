"""`jitinject record` and `jitinject jvm-agent`."""

from pathlib import Path
from typing import Any

import click

from jitinject.cli import options, terminal
from jitinject.cli.rewrite import rewrite
from jitinject.cli.startup import load_numpy
from jitinject.errors import explained


class _PassingThrough(click.Command):
    """Takes our own options out of the words before `--`; the rest of them are perf's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_value = {
            name: not (option.is_flag or option.count)
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for name in option.opts + option.secondary_opts
        }
        ours: list[str] = []
        perf_options: list[str] = []
        words = list(args)
        # Without `--`, the command begins at the first word that can be no option's value.
        while words and words[0] != "--" and (words[0][:1] == "-" or _may_take_value(perf_options)):
            word = words.pop(0)
            name = word.partition("=")[0] if word.startswith("--") else word[:2]
            if word in takes_value or takes_value.get(name):
                ours += [word, *([words.pop(0)] if takes_value.get(word) and words else [])]
            else:
                perf_options.append(word)
        ctx.meta["perf_options"] = perf_options
        return super().parse_args(ctx, ours + (words if words[:1] == ["--"] else ["--", *words]))


def _may_take_value(words: list[str]) -> bool:
    return bool(words) and words[-1].startswith("-") and words[-1] != "-g"


@click.command(cls=_PassingThrough, options_metavar="[OPTIONS] [PERF OPTIONS] --")
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    default="perf.data",
    show_default=True,
    help="The recording; NAME.data is rewritten to NAME.jit.data.",
)
@options.pid_list(
    "-p", "--pid", "attach_to", help="Record running processes; a JVM gets the agent."
)
@click.option("-a", "--all-cpus", is_flag=True, help="Record the whole system.")
@options.dump
@options.rewriting
@click.option("--cache/--no-cache", default=True, help="Keep sampled binaries.  [default: on]")
@options.cache_dir
@options.cache_size
@options.as_json
@options.quiet
@options.verbose
@click.argument("command", nargs=-1)
@click.pass_context
def record(
    context: click.Context,
    /,
    command: tuple[str, ...],
    output: str,
    attach_to: tuple[int, ...],
    all_cpus: bool,
    **settings: Any,
) -> int:
    """Record a command with perf, then rewrite the recording.

    Switches jitdump on for the JVM, Node, CPython, .NET, PHP, Erlang, Julia and wasmtime, in child
    processes too. Options that are not listed here go to perf record. Exits as the command did.
    """
    perf_options = context.meta["perf_options"] + ["--quiet"] * settings["quiet"]
    if not (command or attach_to or all_cpus or context.meta["perf_options"]):
        raise click.UsageError("say what to record: -- COMMAND, -p PID or -a.")
    if output == "-":
        raise click.UsageError("the recording must be a file.")
    if not settings["cache"]:
        settings["cache_dir"] = None
    load_numpy()
    from jitinject.record import record
    from jitinject.store.files import Files

    with Files() as files:
        recorded = record(command, Path(output), perf_options, attach_to, all_cpus, files)
        codes = [
            rewrite(**settings, input=recording, output=result, files=files, build_ids=True)
            for recording, result in recorded.recordings.items()
        ]
    return recorded.exit_code or max(codes)


@click.command()
def jvm_agent() -> None:
    """Print the path of the JVM agent, building it if need be.

    Use it as: java -agentpath:$(jitinject jvm-agent)[=DUMP_FOLDER] -XX:+PreserveFramePointer
    """
    load_numpy()
    from jitinject.binaries.cache import home
    from jitinject.runtimes.jvm_tools import build_agent

    with explained("building the JVM agent"):
        terminal.show(str(build_agent(home())))
