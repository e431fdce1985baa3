"""The fixture `tab` fails a test at any error in the console."""

import re
import zipfile

import pandas as pd
import pytest
from playwright.sync_api import expect

from oscc_tl.app import demo
from oscc_tl.app.folders import RUNS
from oscc_tl.app.queue import Queue
from tests.app.using import User, write_bags_and_sheet
from tests.outlines.drawing import ring, write_annotations, write_outlined
from tests.tiny import record_of

pytestmark = pytest.mark.slow


@pytest.fixture
def user(home, tab):
    user = User(home, token=tab.next_token)
    tab.open(user.client.application)
    return user


def press(page, name, role="button"):
    page.get_by_role(role, name=name).press("Enter")


def started(page, button):
    """The name of the job that the button starts."""
    with page.expect_response("**/api/start/*") as reply:
        press(page, button)
    page.wait_for_url(f"**/#job/{(name := reply.value.json()['name'])}")
    return name


def opened(page, link):
    with page.context.expect_page() as new:
        press(page, link, "link")
    new.value.wait_for_load_state()
    return new.value


def test_from_the_first_page_to_a_report_and_a_patients_page(home, user, tab, monkeypatch):
    monkeypatch.setattr(demo, "PATIENTS", 8)
    monkeypatch.setattr(demo, "NEW_PATIENTS", 2)
    quick = {"folds": 2, "dpi": 50, "stain_jitter": 0, "precision": "float32"}
    monkeypatch.setattr(demo, "SETTINGS", demo.SETTINGS | quick)
    page, run = tab.page, home / RUNS / "demo"
    press(page, "Try the demo's patients")
    tab.shows("#values", "Carcinoma4")
    user.queue.work(started(page, "Check the plan"))
    tab.shows("#outcome", "8 patients, with 10 photographs")
    tab.shows("#outcome figure:first-child", "001_1.jpgline 2, patient 001, Diagnosis Benign")
    page.wait_for_function("() => [...document.images].filter((i) => i.naturalWidth).length == 3")
    tab.shows("#outcome code", f"--out {run}")
    assert not run.exists()

    Queue._submit(user.queue, user.queue.journal.read(started(page, "Start")))
    tab.shows("#job-title", "demo: running")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#job-title")).to_have_text("demo: finished", timeout=300_000)
    tab.shows("#outcome pre", "Scores on 8 test patients")
    with opened(page, "Open the report") as report:
        expect(report.locator("h1")).to_contain_text("Diagnosis")
    with opened(page, "Look at the cases") as viewer:
        expect(viewer.locator("#table tbody tr")).to_have_count(8)
    with page.expect_download() as sent:
        press(page, "The files that can be sent", "link")
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(sent.value.path()).namelist()}
    assert tops == {"report.html", "methods.md", "references.bib", "figures", "tables"}

    press(page, "Score a new patient")
    expect(page.locator("#images")).to_have_value(re.compile("new"))
    user.queue.work(started(page, "Score"))
    verdict = (
        pd.read_csv(home / RUNS / "scores/scores_files/groups.csv").set_index("group").loc[102]
    )
    with opened(page, "102") as sheet:
        expect(sheet.locator("#call")).to_contain_text(verdict["predicted"])
        for words in (f"{verdict['p_Carcinoma']:.3f}", "Cut-off", "8 test patients", "research"):
            expect(sheet.locator("body")).to_contain_text(words)
        assert sheet.locator("#pictures img").count() == 3
        for paper in ("A4", "Letter"):
            assert len(re.findall(rb"/Type /Page\b", sheet.pdf(format=paper))) == 1
    press(page, "Runs", "link")
    tab.shows("#run-list", re.compile("scores.*Finished.*demo.*Finished"))


