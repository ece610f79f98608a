"""Writes docs/man from the click definitions: python -m docs.man_pages"""

from pathlib import Path

import click
from click_man.core import generate_man_page

from jitinject import __version__
from jitinject.cli.commands import jitinject

FOLDER = Path(__file__).with_name("man")


def pages(command=jitinject, name="jitinject", parent=None):
    """The text of each page by its file name; without a date, so that it can be compared."""
    context = click.Context(command, info_name=name, parent=parent)
    title, _, body = generate_man_page(context, __version__).partition("\n")
    fields = title.split('" "')
    found = {
        f"{context.command_path.replace(' ', '-')}.1": '" "'.join([*fields[:2], "", *fields[3:]])
        + f"\n{body}"
    }
    for own_name, subcommand in getattr(command, "commands", {}).items():
        found |= pages(subcommand, own_name, context)
    return found


if __name__ == "__main__":
    for file, text in pages().items():
        (FOLDER / file).write_text(text)
