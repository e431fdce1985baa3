"""A folder of tables, in every format that a journal may ask for."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from oscc_tl.report.tables.latex import as_latex, latex_document
from oscc_tl.report.tables.table import Table
from oscc_tl.report.tables.word import write_word
from oscc_tl.storage.files import write_text
from oscc_tl.storage.tables import write_table


def write_tables(folder: Path, tables: Sequence[Table]) -> None:
    """NAME.csv and NAME.tex for each table, and all of them in tables.docx and tables.tex."""
    for table in tables:
        write_table(folder / f"{table.name}.csv", pd.DataFrame(table.rows, columns=table.header))
        write_text(folder / f"{table.name}.tex", as_latex(table))
    write_text(folder / "tables.tex", latex_document(tables))
    write_word(folder / "tables.docx", tables)
