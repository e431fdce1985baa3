"""Tables in a Word file, in the three-rule style that journals print."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Mm, Pt

from oscc_tl.report.tables.table import Table
from oscc_tl.storage.files import atomic

_PAGE_MM, _MARGIN_MM, _LETTER_MM = (210, 297), 20, 1.6
_RULE = 'w:val="single" w:sz="6" w:space="0" w:color="000000"'
_STYLE = f"""<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="Journal">
<w:name w:val="Journal"/><w:basedOn w:val="TableNormal"/>
<w:tblPr><w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/></w:tblBorders>
<w:tblCellMar><w:left w:w="20" w:type="dxa"/><w:right w:w="40" w:type="dxa"/>
</w:tblCellMar></w:tblPr>
<w:tblStylePr w:type="firstRow"><w:rPr><w:b/></w:rPr>
<w:tcPr><w:tcBorders><w:bottom {_RULE}/></w:tcBorders></w:tcPr></w:tblStylePr></w:style>"""
# A longer table may break across pages.
_MOST_ROWS_KEPT_TOGETHER = 25


def write_word(path: Path, tables: Sequence[Table]) -> None:
    document: Any = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    page = document.sections[0]
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(_MARGIN_MM)
    document.styles.element.append(parse_xml(_STYLE))
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = "Arial", Pt(8.5)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(2)
    normal.paragraph_format.line_spacing = 1
    for number, table in enumerate(tables, 1):
        # A table of numbers that would wrap gets a page on its side.
        numbers = table.text_columns < len(table.header)
        wide = numbers and table.letters_across() > _letters(_PAGE_MM[0])
        if number > 1 and wide != (page.orientation == WD_ORIENT.LANDSCAPE):
            page = document.add_section()
        across, down = _PAGE_MM[::-1] if wide else _PAGE_MM
        page.orientation = WD_ORIENT.LANDSCAPE if wide else WD_ORIENT.PORTRAIT
        page.page_width, page.page_height = Mm(across), Mm(down)
        caption = document.add_paragraph()
        caption.add_run(f"Table {number}. ").bold = True
        caption.add_run(f"{table.title}.")
        caption.paragraph_format.space_before = Pt(20)
        caption.paragraph_format.keep_with_next = True
        _add_grid(document, table, across)
        if table.note:
            document.add_paragraph().add_run(table.note).font.size = Pt(7.5)
    with atomic(path) as partial:
        document.save(str(partial))


def _letters(page_mm: int) -> int:
    return round((page_mm - 2 * _MARGIN_MM) / _LETTER_MM)


def _add_grid(document: Any, table: Table, page_mm: int) -> None:
    grid = document.add_table(0, len(table.header), "Journal")
    grid.autofit = False
    for column, share in zip(grid.columns, table.widths(_letters(page_mm)), strict=True):
        column.width = Mm(share * (page_mm - 2 * _MARGIN_MM))
    for index, texts in enumerate([table.header, *table.rows]):
        row = grid.add_row()
        # python-docx has no names for a row that stays whole, or that repeats on every page.
        for flag in ("w:cantSplit", "w:tblHeader")[: 1 if index else 2]:
            row._tr.get_or_add_trPr().append(OxmlElement(flag))
        for number, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph.add_run(text)
            if number >= table.text_columns:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            elif len(table.rows) <= _MOST_ROWS_KEPT_TOGETHER:
                paragraph.paragraph_format.keep_with_next = bool(
                    table.note or index < len(table.rows)
                )
