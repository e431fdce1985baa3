import gzip
import json
import zipfile

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.draw import polygon2mask

from oscc_tl import UserError, patches
from oscc_tl.images.labelling import annotations, regions
from oscc_tl.images.labelling.regions import Outlines
from oscc_tl.images.scenes import Photograph
from oscc_tl.images.tiling import covering
from tests.data.pictures import save, texture
from tests.images.drawing import annotation, box, geojson, places

PIXELS = texture(0, 160)
CORNER = annotation("Tumor", box(0, 0, 32, 32))


def cut(folder, content, name="a.geojson", label="", **options):
    """The 5 × 5 tiles as rows of their labels' initials."""
    save(folder / "in" / label / "a.png", PIXELS)
    (folder / "in" / label / name).write_text(content)
    found = places(patches(folder / "in", out=folder / "out", size=32, overwrite=True, **options))
    starts = range(0, 160, 32)
    return " ".join("".join(found.get((x, y), ".")[:1] for x in starts) for y in starts)


def test_the_inner_region_wins_in_any_order(tmp_path):
    nested = [
        annotation("Stroma", box(0, 0, 160, 160)),
        annotation("Tumor", box(32, -3, 128, 128)),
        annotation("Stroma", box(64, 64, 96, 96)),
    ]
    for order in (nested, nested[::-1]):
        assert cut(tmp_path, geojson(*order)) == "STTTS STTTS STSTS STTTS SSSSS"
    assert cut(tmp_path, geojson(*nested), relabel=["tumor="]) == "S...S S...S S.S.S S...S SSSSS"
    with pytest.raises(UserError, match="Did you mean 'Tumor'"):
        cut(tmp_path, geojson(*nested), relabel=["Tumour=x"])


def test_merged_classes_fill_a_tile_together(tmp_path):
    halves = geojson(annotation("G1", box(0, 0, 48, 32)), annotation("G2", box(48, 0, 96, 32)))
    assert cut(tmp_path, halves).startswith("G.G..")
    assert cut(tmp_path, halves, relabel=["G1=Cancer", "G2=Cancer"]).startswith("CCC..")


def test_names_are_classes_unless_there_is_a_label_and_then_that_is_said(tmp_path, capsys):
    named = geojson(annotation(None, box(0, 0, 64, 32), name="Tumor"))
    assert cut(tmp_path / "1", named).startswith("TT...")
    assert "not used" not in capsys.readouterr().err
    assert cut(tmp_path / "2", named, label="OSCC").startswith("OO...")
    assert "names were not used: Tumor" in capsys.readouterr().err


def test_what_a_program_drew_is_no_label(tmp_path):
    whole = box(0, 0, 160, 160)
    made = [annotation("Stroma", whole, objectType=kind) for kind in ("tile", "detection", "cell")]
    made.append(annotation("Stroma", whole, objectType=None) | {"id": "PathTileObject"})
    assert cut(tmp_path, geojson(CORNER, *made)).replace(".", "").strip() == "T"
    with pytest.raises(UserError, match="4 tiles and detections are not annotations"):
        cut(tmp_path, geojson(*made))


