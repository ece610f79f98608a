"""Names and paths as runtimes write them, made fit for viewers."""

import re
from urllib.parse import unquote_to_bytes

_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_FILE_URL = re.compile(rb"file://(?:localhost)?(/[^?#]*)")


def on_one_line(text: bytes) -> bytes:
    """perf prints names raw: a line break would split its output, an escape reach the terminal."""
    return _CONTROL.sub(lambda found: found[0].decode().encode("unicode_escape"), text)


def as_path(source: bytes) -> bytes:
    """ES modules are known by their `file:` URL, at which `perf annotate` would find no source."""
    url = _FILE_URL.match(source)
    return unquote_to_bytes(url[1]) if url else source
