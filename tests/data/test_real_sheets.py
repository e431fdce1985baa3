"""Hidden rows, several slides in a row, and patients whom only the files' names tell."""

import json
import zipfile

import openpyxl
import pytest
import xlwt
from PIL import Image

from oscc_tl import UserError
from oscc_tl.data.exclusions import refuse_lost_outcome
from oscc_tl.data.sources import list_labelled
from oscc_tl.messages.notices import notice
from oscc_tl.settings import Settings
from tests.data.test_join import DIAGNOSES, PLAIN, TRUE, diagnosis, join, read  # noqa: F401
from tests.notices import codes, values_of

# ruff: noqa: F811
HIDDEN = (2, 3, 9)


def xlsx(path, rows):
    book = openpyxl.Workbook()
    for n, row in enumerate(rows):
        book.active.append(row)
        book.active.row_dimensions[n + 1].hidden = n in HIDDEN
    book.save(path)


def xls(path, rows):
    sheet = (book := xlwt.Workbook()).add_sheet("Patients")
    for n, row in enumerate(rows):
        sheet.row(n).hidden = n in HIDDEN
        for column, cell in enumerate(row):
            sheet.write(n, column, cell)
    book.save(str(path))


def ods(path, rows):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f'<table:table-row table:visibility="{"filter" if n in HIDDEN else "visible"}">'
        f"{''.join(map(cell.format, row))}</table:table-row>"
        for n, row in enumerate(rows)
    )
    spaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("office", "table", "text"))
    table = f'<table:table table:name="Patients">{body}</table:table>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document {spaces}>{table}</office:document>")


@pytest.mark.parametrize("write", [xlsx, xls, ods])
def test_hidden_rows_are_left_out_and_counted(join, tmp_path, write):
    write(sheet := tmp_path / f"sheet.{write.__name__}", PLAIN)
    listing, hidden = join(sheet), [PLAIN[n][0] for n in HIDDEN]
    assert read(listing) == {name: own for name, own in TRUE.items() if own[0] not in hidden}
    assert [(row.group, row.reason) for row in listing.left_out] == [
        (patient, "a hidden row") for patient in hidden
    ]
    assert values_of("hidden_rows", listing.warnings)["count"] == 3


def test_a_manifests_hidden_rows_too(join, tmp_path):
    xlsx(tmp_path / "m.xlsx", [("path", "group", "label"), *((f, *own) for f, own in TRUE.items())])
    listing = join(None, data="m.xlsx", root=str(tmp_path / "in"))
    assert len(listing.table) == 9 and listing.groups_left_out == {"a hidden row": 3}


def test_a_json_list_of_records(join, tmp_path):
    records = [{"patient": p, "label": label, "notes": {}} for p, label in DIAGNOSES.items()]
    (sheet := tmp_path / "sheet.json").write_text(json.dumps(records))
    assert read(join(sheet)) == TRUE
    sheet.write_text(json.dumps(DIAGNOSES))
    with pytest.raises(UserError, match="not a JSON list"):
        join(sheet)


SLIDES = {f"P{n}": [f"S{700 + 7 * n}", f"T{90 + n}" if n % 3 else ""] for n in range(12)}
OF_SLIDES = {f"{s}.h5": (p, diagnosis(int(p[1:]))) for p, own in SLIDES.items() for s in own if s}


def wide(*headings, joined=False):
    rows = [(p, *(["; ".join(filter(None, s))] if joined else s)) for p, s in SLIDES.items()]
    return [("patient", *headings, "label"), *((*r, diagnosis(int(r[0][1:]))) for r in rows)]


@pytest.mark.parametrize(
    "rows",
    [
        *(wide(*pair) for pair in (("Slide 1", "Slide 2"), ("HE_A", "HE_B"), ("Slide", "Slide"))),
        wide("Slides", joined=True),
    ],
)
def test_a_row_may_name_several_slides(join, rows):
    listing = join(rows, OF_SLIDES)
    assert read(listing) == OF_SLIDES and not (listing.left_out or listing.warnings)


def test_every_cell_may_list_slides(join):
    true = {f"{k}{700 + n}.h5": (f"P{n}", diagnosis(n)) for n in range(8) for k in "ST"}
    rows = [(f"P{n}", f"S{700 + n}; T{700 + n}", diagnosis(n)) for n in range(8)]
    assert read(join([("patient", "Slides", "label"), *rows], true)) == true


def test_such_a_row_is_one_patient_even_without_a_name(join):
    found = read(join([row[1:] for row in wide("Slide 1", "Slide 2")], OF_SLIDES))
    assert found == {name: (SLIDES[p][0], label) for name, (p, label) in OF_SLIDES.items()}


def test_slides_that_may_not_share_their_rows_answer_are_asked_about(join):
    with pytest.raises(UserError, match="Resection names some files, and Earlier biopsy others"):
        join(wide("Resection", "Earlier biopsy"), OF_SLIDES)
    with pytest.raises(UserError, match="names some files"):
        join(wide("Slide (tumour)", "Slide (normal)"), OF_SLIDES)
    head, *rows = wide("Slide 1", "Slide 2")
    rows = [(*head[:-1], "Grade 1", "Grade 2"), *((*row, "Other") for row in rows)]
    with pytest.raises(UserError, match="not certain which answer is whose"):
        join(rows, OF_SLIDES, label_column="Grade 1")


