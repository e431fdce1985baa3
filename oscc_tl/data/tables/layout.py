"""A workbook's hidden rows and merged cells, where the library that reads its values is silent."""

import io
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

import xlrd

# The first and last cell of each, as a row and a column.
Ranges = list[tuple[tuple[int, int], tuple[int, int]]]
_CELLS = ("table:table-cell", "table:covered-table-cell")
_HIDING = rb"""\s(?:hidden=["'](?:1|true)|ht=["']0(?:\.0*)?)["']"""
# No worksheet has more, though its empty rest may be hidden.
_MOST_ROWS = 2**20


@dataclass
class Layout:
    # Counted from 1. A filter hides rows in the same way.
    hidden: set[int] = field(default_factory=set)
    # Those that span several rows; None where the library knows them.
    merged: Ranges | None = None


def layouts(path: Path) -> dict[str, Layout]:
    """By worksheet."""
    if not zipfile.is_zipfile(path):
        return _of_xls(path)
    with zipfile.ZipFile(path) as archive:
        return (_of_ods if "content.xml" in archive.namelist() else _of_xlsx)(archive)


def _of_xls(path: Path) -> dict[str, Layout]:
    with xlrd.open_workbook(path, io.StringIO(), formatting_info=True) as book:
        return {
            sheet.name: Layout({n + 1 for n, row in sheet.rowinfo_map.items() if row.hidden})
            for sheet in book.sheets()
        }


def _of_xlsx(archive: zipfile.ZipFile) -> dict[str, Layout]:
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{name}"))
        for name in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    parts = {link.get("Id"): link.get("Target", "") for link in links}
    found = {}
    for sheet in book.findall(".//{*}sheet"):
        part = parts[next(value for name, value in sheet.items() if name.endswith("}id"))]
        content = archive.read(part[1:] if part.startswith("/") else f"xl/{part}")
        found[sheet.get("name", "")] = Layout(_hidden_rows(content))
    return found


def _hidden_rows(worksheet: bytes) -> set[int]:
    """A search for the rows' tags, since to parse every cell again would double the wait."""
    rows = worksheet.partition(b"sheetData")[2]
    if not any(sign in rows for sign in (b"hidden=", b'ht="0', b"ht='0")):
        return set()
    hidden, number = set(), 0
    for tag in re.findall(rb"<(?:\w+:)?row\b[^>]*", rows):
        stated = re.search(rb"""\sr=["'](\d+)""", tag)
        number = int(stated[1]) if stated else number + 1
        if re.search(_HIDING, tag):
            hidden.add(number)
    return hidden


def _of_ods(archive: zipfile.ZipFile) -> dict[str, Layout]:
    found: dict[str, Layout] = {}
    hidden: set[int] = set()
    merged: Ranges = []
    row = next_row = column = 0

    def opened(tag: str, attributes: dict[str, str]) -> None:
        nonlocal hidden, merged, row, next_row, column
        if tag == "table:table":
            hidden, merged, next_row = set(), [], 0
            found[attributes.get("table:name", "")] = Layout(hidden, merged)
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(attributes.get("table:number-rows-repeated", 1))
            if attributes.get("table:visibility", "visible") != "visible":
                hidden.update(range(row + 1, min(next_row, _MOST_ROWS) + 1))
        elif tag in _CELLS:
            if (rows := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                merged.append(((row, column), (row + rows - 1, column)))
            column += int(attributes.get("table:number-columns-repeated", 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = opened
    with archive.open("content.xml") as content:
        parser.ParseFile(content)
    return found
