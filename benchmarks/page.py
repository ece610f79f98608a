"""The page in Chromium: its size, how soon it appears, and how it follows a drag."""

from functools import partial
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks import commands, derived
from benchmarks.inputs import BUSY_JVM, MANY_FUNCTIONS
from benchmarks.scale import TENFOLD_JVM
from benchmarks.tables import Table, seconds
from benchmarks.timing import run, tidied
from fixtures.workloads import tool
from tests.outputs.page.conftest import OFFLINE

WORKLOADS = (BUSY_JVM, TENFOLD_JVM, MANY_FUNCTIONS)
WINDOW = {"width": 1440, "height": 900}
MOVES = 40
PATIENCE = 120_000

HAS_FRAMES = "() => document.querySelector('.frame') !== null"
"""Asked at every picture. Waiting for a locator would ask only twice a second."""
PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
WATCH_PICTURES = """() => {
    let last = performance.now();
    window.longestPause = 0;
    requestAnimationFrame(function watch() {
        longestPause = Math.max(longestPause, performance.now() - last);
        last = performance.now();
        requestAnimationFrame(watch);
    });
}"""


def prepare(inputs, choice):
    for workload in filter(choice.wants, WORKLOADS):
        _folder(inputs, workload)


def measure(inputs, choice, rounds):
    heads = ("appears in", "longest pause in a drag", "follows its end in")
    table = Table("workload", "page", *heads)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=OFFLINE)
        for workload in filter(choice.wants, WORKLOADS):
            folder = _folder(inputs, workload)
            with tidied(folder):
                run(commands.flamegraph(), folder)
                page = folder / "flamegraph.html"
                times = zip(*(_visit(browser, page) for _ in range(rounds)), strict=True)
                size = f"{page.stat().st_size / 1e6:.1f} MB"
                table.row(workload, size, *(seconds(median(one)) for one in times))


def _folder(inputs, workload):
    if workload != TENFOLD_JVM:
        return inputs.workload(workload)
    original = inputs.workload(BUSY_JVM) / "perf.data"
    return inputs.made(workload, partial(derived.repeated, original, times=10))


def _visit(browser, page):
    """Opens the page and drags over most of its timeline. Returns the three times, in seconds."""
    with browser.new_page(viewport=WINDOW) as tab:
        tab.goto(page.as_uri(), wait_until="commit")
        tab.wait_for_function(HAS_FRAMES, timeout=PATIENCE)
        appeared = _when_painted(tab)

        track = tab.locator("#lanes").bounding_box()
        tab.mouse.move(track["x"] + 0.1 * track["width"], track["y"] + 10)
        tab.evaluate(WATCH_PICTURES)
        tab.mouse.down()
        tab.mouse.move(track["x"] + 0.9 * track["width"], track["y"] + 10, steps=MOVES)
        pause, released = tab.evaluate("[longestPause / 1000, performance.now() / 1000]")
        tab.mouse.up()
        assert "time=" in tab.evaluate("location.hash")
        return appeared, pause, _when_painted(tab) - released


def _when_painted(tab):
    """Returns the seconds from the opening of the page to its next picture."""
    tab.evaluate(PAINTED)
    return tab.evaluate("performance.now() / 1000")
