"""From masks to polygons and their scores, through every command."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from sklearn.metrics import f1_score, jaccard_score

import oscc_tl
from oscc_tl.messages.errors import UserError
from oscc_tl.outputs.place import Place, files_under
from tests.outlines import drawing
from tests.outlines.drawing import pixels_in, ring, shapes_in, train_outlines
from tests.tiny import record_of
from tests.viewer.visiting import Visitor

pytestmark = pytest.mark.slow


def drawn_in(path, name="Tumour"):
    return pixels_in(shapely.MultiPolygon(shapes_in(path, name)))


def test_the_scores_are_those_of_the_polygons(outlines_run):
    rows = pd.read_csv(outlines_run / "predictions.csv")
    scores = json.loads((outlines_run / "metrics.json").read_text())["test"]
    given = np.array([np.asarray(Image.open(path)) > 0 for path in rows["outlines"]])
    drawn, other = (
        np.array([drawn_in(outlines_run / "model-outlines" / file, name) for file in rows.geojson])
        for name in ("Tumour", "Other")
    )
    tissue, area = drawn | other, lambda pixels: pixels.sum(axis=(1, 2))
    assert (drawn & other).mean() < 1e-3 and not tissue[..., -drawing.GLASS + 3 :].any()
    assert scores["dice"] == pytest.approx(f1_score(given.ravel(), drawn.ravel()), abs=2e-3)
    assert scores["iou"] == pytest.approx(jaccard_score(given.ravel(), drawn.ravel()), abs=3e-3)
    assert scores["dice"] > 0.9 and scores["groups"] == 5
    everything = scores["baselines"]["all_tissue"]["dice"]
    assert everything == pytest.approx(f1_score(given.ravel(), tissue.ravel()), abs=2e-3)
    shares, outlined = area(drawn) / area(tissue), area(given) / area(tissue)
    np.testing.assert_allclose(
        rows[["share_Tumour", "outlined_share"]].T, [shares, outlined], 0, 3e-3
    )
    off = rows["share_Tumour"] - rows["outlined_share"]
    limits = off.mean() + 1.96 * off.std() * np.array([-1, 1])
    assert scores["limits_of_agreement"] == pytest.approx(limits, abs=1e-4)
    assert scores["share_error"] == pytest.approx(off.abs().mean(), abs=1e-4)
    usual = scores["baselines"]["mean_share"]["share_error"]
    assert usual == pytest.approx(np.abs(outlined - outlined.mean()).mean(), abs=2e-3)
    # The picture with an empty mask is scored as one without tumour.
    assert rows.set_index("geojson")["outlined_share"]["0.png.geojson"] == 0


@pytest.mark.both_backends
def test_the_run_and_its_export_draw_one_ring_across_tiles(outlines_run, tmp_path):
    for name, number in (("a", 3), ("b", 7)):
        drawing.write_picture(tmp_path / "new" / f"{name}.png", ring(number), 50 + number)
    Image.new("RGB", (70, 70), "white").save(tmp_path / "new" / "glass.png")
    flags = {"patient": "Ada", "microns_per_pixel": 2.0}
    table = oscc_tl.predict(outlines_run, tmp_path / "new", out=tmp_path / "s.csv", **flags)
    files = tmp_path / "s_files"
    [polygon] = shapes_in(files / "a.png.geojson", "Tumour")
    assert polygon.is_valid and len(polygon.interiors) == 1
    assert polygon.hausdorff_distance(ring(3)) < 3
    areas = table[["area_mm2_Tumour", "area_mm2_Other"]].astype(float)
    assert areas["area_mm2_Tumour"][0] == pytest.approx(polygon.area * 4e-6, rel=0.01)
    [patient] = pd.read_csv(files / "groups.csv").to_dict("records")
    assert patient["area_mm2_Tumour"] == pytest.approx(total := areas["area_mm2_Tumour"].sum())
    assert patient["share_Tumour"] == pytest.approx(total / areas.sum().sum(), abs=1e-4)
    assert (files / "a.png.outlines.png").exists()
    assert "only glass" in (files / "failed.csv").read_text()

    oscc_tl.export(outlines_run, format="keras", out=tmp_path / "m.keras")
    oscc_tl.predict(tmp_path / "m.keras", tmp_path / "new", out=tmp_path / "e.csv", **flags)
    [exported] = shapes_in(tmp_path / "e_files" / "a.png.geojson", "Tumour")
    assert exported.hausdorff_distance(polygon) < 0.1

    bare = oscc_tl.predict(outlines_run, tmp_path / "new" / "a.png", out=tmp_path / "bare.csv")
    assert bare.filter(like="area").empty and bare["share_Tumour"][0] == table["share_Tumour"][0]


def test_evaluate_takes_annotations_and_a_finer_scale(outlines_run, tmp_path):
    for number in (2, 5):
        drawing.write_picture(path := tmp_path / "new" / f"{number}.png", ring(number), 60 + number)
        Image.open(path).resize((2 * drawing.WIDTH, 2 * drawing.HEIGHT), 0).save(path)
        larger = shapely.affinity.scale(ring(number), 2, 2, origin=(0, 0))
        drawing.write_annotations(tmp_path / "drawn" / f"{number}.geojson", ("", larger))
    flags = {"data": tmp_path / "new", "out": tmp_path / "e", "report": False}
    with pytest.raises(UserError, match="--masks or --annotations"):
        oscc_tl.evaluate(outlines_run, **flags)
    scores = oscc_tl.evaluate(
        outlines_run, annotations=tmp_path / "drawn", microns_per_pixel=1.0, **flags
    )["test"]
    area = pd.read_csv(tmp_path / "e" / "predictions.csv")["area_mm2_Tumour"]
    assert scores["dice"] > 0.9 and area[0] == pytest.approx(ring(2).area * 4e-6, rel=0.1)


def test_examples_of_three_classes_teach_all_tissue(tmp_path):
    """Only the first patient has blood, so one fold cannot learn it."""
    drawing.write_outlined(tmp_path, 6)
    blood = shapely.box(70, 0, 88, 20)
    for number in range(6):
        own = [("Blood", blood.buffer(-2))] if number < 2 else []
        path = tmp_path / "pictures" / f"{number}.png"
        drawing.write_picture(path, ring(number), number, blood if own else None)
        example = ring(number).buffer(-2).intersection(shapely.box(0, 0, 104, 30))
        own += [("Tumor", example), ("Stroma", shapely.box(0, 68, 40, 80))]
        drawing.write_annotations(tmp_path / "drawn" / f"{number}.geojson", *own)
    run = train_outlines(tmp_path, tmp_path / "run", annotations=tmp_path / "drawn")
    assert set(files_under(run / "model-outlines", run)) < set(Place(run, "run").files())
    record, scores = record_of(run), json.loads((run / "metrics.json").read_text())["test"]
    assert record["classes"] == ["Tumor", "Blood", "Stroma"]
    assert [each["code"] for each in record["notices"]].count("class_never_trained") == 1
    assert scores["dice"] > 0.9 and scores["per_class"]["Blood"]["dice"] == 0
    whole = drawn_in(run / "model-outlines" / "4.png.geojson", "Tumor")
    assert f1_score(pixels_in(ring(4)).ravel(), whole.ravel()) > 0.85
    picture = np.asarray(Image.open(tmp_path / "pictures" / "0.png"))[::-1]
    assert oscc_tl.predict(run, picture, out=tmp_path / "s.csv")["share_Blood"][0] > 0.03


def test_the_viewer_has_both_outlines_and_the_worst_first(outlines_run):
    visitor = Visitor(outlines_run)
    table = visitor.page()["table"]
    assert table["dice"].replace("", None).dropna().astype(float).is_monotonic_increasing
    tumour, other = visitor.get("tiles/3")["outlines"]
    for [[outer, *holes]] in (tumour["given"], tumour["drawn"]):
        assert shapely.Polygon(outer, holes).hausdorff_distance(ring(3)) < 3
    assert other["drawn"] and not other["given"]
    assert "--masks=" in visitor.manifest()["command"]


def test_what_cannot_be_done_with_such_a_run_is_refused(outlines_run, tmp_path):
    pictures, out = outlines_run.parent / "pictures" / "1.png", tmp_path / "s.csv"
    with pytest.raises(UserError, match="adapt cannot refit"):
        oscc_tl.adapt(outlines_run, data=pictures.parent, out=tmp_path / "adapted")
    for flag, value in {"eight_views": True, "aggregate": "top", "prevalence": 0.1}.items():
        with pytest.raises(UserError, match=f"--{flag.replace('_', '-')} .* outlines"):
            oscc_tl.predict(outlines_run, pictures, out=out, **{flag: value})
