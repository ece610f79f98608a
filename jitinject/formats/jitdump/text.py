"""Makes the names and paths that runtimes write fit for viewers."""

import re
from urllib.parse import unquote_to_bytes

_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_FILE_URL = re.compile(rb"file://(?:localhost)?(/[^?#]*)")


def on_one_line(text: bytes) -> bytes:
    """Takes line breaks and escapes out of a name, since perf prints names as they are."""
    return _CONTROL.sub(lambda found: found[0].decode().encode("unicode_escape"), text)


def as_path(source: bytes) -> bytes:
    """Turns the `file:` URL of an ES module into a path, at which `perf annotate` can read it."""
    url = _FILE_URL.match(source)
    return unquote_to_bytes(url[1]) if url else source
