import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from oscc_tl.storage.tables import read_table
from oscc_tl.viewer.server import LOOPBACK
from tests.report.test_run_report import BROWSER_FLAGS
from tests.viewer.visiting import Visitor

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH"),
]


@pytest.fixture
def served(photographs_run, tmp_path):
    run = shutil.copytree(photographs_run, tmp_path / "run")
    server = make_server(LOOPBACK, 0, Visitor(run).client.application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield run, f"http://{LOOPBACK}:{server.port}/key/"
    server.shutdown()


def test_a_review_from_start_to_end(served):
    (run, address), events, requests = served, [], []
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        context = browser.new_context(viewport={"width": 1280, "height": 680})
        for event in ("dialog", "weberror", "console"):
            context.on(event, lambda happened: events.append(happened))
        context.on("request", lambda request: requests.append(request.url))
        page = context.new_page()
        page.goto(address)
        rows = page.locator("#table tbody tr")
        expect(rows).to_have_count(6)
        expect(page.locator("#table")).to_contain_text("<img src=x>")
        page.fill("#threshold", "0")
        expect(page.locator("#sensitivity")).to_contain_text("100.0%")
        expect(page.locator("#specificity")).to_contain_text("0.0% 0 of 3")
        expect(page.locator("#exploration.warning")).to_contain_text("not the reported score")
        page.get_by_label("3 tumour called tumour").press("Enter")
        expect(rows).to_have_count(3)
        page.click("#sort-name")
        expect(page.locator("[aria-sort]")).to_have_count(1)

        page.get_by_role("link", name="<b>P1").press("Enter")
        expect(page.locator("#case-name")).to_have_text("<b>P1")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#case-place")).to_contain_text("2 of 3")
        expect(page.locator("#overlay")).to_be_visible()
        bar = page.locator(".scale-bar")
        assert (bar.inner_text(), bar.bounding_box()["width"]) == ("20 µm", 40 * 2**2)
        frame = page.locator("#image").bounding_box()
        page.click("#image", position={"x": frame["width"] / 2 + 60, "y": frame["height"] / 2})
        expect(page.locator("#tile h2").first).to_have_text("Tile at x 64, y 32")
        expect(page.locator("#tile a").first).to_contain_text("tumour")
        page.check("[value='wrongly labelled']")
        page.fill("textarea", "<script>alert(1)</script>")
        page.wait_for_function("() => document.getElementById('saved').textContent === 'Saved'")

        second = context.new_page()
        second.goto(page.url)
        expect(second.locator("#case-name")).to_have_text("<b>P3")
        expect(second.locator("#tile h2").first).to_have_text("Tile at x 64, y 32")
        expect(second.locator("textarea")).to_have_value("<script>alert(1)</script>")
        second.get_by_role("link", name="The set").click()
        second.get_by_role("button", name="tumour 6").click()
        expect(second.locator("#gallery img")).to_have_count(6)
        second.drag_and_drop(
            "#points",
            "#set aside",
            source_position={"x": 2, "y": 2},
            target_position={"x": 9, "y": 600},
        )
        expect(second.locator("#gallery img")).to_have_count(12)
        second.wait_for_function(
            "() => document.querySelector('#gallery img').naturalWidth === 128"
        )
        second.get_by_role("link", name="Review").click()
        expect(second.locator("#marks")).to_contain_text("<script>alert(1)</script>")
        second.click("#write")
        expect(second.locator("#written")).to_contain_text("10 kept, 2 relabelled")
    assert events == []
    assert all(url.startswith((address, "data:")) for url in requests)
    labels = read_table(run / "review" / "manifest-1.csv").groupby("group")["label"].first()
    assert labels.tolist() == ["normal", "tumour", "normal", "normal", "normal", "tumour"]
