"""`jitinject jvm-agent`."""

import click

from jitinject.cli import terminal
from jitinject.cli.startup import load_numpy
from jitinject.support.errors import explained


@click.command()
def jvm_agent() -> None:
    """Print the path of the JVM agent, building it if need be.

    Use it as: java -agentpath:$(jitinject jvm-agent)[=DUMP_FOLDER]
    """
    load_numpy()
    from jitinject.capture.folders import for_tools
    from jitinject.codemap.binaries.cache import home
    from jitinject.runtimes.jvm.tools import build_agent

    with explained("building the JVM agent"):
        terminal.show(str(build_agent(for_tools(home()))))
