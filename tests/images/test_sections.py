"""Files that hold more than one scan, and slides that hold more than one patient."""

import numpy as np
import pytest

import oscc_tl
from oscc_tl import UserError
from oscc_tl.images.slides import open_scene
from oscc_tl.storage.tables import read_table
from tests.data.pictures import save, texture
from tests.images.drawing import annotation, box, geojson, places
from tests.images.test_geometry import write_scenes

LARGE, TALL = texture(0, 384)[:256], texture(1, 320)[:, :128]
CUT = {"size": 64, "min_sharpness": 0, "overwrite": True}


@pytest.mark.parametrize("name", ["overview", "Image 1"])
def test_an_overview_with_more_pixels_is_not_the_scan(tmp_path, name):
    scenes = [(name, texture(2, 512), 2.7), ("20x", LARGE, 0.5)]
    with open_scene(write_scenes(tmp_path / "a.ome.tif", scenes, tile=(64, 64))) as scene:
        assert (scene.size, scene.microns_per_pixel) == ((384, 256), 0.5)


@pytest.fixture
def cut(tmp_path):
    scenes = [("ROI 1", TALL, 0.5), ("ROI 2", LARGE, 0.5)]
    slide = write_scenes(tmp_path / "a.ome.tif", scenes, tile=(64, 64))

    def cut(name, region):
        if name.endswith("png"):
            given = {"masks": save(tmp_path / "masks" / name, region).parent}
        else:
            (tmp_path / name).write_text(geojson(annotation("Tumor", region)))
            given = {}
        return set(places(oscc_tl.patches(slide, out=tmp_path / "out", **CUT, **given)))

    return cut


def test_regions_that_fit_two_sections_are_refused(cut):
    with pytest.raises(UserError, match="2 sections, and it is not certain which"):
        cut("a.geojson", box(0, 0, 64, 64))


@pytest.mark.parametrize(
    ("name", "region", "corners"),
    [
        ("a.ome.tif - ROI 1.geojson", box(0, 0, 64, 64), {(0, 1024)}),
        ("a.ome.tif - ROI 2.geojson", box(0, 0, 64, 64), {(0, 0)}),
        ("a.geojson", box(320, 0, 384, 64), {(320, 0)}),
        ("a.geojson", box(64, 256, 128, 320), {(64, 1280)}),
        ("a.png", np.pad(np.full((64, 64), 255, np.uint8), [(0, 256), (0, 64)]), {(0, 1024)}),
    ],
)
def test_regions_go_to_the_section_that_their_name_or_size_gives(cut, name, region, corners):
    assert cut(name, region) == corners


def test_a_czi_that_cannot_be_decoded_is_to_be_exported(tmp_path):
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE".ljust(1024, b"\0"))
    with pytest.raises(UserError, match=r"JPEG XR.*Export it as OME-TIFF"):
        open_scene(tmp_path / "a.czi")


@pytest.mark.parametrize("key", ["Case ID", "Unique ID", "Remark"])
def test_a_cores_tiles_are_its_patients(tmp_path, capsys, key):
    owners = {"a": ["P1", "P1", "P2"], "b": ["P2", "P3", "P4"]}
    for seed, (name, own) in enumerate(owners.items()):
        save(tmp_path / f"in/{name}.png", texture(seed, 384)[:128])
        cores = [
            annotation("Tumor", box(128 * n, 0, 128 * n + 128, 128), metadata={key: patient})
            for n, patient in enumerate(own)
        ]
        for core in cores:
            core["properties"]["objectType"] = "tmaCore"
        (tmp_path / f"in/{name}.geojson").write_text(geojson(*cores))
    rows = read_table(oscc_tl.patches(tmp_path / "in", out=tmp_path / "out", **CUT))
    whose = [owners[row.source[-5]][int(row.x) // 128] for row in rows.itertuples()]
    if key == "Remark":
        assert rows["group"].nunique() == 2 and "name no patient" in capsys.readouterr().err
    else:
        assert len(rows) == 24 and rows["group"].tolist() == whose
