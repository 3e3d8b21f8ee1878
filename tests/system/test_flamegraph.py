# SPDX-License-Identifier: MIT
"""The flame graph, as it acts in a browser."""
import json

import pytest
from pytest import approx

from browser import Browser
from harness import run
from profiles import invent

MARKUP = "</text></metadata><script>window.ran = 1</script>]]>&amp;<img src='x'>"
STACKS = {
    ("web", "main", "serve", "parse", "operator+(a, b)"): 1000,
    ("web", "main", "serve", "parse", "parse"): 500,
    ("web", "main", "serve", "render"): 1499,
    ("web", "main", "serve", "render", "rare"): 1,
    ("web", "main", MARKUP): 1000,
}
WIDTH = 1200


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


@pytest.fixture
def browser(chromium):
    """Whatever a test does, the page throws nothing and fetches only itself."""
    yield chromium
    assert chromium.seen("Runtime.exceptionThrown") == []
    assert len(chromium.seen("Network.requestWillBeSent")) == 1


@pytest.fixture
def page(browser, tmp_path):
    browser.open(invent(STACKS, tmp_path / "web.svg"))
    return browser


def frames(page):
    """The outermost frame of each name."""
    found = page.evaluate("""[...document.querySelectorAll('#frames > svg')].map(frame => ({
        ...frame.querySelector('rect').getBoundingClientRect().toJSON(),
        title: frame.querySelector('title').textContent,
        fill: getComputedStyle(frame.querySelector('rect')).fill.match(/\\d+/g).map(Number)}))""")
    return {frame["title"].rsplit(" (", 1)[0]: frame for frame in reversed(found)}


def widths(page):
    return {name: frame["width"] / WIDTH for name, frame in frames(page).items()}


def element(page, name, what="textContent"):
    return page.evaluate(f"document.getElementById({json.dumps(name)}).{what}")


def test_zoom(page):
    whole = widths(page)
    assert (whole["serve"], whole["parse"]) == approx((0.75, 0.375), abs=0.02)
    assert "rare" not in whole

    page.point(frames(page)["parse"], click=True)
    zoomed = widths(page)
    assert (zoomed["serve"], zoomed["parse"], zoomed["operator+(a, b)"]) == approx(
        (1, 1, 2 / 3), abs=0.02)
    assert "render" not in zoomed and MARKUP not in zoomed

    page.point(frames(page)["serve"], click=True)
    assert widths(page)["render"] == approx(0.5, abs=0.02)
    page.point(element(page, "reset", "getBoundingClientRect().toJSON()"), click=True)
    assert widths(page) == whole

    page.point(frames(page)["render"], click=True)
    page.press("Escape")
    assert widths(page) == whole


def test_zoom_reveals_what_was_too_narrow(browser, tmp_path):
    browser.open(invent({("web", "a"): 1900, ("web", "b"): 99, ("web", "b", "rare"): 1},
                        tmp_path / "web.svg"))
    assert "rare" not in frames(browser)
    browser.point(frames(browser)["b"], click=True)
    assert widths(browser)["rare"] == approx(0.01, abs=0.002)


def test_search(page):
    plain = frames(page)
    for text, names, matched in [
            ("parse", {"parse"}, "Matched: 1,500 samples, 37.50%"),
            ("^(parse|render)$", {"parse", "render"}, "Matched: 3,000 samples, 75.00%"),
            ("operator+(a", {"operator+(a, b)"}, "Matched: 1,000 samples, 25.00%"),
            ("rare", set(), "Matched: 1 sample, 0.03%"),
            ("Parse", set(), "No match")]:
        page.press("/")
        page.type(text)
        assert element(page, "matched") == matched
        assert {name for name, frame in frames(page).items()
                if frame["fill"] != plain[name]["fill"]} == names
        page.press("Escape")
        page.press("Escape")
    assert frames(page) == plain and element(page, "matched") == ""


def test_names_stay_text(page):
    page.point(frames(page)[MARKUP], click=True)
    page.point(frames(page)[MARKUP])
    assert element(page, "name") == MARKUP
    assert element(page, "figures") == "1,000 samples, 25.00%; self 25.00%"
    assert page.evaluate("document.querySelector('h1').textContent") == "shop/<web>%0A1"
    assert page.evaluate("[window.ran, document.querySelectorAll('script, img').length]") == [
        None, 1]


def test_a_comparison(browser, tmp_path):
    before = invent({("web", "same"): 20, ("web", "grows"): 20, ("web", "gone"): 60},
                    tmp_path / "before.stacks")
    after = invent({("web", "same"): 200, ("web", "grows"): 600, ("web", "new"): 200},
                   tmp_path / "after.pprof")
    assert run("cgperf", "diff", before, after, "-o", tmp_path / "diff.svg").returncode == 0
    browser.open(tmp_path / "diff.svg")

    redness = {name: frame["fill"][0] - frame["fill"][2] for name, frame in frames(browser).items()}
    assert redness["new"] > redness["grows"] > redness["same"] == 0 > redness["gone"]
    assert frames(browser)["gone"]["title"] == "gone (gone, was 60.00%)"
    assert widths(browser) == approx(
        {"all": 1, "web": 1, "same": 0.2, "grows": 0.4, "gone": 0.3, "new": 0.1}, abs=0.02)

    element(browser, "side", "focus()")
    browser.press("ArrowDown", 40)
    assert widths(browser) == approx(
        {"all": 1, "web": 1, "same": 0.2, "grows": 0.2, "gone": 0.6}, abs=0.02)
