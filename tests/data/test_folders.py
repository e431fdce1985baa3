"""What else lies in a data folder: masks, previews, and classes one level down."""

import numpy as np
import pytest
import tifffile

from oscc_tl import UserError
from oscc_tl.data.sources import list_data
from oscc_tl.tasks.classification.folders import ask_of_folders
from tests.data.pictures import save, texture
from tests.notices import values_of


def names_in(folder):
    listing = list_data(folder, labelled=False)
    return set(listing.table["_name"]), listing.warnings


@pytest.mark.parametrize(
    "name", ["OSCC/label/{}.png", "OSCC/image/{}_mask.jpg", "OSCC/Maske/{}.png", "GT/OSCC/x{}.bmp"]
)
@pytest.mark.parametrize("values", [(0, 255), (0, 1, 2), (255, 128)])
def test_masks_are_passed_over_and_blank_tiles_are_not(tmp_path, name, values):
    pictures = {f"{place}/{n}.png" for place in ("OSCC/image", "Glass") for n in range(6)}
    for n in range(6):
        save(tmp_path / f"OSCC/image/{n}.png", texture(n, 64))
        save(tmp_path / f"Glass/{n}.png", np.full((64, 64, 3), 255, np.uint8))
        mask = np.resize(values, 4).repeat(16).astype(np.uint8) * np.ones((64, 1), np.uint8)
        save(tmp_path / name.format(n), mask if n else np.full_like(mask, values[0]))
    names, warned = names_in(tmp_path)
    assert names == pictures and values_of("companions_passed_over", warned)["count"] == 6


@pytest.mark.parametrize(
    "name", ["P{0}/P{0}_macro.jpg", "P{0}/P{0}.png", "P{0}/label.jpg", "thumbs/P{0}.jpg"]
)
def test_a_slides_preview_is_no_case(tmp_path, name):
    for n in range(3):
        save(
            tmp_path / name.format(n),
            np.pad(texture(n), [(9, 9), (40, 9), (0, 0)], constant_values=235),
        )
        (tmp_path / f"P{n}").mkdir(exist_ok=True)
        with tifffile.TiffWriter(tmp_path / f"P{n}/P{n}.tif") as file:
            for level in (0, 1):
                file.write(texture(n, 64 >> level), tile=(16, 16), subfiletype=level)
    save(tmp_path / "P1/P1_field.jpg", texture(9, 64))
    names, warned = names_in(tmp_path)
    assert names == {"P0/P0.tif", "P1/P1.tif", "P2/P2.tif", "P1/P1_field.jpg"}
    assert values_of("companions_passed_over", warned)["count"] == 3


@pytest.mark.parametrize(
    ("outer", "inner", "asked"),
    [
        (["First Set", "Second Set"], ["100x Normal Images", "100x OSCC Images"], True),
        (["Leeds", "Pune"], ["Keratinising", "Basaloid"], True),
        (["Tata Cancer Centre", "City Hospital"], ["Normal", "OSCC"], True),
        (["Set1", "Set2"], ["Grade 1", "Grade 2"], True),
        (["Normal", "OSCC"], ["Leeds", "Pune"], False),
        (["Stroma", "Mucosa"], ["100x", "400x"], False),
        (["Stroma", "Mucosa"], ["patient 1", "patient 2"], False),
    ],
)
def test_folders_that_are_all_divided_alike_are_asked_about(tmp_path, outer, inner, asked):
    for n, (top, below) in enumerate((top, below) for top in outer for below in inner):
        save(tmp_path / top / below / f"{n}.png", texture(n))
    listing = list_data(tmp_path)
    ask_of_folders(listing, [f"{outer[0]}={outer[0]}"] if asked else [])
    if asked:
        with pytest.raises(UserError, match="or their subfolders"):
            ask_of_folders(listing, [])
