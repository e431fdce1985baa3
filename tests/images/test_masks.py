import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from oscc_tl import UserError, patches
from oscc_tl.images.labelling import masks
from tests.data.pictures import save, texture
from tests.images.drawing import places

VALUES = np.kron([[1, 0], [0, 2]], np.ones((64, 64))).astype(np.uint8)
ONES = (VALUES == 1).astype(np.uint8)
COLOURS = np.array([[255, 255, 255], [200, 0, 0], [0, 0, 0]], np.uint8)


def cut(folder, names="a", label="OSCC", **options):
    for name in names:
        save(folder / "in" / label / f"{name}.png", texture(0, 128))
    options |= {"size": 64, "masks": folder / "masks", "overwrite": True}
    return patches(folder / "in", out=folder / "out", **options)


def with_palette(path, values, palette=COLOURS):
    image = Image.fromarray(values)
    image.putpalette(np.ravel(palette).tolist())
    image.save(path)


def pyramid(path, values):
    with tifffile.TiffWriter(path) as file:
        for level in (0, 1):
            file.write(values[:: 2**level, :: 2**level], tile=(32, 32), subfiletype=level)


WRITERS = {
    "a.png": save,
    "a_mask.tif": pyramid,
    "a-labels.png": with_palette,
    "a_labels.tif": with_palette,
    "a.ome.tif": lambda path, v: tifffile.imwrite(path, v.astype("u2"), byteorder=">"),
    "a_label.png": lambda path, v: save(path, v.astype("u2")),
    "a.png.tif": lambda path, v: tifffile.imwrite(path, v.astype("i4")),
    "a.tiff": lambda path, v: tifffile.imwrite(path, v.astype("f4")),
    "a.bmp": lambda path, v: save(path, np.dstack([v, v, v])),
    "a-mask.png": lambda path, v: save(path, np.dstack([v, 0 * v, 0 * v])),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_one_value_marks_a_region_and_several_are_classes(tmp_path, name):
    (tmp_path / "masks").mkdir()
    WRITERS[name](tmp_path / "masks" / name, ONES)
    assert places(cut(tmp_path)) == {(0, 0): "OSCC"}
    WRITERS[name](tmp_path / "masks" / name, VALUES)
    assert places(cut(tmp_path)) == {(0, 0): "1", (64, 64): "2"}


SMOOTH = cv2.GaussianBlur(ONES * 255, (0, 0), 2)


@pytest.mark.parametrize(
    "name, write",
    [
        ("a.png", lambda path: save(path, SMOOTH)),
        ("a.jpg", lambda path: save(path, ONES * 255, quality=40)),
        ("a.png", lambda path: save(path, ONES > 0)),
        ("a.tif", lambda path: save(path, ONES > 0, compression="group4")),
        ("a.tif", lambda path: tifffile.imwrite(path, SMOOTH / 300 + 0.01)),
        ("a.png", lambda path: save(path, COLOURS[ONES])),
        ("a.png", lambda path: save(path, np.dstack([0 * ONES] * 3 + [255 * ONES]))),
        ("a.png", lambda path: with_palette(path, 1 - ONES, COLOURS[[0, 2]])),
    ],
)
def test_other_ways_to_paint_one_region(tmp_path, name, write):
    (tmp_path / "masks").mkdir()
    write(tmp_path / "masks" / name)
    assert places(cut(tmp_path)) == {(0, 0): "OSCC"}


def test_values_are_named_dropped_or_taken_as_one(tmp_path, capsys):
    save(tmp_path / "masks" / "a.png", VALUES)
    cut(tmp_path)
    assert "--relabel 1=NAME" in capsys.readouterr().err
    assert places(cut(tmp_path, relabel=["1=Tumor", "2="])) == {(0, 0): "Tumor"}
    assert places(cut(tmp_path, binary_masks=True)) == {(0, 0): "OSCC", (64, 64): "OSCC"}
    save(
        tmp_path / "masks" / "a.png", np.array([[0, 0, 0], [200, 0, 0], [0, 9, 255]], "u1")[VALUES]
    )
    assert places(cut(tmp_path)) == {(0, 0): "#c80000", (64, 64): "#0009ff"}


def test_a_mask_that_shows_one_of_the_sets_classes_keeps_that_class(tmp_path):
    save(tmp_path / "masks" / "a.png", VALUES)
    save(tmp_path / "masks" / "b.png", 2 * ONES[::-1])
    assert places(cut(tmp_path, "ab")) == {(0, 0): "1", (64, 64): "2", (0, 64): "2"}


def test_a_large_mask_is_thinned_as_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(masks, "_MAX_SIDE", 50)
    monkeypatch.setattr(masks, "_PIECE", 40)
    pyramid(tmp_path / "a.tif", VALUES)
    np.testing.assert_array_equal(masks.Mask(tmp_path / "a.tif")._values, VALUES[::3, ::3])


def test_too_many_values_are_named(tmp_path):
    save(tmp_path / "masks" / "a.png", np.arange(1600, dtype="u2").reshape(40, 40))
    with pytest.raises(UserError, match=r"a\.png has 1,599 values.*--binary-masks"):
        cut(tmp_path)
