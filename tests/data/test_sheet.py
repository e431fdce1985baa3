import datetime

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest

from oscc_tl.data.loading import load_dataset
from oscc_tl.data.sources import list_labelled
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.notices import notice
from oscc_tl.settings import Settings
from tests.data.pictures import load, save, texture, write_set
from tests.notices import values_of

CLEAN = "Patient ID,Diagnosis,Age\n007,OSCC,61\n012,Normal,47\n103,OSCC,55\n"
FILES = ("007_1.jpg", "007_2.jpg", "012_1.jpg", "103.jpg")
EXPECTED = [["007", "OSCC", "61"]] * 2 + [["012", "Normal", "47"], ["103", "OSCC", "55"]]


@pytest.fixture
def joined(tmp_path):
    def join(sheet=CLEAN, files=FILES, **flags):
        for name in files:
            (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "photos" / name).touch()
        if isinstance(sheet, str):
            (tmp_path / "s.csv").write_bytes(sheet.encode())
            sheet = tmp_path / "s.csv"
        given = {"labels": str(sheet), "label_column": "diagnosis"} | flags
        return list_labelled(Settings(data=str(tmp_path / "photos"), **given))

    return join


def rows_of(listing):
    return listing.table[["group", "label", "Age"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        "Diagnosis\nBiopsies, 2024\n\n" + CLEAN.replace(",", "\t"),
        CLEAN.replace("007", "7").replace("012", "12.0"),
        CLEAN.replace("Patient ID", "Nummer"),
        CLEAN.replace("Diagnosis", " DIAGNOSIS "),
        CLEAN + "007,oscc,\n,,\nTotal,,163\n",
        CLEAN.replace("\n", ",\n").replace("61,", "61,see notes"),
        CLEAN + CLEAN,
    ],
)
def test_a_sheet_as_people_save_it(joined, text):
    listing = joined(text)
    assert rows_of(listing) == EXPECTED and not listing.left_out


def test_a_workbook_with_numbers_dates_and_a_note(joined, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["No.", "Case", "Diagnosis", "Age", "Seen", "Group", "Split"])
    for n, (case, label, age) in enumerate(EXPECTED[1:], 7):
        day = datetime.datetime(2024, 1, n)
        book.active.append([n, int(case), label, float(age), day, "treated", "Training", "note"])
    book.save(tmp_path / "s.xlsx")
    listing = joined(tmp_path / "s.xlsx", by=("Seen",))
    assert rows_of(listing) == EXPECTED
    further = listing.table.loc[0, ["Seen", "given_group", "split"]]
    assert further.tolist() == ["2024-01-07", "treated", "train"]


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        (["007/a.jpg", "007/b.jpg", "012/a.jpg", "103/a.jpg"], {}),
        ([f"old label/img{name}" for name in FILES], {"group_pattern": r"img(\d+)"}),
    ],
)
def test_patients_as_folders_or_by_a_pattern(joined, files, flags):
    assert rows_of(joined(files=files, **flags)) == EXPECTED


def test_a_mistyped_label_and_a_placeholder_are_pointed_out(joined):
    warnings = joined(CLEAN.replace("Normal", "none").replace("OSCC", "OSC", 1)).warnings
    assert values_of("doubtful_class", warnings) == {"label": "none"}
    assert notice("class_of_one_patient", patient="007", label="OSC") in warnings


def test_two_spellings_of_a_patient_are_one_group(joined):
    listing = joined("id,diagnosis\nP1,a\nP2,b\n", ["P1 a.jpg", "p1 b.jpg", "p2.jpg"])
    assert listing.table["group"].tolist() == ["P1", "P1", "p2"]


def test_007_and_7_are_two_patients_where_the_sheet_has_both(joined):
    listing = joined(CLEAN + "7,Normal,30\n", [*FILES, "7.jpg"])
    assert rows_of(listing) == [*EXPECTED, ["7", "Normal", "30"]]


