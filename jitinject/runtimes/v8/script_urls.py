"""Reads the URLs by which a script names its source map, and a map its sources (ECMA-426)."""

import base64
import binascii
import os
import re
from urllib.parse import unquote_to_bytes

from jitinject.formats.jitdump.text import as_path
from jitinject.runtimes.v8.script_text import ScriptText, as_utf8
from jitinject.support.errors import Unavailable

LONGEST_PATH = 4096

_SCHEME = re.compile(rb"[a-zA-Z][-+.\w]*:")
_OPENING = re.compile(r"/(?P<style>[/*])[#@][ \t]{0,80}\Z")
_URL = {"/": re.compile(r"[^\s'\"`]+"), "*": re.compile(r"[^\s'\"`*]+(?=\s*\*/)")}
_COMMENTS = r"\s++|\*/|//[^\n\r\u2028\u2029]*+|/\*(?:[^*]|\*(?!/))*+\*/"
_ONLY_COMMENTS = re.compile(rf"(?:{_COMMENTS})*+")
_END_OF_WRAPPER = re.compile(rf"(?:{_COMMENTS}|[}});])*+")


def url_in(text: ScriptText, key: str, *, wrapped: bool = False) -> bytes | None:
    """Returns the URL in a script's last comment such as `//# key=URL`.

    Only comments may follow, since a bundler's own code has such comments in strings. With
    `wrapped`, so may the end of a function that a loader has put around the script.
    """
    units = text.units
    at = units.rfind(f"{key}=")
    opening = _OPENING.search(units, max(at - 100, 0), at) if at >= 0 else None
    url = opening and _URL[opening["style"]].match(units, at + len(key) + 1)
    if url and (_END_OF_WRAPPER if wrapped else _ONLY_COMMENTS).fullmatch(units, url.end()):
        return as_utf8(url[0])
    return None


def inline_data(url: bytes) -> bytes | None:
    """Returns what a `data:` URL holds, and None for other URLs."""
    if url[:5].lower() != b"data:":
        return None
    kind, _, data = url.partition(b",")
    if not kind.lower().endswith(b";base64"):
        return unquote_to_bytes(data)
    try:
        return base64.b64decode(unquote_to_bytes(data) + b"==")
    except binascii.Error:
        raise Unavailable("it is not base64") from None


def resolved(url: bytes, folder: bytes) -> bytes:
    """Returns the path that a URL means in `folder`. `webpack://app/main.ts` stays a URL."""
    if _SCHEME.match(url):
        return as_path(url)
    if url.startswith(b"//"):  # it names a host
        return as_path(b"file:" + url)
    relative = unquote_to_bytes(url.replace(b"\\", b"/"))
    if scheme := re.match(rb"[-+.\w]+://", folder):  # a script that has a URL for a name
        return scheme[0] + os.path.normpath(os.path.join(folder[scheme.end() :], relative))
    return os.path.normpath(os.path.join(folder, relative))
