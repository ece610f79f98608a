"""Opens pages in Chromium and in Firefox. An error or a request on a page fails any test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from jitinject.commands.flamegraph import flamegraph
from tests.harness.builders import shop as stories
from tests.harness.builders.story import write_files
from tests.harness.judges import need
from tests.outputs.page.reader import frame

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
WINDOW = {"width": 1400, "height": 900}
PATIENCE = 60_000
"""Milliseconds; only a failing test waits that long."""
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="package", params=["chromium", "firefox"])
def browser(request):
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=need("chromium"), args=OFFLINE)
        else:  # This channel drives an ordinary Firefox, through WebDriver BiDi.
            path = need("firefox-esr")
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path)


@pytest.fixture(scope="package")
def tab(browser):
    """One tab serves all tests, since Firefox takes a second to open another."""
    tab = browser.new_page(viewport=WINDOW)
    tab.set_default_timeout(PATIENCE)
    tab.faults = []
    tab.on("console", lambda message: tab.faults.append(message.text))
    tab.on("pageerror", lambda error: tab.faults.append(error))
    tab.on("dialog", lambda dialog: (tab.faults.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda one: _is_the_page(one.url) or tab.faults.append(one.url))
    return tab


def _is_the_page(url):
    return url.startswith("data:") or url.partition("#")[0].endswith("/page.html")


@pytest.fixture(scope="package")
def draw(tmp_path_factory):
    """Draws a story's page, far from all that it was made of. It draws each once."""
    need("perf")
    pages = {}

    def draw(story, base=None, **options):
        """`story` and `base` may be lists of repeats. Returns the address and the study."""
        sides = {"input": _listed(story), "base": _listed(base)}
        files = {
            f"{side}{number}/{name}": content
            for side, stories in sides.items()
            for number, one in enumerate(stories)
            for name, content in one.files().items()
        }
        key = (*files.items(), *options.items())
        if key not in pages:
            folder = tmp_path_factory.mktemp("page")
            work = folder / "work"
            write_files(work, files)
            inputs, bases = (sorted(map(str, work.glob(f"{side}*/perf.data"))) for side in sides)
            page = folder / "page.html"
            cache = str(work / "cache")
            study = flamegraph(inputs, str(page), bases=bases, cache_dir=cache, **options).study
            shutil.rmtree(work)
            pages[key] = page.as_uri(), study
        return pages[key]

    return draw


def _listed(stories):
    return stories if isinstance(stories, list) else [stories] if stories else []


@pytest.fixture
def visit(tab, draw):
    """Opens the page of a story. `view` is the part of the address after the `#`."""

    def visit(story, base=None, view="", **options):
        address, tab.study = draw(story, base, **options)
        tab.goto("about:blank")
        tab.goto(f"{address}#{view}")
        expect(tab.get_by_role("main")).to_be_visible()
        return tab

    tab.faults.clear()
    tab.set_viewport_size(WINDOW)
    tab.mouse.move(0, 0)
    yield visit
    assert not tab.faults


@pytest.fixture
def page(visit):
    page = visit(stories.shop())
    expect(frame(page, "All")).to_be_visible()
    return page
