"""What users' outlines are read as, and what is said where that is not certain."""

import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import box

from oscc_tl.images.grid import Grid
from oscc_tl.images.source import Source
from oscc_tl.messages.errors import UserError
from oscc_tl.recipes import resolve_settings
from oscc_tl.tasks.segmentation.task import Segmentation
from oscc_tl.tasks.segmentation.truth import UNUSED
from tests.outlines import drawing
from tests.outlines.drawing import HEIGHT, WIDTH, pixels_in, ring, write_annotations, write_mask

SMALL, CORNER = box(0, 0, 20, 20), box(0, 60, 20, 80)
LEFT, RIGHT = box(0, 0, 40, 80), box(40, 0, 104, 80)


@pytest.fixture
def folder(tmp_path):
    return drawing.write_outlined(tmp_path, 4)


def read(folder, **flags):
    given = {} if "annotations" in flags else {"masks": folder / "masks"}
    settings = resolve_settings(None, None, {"data": folder / "m.csv"} | given | flags)[1]
    listing = Segmentation.listed(settings := Segmentation.settled(settings), None)
    return Segmentation(settings, listing.classes, state=listing.task_state), listing


def drawn(folder, *regions, **flags):
    for number in range(4):
        write_annotations(folder / "drawn" / f"{number}.geojson", *(regions if number else ()))
    return read(folder, annotations=folder / "drawn", **flags)


def truth_of(task, listing):
    row = listing.table.iloc[-1]
    with Source(row["path"], "").open() as scene:
        return task.true_classes(row, scene, Grid.over(scene.size, 1))


def test_plain_masks_are_one_class_at_any_size_and_value(folder):
    write_mask(folder / "masks" / "3.png", np.kron(pixels_in(ring(3)), np.ones((3, 3))))
    task, listing = read(folder)
    assert task.classes == ["Tumour", "Other"] and len(listing.table) == 4
    assert np.array_equal(truth_of(task, listing) == 0, pixels_in(ring(3)))
    for rule in ("255=Dysplasia", "tumour=Dysplasia"):
        assert read(folder, relabel=rule, outside="Stroma")[0].classes == ["Dysplasia", "Stroma"]


def test_a_sheet_names_the_patients_of_a_folder(folder):
    sheet = pd.DataFrame({"file": [f"{n}.png" for n in range(4)], "patient": [*"7788"]})
    sheet.to_csv(folder / "sheet.csv", index=False)
    listing = read(folder, data=folder, labels=folder / "sheet.csv")[1]
    assert listing.table["group"].tolist() == [*"7788"]


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (np.ones((WIDTH, HEIGHT)), "2.png is 80 × 104, another shape than its image"),
        (255 * np.eye(HEIGHT, WIDTH), "2.png has only thin lines"),
        (None, "one file named 2 .* needs an empty one"),
    ],
)
def test_a_faulty_mask_is_named(folder, values, said):
    (path := folder / "masks" / "2.png").unlink()
    if values is not None:
        write_mask(path, values)
    with pytest.raises(UserError, match=said):
        read(folder)


def test_masks_that_are_all_empty_are_refused(folder):
    for path in (folder / "masks").iterdir():
        write_mask(path, np.zeros((HEIGHT, WIDTH)))
    with pytest.raises(UserError, match="every file is empty"):
        read(folder)


@pytest.mark.parametrize(
    ("regions", "flags", "classes", "outside"),
    [
        ([("", SMALL)], {}, ["Tumour", "Other"], "Other"),
        ([("Stroma", SMALL), ("Tumor", CORNER)], {}, ["Tumor", "Stroma"], ""),
        ([("Muscle", LEFT), ("Tumor", RIGHT)], {}, ["Tumor", "Muscle"], ""),
        (
            [("Stroma", SMALL), ("Tumor", LEFT)],
            {"outside": "stroma"},
            ["Tumor", "Stroma"],
            "Stroma",
        ),
        ([("B", SMALL), ("A", CORNER)], {"outside": "unused", "positive_class": "B"}, [*"BA"], ""),
    ],
)
def test_what_lies_outside(folder, regions, flags, classes, outside):
    task, listing = drawn(folder, *regions, **flags)
    assert (task.classes, task.outside) == (classes, outside)
    # Without a class outside, a picture with no outlines has nothing to teach.
    assert [row.reason for row in listing.left_out] == ([] if outside else ["nothing is outlined"])


@pytest.mark.parametrize(
    ("regions", "flags", "said"),
    [
        ([("Necrosis", SMALL), ("Tumor", CORNER)], {}, "not certain what lies outside"),
        ([("Stroma", SMALL), ("Tumor", LEFT)], {}, r"cover about 4\d% of the tissue"),
        ([("", SMALL), ("Tumor", CORNER)], {}, "have no class"),
        ([("Tumor", SMALL)], {"outside": "unused"}, "needs a second class"),
    ],
)
def test_it_asks_where_that_is_not_certain(folder, regions, flags, said):
    with pytest.raises(UserError, match=said):
        drawn(folder, *regions, **flags)


def test_only_what_was_looked_at_is_used(folder):
    tumour, ignored, dropped = box(5, 5, 35, 50), box(10, 10, 20, 20), box(5, 60, 15, 70)
    regions = ("Region*", LEFT), ("Tumor", tumour), ("Ignore*", ignored), ("Fold", dropped)
    truth = truth_of(*drawn(folder, *regions, relabel="Fold="))
    assert np.array_equal(truth == 0, pixels_in(tumour - ignored))
    assert np.array_equal(truth == UNUSED, pixels_in(shapely.union_all([RIGHT, ignored, dropped])))


def test_a_fold_that_would_train_without_tumour_is_refused(folder):
    task, listing = read(folder, folds=2)
    with pytest.raises(UserError, match="fold 1 trains without Tumour"):
        task.check(listing.table.assign(fold=[0, 1, 1, 1], split="train"))


@pytest.mark.parametrize(
    "flags",
    [
        *({"epochs": 3}, {"clinical": "site"}, {"test_views": 8}, {"aggregate": "attention"}),
        *({"treat_as": "tiles"}, {"number_column": "depth"}, {"label_column": "site"}),
    ],
)
def test_a_setting_that_cannot_act_is_refused(folder, flags):
    with pytest.raises(UserError, match=f"--{next(iter(flags)).replace('_', '-')} "):
        read(folder, **flags)
