"""The report in headless Chromium, opened from file://."""

import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from report.synthetic import MARKUP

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
