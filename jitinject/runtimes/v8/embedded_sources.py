"""The original files that a source map carries with it, as `sourcesContent`."""

import os
from collections.abc import Iterator

from jitinject.formats.jitdump.text import on_one_line
from jitinject.runtimes.v8.script_origins import MAP_KEY
from jitinject.runtimes.v8.script_text import ScriptText
from jitinject.runtimes.v8.script_urls import inline_data, resolved, url_in
from jitinject.runtimes.v8.source_map import contents_of

SCRIPTS = (".js", ".mjs", ".cjs")


def sources_in(path: str, content: bytes) -> Iterator[tuple[str, str]]:
    """Takes a map, or a script that may hold one. Yields paths as frames have them, and texts."""
    if path.endswith(SCRIPTS):
        is_inline = f"{MAP_KEY}=data:".encode() in content
        url = url_in(ScriptText.of_file(content), MAP_KEY) if is_inline else None
        content = inline_data(url or b"") or b""
    folder = os.fsencode(os.path.dirname(os.path.realpath(path)))
    for source, text in contents_of(content) if b"sourcesContent" in content else ():
        own = on_one_line(resolved(source.encode(errors="replace"), folder))
        yield own.decode(errors="replace"), text
