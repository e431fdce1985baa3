"""Scales, scenes, and the two origins of a slide with unscanned margins."""

import numpy as np
import pytest
import tifffile

from oscc_tl import UserError, patches
from oscc_tl.images.samples import AS_STORED
from oscc_tl.images.slides import open_scene
from oscc_tl.images.source import Source
from tests.data.pictures import save, texture, write_pyramid
from tests.images.drawing import annotation, box, geojson, places
from tests.images.scanner_files import write_with_unscanned_margin

PIXELS = texture(0, 512)


@pytest.mark.parametrize(
    ("dots", "unit", "scale"),
    [(2e4, "CENTIMETER", 0.5), (101_600, "INCH", 0.25), (4e3, "CENTIMETER", 2.5)]
    + [(dots, "INCH", None) for dots in (72, 2400, 4800, 9600)]
    + [(2e4, "NONE", None)],
)
def test_a_flat_tiffs_tags_count_where_a_microscope_could_give_them(tmp_path, dots, unit, scale):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, resolution=(dots, dots), resolutionunit=unit)
    assert open_scene(tmp_path / "a.tif").microns_per_pixel == scale
    assert open_scene(tmp_path / "a.tif", reading=AS_STORED).microns_per_pixel is None


def test_a_pyramid_at_2400_dpi_states_no_scale(tmp_path):
    path = write_pyramid(tmp_path / "a.tif", PIXELS, 25_400 / 2400)
    assert open_scene(path).microns_per_pixel is None
    assert open_scene(path, reading=AS_STORED).microns_per_pixel == pytest.approx(10.58, 0.01)


def test_pixels_that_are_not_square_are_named(tmp_path):
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS, metadata=sizes)
    tags = {"resolution": (4e4, 2e4), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(tmp_path / "flat.tif", PIXELS, **tags)
    with tifffile.TiffWriter(tmp_path / "pyramid.tif") as file:
        file.write(PIXELS, tile=(64, 64), **tags)
        file.write(PIXELS[::2, ::2], tile=(64, 64), subfiletype=1)
    for path in tmp_path.iterdir():
        with pytest.raises(UserError, match=r"not square: 0.25 µm across and 0.5 down"):
            Source(path, path).open()
        assert Source(path, path, 0.25).open().microns_per_pixel == 0.25


def write_scenes(path, scenes, **options):
    with tifffile.TiffWriter(path) as file:
        for name, pixels, scale in scenes:
            metadata = {"Name": name, "PhysicalSizeX": scale}
            file.write(pixels, subifds=len(options), metadata=metadata, **options)
            if options:
                file.write(pixels[::2, ::2], subfiletype=1, **options)
    return path


def test_every_section_of_a_file_is_read_and_no_label_or_level(tmp_path, capsys):
    second = texture(1, 512)[:384, :256]
    scenes = [("ROI 1", second, 0.5), ("ROI 2", PIXELS, 0.5), ("label image", second, 0.5)]
    path = write_scenes(
        tmp_path / "a.ome.tif", [*scenes, ("", PIXELS[::4, ::4], 0.5)], tile=(64, 64)
    )
    expected = np.full((1024 + 384, 512, 3), 255, np.uint8)
    expected[:512], expected[1024:, :256] = PIXELS, second
    with open_scene(path) as scene:
        np.testing.assert_array_equal(scene.thumbnail(2000), expected)
        np.testing.assert_array_equal(
            scene.read(200, 1000, 128, 128, 128), expected[1000:1128, 200:328]
        )
        assert np.abs(scene.thumbnail(704) - expected[::2, ::2].astype(int)).mean() < 1
    assert open_scene(path, reading=AS_STORED).size == (512, 512)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("options", [{"tile": (64, 64)}, {}])
def test_a_scene_that_is_not_read_is_named(tmp_path, capsys, options):
    path = write_scenes(
        tmp_path / "a.ome.tif", [("", PIXELS, 0.5), ("", PIXELS[:256], 0.25)], **options
    )
    assert open_scene(path).size == (512, 512)
    assert "Not every scene is read" in capsys.readouterr().err


@pytest.fixture
def margined(tmp_path):
    """The file is 1,024 × 768 px, and its scanned area the last 512 of each."""
    write_with_unscanned_margin(tmp_path / "in/OSCC/a.tif", PIXELS)
    return lambda **options: set(
        places(patches(tmp_path / "in", out=tmp_path / "out", size=128, overwrite=True, **options))
    )


@pytest.mark.parametrize("shrink", [1, 8])
def test_a_mask_of_the_file_or_of_the_scanned_area_marks_one_place(margined, tmp_path, shrink):
    whole = np.zeros((768, 1024), np.uint8)
    whole[256 + 128 : 256 + 256, 512 + 256 : 512 + 384] = 255
    for mask in (whole, whole[256:, 512:]):
        save(tmp_path / "masks/a.png", mask[::shrink, ::shrink])
        assert margined(masks=tmp_path / "masks") == {(256, 128)}


def test_a_mask_that_fits_both_is_refused(tmp_path):
    write_with_unscanned_margin(tmp_path / "in/OSCC/a.tif", PIXELS, 512, 512)
    save(tmp_path / "masks/a.png", np.eye(64, dtype=np.uint8))
    with pytest.raises(UserError, match="fits both"):
        patches(tmp_path / "in", out=tmp_path / "out", masks=tmp_path / "masks")


def test_qupath_and_asap_mark_one_place(margined, tmp_path):
    drawn = tmp_path / "in/OSCC/a.geojson"
    drawn.write_text(geojson(annotation("Tumor", box(256, 128, 384, 256))))
    assert margined() == {(256, 128)}
    points = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in box(768, 384, 896, 512))
    drawn.unlink()
    drawn.with_suffix(".xml").write_text(
        f"<ASAP_Annotations><Annotation>{points}</Annotation></ASAP_Annotations>"
    )
    assert margined() == {(256, 128)}


def test_tiles_that_are_much_enlarged_are_announced(tmp_path, capsys):
    path = write_pyramid(tmp_path / "a.tif", PIXELS[:128, :128], 4)
    patches(
        path,
        out=tmp_path / "out",
        size=256,
        stride=2048,
        microns_per_pixel=0.5,
        min_tissue=0,
        min_sharpness=0,
    )
    assert "enlarged 8.0 times" in capsys.readouterr().err
