"""`jitinject archive`."""

import click

from jitinject.cli import options, terminal
from jitinject.cli.startup import load_numpy, workers


@click.command()
@click.option(
    "-i",
    "--input",
    type=options.PATH,
    default="perf.jit.data",
    show_default=True,
    help="The rewritten recording.",
)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    default="perf.jit.tar.gz",
    show_default=True,
    help="The archive: .tar, .tar.gz, .tar.zst, .tar.xz or .tar.bz2.",
)
@options.cache_dir
@options.as_json
@options.quiet
@options.verbose
@options.force
def archive(
    input: str,
    output: str,
    cache_dir: str | None,
    as_json: bool,
    quiet: bool,
    verbose: int,
    force: bool,
) -> None:
    """Pack a recording with its JIT files and sampled binaries, for another machine."""
    if output == "-":
        raise click.UsageError("the archive must be a file.")
    load_numpy()
    from jitinject.cli.summary import warn
    from jitinject.commands.archive import archive

    with terminal.progress_bar(quiet) as progress:
        report = archive(input, output, cache_dir, force, progress, workers())
    warn(report.warnings, verbose > 0)
    if as_json:
        terminal.show_json(report)
    if not quiet:
        contents = f"{input} and {terminal.counted(report.files, 'ELF file')}"
        terminal.tell(
            f"Packed {contents} into {output} ({terminal.size_text(report.size)})",
            f"Next: tar xf {terminal.word(output)}, and follow the README in it, which has the "
            "commands for perf, hotspot and the flame graph",
        )
