"""The rule that joins files to a sheet, on the tables that registries and other tools write."""

import random
import zipfile

import openpyxl
import pytest

from oscc_tl.data.patients import groups_are_patients
from oscc_tl.data.sheet import apply_labels
from oscc_tl.data.sheet.joining import join_sheet
from oscc_tl.data.sources import list_data, list_labelled
from oscc_tl.messages.errors import UserError
from oscc_tl.settings import Settings
from tests.notices import values_of

DIAGNOSES = {f"HN-{n}": ("Normal", "OSCC")[n % 2] for n in range(101, 113)}
BAGS = [f"{name}.h5" for name in DIAGNOSES]
TRUE = {f"{name}.h5": (name, label) for name, label in DIAGNOSES.items()}
PLAIN = [("patient", "label"), *DIAGNOSES.items()]
NUMBERS = [4, 1, 2, 7, 12, 3, 10, 5, 6, 11, 8, 9]


def diagnosis(number):
    return ("Normal", "OSCC")[number % 2]


def write(path, rows, separator=","):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), "utf-8")
    return path


@pytest.fixture
def join(tmp_path):
    def listing_of(rows, files=BAGS, separator=",", data="in", **flags):
        for name in files:
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).touch()
        if isinstance(rows, list):
            rows = write(tmp_path / "sheet.csv", rows, separator)
        return list_labelled(
            Settings(data=str(tmp_path / data), labels=rows and str(rows), **flags)
        )

    return listing_of


def read(listing):
    return {
        name: (g, label) for name, g, label in listing.table[["_name", "group", "label"]].values
    }


@pytest.mark.parametrize(
    "names",
    [
        lambda n: [f"{n}/a.h5", *([f"{n}/2/b.h5"] if n in (5, 7) else [])],
        lambda n: [f"{n}/1/a.h5", f"{n}/2/a.h5"],
        lambda n: [f"{n}/1.h5", f"{n}/2.h5", f"{n}/3.h5"],
        lambda n: [f"{n % 2 + 1}/{n}_1.h5", f"{n % 2 + 1}/{n}_2.h5"],
        lambda n: [f"2024/{n}/{n}.h5"],
    ],
)
def test_other_numbers_in_a_path_are_not_patients(join, names):
    true = {name: (str(n), diagnosis(n)) for n in NUMBERS for name in names(n)}
    assert (
        read(join([("Patient ID", "label"), *((n, diagnosis(n)) for n in NUMBERS)], true)) == true
    )


def test_a_subfolder_is_not_a_patient_even_if_its_own_has_no_row(join):
    rows = [("Patient ID", "label"), *((n, diagnosis(n)) for n in NUMBERS if n != 5)]
    listing = join(rows, [*(f"{n}/a.h5" for n in NUMBERS), "5/2/b.h5"])
    assert [(row.group, row.reason) for row in listing.left_out] == [
        ("5", "no row in the sheet")
    ] * 2


def test_numbered_photographs_in_a_few_patients_folders_are_asked_about(join):
    rows = [("Patient ID", "label"), *((n, diagnosis(n)) for n in range(1, 200))]
    files = [f"{patient}/{n}.jpg" for patient in (101, 102, 103) for n in range(1, 20)]
    with pytest.raises(UserError, match=r"several ways.*--group-pattern"):
        join(rows, files)
    assert set(join(rows, files, group_pattern="^([^/]+)/").table["group"]) == {"101", "102", "103"}


@pytest.mark.parametrize(
    ("counter", "column", "written"),
    [
        ("ID", "Biopsy No", "{:03}"),
        ("Patient ID", "Histo", "{}"),
        ("ID", "Befund", "{}"),
        ("ID", "Biopsy No", "B-{:03}/24"),
        ("Sl. No.", "Biopsy No", "{}77"),
    ],
)
def test_row_numbers_are_not_taken_for_biopsy_numbers(join, counter, column, written):
    rows = [(line, written.format(n), diagnosis(n)) for line, n in enumerate(NUMBERS, 1)]
    rows, files = [(counter, column, "label"), *rows], [f"{n:03}_1.h5" for n in NUMBERS]
    with pytest.raises(UserError, match=f"(?=.*{counter})(?=.*{column}).*--id-column"):
        join(rows, files)
    if written in ("{:03}", "{}"):
        labels = join(rows, files, id_column=column).table["label"]
        assert list(labels) == [diagnosis(n) for n in sorted(NUMBERS)]


