import shutil
import subprocess

import docx
import pytest

from oscc_tl.report.tables.table import Table
from oscc_tl.report.tables.writing import write_tables
from oscc_tl.storage.tables import read_table

AWKWARD = ["=1+1", r"\input{x} 50% & $_#^~", "[a]*", "正常 ≥ β", "Läsion ð Жук 🙂", "<b>|", "007"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    rows = [[text, "1", "2"] for text in AWKWARD]
    every_sign = "".join(map(chr, [*range(0x500), 0xDC80, *range(0x2000, 0x2030)]))
    long = [[every_sign[start : start + 40], "1"] for start in range(0, len(every_sign), 40)]
    tables = [
        Table("short", " ".join(AWKWARD), ["=Class", "Holm", "Holm"], rows, AWKWARD[1]),
        Table("long", "Every sign", ["Signs", "x" * 90], long, "A note."),
    ]
    write_tables(folder, tables)
    return folder


def test_text_stays_text_in_csv_and_word(folder):
    assert (
        (folder / "short.csv").read_text("utf-8-sig").startswith("'=Class,Holm,Holm\n'=1+1,1,2\n")
    )
    assert read_table(folder / "short.csv")["=Class"].tolist() == AWKWARD
    short, long = docx.Document(folder / "tables.docx").tables
    assert [cell.text for cell in short.columns[0].cells] == ["=Class", *AWKWARD]
    assert len(long.rows) == 35


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_the_latex_compiles(folder):
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "tables.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stdout[-1000:]
    assert (folder / "short.tex").read_text("utf-8") in (folder / "tables.tex").read_text("utf-8")
