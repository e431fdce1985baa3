"""A user's whole road, with marked values, in a process whose home folder is new."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oscc_tl.storage.tables import read_table
from tests.models.building import write_model
from tests.sharing.colleague import cases_in
from tests.sharing.marks import GUARD, MARK, files_in, marked_sheet, marks_in, sendable
from tests.tiny import ROOT, tissue

pytestmark = pytest.mark.slow

ROAD = """
import oscc_tl
data = dict(data="ZQXimages", labels="ZQXsheet.csv", group_pattern=r"ZQXcase\\d+")
model = dict(model="./ZQXmodel", image_size=28, precision="float32", report=False)
oscc_tl.train(**data, **model, out="ZQXtrained", folds=2, by=["group", "UR", "surgeon", "age"])
oscc_tl.report("ZQXtrained", dpi=50)
sys.modules["oscc_tl.report.run_report"].save_figure = lambda *_: {"src": "", "width": 0}
oscc_tl.evaluate("ZQXtrained", **data, out="ZQXevaluated")
oscc_tl.predict("ZQXtrained", "ZQXimages", out="scores.csv")
oscc_tl.export("ZQXtrained", format="onnx", out="sent/model.onnx")
oscc_tl.export("ZQXtrained", format="keras", out="sent/model.keras")
oscc_tl.evaluate("sent/model.keras", **data, out="by a colleague")
oscc_tl.audit("ZQXimages", out="audit")
assert os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"
"""


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    place, random = tmp_path_factory.mktemp(f"{MARK}place"), np.random.default_rng(0)
    sheet = marked_sheet(13)
    sheet.to_csv(place / f"{MARK}sheet.csv", index=False)
    # One patient has no images, and one no row.
    for patient in [*sheet["patient"][:-1], f"{MARK}case99"]:
        (place / f"{MARK}images" / patient).mkdir(parents=True)
        for name in ("left", "right"):
            picture = Image.fromarray(tissue(random, 28, 28).astype(np.uint8))
            picture.save(place / f"{MARK}images" / patient / f"{MARK}{name}.png")
    write_model(place / f"{MARK}model", "hibou-b")
    (place / "home").mkdir()
    ours = ("XDG_", "ORT_", "HF_", "KERAS_HOME", "MPL", "OSCC_TL_CACHE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment |= dict.fromkeys(("HOME", "USERPROFILE"), str(place / "home"))
    environment |= {"PYTHONPATH": str(ROOT), "OSCC_TL_CACHE": str(place / "cache")}
    command = [sys.executable, "-c", GUARD + ROAD]
    done = subprocess.run(command, cwd=place, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return place


def test_nothing_made_for_sharing_holds_a_mark_or_a_path(place):
    run = place / f"{MARK}trained"
    files = [*sendable(run), *files_in(place / "sent"), *sendable(place / f"{MARK}evaluated")]
    assert {".docx", ".pdf", ".svg", ".tex", ".onnx", ".keras"} < {file.suffix for file in files}
    assert not marks_in(*files, paths=[ROOT, Path(sys.prefix), place.parent])
    page = (run / "report.html").read_text("utf-8")
    assert "Left out 1 of the patients" in page and "run.json only" not in page
    assert len(marks_in(run / "key.csv")) > 12
    assert not cases_in(place / "sent" / "model.keras", run)
    assert not marks_in(*sendable(place / "by a colleague"), paths=[place])


def test_the_cohort_is_still_described(place):
    tables = place / f"{MARK}trained" / "tables"
    titles = set(read_table(tables / "cohort.csv").iloc[:, 0])
    assert {"age, median (IQR)", "smoking: pipe", "smoking: other", "surgeon: no. 1"} < titles
    subgroups = read_table(tables / "group_subgroups.csv")["Subgroup"]
    assert subgroups.str.startswith("UR: no. ").sum() == 4
    assert subgroups.str.fullmatch(r"age: \d+ to \d+").sum() == 4


def test_the_audit_says_that_it_cannot_be_sent(place):
    assert "Do not send this page" in (place / "audit" / "audit.html").read_text("utf-8")


def test_no_library_leaves_an_identifier_in_the_home_folder(place):
    left = [file.name for file in files_in(place / "home")]
    assert [name for name in left if not name.startswith(("keras.json", "fontlist"))] == []