def test_row_numbers_give_way_to_names_with_letters(join):
    rows = [("No.", *PLAIN[0]), *((n, *row) for n, row in enumerate(PLAIN[1:], 1))]
    true = {f"{name}/{n}.jpg": (name, label) for name, label in PLAIN[1:] for n in range(1, 14)}
    assert read(join(rows, true)) == true


@pytest.mark.parametrize("seed", range(12))
def test_no_label_is_ever_wrong_whatever_else_is_numbered(join, seed):
    rng = random.Random(seed)
    patients = rng.sample(range(1, rng.choice([25, 60, 900])), 24)
    true = {n: rng.choice("ab") for n in patients}
    columns = {
        rng.choice(["Patient", "Biopsy No", "Kennung"]): patients,
        "label": true.values(),
        **{f"count {k}": [rng.randrange(k) for _ in patients] for k in (3, 12, 90)},
        **({rng.choice(["ID", "#"]): range(1, 25)} if seed % 2 else {}),
    }
    order = rng.sample(list(columns), len(columns))
    form = rng.choice(["{0}/{1}.jpg", "{0:03}_{1}.jpg", "{1}/{0}.jpg", "{0}/{1}/x.jpg"])
    files = {form.format(n, k): true[n] for n in patients[2:] for k in range(1, rng.randint(2, 5))}
    try:
        listing = join([order, *zip(*map(columns.get, order), strict=True)], files)
    except UserError as error:
        assert seed % 2 and "--id-column" in str(error)
    else:
        assert {name: label for name, (_, label) in read(listing).items()} == files


def test_a_patients_name_is_found_anywhere_and_however_it_is_punctuated(join):
    forms = ["{}/a.jpg", "2019/old/{}/a.jpg", "{}_a.jpg"]
    files = {forms[n % 3].format(p.replace("-", "_")): x for n, (p, x) in enumerate(PLAIN[1:])}
    listing = join([(name.replace("-", "/"), label) for name, label in PLAIN], files)
    assert {name: label for name, (_, label) in read(listing).items()} == files


