"""Frames that were read take the places of native ones."""

import numpy as np
import pytest

from jitinject.formats.read_frames import AS_FAR_AS_WALKED, NONE, FrameLog, read_frames
from jitinject.samples.unwinding.weaving import Frames, Weaver
from jitinject.support.arrays.numbering import Numbering
from jitinject.support.source import Source


@pytest.mark.parametrize(
    ("floor", "expected"),
    [
        (0, [1, b"inner", 3, b"outer"]),
        (AS_FAR_AS_WALKED, [1, b"inner", 3]),
        (20, [1, b"inner", b"outer"]),
    ],
)
def test_a_walk_that_ends_before_the_outer_frame(tmp_path, floor, expected):
    log, link = FrameLog(), NONE
    for name, pointer in (("outer", 40), ("inner", 20)):
        link = log.link(link, pointer, log.path(NONE, log.line(name)))
    log.sample(7, 1, link, floor, False)
    with (tmp_path / "a.frames").open("w+b") as file:
        log.save(file.fileno())
        weaver = Weaver(read_frames(Source("", file.fileno(), file.tell())), lines := Numbering())

    native = Frames(np.zeros(3, int), np.array([1, 2, 3]), np.full(3, -1))
    woven = weaver.woven(np.array([0]), native, np.array([10, 20, 30]))
    pairs = zip(woven.addresses, woven.lines, strict=True)
    assert [at if line < 0 else list(lines)[line].method for at, line in pairs] == expected
