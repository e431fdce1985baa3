import openpyxl
import pytest

ROWS = ["Biopsie,Befund,Tiefe", "B1,No,1.5", "B2,yes,2", "B3,Yes,2.5", "B4,Yes,", "B5,unknown,3"]
PLAIN = "\n".join(ROWS)


def columns_of(user, name):
    sheet = user.get("sheet", path=name)
    return sheet["rows"], {column["name"]: column["values"] for column in sheet["columns"]}


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace(",", ";").replace(".", ","),
        f"Cohort no. 3,March,\n\n{PLAIN}\n,,\n",
        f"#Name,Finding,Depth\n#STRING,STRING,NUMBER\n{PLAIN}".replace(",", "\t"),
    ],
)
def test_the_header_is_found_though_no_heading_is_known(home, user, text):
    (home / "s.csv").write_text(text)
    rows, columns = columns_of(user, "s.csv")
    assert (rows, list(columns)) == (5, ["Biopsie", "Befund", "Tiefe"])
    assert columns["Befund"] == [["No", 1], ["Yes", 3]]


def test_the_longest_worksheet_comes_first_and_many_values_are_no_classes(home, user):
    book = openpyxl.Workbook()
    for row in (["Code", "Meaning", "Since", "By"], [1, "dead", 2020, "us"]):
        book.active.append(row)
    patients = book.create_sheet()
    for row in [["Patient", "Grade"], *([f"P{n}", n % 2 + 1.0] for n in range(70))]:
        patients.append(row)
    book.save(home / "s.xlsx")
    rows, columns = columns_of(user, "s.xlsx")
    assert (rows, list(columns)[:3]) == (70, ["Patient", "Grade", "Code"])
    assert columns["Patient"] is None and columns["Grade"] == [["1", 35], ["2", 35]]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("s.csv", b"", "It is empty"),
        ("s.csv", b"Patient,Grade\n", "no rows"),
        ("s.csv", b"Patient\nP1\n", "needs a header row"),
        ("s.png", b"\x89PNG\0", "not UTF-8 text"),
        ("s.xlsx", b"PK", "not a readable workbook"),
    ],
)
def test_what_is_no_sheet_gets_a_message(home, user, name, content, words):
    (home / name).write_bytes(content)
    assert words in user.get("sheet", path=name)["problem"]