def workbook(path, merged=(), hidden=(), **worksheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in worksheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        sheet.sheet_state = dict(hidden).get(title, "visible")
    book.save(path)
    return path


OUTDATED = [PLAIN[0], *zip(DIAGNOSES, reversed(DIAGNOSES.values()), strict=True)]
SORTED = [(None, *row) for row in (PLAIN[0], *sorted(PLAIN[1:], key=lambda row: row[1]))]


@pytest.mark.parametrize(
    "book",
    [
        {"Old": OUTDATED, "New": PLAIN, "hidden": {"Old": "hidden"}},
        {"Old": OUTDATED, "New": PLAIN, "hidden": {"Old": "veryHidden"}},
        {"North": PLAIN[:5], "South": [("Patient", "Label"), *PLAIN[5:]]},
        {"Counts": [("label", "count"), ("OSCC", 6)], "Empty": [], "All": PLAIN},
        {"All": [(), *SORTED], "merged": ["C3:C8", "C9:C14"]},
        {"All": [("patient", "Report"), (None, "label"), *PLAIN[1:]], "merged": ["A1:A2"]},
    ],
)
def test_a_workbook_reads_as_its_owner_sees_it(join, tmp_path, book):
    listing = join(workbook(tmp_path / "sheet.xlsx", **book))
    assert read(listing) == TRUE and not listing.warnings


CELL = '<table:table-cell office:value-type="string"{}><text:p>{}</text:p></table:table-cell>'


def opendocument(path, rows):
    empty = '<table:table-row table:number-rows-repeated="3"><table:table-cell/></table:table-row>'
    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = "".join(f"<table:table-row>{margin}{''.join(row)}</table:table-row>" for row in rows)
    table = f'<table:table table:name="All">{empty}{rows}</table:table>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<office:document-content>{table}</office:document-content>")
    return path


@pytest.mark.parametrize("merged", [False, True])
def test_an_opendocument_sheet_reads_as_a_plain_one(join, tmp_path, merged):
    rows = [[CELL.format("", text) for text in row[1:]] for row in SORTED]
    for top in (1, 7) if merged else ():
        rows[top][1] = CELL.format(' table:number-rows-spanned="6"', SORTED[top][2])
        for row in rows[top + 1 : top + 6]:
            row[1] = "<table:covered-table-cell/>"
    listing = join(opendocument(tmp_path / "sheet.ods", rows))
    assert read(listing) == TRUE and not listing.warnings


def test_two_visible_versions_have_to_agree(join, tmp_path):
    with pytest.raises(UserError, match="lines 2 of Old and 2 of New disagree"):
        join(workbook(tmp_path / "sheet.xlsx", Old=OUTDATED, New=PLAIN))


GDC = [
    ("cases.case_id", "cases.submitter_id", "label", "treatment", *(f"f{n}" for n in range(210))),
    *(
        (f"f0a{name[3:]}-77", name, label, given, *["'--"] * 210)
        for name, label in PLAIN[1:]
        for given in ("Drugs", "Radiation")
    ),
]
CBIOPORTAL = [
    ("#Patient Identifier", "Label", "Study"),
    ("#Names one patient.", "What was found.", "Its study."),
    ("#STRING", "STRING", "STRING"),
    ("#1", "1", "1"),
    ("PATIENT_ID", "LABEL", "STUDY_ID"),
    *((*row, "hnsc") for row in PLAIN[1:]),
]
BIOTAB = [
    ("bcr_patient_barcode", "label"),
    ("bcr_patient_barcode", "histological_type"),
    ("CDE_ID:2673794", "CDE_ID:3081934"),
    *PLAIN[1:],
]
REDCAP = [
    ("record_id", "redcap_repeat_instance", "label", "weight", "Complete?", "Complete?"),
    *(
        row
        for name, label in PLAIN[1:]
        for row in [(name, "", label, "", 2, 0), (name, 1, "", 70, 1, 2), (name, 2, "NA", 68, 0, 1)]
    ),
]
CLASHING = [
    (*PLAIN[0], "Split", "Fold", "Group", "pT", "Case", "Path"),
    *((*row, "no", "left", "ab"[n % 2], n % 4, row[1], "seen") for n, row in enumerate(PLAIN[1:])),
]


@pytest.mark.parametrize("rows", [GDC, CBIOPORTAL, BIOTAB, REDCAP, CLASHING])
def test_an_export_joins_as_it_is(join, rows):
    listing = join(rows, separator="\t")
    assert read(listing) == TRUE and not listing.warnings
    assert not {"split", "fold", "treatment", "weight"} & set(listing.table)


def test_only_a_column_that_was_asked_for_has_to_agree(join):
    with pytest.raises(UserError, match="HN-101 has the treatment 'Drugs' and 'Radiation'"):
        join(GDC, by=("Treatment",))
    with pytest.raises(UserError, match="Found: f209"):
        join(GDC, label_column="x.f209")
    assert read(join([*PLAIN, ("HN-900", "OSCC"), ("HN-900", "Normal")])) == TRUE


def test_redcaps_first_row_holds_for_the_slides_in_its_later_ones(join):
    rows = [("record_id", "slide", "label")]
    for n in NUMBERS:
        rows += [(n, "", diagnosis(n)), (n, f"S{n}a", ""), (n, f"S{n}b", "")]
    true = {f"S{n}{x}.svs": (str(n), diagnosis(n)) for n in NUMBERS for x in "ab"}
    listing = join(rows, true)
    assert read(listing) == true and not listing.warnings


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        (("case_id", "slide_id"), "s{}"),
        (("PATIENT", "FILENAME"), "s{}.h5"),
        (("Pt. No.", "Slide"), "s{}.svs"),
        (("subjectID", "File name"), "D:\\scans\\in\\s{}.H5"),
        (("Patient.ID", "WSI"), "S-00{}"),
        (("group", "path"), "s{}.h5"),
    ],
)
def test_a_row_a_slide_gives_each_its_label_and_keeps_patients_whole(join, header, cell):
    rows = [(f"P{n // 2}", cell.format(n), diagnosis(n)) for n in range(12)]
    listing = join([(*header, "label"), *rows], [f"s{n}.h5" for n in range(12)])
    assert read(listing) == {f"s{n}.h5": (f"P{n // 2}", diagnosis(n)) for n in range(12)}
    assert groups_are_patients(listing.table) and not listing.warnings


