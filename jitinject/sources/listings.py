"""The text of each sampled method of a profile."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from jitinject.profile.profile import Profile
from jitinject.profile.study import Listing, Listings
from jitinject.runtimes.name_parts import Language, parts_of
from jitinject.sources.extents import SampledMethod, lines_to_show
from jitinject.sources.search import RecordedFile, Search, Wanted
from jitinject.sources.shelf import Shelf, Text
from jitinject.support.errors import Unavailable
from jitinject.support.store.files import FileLayer

LONGEST_LINE = 240
_IDENTIFIER = re.compile(r"(?:[gs]et )?([~#]?[^\W\d][\w]*)(?:[<.\[].*)?")
"""What follows the name is a template's arguments, or a compiler's mark such as `.cold`."""


def listings_of(profile: Profile, folders: Sequence[Path], files: FileLayer) -> Listings:
    methods_in = _sampled_methods(profile, files)
    listings = {}
    from_archive: dict[str, list[tuple[int, str]]] = defaultdict(list)
    with ExitStack() as cleanup:
        search = Search(Shelf(folders, cleanup), methods_in, profile.setting.binaries)
        for file, methods in methods_in.items():
            keys = [(number, file.path) for number in methods]
            change_since = partial(_change_since, profile, file.path, list(methods))
            try:
                text = search.text_of(Wanted(file, list(methods.values()), change_since))
            except Unavailable as objection:
                listings.update(dict.fromkeys(keys, Listing("", {}, str(objection))))
            else:
                listings.update(
                    zip(keys, map(partial(_listing, text), methods.values()), strict=True)
                )
                from_archive[text.archive] += keys
    for archive in filter(search.is_of_another_version, from_archive):
        refused = Listing("", {}, f"{archive} is of another version than the program")
        listings.update(dict.fromkeys(from_archive[archive], refused))
    return listings


def _listing(text: Text, method: SampledMethod) -> Listing:
    shown = lines_to_show(text.lines, method)
    return Listing(text.origin, {line: _cut(text.lines[line - 1]) for line in shown})


def _sampled_methods(
    profile: Profile, files: FileLayer
) -> dict[RecordedFile, dict[int, SampledMethod]]:
    frames = profile.frames
    lines = defaultdict(set)
    for method, file, line in frames.rows[["method", "file", "line"]].tolist():
        if line > 0 and frames.files[file]:
            lines[method, frames.files[file]].add(line)
    found: dict[RecordedFile, dict[int, SampledMethod]] = defaultdict(dict)
    for (method, path), own in lines.items():
        name, binary = frames.methods[method]
        parts = parts_of(name, bool(binary))
        pid = profile.roles.process_of_method[method]
        root = f"/proc/{pid}/root" if files.in_container(pid) else "/"
        package = parts.package if parts.language is Language.JAVA and path[0] != "/" else None
        identifier = _IDENTIFIER.fullmatch(parts.method)
        sampled = SampledMethod(identifier[1] if identifier else "", own)
        found[RecordedFile(path, package, root)][method] = sampled
    return found


def _change_since(profile: Profile, path: str, methods: Sequence[int], modified: float) -> str:
    """A program may write a file, and then run it, while it is recorded."""
    frames, setting = profile.frames, profile.setting
    binary = frames.methods[methods[0]].binary
    if modified > setting.built.get(binary, np.inf):
        return f"{binary} was built"
    if modified <= setting.wall_clock(profile.metadata.first_sample):
        return ""
    in_file = frames.rows["file"] == frames.files.index(path)
    on_stack = profile.tree.path_sums(in_file[profile.tree.labels])[profile.samples.node] > 0
    first_run = setting.wall_clock(int(profile.samples.time[on_stack].min()))
    return "it was recorded" if modified > first_run else ""


def _cut(line: str) -> str:
    line = line[: 4 * LONGEST_LINE].expandtabs(4).rstrip()
    return line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}…"
