"""The report in headless Chromium, opened from file://."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from report.synthetic import MARKUP, NO_RIVAL

from kernelsweep.report import drawing

sync_api = pytest.importorskip("playwright.sync_api")

PHONE = dict(width=360, height=740)


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        pytest.skip("needs Chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    with browser.new_context(
        offline=True, permissions=["clipboard-read", "clipboard-write"]
    ) as tab:
        yield tab.new_page()


def local_path(url):
    parts = urlparse(url)
    assert (parts.scheme, parts.netloc) == ("file", ""), url
    return Path(url2pathname(parts.path))


def column(page, heading):
    headings = page.locator("#winners thead th").all_text_contents()
    cells = f"#winners tbody tr:visible > :nth-child({headings.index(heading) + 1})"
    return [text.strip() for text in page.locator(cells).all_text_contents()]


def test_every_page_is_whole_self_contained_and_fits_a_phone(page, eventful):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    for event in ("pageerror", "requestfailed", "dialog"):
        page.on(event, lambda what: complaints.append(what))
    page.set_viewport_size(PHONE)
    seen, waiting = set(), {eventful / "index.html"}
    while waiting:
        seen.add(path := waiting.pop())
        page.goto(path.as_uri())
        links = {local_path(url) for url in page.evaluate("[...document.links].map(a => a.href)")}
        assert all(link.is_file() and link.is_relative_to(eventful) for link in links), path
        assert page.evaluate(
            "[...document.images].every(i => i.naturalWidth && i.hasAttribute('alt'))"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
        assert page.locator("figure").count() == page.locator("figcaption").count()
        waiting |= {link for link in links if link.suffix == ".html"} - seen
    assert seen == set(eventful.rglob("*.html"))
    assert all(local_path(url).is_relative_to(eventful) for url in requests)
    assert complaints == []


def test_sorting_is_by_value_with_blanks_last(page, eventful):
    page.goto((eventful / "index.html").as_uri())
    headings = page.locator("#winners thead")
    headings.get_by_role("button", name="Time").click()
    assert column(page, "Operation")[-1] == "lost"  # 2.00 ms, which would come first as text
    headings.get_by_role("button", name="Speed-up").click()
    assert column(page, "Speed-up")[:2] == ["▼ 0.50×", "tie"]
    headings.get_by_role("button", name="Speed-up").click()
    assert column(page, "Speed-up")[0] == "3.00×"
    assert column(page, "Speed-up")[-3:] == ["▼ 0.50×", "–", "–"]


def test_filters_combine(page, eventful):
    page.goto((eventful / "index.html").as_uri())
    form = page.locator("[data-table=winners]")
    form.get_by_role("searchbox").fill("SCALE")
    assert column(page, "Operation") == ["scale"] * 2
    form.get_by_label("source").select_option("gpu-b (published)")
    assert column(page, "Device") == ["gpu-b (published)"]
    assert form.locator("output").inner_text() == "1 of 6 rows"
    form.get_by_role("searchbox").fill("")
    form.get_by_label("source").select_option("")
    form.get_by_label("verdict").select_option("Losses")
    assert column(page, "Operation") == ["lost"]


def test_markup_in_names_messages_and_sources_stays_text(page, eventful):
    page.goto((eventful / "index.html").as_uri())
    assert page.locator("#failures .message").inner_text() == MARKUP
    page.locator("#winners").get_by_role("link", name=MARKUP).click()
    for selector in ("h1", ".definition", "pre.code"):
        assert page.locator(selector).text_content().strip() == MARKUP


def test_winning_parameters_can_be_copied(page, eventful):
    page.goto((eventful / "operations/scale.html").as_uri())
    page.get_by_role("button", name="-D").first.click()
    page.get_by_role("button", name="copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith("-DBLOCK=512 -DUNROLL=1 ")


def test_a_ratio_says_what_it_was_not_taken_against(page, eventful):
    page.goto((eventful / "index.html").as_uri())
    row = page.locator("#winners tr", has_text="0.87× over cheaper")
    assert "rival skipped" in row.inner_text() and NO_RIVAL in page.inner_text("main")
    assert "in a short burst" in page.inner_text("main")
    row.get_by_role("link").click()
    assert re.search(r"would be 0\.87×.*It rounds more", page.inner_text(".unranked"), re.DOTALL)
    assert "not run" in page.locator("dt", has_text="on_cpu").inner_text()
    assert "Tuning gain" not in page.inner_text("main")  # no row has one


def test_the_sanitizers_verdict_names_its_sizes(page, eventful):
    page.goto((eventful / "correctness.html").as_uri())
    assert "edge and smoke sizes only" in page.inner_text(".scroll:has([data-label=memcheck]) + p")


def test_the_tuning_page_marks_the_winner_and_scales_its_heat_map(page, eventful):
    page.goto((eventful / "tuning/scale.html").as_uri())
    assert (
        "BLOCK=512"
        in page.locator("tr", has=page.locator(".badge", has_text="winner")).first.inner_text()
    )
    page.get_by_alt_text("The two strongest parameters").click()
    assert page.get_by_text("time over the best").is_visible()


def test_a_table_and_its_plots_have_one_unit(page, eventful):
    page.goto((eventful / "operations/scale.html").as_uri())
    (unit,) = set(re.findall(r"\w+/s", page.locator("table.results").first.inner_text()))
    for name in ("implementations", "rates"):
        assert f">{unit}<" in (eventful / f"plots/operations/scale/gpu-a-{name}.svg").read_text()


def test_a_roofline_label_is_nearest_to_its_own_point(page, tmp_path):
    points = [(f"point{n}", 2.0**n, 2e12 * 2 ** min(n, 4) / (1 + n % 3), "fp32") for n in range(9)]
    axes = Figure(figsize=(6, 4)).subplots()
    drawing.roofline(axes, points, 2e12, {"fp32": 6e13})
    axes.collections[0].set_gid("points")
    with rc_context({"svg.fonttype": "none"}):
        axes.figure.savefig(tmp_path / "roofline.svg")
    page.goto((tmp_path / "roofline.svg").as_uri())
    dots = [each.bounding_box() for each in page.locator("#points > *:not(defs)").all()]
    dots = [complex(d["x"] + d["width"] / 2, d["y"] + d["height"] / 2) for d in dots]
    assert len(dots) == len(points)
    labels = page.locator("text", has_text="point").all()
    assert len(labels) >= len(points) - 2  # one without room has none
    for label in labels:
        box, number = label.bounding_box(), int(label.text_content()[-1])
        ends = [complex(box["x"] + x, box["y"] + box["height"] / 2) for x in (0, box["width"])]
        gaps = [min(abs(dot - end) for end in ends) for dot in dots]
        assert gaps.index(min(gaps)) == number


def test_going_back_keeps_the_order(page, eventful):
    page.goto((eventful / "index.html").as_uri())
    for _ in range(2):
        page.locator("#winners thead").get_by_role("button", name="Time").click()
    order = column(page, "Operation")
    page.locator("#winners").get_by_role("link", name="lost").click()
    page.go_back()
    assert column(page, "Operation") == order and order[0] == "lost"


def test_on_a_phone_the_size_stays_in_view(page, eventful):
    page.set_viewport_size(PHONE)
    page.goto((eventful / "operations/scale.html").as_uri())
    table = page.locator(".scroll", has_text="Parameters").first
    table.evaluate("table => table.scrollLeft = 1000")
    size = table.locator("tbody :text-is('16M'):visible").first.bounding_box()
    assert 0 <= size["x"] < PHONE["width"] / 2


def test_dark_mode_follows_the_system(page, eventful):
    page.goto((eventful / "index.html").as_uri())
    for scheme, is_dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        style = page.evaluate("s = getComputedStyle(document.body), [s.backgroundColor, s.color]")
        paper, ink = (sum(map(int, re.findall(r"\d+", each))) for each in style)
        assert (paper < ink) == is_dark and abs(paper - ink) > 500
