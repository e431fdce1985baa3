import pandas as pd
import pytest
from matplotlib.text import Text

from oscc_tl.report.figures.flow import flow_figure
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.cohort import cohort_table, flow_table, split_table
from oscc_tl.storage.tables import write_table
from tests.runs.simulated import make_held_out, make_record, write_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Eight patients in training, and in the other splits four, of which one has two labels."""
    folder = tmp_path_factory.mktemp("cohort")
    record, held_out = make_record(group_name="patient"), make_held_out(images=12, groups=4)
    record.data.left_out = {"unreadable": 3, "a blank label in the sheet": 2}
    record.data.groups_found, record.data.groups_left_out = 20, {"unreadable": 1, "no images": 2}
    held_out.rows.loc[12, "label"] = "OSCC"
    write_run(folder, record, held_out)
    # The oldest patient has most of the tiles, which must not move the median.
    ages = ["30", "40", "50", "60,5", "70", "80", "elderly", *["90"] * 10]
    train = pd.DataFrame({"age": ages, "group": [f"t{min(n, 7)}" for n in range(17)]})
    train = train.assign(path=[f"{n}.png" for n in range(17)], label="OSCC", split="train")
    train["site"] = ["11", "05", "05", "05", *["18"] * 13]
    train["origin"] = ["05", *map(str, range(12, 18)), *["18"] * 10]
    train["sex"] = ["F", "F", "", "NA", *"M" * 13]
    write_table(folder / "split.csv", pd.concat([train, held_out.rows]))
    return RunView(folder)


def test_the_table_counts_patients(run):
    table = cohort_table(run)
    assert table.header == ["", "Normal", "OSCC", "All"]
    rows = {title: cells for title, *cells in table.rows}
    assert rows["Patients"] == ["4", "13", "16"]
    assert rows["age, median (IQR)"][:2] == ["–", "60.5 (45 to 75)"]
    assert rows["age: missing or not a number"][2] == "9 (56%)"
    assert [rows[f"site: {v}"][1] for v in ("05", "18", "other")] == [
        "3 (23%)",
        "4 (31%)",
        "1 (8%)",
    ]
    assert not any(title.startswith("origin") for title in rows)
    assert [rows[f"sex: {v}"][1] for v in ("F", "M", "missing")] == [
        "2 (15%)",
        "4 (31%)",
        "7 (54%)",
    ]
    assert split_table(run).rows[-1] == ["All", "17", "12", "12", "41"]


def test_the_flow_adds_up(run):
    rows = {title: cells for title, *cells in flow_table(run).rows}
    assert (rows["Found"], rows["Left out: a blank label"]) == (["46", "20"], ["2", "0"])
    assert rows["Left out: no images"] == ["0", "2"]
    assert rows["Left out: joined to another that shares a picture"] == ["0", "1"]
    assert (rows["Used"], rows["Scored"]) == (["41", "16"], ["12", "4"])
    assert rows["No verdict: several labels"] == ["3", "1"]
    assert rows["Scored by patient"] == ["9", "3"]
    drawn = {text.get_text() for text in flow_figure(run).findobj(Text)}
    assert {"Found: 46 files, 20 patients", "Left out: 5 files and 4 patients"} < drawn
    assert {
        "unreadable: 3 files and 1 patient",
        "no images: 2 patients",
        "Left out: 1 patient",
    } < drawn
    assert {"Scored: 12 images, 4 patients", "Given a verdict: 3 patients"} < drawn
