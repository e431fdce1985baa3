from concurrent.futures import ThreadPoolExecutor

import pytest

from oscc_tl import UserError
from oscc_tl.data.revisions import REVIEW_COLUMN, REVISED
from oscc_tl.data.sources import list_labelled
from oscc_tl.settings import Settings
from oscc_tl.storage.tables import read_table
from tests.viewer.visiting import NO_MARK, Visitor, write_scores

WRONG = "wrongly labelled"


@pytest.fixture
def scores(tmp_path):
    write_scores(tmp_path, patients=6, pictures=1)
    return tmp_path / "scores.csv"


def test_a_mark_survives_a_restart_and_changes_no_result(scores, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.csv")}
    mark = {"mark": WRONG, "right_label": "normal", "note": '=SUM(1), "é"\nNA '}
    assert Visitor(scores).mark("group", "P1", **mark) == {"mark": mark}
    again = Visitor(scores)
    page = again.page("group", where={"mark": WRONG})
    assert page["table"][["name", "label"]].to_numpy().tolist() == [["P1", "tumour"]]
    assert again.get(f"case/group/{page['cases'][0]}")["mark"] == mark
    assert "'=SUM" in again.cohort.review.path.read_text("utf-8-sig")
    again.mark("group", "P1", seen=mark)
    assert again.get("marks")["marks"] == []
    assert before == {path: path.read_bytes() for path in before}


def test_two_viewers_lose_none_of_each_others_marks(scores):
    tabs = Visitor(scores), Visitor(scores)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: tabs[n % 2].mark("group", f"P{n}", note=str(n)), range(6)))
    assert tabs[1].mark("group", "P0", note="late") == {"mark": NO_MARK | {"note": "0\nlate"}}
    assert sorted(mark["note"] for mark in tabs[0].get("marks")["marks"]) == ["0\nlate", *"12345"]


def test_marks_saved_by_a_spreadsheet_are_read_or_named(scores):
    visitor = Visitor(scores)
    (path := visitor.cohort.review.path).parent.mkdir()
    lines = ["level;case;mark;right_label;note;saved;by", "group;P1;Unusable ;;a, b;1.1.27;AB"]
    path.write_text("\r\n".join([*lines, "group;7;unusable;;;;", ";;;;;;"]), "utf-8-sig")
    found = visitor.get("marks")
    assert [(mark["name"], mark["mark"]) for mark in found["marks"]] == [("P1", "unusable")]
    assert "1 mark on no case of these results: 7" in found["warning"]
    visitor.mark("group", "P1", note="c")
    assert read_table(path)[["case", "note", "by"]].to_numpy().tolist() == [
        ["7", "", ""],
        ["P1", "a, b\nc", "AB"],
    ]
    path.write_text(f"{lines[0]}\ngroup;P1;wrongly labelled;tumor;;;")
    assert "'tumor' is not one of normal, tumour" in visitor.manifest()["problem"]
    assert visitor.page()["found"] == 12


def test_a_files_mark_shows_on_its_patient(scores):
    visitor, paths = Visitor(scores), read_table(scores)["path"]
    for file in (0, 2, 3):
        visitor.mark("file", paths[file], mark="unusable")
    marks = visitor.page("group", sort="name")["table"]["mark"].tolist()
    assert marks[:3] == ["marked in part", "unusable", ""]


def test_a_users_file_in_the_way_is_kept(scores, tmp_path):
    visitor, theirs = Visitor(scores), tmp_path / "scores_review" / "marks.csv"
    theirs.parent.touch()
    assert "Nothing was saved" in visitor.mark("group", "P1", note="x")["problem"]
    theirs.parent.unlink()
    theirs.parent.mkdir()
    theirs.write_text("student,mark\nA,7\n")
    assert "move it" in visitor.mark("group", "P1", note="x")["problem"]
    assert theirs.read_text() == "student,mark\nA,7\n"


def test_train_reads_the_revised_table(scores, tmp_path):
    visitor, paths = Visitor(scores), read_table(scores)["path"]
    visitor.mark("group", "P0", mark=WRONG, right_label="tumour")
    visitor.mark("file", paths[1], mark="unusable")
    visitor.mark("group", "P1", mark="unusable")
    visitor.mark("group", "P2", mark=WRONG)
    visitor.mark("group", "P3", note="Only a note")
    first, second = (tmp_path / "scores_review" / f"manifest-{number}.csv" for number in (1, 2))
    assert str(first) in visitor.manifest()["command"]
    assert str(first) in visitor.manifest()["command"]
    visitor.mark("group", "P4", mark="unusable")
    assert str(second) in visitor.manifest()["command"]
    listing = list_labelled(Settings(data=str(first)))
    table = listing.table
    assert table["path"].tolist() == [paths[0], *paths[6:]]
    assert table["label"].tolist() == ["tumour", *read_table(scores)["label"][6:]]
    assert table[REVIEW_COLUMN].tolist() == ["relabelled"] + 6 * ["kept"]
    assert table["site"][3] == "=Pune" and not {"predicted", "given_predicted"} & set(table)
    assert len(listing.left_out) == 5 and REVISED in listing.warnings
    with pytest.raises(UserError, match="Drop --labels"):
        list_labelled(Settings(data=str(first), labels=str(scores)))