@pytest.mark.parametrize(
    ("text", "files", "flags", "message"),
    [
        (CLEAN + "007,Normal,61\n", FILES, {}, "lines 2 and 5 disagree.*'OSCC' and 'Normal'"),
        (CLEAN + "007,OSCC,62\n", FILES, {"by": ("age",)}, "disagree: 007 has the Age"),
        (CLEAN.replace("007", "7"), [*FILES, "7.jpg"], {}, "files have 007 and 7, and .* has 7"),
        (CLEAN, ["x007.jpg"], {}, r"match none of the files \(x007.jpg\).*--group-pattern"),
        (CLEAN, ["007/12.jpg", "012/7.jpg"], {}, "several ways.*--group-pattern"),
        ("a,b,diagnosis\n7,12,x\n12,7,y\n", FILES, {}, "several ways.*--id-column"),
        (CLEAN, FILES, {"label_column": "Grade"}, "Grade.*Found: Patient ID, Diagnosis, Age"),
        (CLEAN.replace("Normal", '"Normal'), FILES, {}, "line 3: a quotation mark"),
        (CLEAN, FILES, {"relabel": ("OSC=x",)}, "Did you mean 'OSCC'"),
        (CLEAN, FILES, {"relabel": ("OSCC",)}, "OLD=NEW"),
        (CLEAN, FILES, {"relabel": ("OSCC=a", "oscc=b")}, "two new names"),
    ],
)
def test_what_is_unclear_is_named(joined, text, files, flags, message):
    with pytest.raises(UserError, match=message):
        joined(text, files, **flags)


def test_relabel_merges_swaps_and_drops(joined):
    sheet = "id,diagnosis\n" + "".join(
        f"{n},{c}\n" for n, c in enumerate(["a", "b", ">=3", *"cde"])
    )
    rules = ("A=b", "b=a", ">=3=C", "d=", "e=x")
    listing = joined(sheet, [f"{n}.jpg" for n in range(5)], relabel=rules)
    assert listing.table["label"].tolist() == ["b", "a", "c", "c"]
    assert listing.left_out[-1][1:] == ("d", "dropped by --relabel", "4")


def test_every_exclusion_is_counted_and_listed(tmp_path):
    for n in range(24):
        save(tmp_path / "photos" / f"P{n // 2}_{n % 2}.png", texture(n, 16))
    for name in ("P0_0.png", "P0_1.png", "P1_0.png"):
        (tmp_path / "photos" / name).write_text("broken")
    labels = {f"P{n}": "ab"[n % 2] for n in (*range(9), 50, 51)} | {"P9": "", "P10": " "}
    sheet = tmp_path / "s.csv"
    pd.Series(labels, name="label").rename_axis("patient").to_csv(sheet)
    dataset = load(tmp_path / "photos", labels=str(sheet), skip_broken=True)
    no_row, blank = "no row in the sheet", "a blank label in the sheet"
    assert (dataset.files_found, dataset.groups_found, len(dataset.table)) == (24, 14, 15)
    assert dataset.files_left_out == {no_row: 2, blank: 4, "unreadable": 3}
    assert dataset.groups_left_out == {no_row: 1, blank: 2, "no images": 2, "unreadable": 1}
    assert dataset.left_out["group"][dataset.left_out["path"] == ""].tolist() == ["P50", "P51"]
    (told,) = (each.values for each in dataset.warnings if each.values.get("reason") == blank)
    assert (told["patients"], told["files"], told["names"]) == (2, 4, "P9, P10")


@pytest.mark.parametrize("suffix", [".h5", ""])
def test_stamps_two_tables(tmp_path, suffix):
    for n in range(12):
        with h5py.File(tmp_path / f"slide.{n}.h5", "w") as file:
            file["feats"] = np.full((2, 4), n, np.float16)
    slides = [f"p{n // 2},slide.{n}{suffix}" for n in range(12)]
    (tmp_path / "slide.csv").write_text("\n".join(["PATIENT,FILENAME", *slides]))
    patients = [f"p{n},{'ab'[n % 2]}" for n in range(6)]
    (tmp_path / "clini.csv").write_text("\n".join(["PATIENT,isMSIH", *patients]))
    flags = {"labels": str(tmp_path / "clini.csv"), "label_column": "isMSIH"}
    dataset = load(tmp_path / "slide.csv", None, **flags)
    assert dataset.labels.tolist() == (dataset.bags.means[:, 0] // 2 % 2).tolist()
    assert dataset.table.groupby("group")["split"].nunique().tolist() == [1] * 6


def test_a_dataframe_loads_as_its_file_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(write_set(tmp_path, size=16), columns=["Path", "Label"])
    frame["group"] = [np.nan, *range(19)]
    frame["Microns Per Pixel"] = 0.5
    dataset = load_dataset(Settings(data="a DataFrame"), 16, frame.set_index("Path"))
    frame.astype({"group": "Int64"}).to_csv("m.csv", index=False)
    assert dataset.fingerprint == load("m.csv").fingerprint
    assert dataset.microns_per_pixel == 0.5
