"""What the page draws of an outlined picture: the model's polygons, and any that were given."""

from pathlib import Path

from oscc_tl.messages.errors import UserError
from oscc_tl.report.cases.segmentation import SegmentationCases
from oscc_tl.runs.outline_files import given_beside, read_polygons
from oscc_tl.viewer.worker import Reply


def outlines_of(path: Path | None, answer: SegmentationCases) -> list[Reply]:
    """For each class."""
    if path is None:
        raise UserError("The model was trained on this picture. To outline it, use predict.")
    drawn = read_polygons(path)
    given = read_polygons(given_beside(path)) if answer.compared else {}
    return [
        {"name": name, "drawn": drawn.get(name, []), "given": given.get(name, [])}
        for name in answer.names
    ]