def test_by_keyboard_to_survival_whose_event_the_page_asks_for(home, user, tab):
    write_bags_and_sheet(home)
    page, keys = tab.page, tab.page.keyboard
    press(page, "Browse for the folder")
    expect(page.get_by_role("button", name="bags")).to_be_focused()
    keys.press("Enter")
    expect(page.locator("#take")).to_be_focused()
    keys.press("Enter")
    expect(page.locator("#data")).to_have_value(str(home / "bags"))
    keys.press("Tab")
    keys.press("Tab")
    keys.press("Enter")
    expect(page.get_by_role("button", name="bags")).to_be_focused()
    keys.press("ArrowDown")
    keys.press("Enter")
    tab.shows("#sheet-told", "30 rows and 6 columns")
    page.get_by_label("a diagnosis").press("ArrowLeft")
    page.locator("#event_column").press_sequentially("Status")
    page.locator("#time-0").press_sequentially("Months")
    page.locator("#more summary").press("Enter")
    page.get_by_label("Age", exact=True).press("Space")
    page.locator("#hospital").select_option("Site")
    page.get_by_label("B (6)").press("Space")
    user.queue.work(started(page, "Check the plan"))
    expect(page.locator("#outcome .warning")).to_have_text(re.compile(r"who had the event\.$"))
    page.get_by_label("“1” is the event").press("Space")
    user.queue.work(name := started(page, "Go on"))
    tab.shows("#outcome", "23 patients")
    settings = record_of(user.queue.journal.out(name, "check"))["settings"]
    asked = [settings[key] for key in ("event_values", "time_column", "clinical", "external")]
    assert asked == [["1"], ["Months"], ["Age"], ["Site=B"]]
    tab.shows("#outcome", re.compile("No images: 1P29.*No row in the sheet: 1P30.npy"))

    page.reload()
    press(page, "Change the choices")
    expect(page.get_by_label("B (6)")).to_be_checked()
    expect(page.locator("#time-0")).to_have_value("Months")


def test_grades_are_put_in_order_and_a_sheets_text_stays_text(home, user, tab):
    write_bags_and_sheet(home)
    page = tab.page
    page.fill("#data", "bags")
    page.fill("#labels", "bags/P1.npy")
    press(page, "Check the plan")
    tab.shows("#sheet-told", "not UTF-8 text")
    page.fill("#labels", "sheet.csv")
    page.locator("#labels").blur()
    page.get_by_label("ordered grades").check()
    page.select_option("#label_column", "<i>Grade")
    for value, place in {
        "mild": "0",
        "<img src=x>": "2",
        "--overwrite": "1",
        "Severe": "2",
    }.items():
        page.get_by_label(f"{value} counts as").select_option(place)
    user.queue.work(started(page, "Check the plan"))
    tab.shows("#outcome .numbers tbody", "mild88--overwrite77<img src=x>1414")
    assert page.locator("i, img").count() == 0

    press(page, "Change the choices")
    expect(page.get_by_label("Severe counts as")).to_have_value("2")
    page.get_by_label("a diagnosis").check()
    for value in ("mild", "<img src=x>", "--overwrite"):
        page.get_by_label(f"{value} counts as").select_option("out")
    user.queue.work(started(page, "Check the plan"))
    tab.shows(".failure", "needs two classes or more")


def test_outlines_take_the_place_of_a_sheets_answer(home, user, tab, monkeypatch):
    monkeypatch.setattr(demo, "is_demo", lambda *_: True)
    write_outlined(home)
    for n in range(9):
        write_annotations(
            home / "drawn" / f"{n}.geojson", ("Tumour", ring(n)), ("Keratin", ring(30))
        )
    page = tab.page
    page.fill("#data", "pictures")
    page.fill("#outlines", "drawn")
    user.queue.work(started(page, "Check the plan"))
    page.get_by_label("I drew only examples").check()
    user.queue.work(started(page, "Go on"))
    tab.shows("#outcome", re.compile("outlined in 0.geojson.*other tissue is not used"))
    tab.shows("#outcome code", f"--annotations {home / 'drawn'}")
    name = user.post("start/check", data="pictures", outlines="masks")["name"]
    assert f"--masks {home / 'masks'}" in user.get(f"job/{name}")["commands"][0]
