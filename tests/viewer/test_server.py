import io
import shutil
import socket
import threading

import numpy as np
import pytest
import tifffile
from PIL import Image

from oscc_tl import UserError, view
from oscc_tl.viewer import server, worker
from tests.viewer.visiting import Visitor, write_scores


@pytest.fixture
def scores(tmp_path):
    write_scores(tmp_path, patients=2, pictures=4)
    return tmp_path / "scores.csv"


def pixels(reply):
    return np.asarray(Image.open(io.BytesIO(reply.data)), float)


def test_nothing_is_served_without_the_token_or_to_another_host(scores):
    client = Visitor(scores).client
    for path in ("", "api/about", "api/cases/file", "piece/0/0/0/0", "small/0", "static/main.js"):
        assert client.get(f"/key/{path}", headers={"Host": "localhost:9"}).status_code == 200
        assert client.get(f"/key/{path}", headers={"Host": "other.invalid"}).status_code == 400
        for start in ("", "/ke", "/keys", "/kéy"):
            assert client.get(f"{start}/{path}").status_code == 403
    assert client.get("/key/small/0").headers["Cache-Control"] == "no-store"


def test_only_what_the_results_name_is_served(scores):
    client = Visitor(scores).client
    for path in ("small/4", "small/-1", f"small/{scores}", "api/case/group/2", "api/cases/other"):
        assert client.get(f"/key/{path}", follow_redirects=True).status_code == 404
    for path in ("static/../server.py", "static/..%2fserver.py", "leaflet/.."):
        assert client.get(f"/key/{path}").status_code == 404
    for path in ("api/cases/file?q={", "small/0?box=0,0,0,0", "api/cards?files=-1"):
        assert client.get(f"/key/{path}").status_code == 400
    assert client.post("/key/api/mark/file/0", data={"mark": "unusable"}).status_code == 415


def test_it_listens_on_loopback_alone_and_names_a_port_in_use(scores):
    with server._listening(0) as taken:
        host, port = taken.getsockname()
        assert (taken.family, host) == (socket.AF_INET, "127.0.0.1")
        with pytest.raises(UserError, match=f"Port {port} cannot be used.*another --port"):
            view(scores, port=port, no_browser=True)


@pytest.mark.parametrize("halvings", [0, 1, 2])
def test_the_pieces_make_the_picture(scores, halvings):
    client = Visitor(scores).client
    rows = [
        np.hstack([pixels(client.get(f"/key/piece/2/{halvings}/{x}/{y}")) for x in range(4)])
        for y in range(3)
    ]
    expected = np.full((768, 1024, 3), 255.0)
    picture = np.asarray(Image.open(scores.parent / "images/tumour/2.png").reduce(2**halvings))
    expected[: picture.shape[0], : picture.shape[1]] = picture
    assert np.abs(np.vstack(rows) - expected).mean() < 0.7


@pytest.mark.parametrize("halvings", [2, 4])
def test_a_slides_pieces_make_its_picture(scores, halvings):
    path, shrink = scores.parent / "images/normal/0.png", 2**halvings
    picture = Image.open(path).resize((1600, 1024))
    with tifffile.TiffWriter(path) as tiff:
        for level in (1, 4):
            tiff.write(np.asarray(picture.reduce(level)), tile=(256, 256), subfiletype=level // 4)
    expected = np.asarray(picture.reduce(shrink))[:, :256]
    found = pixels(Visitor(scores).client.get(f"/key/piece/0/{halvings}/0/0"))
    assert np.abs(found[: len(expected), : expected.shape[1]] - expected).mean() < 2


def test_moved_images_get_a_message_and_are_found_with_root(scores, tmp_path):
    before = Visitor(scores).client.get("/key/small/3").data
    shutil.move(tmp_path / "images", tmp_path / "new")
    lost = Visitor(scores)
    assert "--root" in lost.get("about")["notices"][0] and "--root" in lost.get("file/3")["caution"]
    assert lost.page()["found"] == 4
    assert Visitor(scores, tmp_path / "new").client.get("/key/small/3").data == before
    with pytest.raises(UserError, match="does not hold the images"):
        view(scores, root=tmp_path / "scores_files")


@pytest.mark.parametrize("content", [b"", b"patient,diagnosis\n1,a\n", b"\xff\xd8\xff\0", None])
def test_what_is_not_a_result_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "x.csv").write_bytes(content)
    with pytest.raises(UserError, match=r"x\.csv.*--out of train"):
        view(tmp_path / "x.csv")


def test_slow_work_is_done_once_and_dropped_when_nobody_waits(monkeypatch):
    monkeypatch.setattr(worker, "_WAIT_SECONDS", 0.01)
    now, slow, go, done = [0], worker.Worker(), threading.Event(), []
    monkeypatch.setattr(worker, "monotonic", lambda: now[0])

    def ask(name):
        def work(tell):
            go.wait()
            tell("Half way")
            done.append(name)
            return {"name": name}

        return slow.reply(name, work)

    assert "waiting" in ask("left behind")
    now[0] = 60
    assert "waiting" in ask("wanted")
    go.set()
    while "waiting" in ask("wanted"):
        pass
    assert ask("wanted") == {"name": "wanted"} and done == ["wanted"]
    while "waiting" in ask("left behind"):
        pass
    assert done == ["wanted", "left behind"]


def test_the_browser_is_opened_through_a_private_file_that_a_snap_can_see(tmp_path, monkeypatch):
    opened = []

    def browse(address):
        [door] = tmp_path.glob("[!.]*/open.html")
        opened.append([address == door.as_uri(), door.parent.stat().st_mode & 0o077])
        assert "url=http://127.0.0.1:1/secret/" in door.read_text()

    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(server, "_DOOR_SECONDS", 0)
    monkeypatch.setattr(server.webbrowser, "open", browse)
    server._open_in_browser("http://127.0.0.1:1/secret/")
    assert opened == [[True, 0]] and not [*tmp_path.iterdir()]


def test_an_earlier_releases_weights_are_mapped_without_their_run(scores):
    path = scores.parent / "images" / "normal" / "0.png"
    (scores.parent / "scores_files" / "0.png.attention.csv").write_text(
        f"x,y,width,height,attention,path\n0,0,9,9,0.75,{path}\n9,0,9,9,0.25,{path}\n"
    )
    assert Visitor(scores).get("tiles/0")["layers"][0]["values"] == [1.5, 0.5]
