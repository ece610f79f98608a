"""Puts the files in `assets/` and a profile's data together as one page.

No text from a recording is ever part of the markup: it all lies in the data, as base64.
"""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path

from jitinject.outputs import page_data
from jitinject.profile.study import Study

STYLE_SHEETS = ("page", "controls", "colours", "timeline", "graph", "tables", "wide")
"""Where two of them style one element, the later wins."""


def page(study: Study) -> Iterator[bytes]:
    assets = {one.name: one for one in Path(__file__).with_name("assets").rglob("*.*")}
    modules = {  # An import map lets the scripts stay modules, without a bundler.
        name.removesuffix(".js"): "data:text/javascript;base64," + _base64(file.read_bytes())
        for name, file in sorted(assets.items())
        if name.endswith(".js")
    }
    styles = "\n".join(assets[f"{name}.css"].read_text("utf-8") for name in STYLE_SHEETS)
    parts = {
        "style": f"<style>\n{styles}</style>",
        "modules": f'<script type="importmap">{json.dumps({"imports": modules})}</script>',
        "profile": _base64(page_data.encode(study)),
    }
    markup = assets["page.html"].read_text("utf-8")
    yield re.sub(r"<!-- insert (\w+) -->", lambda place: parts[place[1]], markup).encode()


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
