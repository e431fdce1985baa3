import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import oscc_tl
from oscc_tl.storage.tables import read_table, write_table
from tests.viewer.visiting import write_scores

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    """Of 124 patients, of whom P0 has two labels and no verdict. Two of their pictures exist."""
    folder = tmp_path_factory.mktemp("scores")
    files = write_scores(folder, patients=124, pictures=2)
    files.loc[1, "label"] = "tumour"
    ours = {"kept_together": "P1", "conformal_set": "normal|tumour", "call_at_threshold": "tumour"}
    write_table(folder / "scores.csv", files.assign(**ours, threshold=0.01))
    groups = folder / "scores_files" / "groups.csv"
    write_table(groups, read_table(groups).query("group != 'P0'"))
    return folder / "scores.csv"


@pytest.fixture(scope="module")
def predicted(photographs_run, tmp_path_factory):
    """A recut of <b>P1's first photograph, and a picture in foreign colours."""
    folder = tmp_path_factory.mktemp("predicted")
    pixels = np.asarray(Image.open(photographs_run.with_name("2.png")))
    Image.fromarray(pixels[:, ::-1]).save(folder / "recut.png")
    Image.fromarray(pixels[..., [1, 0, 2]] // 2).save(folder / "foreign.png")
    rows = {"path": [folder / "recut.png", folder / "foreign.png"], "group": ["<b>P1", "new"]}
    oscc_tl.predict(photographs_run, pd.DataFrame(rows).astype(str), out=folder / "s.csv")
    return folder / "s.csv"


def test_every_patient_is_listed_in_plain_words(tab, scores):
    page = tab.view(scores, level="group", sort="name")
    tab.shows("#found", "1 to 100 of 124 patients")
    tab.shows("#table tbody tr >> nth=0", re.compile("P0.*normal \\+ tumour.*several labels"))
    tab.shows("#mixed", "Not counted here: 1 patient with several labels")
    tab.shows("#notices", "Missing: 246 of the 248 images")
    page.select_option("#level", "file")
    tab.shows("#found", "248 images")
    assert page.locator("#table thead th").all_inner_texts() == [
        *("Image", "Truth", "Call", "Probability of tumour", "Mark", "Patient"),
        *("site", "age", "sex", "stage", "Screening call", "Screening cut-off", "Not ruled out"),
    ]


def test_searches_and_filters_find_what_was_meant(tab, scores):
    page = tab.view(scores, level="group", by="age")
    for text, count in (("male", 62), ("stage II", 31), ("male stage III", 31), ("p1", 1)):
        page.fill("#search", "nothing")
        tab.shows("#found", re.compile("^0 "))
        page.fill("#search", text)
        tab.shows("#found", re.compile(f"^{count} patient"))
    page.fill("#search", "")
    expect(page.locator("#subgroups button")).to_have_count(5)
    page.locator("#subgroups button").nth(1).click()
    tab.shows("#found", re.compile("^31 patients"))
    page.select_option("#level", "file")
    tab.shows("#found", re.compile("^62 images"))


def test_the_list_keeps_its_place(tab, scores):
    page = tab.view(scores, level="group", sort="name")
    page.set_viewport_size({"width": 900, "height": 680})
    tab.shows("#found", "1 to 100")
    frame, scrolled = page.locator(".stage > .scroll").first, "e => [e.scrollLeft, e.scrollTop]"
    frame.evaluate("e => e.scrollTo(200, 1500)")
    name = page.get_by_role("link", name="P55", exact=True)
    assert 0 <= name.bounding_box()["x"] < 40
    tab.open_case("P55")
    page.go_back()
    expect(name).to_be_focused()
    assert frame.evaluate(scrolled) == [200, 1500]
    page.set_viewport_size({"width": 1280, "height": 680})
    with tab.delayed("**/api/cases/**"):
        page.dblclick("#later")
    tab.shows("#found", "101 to 124 of 124")


def test_keys_wait_for_a_case_that_is_loading(tab, scores):
    page = tab.view(scores, level="group", sort="name")
    with tab.delayed("**/api/case/**"):
        tab.follow("P97")
        tab.shows("#case-name", "Loading")
        for key in [*["ArrowRight"] * 3, "ArrowDown"]:
            page.keyboard.press(key)
    tab.shows("#own", "Image 2 of 2: 201.png")
    own = read_table(scores).iloc[201]
    tab.shows("#own .cards", f"{float(own['p_tumour']):.3f}")
    assert page.inner_text("#case-name") == "P100"
    assert page.locator("textarea").bounding_box()["height"] > 50
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="P100")).to_be_focused()