def test_a_patient_who_is_named_only_in_their_first_row_is_asked_for(join):
    rows = [("" if n % 2 else f"P{n}", *row) for n, row in enumerate(PLAIN[1:])]
    with pytest.raises(UserError, match="no Patient on line 3, 5, 7"):
        join([("Patient", "Slide", "label"), *rows])


def test_a_name_that_starts_with_another(join):
    rows = [("id", "label"), ("S1", "a"), ("S1-2", "b"), ("S2", "a")]
    assert list(join(rows, ["S1_1.jpg", "S1-2_1.jpg"]).table["label"]) == ["b", "a"]
    with pytest.raises(UserError, match=r"S1_2\.jpg fits both S1 and S1-2"):
        join(rows, ["S1_2.jpg"])
    assert list(join(rows, [], group_pattern="([^/_]+)_").table["label"]) == ["b", "a", "a"]


def test_files_names_outweigh_row_numbers(join):
    rows = [(line, f"{n}.jpg", diagnosis(n)) for line, n in enumerate(NUMBERS, 1)]
    true = {name: ("", label) for _, name, label in rows}
    assert read(join([("No", "Filename", "label"), *rows], true)) == true


def test_a_slide_without_a_row_does_not_take_its_patients_label(join):
    rows = [("case_id", "slide_id", "label"), *((p, f"{p}-01", x) for p, x in PLAIN[1:])]
    listing = join(rows, [*(f"{name}-01.h5" for name in DIAGNOSES), "HN-101-11.h5"])
    assert [row.reason for row in listing.left_out] == ["no row in the sheet"]


def test_a_row_for_a_file_is_for_that_file_alone(join):
    files = {f"{folder}/{n}.jpg": folder for folder in "ab" for n in (1, 2)}
    listing = join([("File", "label"), *files.items()], [*files, "a/1_2.jpg", "c/1.jpg"])
    assert read(listing) == {name: ("", label) for name, label in files.items()}
    assert listing.grouping is None and len(listing.left_out) == 2
    with pytest.raises(UserError, match="fits several files"):
        join([("File", "label"), ("1.jpg", "a"), ("2.jpg", "b")], files)


