"""What the JIT was doing, on programs that trouble it."""

import json

import pytest

from fixtures import workloads
from tests.harness.checks import cli

HUGE = """public class Huge {
    static long mix(long x) {
        %s
        return x;
    }

    public static void main(String[] args) {
        var clock = java.lang.management.ManagementFactory.getThreadMXBean();
        long x = 1;
        while (clock.getCurrentThreadCpuTime() < 1.5e9) {
            for (int i = 0; i < 1000; i++) x = mix(x);
        }
        System.exit(x == 42 ? 1 : 0);
    }
}
"""


def of_methods(folder, *command):
    """Returns the findings that name a method, and what the terminal said."""
    said = cli("record", "--flamegraph", "page.html", "--", *command, cwd=folder).stderr.decode()
    found = json.loads(cli("flamegraph", "--json", cwd=folder).stdout)
    assert all(one["text"].removeprefix(one["method"] or "") in said for one in found["findings"])
    return [(one["kind"], one["method"].split()[0]) for one in found["findings"] if one["method"]]


@pytest.mark.parametrize(
    ("how", "expected"), [("spoiled", [("recompiled", "JS:total")]), ("steady", [])]
)
def test_a_deoptimization_loop_is_found(can_record, tmp_path, how, expected):
    command = workloads.program("node", tmp_path, "2", how, source="deoptimized.js")
    assert of_methods(tmp_path, *command) == expected


@pytest.mark.parametrize(
    ("statements", "expected"), [(1500, [("never-optimized", "Huge.mix")]), (100, [])]
)
def test_a_method_that_is_too_large_to_compile_is_found(can_record, tmp_path, statements, expected):
    """HotSpot compiles no method of more than 8,000 bytes."""
    (tmp_path / "Huge.java").write_text(HUGE % ("x = x * 31 ^ x >>> 7;\n" * statements))
    workloads.call("javac", "Huge.java", cwd=tmp_path)
    assert of_methods(tmp_path, workloads.tool("java"), "Huge") == expected


MANY_FUNCTIONS = """
for (let made = 0; made < 100; made++) {
  const sum = new Function("n", `let x = ${made}; while (n--) x = (x * 31 + n) % 1003; return x`);
  for (let round = 0; round < 300; round++) sum(10000);
}
"""
GARBAGE = """
const kept = Array.from({ length: 500000 }, () => ({}));
for (let at = 0; process.cpuUsage().user < 2e6; ) {
  for (let i = 0; i < 10000; i++) kept[at++ % kept.length] = { at, more: [at] };
}
"""


def test_functions_that_only_share_a_name_were_not_thrown_away(can_record, tmp_path):
    (tmp_path / "many.js").write_text(MANY_FUNCTIONS)
    assert not [one for one in of_methods(tmp_path, "node", "many.js") if one[0] == "recompiled"]
    (hottest, *_) = json.loads(cli("flamegraph", "--json", "--frames=source", cwd=tmp_path).stdout)[
        "methods"
    ]
    assert hottest["name"] == "JS: :1:20"


def test_much_garbage_collection_is_found_with_a_next_step(can_record, tmp_path):
    (tmp_path / "garbage.js").write_text(GARBAGE)
    words = ["record", "--flamegraph", "page.html", "--", "node", "garbage.js"]
    said = cli(*words, cwd=tmp_path).stderr
    assert b"Garbage collection took" in said and b"--trace-gc" in said