def test_a_threshold_moves_by_cases_and_holds_on_every_screen(tab, photographs_run):
    page = tab.view(photographs_run, level="file")
    rows = read_table(photographs_run / "predictions.csv")
    tab.shows("#run-rule", "The run's own cut-off")
    called = page.locator("#table tbody tr td:nth-child(3)", has_text="tumour")
    expect(called).to_have_count(positives := sum(rows["predicted"] == "tumour"))
    for key, more in (("ArrowLeft", 1), ("ArrowRight", 0), ("ArrowRight", -1)):
        page.press("#knob", key)
        expect(called).to_have_count(positives + more)
    page.fill("#threshold", "0,0")
    expect(called).to_have_count(12)
    tab.follow("The set")
    page.select_option("#colour", "predicted")
    expect(page.locator("#set-legend button")).to_have_text(["tumour 12"])
    page.click("#set-legend button")
    tab.shows("#selected", "12 photographs")
    page.reload()
    tab.shows("#selected", "12 photographs")
    page.locator("#gallery a", has_text="normal").first.click()
    expect(page.locator("#strip button")).to_have_text(["tumour", "tumour"])
    tab.shows("#explored", "threshold of 0,")
    page.click("#explored")
    expect(page.locator("#strip button")).to_have_text(["normal", "normal"])
    tab.shows("#verdict", re.compile(r"Probability of tumour0\.\d+Cut-off 0\.\d+"))


def test_a_map_is_clear_at_low_scores_zooms_to_a_tile_and_keeps_its_layer(tab, scores):
    path, size = read_table(scores)["path"][0], {"width": 20, "height": 20}
    tiles = pd.DataFrame({"x": [0, 20, 40], "y": 0, **size, "score": [0.02, 0.35, 0.9]})
    tiles = tiles.assign(p_tumour=tiles["score"], predicted="normal", path=path)
    write_table(scores.parent / "scores_files" / "0.png.tiles.csv", tiles)
    Image.new("RGB", (700, 500), purple := (110, 40, 130)).save(path)
    page = tab.view(scores, view="case", level="file", case=0)
    expect(page.locator("#overlay")).to_be_visible()
    page.wait_for_function(
        "() => !document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded)')"
    )
    pixels = np.asarray(Image.open(io.BytesIO(page.locator("#image").screenshot())), int)[..., :3]
    top, left = np.argwhere(np.abs(pixels - purple).max(axis=2) < 4).min(axis=0)
    green = pixels[top + 10, left + np.array([10, 30, 50]), 1] - purple[1]
    assert abs(green[0]) < 4 and 50 < green[1] < green[2]

    bar = page.locator(".scale-bar")
    fitted = bar.inner_text()
    page.keyboard.press("t")
    tab.shows("#tile h2", "Tile at x 40")
    expect(bar).to_have_text("10 px")
    page.click("#fit")
    expect(bar).to_have_text(fitted)
    page.click("#to-tile")
    expect(bar).to_have_text("10 px")

    page.focus("#layer")
    [layer] = page.select_option("#layer", index=page.locator("#layer option").count() - 1)
    page.keyboard.press("f")
    expect(bar).to_have_text(fitted)
    page.reload()
    expect(page.locator("#layer")).to_have_value(layer)


def test_new_cases_carry_their_cautions(tab, predicted):
    page = tab.view(predicted)
    tab.shows("#table tr:has-text('new')", "unfamiliar tissue")
    tab.open_case("new")
    tab.shows("#cautions", "Unfamiliar tissue")
    tab.follow("Cases")
    tab.open_case("<b>P1")
    page.keyboard.press("t")
    tab.shows("#tile", "Left out, as perhaps the same patient: <b>P1")
    similar = page.locator("#tile figcaption:has(b)").all_inner_texts()
    likeness = [float(re.search(r"(\S+) alike", text)[1]) for text in similar]
    assert len(similar) == 8 and likeness == sorted(likeness, reverse=True)
    assert not any("P1" in text for text in similar)


def test_scores_without_their_run_keep_their_map_unless_the_file_is_another(
    tab, predicted, tmp_path
):
    scores = shutil.copytree(predicted.parent, tmp_path / "sent") / "s.csv"
    (tmp_path / "sent" / "s_files" / "scored_by.json").unlink()
    page = tab.view(scores, view="case", level="file", case=0)
    expect(page.locator("#overlay")).to_be_visible()
    tab.shows("#verdict", "Cut-off 0.")
    recut = predicted.with_name("recut.png")
    shutil.copy(predicted.with_name("foreign.png"), recut)
    page.reload()
    tab.shows("#caution", "is not the photograph that was scored")
    assert "boxes" not in tab.visitor.get("tiles/0")
    shutil.copy(scores.with_name("recut.png"), recut)


def test_both_outlines_are_drawn(tab, outlines_run):
    page = tab.view(outlines_run, view="case", level="file", case=3)
    tab.shows("#legend", "Outlined The model's")
    colours = """() => {
      const canvas = document.querySelector(".leaflet-outlines-pane canvas");
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      const found = new Set(new Uint32Array(data.buffer));
      return found.has(0xff00e1ff) && found.has(0xffffd700);
    }"""
    page.wait_for_function(colours)
    page.select_option("#layer", "Other")
    expect(page.locator("#legend")).to_have_text("The model's")