@pytest.mark.parametrize("beside", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "p.1.geojson",
        "P.1.ome.geojson",
        "p.1.ome.tif.geojson",
        "p.1.ome.tif - Image0.geojson",
        "p.1.geojson.gz",
        "p.1.zip",
    ],
)
def test_files_as_qupath_names_and_packs_them(tmp_path, name, beside):
    tifffile.imwrite(tmp_path / "p.1.ome.tif", PIXELS)
    (tmp_path / "drawn").mkdir()
    path, content = tmp_path / ("" if beside else "drawn") / name, geojson(CORNER).encode()
    if name.endswith("zip"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("p.1.geojson", content)
    else:
        path.write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    folder = None if beside else path.parent
    manifest = patches(tmp_path, out=tmp_path / "out", size=32, annotations=folder)
    assert places(manifest) == {(0, 0): "Tumor"}


def points(tag, ring):
    return "".join(f'<{tag} X="{x},0" Y="{y}"/>' for x, y in ring)


def test_asaps_xml(tmp_path):
    shapes = [("Spline", "Tumor", 96), ("Rectangle", "Exclusion", 32), ("PointSet", "Dots", 160)]
    drawn = "".join(
        f'<Annotation Name="Annotation 0" Type="{kind}" PartOfGroup="{group}"><Coordinates>'
        f"{points('Coordinate', box(0, 0, side, side)[:4])}</Coordinates></Annotation>"
        for kind, group, side in shapes
    )
    content = f"<ASAP_Annotations><Annotations>{drawn}</Annotations></ASAP_Annotations>"
    assert cut(tmp_path, content, "a.xml") == "ETT.. TTT.. TTT.. ..... ....."


def test_imagescopes_xml_with_a_negative_pen_an_ellipse_and_a_ruler(tmp_path):
    def region(ring, **stated):
        attributes = " ".join(f'{name}="{value}"' for name, value in stated.items())
        return f"<Region {attributes}><Vertices>{points('Vertex', ring)}</Vertices></Region>"

    layers = {
        "Tumor": region(box(0, 0, 160, 32)) + region(box(64, -9, 96, 40), NegativeROA=1),
        "Normal": region([(0, 64), (96, 160)], Type=2) + region([(96, 32), (160, 160)], Type=4),
    }
    drawn = "".join(
        f'<Annotation Name="{name}"><Regions>{own}</Regions></Annotation>'
        for name, own in layers.items()
    )
    found = cut(tmp_path, f"<Annotations>{drawn}</Annotations>", "a.xml")
    assert found == "TT.TT ..... .N... NNN.. .N..."


def test_a_cameras_xml_is_not_an_annotation(tmp_path):
    assert cut(tmp_path, "<Exposure/>", "a.xml", "OSCC") == " ".join(["OOOOO"] * 5)


def test_shares_agree_with_a_raster_for_outlines_that_cross_themselves(tmp_path):
    random, scene = np.random.default_rng(0), Photograph(Image.fromarray(PIXELS))
    boxes = covering(scene.size, (32, 32), 32, edges=False)
    for _ in range(10):
        ring = random.uniform(-30, 190, (7, 2))
        (tmp_path / "a.geojson").write_text(geojson(annotation("a", ring.tolist())))
        found = Outlines(tmp_path / "a.geojson", False).covering(scene, boxes, 0.5, {"a": "a"})
        raster = polygon2mask((160, 160), ring[:, ::-1] - 0.5)
        shares = raster.reshape(5, 32, 5, 32).mean((1, 3)).ravel()
        clear = np.abs(shares - 0.5) > 0.02
        np.testing.assert_array_equal(np.array(found, bool)[clear], shares[clear] > 0.5)


def test_limits(tmp_path, monkeypatch):
    many = geojson(*(annotation(f"c{n}", box(0, 0, 160, 160)) for n in range(3000)))
    with pytest.raises(UserError, match=r"a\.geojson has 3,000 classes; the limit is 1,000"):
        cut(tmp_path, many)
    monkeypatch.setattr(regions, "MAX_OVERLAPS", 8)
    with pytest.raises(UserError, match=r"a\.geojson overlap in over 8 pairs"):
        cut(tmp_path, geojson(*[CORNER] * 3))
    monkeypatch.setattr(annotations, "MAX_ANNOTATION_BYTES", 10_000)
    (tmp_path / "b.geojson.gz").write_bytes(gzip.compress(many.encode()))
    with pytest.raises(UserError, match=r"b\.geojson\.gz holds over 10,000 bytes"):
        annotations.read_annotations(tmp_path / "b.geojson.gz")


def test_a_microarrays_cores_give_their_children_and_never_their_names(tmp_path):
    def core(name, left, **more):
        return annotation(
            None, box(left, 0, left + 64, 64), objectType="tmaCore", name=name, **more
        )

    inner = annotation("Stroma", box(0, 32, 32, 64))
    child = annotation("Tumor", box(0, 0, 64, 64), childObjects=[inner])
    cores = core("A-1", 0, childObjects=[child]), core("A-2", 96, isMissing=True)
    hierarchy = {
        "root": {"geometry": None, "properties": {"objectType": "root", "children": cores}}
    }
    for content in (geojson(*cores), json.dumps(hierarchy)):
        assert cut(tmp_path / "a", content) == "TT... ST... ..... ..... ....."
    bare = geojson(core("A-1", 0), cores[1])
    assert cut(tmp_path / "b", bare, label="OSCC") == "OO... OO... ..... ..... ....."
    (tmp_path / "bare.geojson").write_text(bare)
    assert Outlines(tmp_path / "bare.geojson", image_has_label=False).classes == set()


def test_only_the_plane_that_is_read_is_annotated(tmp_path, capsys):
    deeper = annotation("Stroma", box(64, 0, 96, 32))
    deeper["geometry"]["plane"] = {"c": -1, "z": 2, "t": 0}
    assert cut(tmp_path, geojson(CORNER, deeper)) == "T.... ..... ..... ..... ....."
    assert "other planes" in capsys.readouterr().err
    with pytest.raises(UserError, match="other planes"):
        cut(tmp_path, geojson(deeper))
