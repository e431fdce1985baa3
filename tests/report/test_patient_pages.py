"""That a page prints on one sheet is tested with the app."""

import html
import re
import shutil

import pandas as pd
import pytest

import oscc_tl
from oscc_tl.storage.tables import read_table, write_table
from tests.viewer.visiting import write_scores


def text_of(page):
    body = re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page.read_text("utf-8"))
    return " ".join(html.unescape(body).split())


def test_a_page_has_the_call_its_cautions_and_the_models_scores(tiny_set, tiny_run, tmp_path):
    new = tmp_path / "new"
    new.mkdir()
    shutil.copy(tiny_set / "tumour" / "patient0_1.png", new / "a.png")
    (new / "broken.png").write_text("no picture")
    scores = tmp_path / "scores.csv"
    oscc_tl.predict(tiny_run, new, patient="<b>Ann", out=scores)
    write_table(scores, read_table(scores).assign(unfamiliar="TRUE"))
    index = oscc_tl.report(scores)
    (page,) = set(index.parent.glob("*.html")) - {index}
    assert f'href="{page.name}"' in index.read_text("utf-8") and "broken.png" in text_of(index)
    verdict = pd.read_csv(tmp_path / "scores_files" / "groups.csv").iloc[0]
    for words in (
        "<b>Ann",
        f"call {verdict['predicted']} Probability of tumour {verdict['p_tumour']:.3f} Cut-off 0.",
        "Unfamiliar tissue",
        "lacks broken.png",
        "75 images at 0.5 µm",
        "Balanced accuracy",
        "not a medical device",
    ):
        assert words in text_of(page)
    assert page.read_text("utf-8").count("<img") == 1

    # Another picture under its name must not stand beside the call.
    shutil.copy(tiny_set / "normal" / "patient0_0.png", new / "a.png")
    with pytest.raises(oscc_tl.UserError, match="already exists"):
        oscc_tl.report(scores)
    oscc_tl.report(scores, overwrite=True)
    assert "moved or changed" in text_of(page) and "<img" not in page.read_text("utf-8")


def test_without_its_model_a_page_says_so(tmp_path):
    files = write_scores(tmp_path, patients=30)
    index = oscc_tl.report(tmp_path / "scores.csv", out=tmp_path / "pages")
    risks = files.groupby("group")["p_tumour"].mean()
    outvoted = (files["p_tumour"] > 0.5).groupby(files["group"]).any() & (risks <= 0.5)
    assert outvoted.any() and not outvoted.all()
    for number, (name, risk) in enumerate(risks.items(), 1):
        text = text_of(index.with_name(f"{number}-{name}.html"))
        assert f"{risk:.3f}" in text and "has been moved or replaced" in text
        assert ("1 of the 2 files would be called tumour" in text) == outvoted[name]


def test_another_table_is_refused(tmp_path):
    (tmp_path / "sheet.csv").write_text("Patient,Diagnosis\n1,OSCC\n")
    for name, words in (("sheet.csv", "not a table of results"), ("none.csv", "There is no")):
        with pytest.raises(oscc_tl.UserError, match=words):
            oscc_tl.report(tmp_path / name)


def test_outlines_are_shown_with_their_areas(outlines_run, tmp_path):
    picture, scores = outlines_run.parent / "pictures" / "3.png", tmp_path / "scores.csv"
    oscc_tl.predict(outlines_run, picture, patient="P", microns_per_pixel=2, out=scores)
    row = pd.read_csv(scores).iloc[0]
    text = text_of(oscc_tl.report(scores).with_name("1-P.html"))
    assert f"Tumour in {row['share_Tumour']:.1%} of the tissue" in text
    assert f"Tumour, mm² {row['area_mm2_Tumour']:.3f}" in text and "beside its outlines" in text
