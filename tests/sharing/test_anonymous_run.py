import base64
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure
from pydantic import BaseModel

from oscc_tl import UserError
from oscc_tl.messages.notices import anonymous_warnings, notice
from oscc_tl.report import run_report
from oscc_tl.report.run_view import RunView
from oscc_tl.report.style import figure_style, save_figure
from oscc_tl.report.tables.table import Table
from oscc_tl.report.tables.word import write_word
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.record_upgrades.sentences import notice_in
from oscc_tl.runs.sharing.key import Key
from oscc_tl.runs.sharing.record import shareable
from oscc_tl.storage.tables import read_table, write_table
from oscc_tl.studies.design import Arm
from oscc_tl.tasks.clinical.columns import fit_columns
from tests.runs.simulated import TWO, make_record
from tests.sharing.marks import MARK, marked_sheet, marks_in, sendable

ROOT = Path(__file__).parents[2]
# As 0.1 and 0.2 stored them. Patients may be plain numbers.
STORED_WARNINGS = {
    "Left out 2 of the files (unreadable): ZQXfile (1).png, 7.png.": "2 of the files (unreadable).",
    "Left out 1,200 of the patients (no images): 7, 12.": "1,200 of the patients (no images).",
    "Left out 1 of the files (ZQXwhy (not)): ZQXfile.": "1 of the files (another reason).",
    "/ZQXplace was read as class folders. For its groups, give /ZQXplace/m.csv.": "manifest in it.",
    "Some groups are spelled in two ways. Read 'zqxcase' as 'ZQXcase'.": "and read as one.",
    "Only ZQXcase has the label 'OSCC'. If it is mistyped, mend it.": "'OSCC'. It may be mistyped.",
    "This set has no images of Normal, OSCC.": "no images of Normal, OSCC.",
    "Groups that share a picture were joined: ZQXcase + 7.": "were joined.",
    "The given split leaks in 3 places, which […]. For example, ZQXcase.": "are too high.",
    "The bags differ in patch_size, which a model may learn: 7 (/ZQXplace).": "a model may learn.",
    "ZQXcase is in a warning that nobody has written yet.": "in run.json only: 1.",
}


def test_the_search_sees_into_every_kind_of_file(tmp_path):
    with figure_style():
        figure = Figure()
        figure.add_subplot().text(0, 0, f"{MARK}avatar")
        save_figure(figure, tmp_path, "figure", 50)
    write_word(tmp_path / "t.docx", [Table("t", "Born", ["1951-03-04"], [])])
    (tmp_path / "page.html").write_bytes(b'src="data:;base64,%s"' % base64.b64encode(b"No 7704121"))
    found = {name for name, _ in marks_in(*tmp_path.iterdir())}
    assert found == {"figure.pdf", "figure.svg", "t.docx", "page.html"}


def test_a_stored_sentence_keeps_its_counts_and_loses_its_names():
    for stored, end in STORED_WARNINGS.items():
        upgraded = notice_in("warnings", stored, TWO)
        (shown,) = map(str, anonymous_warnings([upgraded], TWO))
        assert str(upgraded) == stored
        assert shown.endswith(end) and not re.search("(?i)zqx|7", shown)


def test_text_that_a_later_field_holds_is_withheld():
    class Part(BaseModel):
        count: int = 3
        who: str | None = MARK

    class Later(RunRecord):
        parts: list[Part]
        places: tuple[str, ...] = (MARK,)
        by_patient: dict[str, float]

    today = make_record(data=f"/{MARK}", group_pattern=MARK, relabel=[f"{MARK}="])
    record = Later(**dict(today), parts=[Part()], by_patient={MARK: 1})
    record.data.grouped_by = notice("by_pattern", pattern=MARK)
    shared = shareable(record)
    assert MARK not in shared.model_dump_json() and shared.parts[0].count == 3
    assert record.parts[0].who == MARK


def test_a_clinical_column_is_described_unless_it_holds_dates(tmp_path):
    rows = marked_sheet(12).assign(
        split="train", Geb="1951-03-04", Platelets=range(250_000, 250_012)
    )
    rows = rows.astype(str).assign(path=rows["patient"], group=rows["patient"])
    write_table(tmp_path / "split.csv", rows)
    for named, shown in (([], False), (["platelets"], True)):
        assert ("Platelets" in Key(tmp_path, make_record(clinical=named), rows).kinds) == shown
    with pytest.raises(UserError, match="holds names, dates"):
        fit_columns(["Geb"], rows)


def test_a_study_does_not_name_a_models_folder():
    arms = [Arm({"model": f"/{place}/{MARK}"}) for place in "ab"]
    assert MARK not in str(arms[0].columns) and arms[0].columns != arms[1].columns


@pytest.mark.slow
def test_a_stored_run_is_redrawn_without_its_names(tmp_path, monkeypatch):
    monkeypatch.setattr(run_report, "_figures", lambda *_: ())
    run = shutil.copytree(ROOT / "tests/stored/format-1/run", tmp_path / f"{MARK}trained")
    (run / "mistakes.npz").unlink()
    for name in ("split.csv", "predictions.csv"):
        table = read_table(run / name).replace("patient", f"{MARK}case", regex=True)
        write_table(run / name, table.assign(remark=table["group"] + " moved"))
    record = json.loads((run / "run.json").read_text().replace("patient", f"{MARK}case"))
    record["settings"]["by"], record["warnings"] = ["group", "remark"], [*STORED_WARNINGS]
    (run / "run.json").write_text(json.dumps(record))
    run_report.redraw_report(run, run, None, False)
    assert not marks_in(*sendable(run), paths=[Path("/tmp/planted")])

    key = read_table(run / "key.csv").set_index("shown_as")["value"]
    shown, real = RunView(run).rows, read_table(run / "split.csv")
    for column in ("group", "path"):
        pd.testing.assert_series_equal(shown[column].map(key), real[column])
    assert list(shown["path"]) != [f"image {n + 1}" for n in shown.index]
