"""The merged cells of an .ods workbook, which the library that reads its values does not give."""

import zipfile
from pathlib import Path
from xml.parsers import expat

# The first and last cell of each, as a row and a column.
Ranges = list[tuple[tuple[int, int], tuple[int, int]]]
_CELLS = ("table:table-cell", "table:covered-table-cell")


def merged_ranges(path: Path) -> dict[str, Ranges]:
    """By worksheet, those that span several rows."""
    found: dict[str, Ranges] = {}
    ranges: Ranges = []
    row = next_row = column = 0

    def opened(tag: str, attributes: dict[str, str]) -> None:
        nonlocal ranges, row, next_row, column
        if tag == "table:table":
            ranges, next_row = found.setdefault(attributes.get("table:name", ""), []), 0
        elif tag == "table:table-row":
            row, column = next_row, 0
            next_row += int(attributes.get("table:number-rows-repeated", 1))
        elif tag in _CELLS:
            if (rows := int(attributes.get("table:number-rows-spanned", 1))) > 1:
                ranges.append(((row, column), (row + rows - 1, column)))
            column += int(attributes.get("table:number-columns-repeated", 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = opened
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        parser.ParseFile(content)
    return found
