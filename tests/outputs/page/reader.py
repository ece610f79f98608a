"""Finds on a page what a reader sees there."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import TimeoutError as NotYet

MINUS = "\N{MINUS SIGN}"


def graph(page):
    return page.get_by_role("region", name="Flame graph")


def table(page):
    return page.get_by_role("region", name="Methods")


def timeline(page):
    return page.get_by_role("region", name="Timeline")


def panel(page):
    return page.get_by_role("region", name="Chosen method")


def matched(page):
    return page.locator("#matched")


def frame(page, name, share=""):
    label = re.escape(f"{name}, {share}").replace("/", r"\/")
    return graph(page).get_by_role("button", name=re.compile(f"^{label}"))


def width(page, name, share=""):
    """A frame's width, as a part of the whole graph's."""
    whole = page.locator(".sheet").bounding_box()["width"]
    return pytest.approx(frame(page, name, share).bounding_box()["width"] / whole, abs=0.002)


def changed_frames(page):
    """What a screen reader hears of the frames that grew or shrank."""
    labels = page.locator(".frame").evaluate_all("all => all.map(one => one.ariaLabel)")
    parts = [label.split(", ") for label in labels]
    return {one[0]: one[-1] for one in parts if one[-1] in ("grew", "shrank")}


def cells(rows):
    return rows.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def methods(page):
    return cells(table(page))


def listed(page, title):
    return cells(page.get_by_role("table", name=title))


def paint(locator):
    return locator.evaluate("one => getComputedStyle(one).background")


def point_in(locator):
    """Where to click, for a click that does not scroll first."""
    box = locator.bounding_box()
    return [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]


def is_cut(locator):
    """Whether any of these elements is too narrow for its text."""
    return locator.evaluate_all("all => all.some(one => one.scrollWidth > one.clientWidth + 1)")


def view_of(page):
    """The part of the address after the `#`."""
    return urlsplit(page.evaluate("location.href")).fragment


def go_back(page):
    page.evaluate(
        """new Promise(done => {
            addEventListener("popstate", () => done(), { once: true });
            history.back();
        })"""
    )


def wheel_down_to(page, locator):
    """Turns the wheel until the element is drawn: a busy Chromium drops a turn in a hundred."""
    for _ in range(5):
        page.mouse.wheel(0, 5000)
        with suppress(NotYet):
            locator.wait_for(timeout=2000)
            return


def resize(page, across, down):
    """Changes the window's size, and lets the page follow."""
    page.set_viewport_size({"width": across, "height": down})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def drag(page, start, end):
    """From one part of the run to another."""
    box = page.locator("#lanes").bounding_box()
    for part, then in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + part * box["width"], box["y"] + 20, steps=2)
        then()
