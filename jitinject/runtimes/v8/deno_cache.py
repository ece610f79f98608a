"""Finds the source map of a module that Deno compiled in memory.

Deno takes the map out of the text that it gives to V8, but keeps both in its cache.
"""

import os
from contextlib import suppress

from jitinject.runtimes.origins import Read
from jitinject.runtimes.v8.script_text import ScriptText
from jitinject.support.errors import Unavailable

COMPILED = (b".ts", b".mts", b".tsx", b".jsx")


def with_its_map(path: bytes, text: ScriptText, read: Read) -> ScriptText | None:
    """Returns the cache's text for a module, if that begins with the text that V8 compiled."""
    if not (path.startswith(b"/") and path.endswith(COMPILED)):
        return None
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.abspath(os.environ.get("DENO_DIR") or f"{caches}/deno")
    with suppress(Unavailable):
        file = read(b"%s/gen/file%s.js" % (os.fsencode(folder), path))
        cached = ScriptText.of_file(file.content())
        if cached.units.startswith(f"{text.units}//# sourceMappingURL=data:"):
            return cached
    return None
