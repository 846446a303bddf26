"""Every kind of page, opened from its file in real Chromium."""

import shutil

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import zoo
from zoo import reporting

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")

NAMES = ["<script>alert(1)</script>", "a$b$", "_x", "温度", "a_name_with_no_place_to_break_" * 4]
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(40, len(NAMES))), columns=NAMES)
DATA = zoo.Data(FRAME, FRAME.sum(axis=1) + RNG.normal(size=40))
TRACE = az.from_dict(
    {
        "posterior": {name: RNG.normal(size=(4, 200)) for name in NAMES[1:]},
        "sample_stats": {"diverging": RNG.random((4, 200)) < 0.02, "energy": RNG.normal(size=(4, 200))},
    }
)
QUICK = {
    "fit": lambda: zoo.fit("full-bayes", DATA, seed=1),
    "trace": lambda: TRACE,
    "check": lambda: zoo.check(TRACE, {name: stats.norm() for name in NAMES[1:]}, seed=1),
    "comparison": lambda: zoo.compare(["ols", "full-bayes"], DATA, seed=1),
}
SLOW = {
    "validation": lambda: zoo.validate("full-bayes", DATA, seed=1),
    "calibration": lambda: zoo.calibrate("bayes-linear", DATA, seed=1),
    "race": lambda: zoo.race("full-bayes", DATA, samplers=["exact", "laplace"], seed=1),
    "formulas": lambda: zoo.formulas(seed=1),
}


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def faults(browser, path):
    """All that is wrong with a page, on a desktop, on a small phone and in print."""
    found, tab = [], browser.new_page(offline=True)
    tab.on("console", lambda message: found.append(f"console: {message.text}"))
    tab.on("pageerror", lambda error: found.append(f"error: {error}"))
    tab.on("request", lambda request: request.url in path.as_uri() or found.append(f"request: {request.url[:80]}"))
    tab.goto(path.as_uri())
    for media, width in (("screen", 1280), ("screen", 320), ("print", 700)):
        tab.emulate_media(media=media)
        tab.set_viewport_size({"width": width, "height": 800})
        if tab.evaluate("document.documentElement.scrollWidth > innerWidth"):
            found.append(f"scrolls sideways at {width} in {media}")
    found += tab.evaluate("""() => [
        ...[...document.images].filter(image => !image.naturalWidth || !image.alt).map(() => "image"),
        ...[...document.querySelectorAll("figcaption")].filter(caption => !caption.textContent).map(() => "caption"),
        ...[...document.querySelectorAll("nav a")].filter(a => !document.getElementById(decodeURI(a.hash.slice(1))))
            .map(() => "navigation"),
        ...[...document.querySelectorAll("math")].map(math => math.textContent).filter(text => text.includes("\\\\")),
        ...[...document.scripts].map(() => "script"),
    ]""")
    tab.close()
    return [fault for fault in found if not fault.startswith("request: data:")]


@pytest.mark.parametrize("kind", [*QUICK, *(pytest.param(kind, marks=pytest.mark.slow) for kind in SLOW)])
def test_a_page_is_sound(kind, browser, tmp_path):
    assert faults(browser, zoo.report((QUICK | SLOW)[kind](), tmp_path / "page.html")) == []


def test_the_index_is_sound_and_leads_to_its_pages(browser, tmp_path):
    target = reporting.Page(kind="Fit", title=NAMES[0]).write(tmp_path / "温度 #1.html")
    entries = [reporting.Entry(name, target, QUICK["fit"](), NAMES[3], NAMES[4]) for name in NAMES[-2:]]
    index = reporting.index(entries, tmp_path / "index.html")
    assert faults(browser, index) == []
    tab = browser.new_page()
    tab.goto(index.as_uri())
    tab.locator(".card").first.click()
    assert tab.inner_text("h1") == NAMES[0]


def test_the_faults_are_seen_in_a_bad_page(browser, tmp_path):
    page = tmp_path / "bad.html"
    page.write_text(r'<p style="width:900px"><img src="missing.png"><script>oops()</script><math>\raw</math>')
    found = " ".join(faults(browser, page))
    assert all(fault in found for fault in ("error: oops", "request:", "sideways at 320", "image", "script", "raw"))