def test_a_hospital_number_joins_biopsies_and_is_not_copied(join):
    rows = [(f"B{n:02}", 880_000 + n // 2, diagnosis(n // 2)) for n in range(24)]
    table = join([("Biopsy", "MRN", "label"), *rows], [f"B{n:02}.jpg" for n in range(24)]).table
    assert list(table["group"]) == [f"B{n // 2 * 2:02}" for n in range(24)]
    assert "8800" not in table.drop(columns="path").to_csv()


def test_only_plain_and_named_columns_pass(join):
    header = (*PLAIN[0], "Age", "Sex", "Surname", "Seen", "Remarks", "Lab ref")
    rows = [
        (*row, 40 + 3 * n, "FM"[n % 2], f"Name{n}", f"2024-01-{n + 1:02}", f"see {n} above", n // 4)
        for n, row in enumerate(PLAIN[1:])
    ]
    own = {"path", "label", "group", "patient", "_name"}
    assert set(join([header, *rows]).table) - own == {"Age", "Sex"}
    named = join([header, *rows], by=("Seen",), split_by="lab_ref").table
    assert set(named) - own == {"Age", "Sex", "Seen", "Lab ref"}


NO_VALUES = ["NA", "n/a", "#N/A", "[Not Available]", "[Not Evaluated]", "'--", "not reported"]
NO_VALUES += ["Unknown", "NaN", "<NA>", "NULL", "?", ".", "-", "UNK", "GX", "-999", "not_done"]


@pytest.mark.parametrize("in_sheet", [True, False])
def test_a_word_for_no_value_is_no_class(join, tmp_path, in_sheet):
    classes = ["None", "Not amplified", "Negative", "0", "Nasal", "Indeterminate"]
    labels = {f"s{n}.h5": label for n, label in enumerate([*classes, *NO_VALUES])}
    rows = [("path", "label"), *labels.items()]
    given = {"rows": rows}
    if not in_sheet:
        given = {
            "rows": None,
            "data": write(tmp_path / "m.csv", rows),
            "root": str(tmp_path / "in"),
        }
    listing = join(files=labels, **given)
    assert sorted(listing.table["label"]) == sorted(classes)
    assert len(listing.left_out) == len(NO_VALUES)
    assert values_of("files_left_out", listing.warnings)["files"] == len(NO_VALUES)
    kept = join(files=labels, relabel=("NA=NA", "unknown=Other"), **given).table["label"]
    assert sorted(kept) == sorted([*classes, "NA", "Other"])


def test_a_dash_beside_a_plus_and_a_folder_called_unknown_are_classes(join):
    assert set(join([PLAIN[0], *zip(DIAGNOSES, "+-" * 6, strict=True)]).table["label"]) == set("+-")
    assert set(join(None, ["unknown/1.jpg", "a/2.jpg"]).table["label"]) == {"unknown", "a"}


@pytest.mark.parametrize("heading", ["Patient ID", "PATIENT", "case_id", "subject", "ID paciente"])
@pytest.mark.parametrize("slides", [False, True])
def test_a_manifests_column_of_patients_gives_the_groups(join, tmp_path, heading, slides):
    rows = [("path", "label", heading, "group" if slides else "slide")]
    rows += [(name, label, f"P{n // 2}", p) for n, (name, (p, label)) in enumerate(TRUE.items())]
    write(tmp_path / "m.csv", rows)
    table = join(None, data="m.csv", root=str(tmp_path / "in")).table
    assert list(table["group"]) == [f"P{n // 2}" for n in range(12)]
    assert groups_are_patients(table) and "kept_together" not in table


def test_given_groups_that_hold_whole_patients_stay(join, tmp_path):
    rows = [
        (name, label, p, f"batch {n // 4}") for n, (name, (p, label)) in enumerate(TRUE.items())
    ]
    write(tmp_path / "m.csv", [("path", "label", "patient", "group"), *rows])
    table = join(None, data="m.csv", root=str(tmp_path / "in")).table
    assert table["group"].nunique() == 3 and not groups_are_patients(table)


def test_tiles_are_joined_by_the_photograph_that_they_came_from(join, tmp_path):
    tiles = {f"t{n}.png": f"/photos/{p}.jpg" for n, p in enumerate([*DIAGNOSES] * 2)}
    write(tmp_path / "m.csv", [("path", "source"), *tiles.items()])
    rows = [("Image", "label"), *((f"{name}.jpg", label) for name, label in PLAIN[1:])]
    table = join(rows, tiles, data="m.csv", root=str(tmp_path / "in")).table
    assert list(zip(table["group"], table["label"], strict=True)) == PLAIN[1:] * 2


def test_a_pattern_that_ignores_case_finds_one_patient(join):
    files = [f"{'AB'[n % 2]}/{word}{n}_{k}.h5" for n in range(6) for k, word in enumerate("pP")]
    assert join(None, files, group_pattern=r"(?i)p\d+").table["group"].nunique() == 6


def test_three_examples_are_printed(join, capsys):
    join(PLAIN)
    assert capsys.readouterr().out.splitlines()[1:] == [
        "  HN-101.h5: line 2, patient HN-101, label OSCC",
        "  HN-107.h5: line 8, patient HN-107, label OSCC",
        "  HN-112.h5: line 13, patient HN-112, label Normal",
    ]


def test_an_answer_of_two_columns_or_of_none(join, tmp_path):
    rows = [("patient", "days", "dead"), *((p, 10 * n, n % 2) for n, p in enumerate(DIAGNOSES))]
    join(PLAIN)
    sheet = write(tmp_path / "outcomes.csv", rows[:-1])
    answers = join_sheet(
        list_data(tmp_path / "in", labelled=False), sheet, ["Days", "dead"]
    ).answers
    assert answers.to_numpy().tolist() == [[str(10 * n), str(n % 2)] for n in range(11)]
    listing = list_data(tmp_path / "in", labelled=False)
    apply_labels(listing, sheet, None, None, labelled=False)
    assert list(listing.table["group"]) == list(DIAGNOSES) and not listing.left_out
