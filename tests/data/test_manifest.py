import random

import openpyxl
import pytest

from oscc_tl.data.listing import list_manifest
from oscc_tl.data.tables import spreadsheet
from oscc_tl.data.tables.manifest import read_manifest
from oscc_tl.messages.errors import UserError
from oscc_tl.storage.tables import write_table

CLEAN = "path,label,group\na/1.png,NA,007\na/2.png,OSCC,7\n"
ROWS = [["a/1.png", "NA", "007"], ["a/2.png", "OSCC", "7"]]


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "1.png").touch()

    def list_content(content):
        (tmp_path / "m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return list_manifest(tmp_path / "m.csv").table

    return list_content


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("path,label", "Path, Label "),
        CLEAN.replace("a/2", "path,label,group\na/2"),
        "\ufeff" + CLEAN,
        CLEAN.replace("group\n", "group\n,,(number)\n") + "Total,,2\n",
        "Biopsies, 2024\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_a_manifest_as_people_save_it_reads_as_the_clean_one(tmp_path, listed, text):
    expected = [[str(tmp_path / path), *rest] for path, *rest in ROWS]
    assert listed(text)[["path", "label", "group"]].to_numpy().tolist() == expected


def test_a_workbook_with_a_notes_sheet_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Biopsies"], [], ["Path", "Label", "Group"], ROWS[0], [*ROWS[1][:2], 7]):
        sheet.append(row)
    book.save(tmp_path / "m.xlsx")
    assert read_manifest(tmp_path / "m.xlsx").shown.to_numpy().tolist() == ROWS
    (tmp_path / "m.xlsx").write_text(CLEAN)
    with pytest.raises(UserError, match="not a readable workbook"):
        read_manifest(tmp_path / "m.xlsx")


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "It is empty"),
        ("path,label\n", "no rows"),
        ("file,class\na/1.png,x\n", "Found: file, class"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.replace("NA", "é").encode("cp1252"), "CSV UTF-8"),
        (CLEAN.replace("a/2.png", ""), "line 3 has no path"),
        (CLEAN.replace("OSCC", "OSCC, poor"), "line 3 has more cells"),
        (CLEAN.replace("007", '"007'), "line 2.*quotation"),
        (CLEAN.replace("group", "Label"), "two columns named 'label'"),
        (CLEAN.replace("2.png", "1.png"), "line 3 lists a/1.png again"),
        (CLEAN.replace("a/", "b/"), "--root"),
        ("path,label,split\na/1.png,x,tset\n", "line 2.*Did you mean 'test'"),
    ],
)
def test_a_faulty_manifest_names_its_cause(listed, content, message):
    with pytest.raises(UserError, match=message):
        listed(content)


@pytest.mark.parametrize("typed", ["oscc ", "OSCC.", "OSCC\u200b", "ＯＳＣＣ"])
def test_another_spelling_makes_no_extra_class(listed, typed):
    assert listed(f"{CLEAN}a/3.png,{typed},7\n")["label"].tolist() == ["NA", "OSCC", "OSCC"]


def test_a_row_without_a_label_is_left_out(listed):
    assert listed(CLEAN.replace("OSCC", ""))["group"].tolist() == ["007"]


def test_the_row_limit(listed, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_ROWS", 10)
    with pytest.raises(UserError, match="over 10 rows"):
        listed(CLEAN + "".join(f"{n}.png,x,y\n" for n in range(50)))


def test_further_columns_travel_on_and_clashing_ones_are_renamed(listed):
    table = listed('path,label,Site,confidence,p_x\na/1.png,x,"two\nlines",high,1\n')
    assert table.loc[0, ["Site", "given_confidence", "given_p_x"]].tolist() == [
        "two\nlines",
        "high",
        "1",
    ]


def test_what_the_package_writes_is_a_manifest(tmp_path):
    (tmp_path / "m.csv").write_text("path,label\n=1+1.png,-ve\n")
    write_table(tmp_path / "again.csv", read_manifest(tmp_path / "m.csv").shown)
    assert read_manifest(tmp_path / "again.csv").shown.to_numpy().tolist() == [["=1+1.png", "-ve"]]


def mutated(rng):
    content = bytearray(CLEAN.replace("group", rng.choice(["group", "split", "fold"])).encode())
    pieces = [
        *(c.encode() for c in ",;\t\"'\r\n\0\\/. =é\ufeff\u2028"),
        b"\xff",
        b"path",
        b"x" * 5000,
    ]
    for _ in range(rng.randint(1, 5)):
        start = rng.randrange(len(content) + 1)
        content[start : start + rng.randint(0, 3)] = rng.choice(pieces) * rng.randint(0, 3)
    return bytes(content)


def test_a_mangled_manifest_gives_a_table_or_a_message(listed):
    rng = random.Random(0)
    tables = []
    for _ in range(300):
        try:
            tables.append(listed(mutated(rng)))
        except UserError as error:
            assert "m.csv" in str(error)
    assert 20 < len(tables) < 280
    assert all((table["label"] != "").all() and table["path"].is_unique for table in tables)
