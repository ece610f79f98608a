"""Call chains that the kernel followed into code without frame pointers."""

import pytest

from elfgen import TEXT_OFFSET, Function, Machine, Target, build
from jitinject.profile.broken_chains import BROKEN
from jitinject.profile.roles import HEADINGS
from tests.harness.builders.story import ARENA
from tests.harness.profiles import read, rows

CRYPTO, LIBC, GARBAGE = 0x5000_0000, 0x5100_0000, 0x99


@pytest.fixture
def node(bench, story):
    for start, file, name in [(CRYPTO, "libcrypto.so", b"md5"), (LIBC, "libc.so.6", b"start")]:
        path = bench.folder / file
        path.write_bytes(build([Function(name, 0x100, bytes(0x100))], Target(Machine.X86_64)))
        story.map(start, 0x100, str(path), pgoff=TEXT_OFFSET)
    story.load("JS:*work /app.js:1:1", ARENA)
    story.sample(ARENA + 8, callers=[LIBC + 8, GARBAGE])
    return story


def drawn(bench, story):
    bench.write(story)
    profile = read(bench.input)
    stacks = {tuple(frame.method.name for frame in frames) for _, _, frames, _ in rows(profile)}
    headings = {HEADINGS[one] for one in profile.roles.headings} - {""}
    return stacks, headings, {one.kind: one.advice for one in profile.warnings}


@pytest.mark.parametrize("callers", [[], [GARBAGE] * 126], ids=["ended", "in a circle"])
def test_a_broken_chain_gets_an_ending_and_a_warning(bench, node, callers):
    for _ in range(30):
        node.sample(CRYPTO + 8, callers=callers)
    stacks, headings, warnings = drawn(bench, node)
    assert stacks == {("start", "JS:work /app.js:1:1"), (BROKEN.name, "md5")}
    assert headings == {"[callers unknown]"}
    assert "md5 in libcrypto.so" in warnings["unfinished-stacks"]


def test_a_whole_chain_without_a_method_is_the_runtimes(bench, node):
    for _ in range(30):
        node.sample(CRYPTO + 8, callers=[LIBC + 8])
    _, headings, warnings = drawn(bench, node)
    assert headings == {"[runtime and start-up]"} and "unfinished-stacks" not in warnings
