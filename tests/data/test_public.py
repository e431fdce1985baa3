import functools
import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import pytest

from oscc_tl.data.named import public
from oscc_tl.data.named.download import Archive, unpacked
from oscc_tl.data.sources import list_data
from oscc_tl.messages.errors import UserError
from oscc_tl.storage.tables import read_table
from tests.data.pictures import load, save, texture


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Forty tiles under Kather's names, zipped as the official archive is, on a local server."""
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for seed, name in enumerate(read_table(public.MANIFESTS / "kather2016.csv")["path"][::125]):
        save(tmp_path / "set" / "Kather_texture_2016_image_tiles_5000" / name, texture(seed))
    content = Path(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")).read_bytes()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/set.zip"
        yield Archive(url=url, size=len(content), sha256=hashlib.sha256(content).hexdigest())
        server.shutdown()


def test_kather_is_downloaded_once(archive, tmp_path, monkeypatch):
    local = public.describe_public_set("kather2016").model_copy(update={"archive": archive})
    monkeypatch.setattr(public, "describe_public_set", lambda name: local)
    first = load("kather2016", skip_broken=True)
    (tmp_path / "set.zip").unlink()
    assert list_data("kather2016").table["path"][0] == first.table["path"][0]
    assert (len(first.table), len(first.classes), first.microns_per_pixel) == (40, 8, 0.495)
    assert "CC BY 4.0" in first.credit


def test_a_failed_download_leaves_nothing(archive, tmp_path):
    for fault, message in (({"sha256": "0"}, "checksum"), ({"url": archive.url + "x"}, "404")):
        with pytest.raises(UserError, match=f"{message}.*--root"):
            unpacked(archive.model_copy(update=fault), "set")
        assert {file.name for file in (tmp_path / "cache" / "data").iterdir()} <= {"set.lock"}


def test_the_oral_set_is_found_in_any_folders(tmp_path):
    for root in (None, tmp_path):
        with pytest.raises(UserError, match=r"data\.mendeley\.com"):
            list_data("oral-rahman", root)
    file = save(tmp_path / "First Set" / "100x Normal Images" / "Normal_100x_1.JPG", texture(0))
    listing = list_data("oral-rahman", tmp_path)
    assert listing.table.loc[0, ["path", "label"]].tolist() == [str(file), "Normal"]


def test_the_manifests_follow_their_definitions():
    kather = read_table(public.MANIFESTS / "kather2016.csv")
    assert kather["label"].value_counts().tolist() == [625] * 8
    for row in kather.itertuples():
        slide = int(row.path.split("CRC-Prim-HE-")[1][:2])
        assert (row.group, int(row.fold)) == (f"slide-{slide:02}", (slide - 1) % 5)

    oral = read_table(public.MANIFESTS / "oral-rahman.csv")
    sizes = {"Normal_100x": 89, "OSCC_100x": 439, "Normal_400x": 201, "OSCC_400x": 495}
    for row in oral.itertuples():
        series, number = Path(row.path).stem.rsplit("_", 1)
        assert int(row.fold) == 5 * (int(number) - 1) // sizes[series]
    assert oral.groupby("group")["fold"].nunique().max() == 1
    ties = oral[oral["kept_together"] != ""].groupby("kept_together")
    assert ties["fold"].nunique().max() == 1 and ties["group"].nunique().min() > 1
    left_out = read_table(public.MANIFESTS / "left_out.csv")
    assert len({*oral["path"], *left_out["path"]}) == len(oral) + len(left_out) == 1224


@pytest.mark.slow
def test_the_guard_finds_the_34_oral_pictures_with_two_labels(real_data):
    known = {
        "Normal_100x": range(69, 75),
        "OSCC_100x": range(345, 351),
        "Normal_400x": [*range(57, 60), *range(176, 184)],
        "OSCC_400x": [*range(330, 333), *range(111, 119)],
    }
    found = {Path(path).stem for path in load(real_data / "oral-rahman-224").left_out["path"]}
    assert found == {f"{series}_{n}" for series, numbers in known.items() for n in numbers}