@pytest.mark.parametrize(
    ("patient", "slide"),
    [
        ("P{:02}", "{}_{}"),
        ("H24-11{:02}", "{} {}"),
        ("TCGA-BA-40{:02}", "{}-01Z-00-DX{}"),
        ("S24-11{:02}", "{0}{2}"),
        ("P{}", "{0}{2}"),
        ("HN20{:02}", "{}_{}"),
        ("PT1{:02}", "{0}_{3}"),
    ],
)
@pytest.mark.parametrize("heading", ["Slide", "File"])
def test_slides_whose_names_share_a_patient_are_one_patient(join, patient, slide, heading):
    true = {
        slide.format(patient.format(n), k + 1, "AB"[k], 500 + 2 * n + k): (
            patient.format(n),
            diagnosis(n),
        )
        for n in range(12)
        for k in range(1 + n % 2)
    }
    rows = [(heading, "label"), *((name, label) for name, (_, label) in true.items())]
    listing = join(rows, [f"{name}.h5" for name in true])
    assert read(listing) == {f"{name}.h5": own for name, own in true.items()}
    assert codes(listing.warnings) == ["grouped_by_names"]


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"H{18 + n % 7}-{1000 + 37 * n}",
        lambda n: f"{2010 + n // 4}_{n % 4 + 1}",
        lambda n: f"{diagnosis(n)}_{100 + 300 * (n % 3 == 0)}x_{n}",
        lambda n: f"IMG_{n:04}",
        lambda n: f"{101 + n // 5}-{n % 5 + 1:03}",
        lambda n: f"S{18 + n // 8}-{n % 8 + 1}",
        lambda n: f"IMG_202401{10 + n % 8}_{n}",
    ],
)
def test_a_year_a_series_or_a_counter_is_no_patient(join, name):
    rows = [("Slide", "label"), *((name(n), diagnosis(n)) for n in range(40))]
    assert join(rows, [f"{name(n)}.h5" for n in range(40)]).table["group"].nunique() == 40


def test_a_tcga_hospital_is_no_patient_though_its_cases_agree(join):
    names = [f"TCGA-{10 + n % 24}-{4000 + n}-01Z-00-DX1" for n in range(120)]
    rows = [("Slide", "label"), *((name, "AB"[n % 2]) for n, name in enumerate(names))]
    assert join(rows, [f"{name}.h5" for name in names]).table["group"].nunique() == 120


def test_a_folder_of_a_cameras_files_is_a_patient(tmp_path):
    for n in range(36):
        path = tmp_path / f"{'AB'[n // 18]}/P{n // 3 % 10:02}/IMG_{n:04}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (32, 32), (200, 100, 150 + n)).save(path)
    groups = list_labelled(Settings(data=str(tmp_path))).table["group"]
    assert sorted(groups) == sorted(f"P{n // 3 % 10:02}" for n in range(36))


def test_a_patient_inside_the_name_but_no_counter_there(join, tmp_path):
    rows = [("patient", "label"), *((f"{n:03}", diagnosis(n)) for n in range(1, 13))]
    true = {f"Resection_HE_{n:03}.h5": (f"{n:03}", diagnosis(n)) for n in range(1, 13)}
    assert read(join(rows, true)) == true
    for number, names in enumerate(
        (
            [f"H24-{1100 + n}_{k}.h5" for n in range(9) for k in (1, 2, 3)],
            [f"{kind}_HE_{n}.h5" for kind in ("Normal", "OSCC") for n in range(1, 13)],
            [f"IMG_{n:04}.h5" for n in range(1, 13)],
            [f"HE_{n:04}.h5" for n in range(1, 13)],
        )
    ):
        with pytest.raises(UserError, match="match none of the files"):
            join(rows, [f"{number}/{name}" for name in names], data=f"in/{number}")


@pytest.mark.parametrize(
    ("labels", "doubted"),
    [
        (["Yes", "No", "Not informed"], True),
        (["Sim", "Não", "Ignorado"], True),
        (["G1", "G2", "Sem informação"], True),
        (["Mild", "Severe", "No dysplasia"], False),
        (["Amplified", "Equivocal", "Not amplified"], False),
    ],
)
def test_other_words_for_no_value(join, labels, doubted):
    listing = join([PLAIN[0], *zip(DIAGNOSES, labels * 4, strict=True)])
    assert set(listing.table["label"]) == set(labels)
    assert (notice("doubtful_class", label=labels[2]) in listing.warnings) == doubted


def test_exclusions_that_take_nearly_all_of_one_class_stop_the_run(join, tmp_path):
    def without(patients, reason="unreadable"):
        listing = join(PLAIN)
        listing.leave_out(listing.table["group"].isin(patients), reason)
        refuse_lost_outcome(listing)

    ill = [patient for patient, label in DIAGNOSES.items() if label == "OSCC"]
    with pytest.raises(UserError, match=r"6 cases that are 'OSCC', 5 would be left out \(unread"):
        without(ill[1:])
    without(ill[1:], "set aside in a review")
    without([*DIAGNOSES][2:])
    # A sheet may list more patients than were scanned.
    for patient in ill[1:]:
        (tmp_path / f"in/{patient}.h5").unlink()
    given = Settings(data=str(tmp_path / "in"), labels=str(tmp_path / "sheet.csv"))
    refuse_lost_outcome(list_labelled(given))
    (tmp_path / "in/103-HN.h5").touch()
    with pytest.raises(UserError, match="no images"):
        refuse_lost_outcome(list_labelled(given))
