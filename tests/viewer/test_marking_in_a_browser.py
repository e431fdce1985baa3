import shutil

import pytest
from playwright.sync_api import expect

from oscc_tl.runs.record import read_record
from oscc_tl.storage.tables import read_table
from tests.tasks.cohort import KINDS, train, write_cohort
from tests.viewer.visiting import run_printed, write_scores

pytestmark = pytest.mark.slow
WRONG, UNUSABLE = "[value='wrongly labelled']", "[value='unusable']"


@pytest.fixture
def scores(tmp_path):
    write_scores(tmp_path, patients=12, pictures=2)
    return tmp_path / "scores.csv"


def test_a_review_from_start_to_end(tab, photographs_run, tmp_path):
    run = shutil.copytree(photographs_run, tmp_path / "run")
    page = tab.view(run)
    rows = page.locator("#table tbody tr")
    expect(rows).to_have_count(6)
    expect(page.locator("#table")).to_contain_text("<img src=x>")
    page.fill("#threshold", "0")
    expect(page.locator("#sensitivity")).to_contain_text("100.0%")
    expect(page.locator("#specificity")).to_contain_text("0.0% 0 of 3")
    expect(page.locator("#exploration")).to_contain_text("not the reported score")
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
    tab.saved()

    second = tab.context.new_page()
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
    second.wait_for_function("() => document.querySelector('#gallery img').naturalWidth === 128")
    second.get_by_role("link", name="Review").click()
    expect(second.locator("#marks")).to_contain_text("<script>alert(1)</script>")
    second.click("#write")
    expect(second.locator("#written")).to_contain_text("10 kept, 2 relabelled")
    second.close()
    labels = read_table(run / "review" / "manifest-1.csv").groupby("group")["label"].first()
    assert labels.tolist() == ["normal", "tumour", "normal", "normal", "normal", "tumour"]


def test_there_is_no_form_until_its_case_is_on_the_screen(tab, scores):
    page = tab.view(scores, sort="name")
    tab.open_case("P5")
    tab.follow("Cases")
    for request, leave in (
        ("case", lambda: tab.follow("P10")),
        ("file", lambda: page.click("#next")),
    ):
        with tab.delayed(f"**/api/{request}/**") as arrived:
            leave()
            arrived()
            assert page.locator("#marking").is_hidden()
            assert "P5" not in page.inner_text("#case")
        page.check(UNUSABLE)
        tab.saved()
    assert list(tab.marks()) == ["P10", "P11"]


def test_two_tabs_lose_nothing_of_each_others(tab, scores):
    page = tab.view(scores)
    tab.open_case("P3")
    tab.visitor.mark("group", "P3", mark="unusable", note="Folded")
    with tab.delayed("**/api/mark/**") as arrived:
        page.type("textarea", "Look")
        arrived()
        page.keyboard.type(" again")
    expect(page.locator("textarea")).to_have_value("Folded\nLook again")
    expect(page.locator(UNUSABLE)).to_be_checked()
    page.keyboard.type(", soon")
    tab.saved()
    seen = {"mark": "unusable", "right_label": "", "note": "Folded\nLook again, soon"}
    assert tab.marks()["P3"].items() >= seen.items()

    tab.visitor.mark("group", "P3", seen, mark="", note=seen["note"])
    page.check(WRONG)
    tab.shows("#lasting", "Another tab had made P3 “not marked”")
    page.type("textarea", "!")
    tab.saved()
    tab.follow("Cases")
    assert tab.marks()["P3"]["mark"] == "" and page.locator("#lasting p").is_visible()


def test_a_patients_mark_shows_on_their_files_and_one_save_is_one_table(tab, scores):
    page = tab.view(scores)
    tab.open_case("P0")
    page.check(UNUSABLE)
    tab.follow("Cases")
    page.select_option("#level", "file")
    expect(page.locator("#table tr:has-text('unusable') a")).to_have_count(2)
    tab.open_case("0.png")
    tab.shows("#other-marks", "Patient P0: unusable")
    tab.follow("Review")
    page.dblclick("#write")
    tab.shows("#written", "Missing: 22 images that the table names")
    tab.visitor.manifest()
    assert [path.name for path in scores.parent.glob("*/manifest*")] == ["manifest-1.csv"]


def test_marks_that_cannot_be_read_leave_the_results_open(tab, scores):
    marks = scores.parent / "scores_review" / "marks.csv"
    marks.parent.mkdir()
    marks.write_bytes(content := "level,case,mark,note\ngroup,P1,unusable,à voir".encode("cp1252"))
    page = tab.view(scores)
    tab.shows("#trouble", "Save it as CSV UTF-8")
    tab.follow("P1")
    tab.shows("#own", "Image 1 of 2")
    assert page.locator("#marking").is_hidden() and marks.read_bytes() == content


def test_two_reviews_of_survival_repeat_the_study_and_count_everyone(tab, tmp_path):
    sheet = write_cohort(tmp_path, patients=30)
    sheet["months"], sheet["site"] = sheet["months"].mask(sheet.index == 7), sheet.index % 3
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    first = tmp_path / "run"
    train(tmp_path, first, **KINDS["survival"], clinical=["age"], split_by="site", seed=4)
    (tmp_path / "run-revised-1").mkdir()

    page = tab.view(first)
    tab.open_case("ZQ0-010")
    page.check(WRONG)
    page.fill("[name=right_time]", "12 years")
    tab.shows("#lasting", "The mark on ZQ0-010 is not saved. '12 years' is not a plain number")
    page.fill("[name=right_time]", "12,5")
    event = "censored" if sheet["status"][10] == "Dead" else "event"
    page.select_option("[name=right_event]", label=event)
    tab.saved()
    assert page.locator("#lasting p").count() == 0
    tab.visitor.mark("group", "ZQ0-001", mark="unusable")
    tab.follow("Review")
    page.click("#write")
    second = run_printed(page.inner_text("#written code"))

    tab.view(second)
    tab.visitor.mark("group", "ZQ0-002", mark="unusable")
    third = run_printed(tab.visitor.manifest()["command"], "--dry-run")
    assert [second.name, third.name] == ["run-revised-2", "run-revised-3"]
    rows = read_table(third / "split.csv").query("group == 'ZQ0-010'")
    assert rows[["time", "event"]].to_numpy().tolist() == 2 * [["12.5", str(int(event == "event"))]]
    old, new = read_record(first), read_record(third)
    assert (new.data.groups_found, new.data.found) == (30, 33)
    assert new.data.groups_left_out == {"no time or no event": 1, "set aside in a review": 2}
    differing = {name for name, value in old.settings if getattr(new.settings, name) != value}
    assert differing == {"data", "labels", "event_column"}
