"""Every kind of page, opened from its file in real Chromium."""

import io
import shutil

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib import image
from matplotlib.figure import Figure
from scipy import stats

import zoo
from zoo import reporting
from zoo.reporting import style
from zoo.reporting.html import blocks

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

# Text inside an <img> is out of a script's reach, so each picture is set again inline, at the size that it has.
FIGURE_TEXT = """async () => {
    const found = [];
    for (const image of document.querySelectorAll("figure img")) {
        await image.decode();
        const bytes = Uint8Array.from(atob(image.currentSrc.split(",")[1]), letter => letter.charCodeAt(0));
        const svg = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml").documentElement;
        const {width, height} = image.getBoundingClientRect();
        svg.style = `position: fixed; left: 0; top: 0; width: ${width}px; height: ${height}px`;
        document.body.append(svg);
        let before = null;
        for (const text of svg.querySelectorAll("text")) {
            const box = text.getBoundingClientRect(), scale = text.getScreenCTM();
            const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(scale.a, scale.b);
            if (size < 11) found.push(`small text, ${size.toFixed(1)} px: ${text.textContent}`);
            if (box.left < -3 || box.top < -3 || box.right > width + 3 || box.bottom > height + 3)
                found.push(`text cut off: ${text.textContent}`);
            if (text.closest("[id^=xtick]") && Math.abs(scale.b) < 1e-6) {
                if (before && before.top == box.top && before.left < box.left && box.left < before.right)
                    found.push(`ticks collide: ${text.textContent}`);
                before = box;
            }
        }
        svg.remove();
    }
    for (const text of document.querySelectorAll("figure p"))
        if (parseFloat(getComputedStyle(text).fontSize) < 11) found.push(`small text: ${text.textContent}`);
    return found;
}"""


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def faults(browser, path):
    """All that is wrong with a page, on a desktop, on two phones and in print."""
    found, tab = [], browser.new_page(offline=True)
    tab.on("console", lambda message: found.append(f"console: {message.text}"))
    tab.on("pageerror", lambda error: found.append(f"error: {error}"))
    tab.on("request", lambda request: request.url in path.as_uri() or found.append(f"request: {request.url[:80]}"))
    tab.goto(path.as_uri())
    for media, width in (("screen", 1280), ("screen", 390), ("screen", 320), ("print", 700)):
        tab.emulate_media(media=media)
        tab.set_viewport_size({"width": width, "height": 800})
        if tab.evaluate("document.documentElement.scrollWidth > innerWidth"):
            found.append(f"scrolls sideways at {width} in {media}")
        if width in (1280, 390):
            tab.reload()  # which waits until the pictures for this width are in place
            found += [f"at {width}, {fault}" for fault in tab.evaluate(FIGURE_TEXT)]
    found += tab.evaluate("""() => [
        ...[...document.images].filter(image => !image.naturalWidth || !image.matches(`[alt]:not([alt=""]), .legend *`))
            .map(() => "image"),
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


def page_of(path, *contents):
    sections = [reporting.Section(f"Section number {k}", [block]) for k, block in enumerate(contents)]
    return reporting.Page(kind="Test", title="A page", sections=sections).write(path)


def opened(browser, path, width):
    tab = browser.new_page(viewport={"width": width, "height": 800})
    tab.goto(path.as_uri())
    return tab


def test_small_text_and_colliding_ticks_are_seen_in_a_figure_that_is_only_scaled(browser, tmp_path):
    drawn = Figure(figsize=(7, 2))
    drawn.subplots().set(title="a long title " * 12, xticks=range(20), xticklabels=["a long name"] * 20)
    scaled = blocks.Markup("<figure>{}</figure>").format(blocks.image(drawn, "Nothing"))
    found = " ".join(faults(browser, page_of(tmp_path / "scaled.html", scaled)))
    assert all(fault in found for fault in ("at 390, small text, 7.1 px", "ticks collide", "cut off"))
    assert faults(browser, page_of(tmp_path / "figure.html", reporting.figure(drawn, "A caption", "Nothing"))) == []


@pytest.mark.parametrize(("columns", "on_a_phone"), [(1, 1), (2, 1), (3, 2)])
def test_panels_reflow_and_do_not_scroll(columns, on_a_phone, browser, tmp_path):
    path = page_of(tmp_path / "page.html", reporting.figure(style.subplots(6, columns)[0], "A caption", "Nothing"))
    for width, expected in ((1280, columns), (390, on_a_phone)):
        boxes = [picture.bounding_box() for picture in opened(browser, path, width).locator(".panels img").all()]
        assert len(boxes) == 6 and len({box["x"] for box in boxes}) == expected
        assert all(0 <= box["x"] <= width - box["width"] for box in boxes)


def test_long_numbers_and_names_find_room_in_small_panels(browser, tmp_path):
    @style.styled
    def draw():
        drawn, (logarithmic, linear, named) = style.subplots(3)
        logarithmic.set(xscale="log", xlim=(2.5e5, 1.3e6))
        linear.set(xlim=(10_000, 10_008), xticks=range(10_000, 10_009), ylabel="a long label " * 4)
        named.set_yticks([0, 1], ["a name that is long enough to fill a panel"] * 2)
        return drawn

    assert faults(browser, page_of(tmp_path / "page.html", reporting.figure(draw(), "A caption", "Nothing"))) == []


def shaded_edges(box):
    """Whether there is colour at the left and at the right of a box, whose contents are all black and grey."""
    pixels = image.imread(io.BytesIO(box.screenshot()))
    blueness = np.median(pixels[:, :, 2] - pixels[:, :, 0], axis=0)
    return blueness[2] > 0.1, blueness[-3] > 0.1


def test_what_cannot_reflow_shows_that_it_scrolls(browser, tmp_path):
    uneven = Figure(figsize=(7, 2), layout="constrained")
    uneven.subplots(1, 2, width_ratios=[1, 3])
    wide = [
        reporting.maths("+".join("abcdefghijklmnopq")),
        reporting.table(pd.DataFrame(np.full((2, 9), 1.234))),
        reporting.figure(uneven, "A caption", "Nothing"),
    ]
    path = page_of(tmp_path / "page.html", *wide)
    assert faults(browser, path) == []
    assert [shaded_edges(box) for box in opened(browser, path, 1280).locator(".scrolls").all()] == [(False, False)] * 3
    for box in opened(browser, path, 390).locator(".scrolls").all():
        assert shaded_edges(box) == (False, True)
        box.evaluate("box => box.scrollLeft = box.scrollWidth")
        assert shaded_edges(box) == (True, False)


@pytest.mark.parametrize("width", [390, 1280])
def test_navigation_stays_in_reach_hides_no_heading_and_leads_to_the_index(width, browser, tmp_path):
    (tmp_path / "pages").mkdir()
    with reporting.indexed_by(tmp_path / "the #1 index.html"):
        index = reporting.Page(kind="Index", title="All").write(tmp_path / "the #1 index.html")
        path = page_of(tmp_path / "pages" / "page.html", *["Words. " * 900] * 6)
    assert "← Index" not in index.read_text() + page_of(tmp_path / "alone.html", "Words.").read_text()
    tab = opened(browser, path, width)
    tab.click("nav >> text=Section number 3")
    nav, heading = tab.locator("nav").bounding_box(), tab.locator("#section-number-3 h2").bounding_box()
    assert tab.evaluate("scrollY") > 800 and 0 <= nav["y"] < 30 and heading["y"] < 100
    assert nav["y"] + nav["height"] <= heading["y"] or nav["x"] + nav["width"] <= heading["x"]
    tab.click("text=← Index")
    assert tab.inner_text("h1") == "All"
