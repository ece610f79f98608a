"""`jitinject cache`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from jitinject.cli import options
from jitinject.cli.startup import load_numpy
from jitinject.cli.terminal import counted, show, show_json, size_text, tell
from jitinject.support.errors import explained

if TYPE_CHECKING:
    from jitinject.codemap.binaries.cache import Cache, Entry


@click.group()
def cache() -> None:
    """Manage the build-id cache. Only what jitinject put there is touched."""


@cache.command("list")
@options.cache_dir
@options.as_json
def list_entries(cache_dir: str | None, as_json: bool) -> None:
    """List the cached binaries, the most recently used first."""
    with _opened(cache_dir) as store:
        entries = store.entries()[::-1]
    if as_json:
        rows = [
            {"build_id": e.build_id, "path": e.path, "size": e.size, "used": e.used}
            for e in entries
        ]
        show_json({"cache_dir": str(store.folder), "size": _size(entries), "entries": rows})
        return
    for entry in entries:
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used))
        show(f"{entry.build_id:40}  {size_text(entry.size):>9}  {used}  {entry.path}")
    tell(f"{store.folder} holds {_described(entries)}")


@cache.command()
@options.cache_dir
@options.cache_size
def prune(cache_dir: str | None, cache_size: int) -> None:
    """Remove the least recently used binaries until the rest fit the size."""
    _shrink(cache_dir, cache_size)


@cache.command()
@options.cache_dir
def clear(cache_dir: str | None) -> None:
    """Remove all cached binaries."""
    _shrink(cache_dir, 0)


def _shrink(folder: str | None, size: int) -> None:
    with _opened(folder) as store:
        removed = store.prune(size)
        tell(f"Removed {_described(removed)}; {store.folder} holds {_described(store.entries())}")


@contextmanager
def _opened(folder: str | None) -> Iterator["Cache"]:
    load_numpy()
    from jitinject.codemap.binaries.cache import Cache

    with (
        explained("using the cache"),
        Cache(folder).locked(False) as store,
    ):
        yield store


def _size(entries: list["Entry"]) -> int:
    return sum(entry.size for entry in entries)


def _described(entries: list["Entry"]) -> str:
    return f"{counted(len(entries), 'binary', 'binaries')} ({size_text(_size(entries))})"
