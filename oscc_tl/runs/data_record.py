"""What run.json says of a set: its size, who was left out, and how its files were read."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from oscc_tl.data.dataset import Dataset, ImageSet
from oscc_tl.images.reading import RESIZE_FILTER, is_slide
from oscc_tl.images.samples import Reading
from oscc_tl.runs.record import (
    BagsRecord,
    CutRecord,
    DataRecord,
)

SPLITS = ("train", "val", "calibration", "test")
_SOURCES_TRIED = 50


def class_counts(table: pd.DataFrame, classes: list[str]) -> dict[str, dict[str, int]]:
    counts = pd.crosstab(table["split"], table["label"]).reindex(columns=classes, fill_value=0)
    return {split: counts.loc[split].to_dict() for split in SPLITS if split in counts.index}


def set_record(dataset: Dataset, table: pd.DataFrame) -> dict[str, Any]:
    """The part of a `DataRecord` that an evaluation has of its own."""
    return {
        "fingerprint": dataset.fingerprint,
        "synthetic": dataset.synthetic,
        "credit": dataset.credit,
        "grouped_by": dataset.grouping,
        "counts": class_counts(table, dataset.classes),
        "found": dataset.files_found,
        "left_out": dataset.files_left_out,
        "groups_found": dataset.groups_found,
        "groups_left_out": dataset.groups_left_out,
    }


def _made_of(bags: pd.DataFrame) -> Literal["photograph", "slide"]:
    """`embed` lists each bag's source. Other tools make bags of slides."""
    sources = [path for path in bags.get("source", ())[:_SOURCES_TRIED] if Path(path).suffix]
    return "photograph" if 2 * sum(map(is_slide, sources)) < len(sources) else "slide"


def data_record(dataset: Dataset, table: pd.DataFrame, cuts: bool) -> DataRecord:
    record = DataRecord(
        **set_record(dataset, table),
        resize_filter=RESIZE_FILTER,
        microns_per_pixel=dataset.microns_per_pixel,
        field_px=(0, 0),
        largest_px=(0, 0),
    )
    if stored := dataset.stored:
        encoder = stored.attributes.get("encoder")
        record.bags = BagsRecord(
            **stored._asdict(), encoder=None if encoder is None else str(encoder)
        )
        record.bags.noun = _made_of(table)
        record.reading = str(Reading.from_attributes(stored.attributes))
        return record
    assert isinstance(dataset, ImageSet) and dataset.tiling
    record.reading = str(dataset.reading)
    record.field_px, record.tissue_rule = dataset.tiling.field, str(dataset.tiling.tissue)
    whole = np.sort(np.delete(dataset.sizes, list(dataset.cut), axis=0))
    largest = np.array(dataset.tiling.largest)
    if len(whole) and not cuts:
        # A tile at a finer scale has more pixels, and shows no more tissue.
        largest = np.minimum(largest, whole.max(axis=0))
    record.largest_px = (int(largest[0]), int(largest[1]))
    if cuts:
        slides = sum(bool(case.extent and case.extent.is_slide) for case in dataset.cut.values())
        record.cut = CutRecord(noun="slide" if 2 * slides > len(table) else "photograph")
        record.cut.low_power, record.cut.stride = dataset.tiling.low_power, dataset.tiling.stride
    return record
