"""The main command. Commands import their use case only when they run, for a quick `--help`."""

import os
from typing import Any

import click

from jitinject import __version__
from jitinject.cli import options, perf_inject
from jitinject.cli.archive import archive
from jitinject.cli.cache import cache
from jitinject.cli.flamegraph import flamegraph
from jitinject.cli.inspect import inspect
from jitinject.cli.jvm_agent import jvm_agent
from jitinject.cli.options import PATH
from jitinject.cli.record import record
from jitinject.cli.rewrite import Telling, rewrite


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-i",
    "--input",
    type=PATH,
    default="perf.data",
    show_default=True,
    help="The recording; - is stdin.",
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    default="perf.jit.data",
    show_default=True,
    help="The result; - is stdout.",
)
@options.dump
@options.rewriting
@options.pid_list("--pid", "pids", help="Keep only these processes' events.")
@click.option("-z", "--compress", is_flag=True, help="Compress the output with zstd.")
@click.option("-b", "--build-ids", is_flag=True, help="Add the build ids of sampled binaries.")
@click.option("--buildid-all", "all_build_ids", is_flag=True, help="Add those of all binaries.")
@click.option("--cache", is_flag=True, help="Keep sampled binaries in the build-id cache.")
@options.cache_dir
@options.cache_size
@options.as_json
@options.quiet
@options.verbose
@options.force
@click.option("-j", "--jit", is_flag=True, help="In a pipe, be a filter, as perf inject is.")
@perf_inject.other_options
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def jitinject(
    context: click.Context,
    /,
    input: str,
    output: str,
    jit: bool,
    strict: bool,
    as_json: bool,
    quiet: bool,
    verbose: int,
    **chosen: Any,
) -> int:
    """Name the JIT code in a perf recording.

    Without a command, merges the jitdumps that the recording announces into its events, and
    writes an ELF file for each sampled method. Open the result in perf report or hotspot.
    """
    typed = {
        name
        for name in context.params
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    }
    if command := context.invoked_subcommand:
        if typed:
            raise click.UsageError(f"options go after the command: jitinject {command} [OPTIONS]")
        return 0
    if jit and "input" not in typed and perf_inject.is_fed():
        input = "-"
    if jit and input == "-" and not ("output" in typed or as_json or os.isatty(1)):
        output = "-"
    if as_json and output == "-":
        raise click.UsageError("--json and -o - both want standard output.")
    return rewrite(Telling(strict, as_json, quiet, verbose), input, output, **chosen)


for subcommand in (record, flamegraph, inspect, archive, cache, jvm_agent):
    jitinject.add_command(subcommand)
