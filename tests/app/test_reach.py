"""What the app may read, and who may ask it."""

import shlex

import pytest

import oscc_tl
from oscc_tl.app import folders
from oscc_tl.app.forms import Call
from oscc_tl.settings import setting_flags
from oscc_tl.terminal.parser import build_parser
from tests.app.using import write_bags_and_sheet
from tests.tiny import output_of, start_python
from tests.viewer.visiting import write_scores


@pytest.fixture
def outside(home):
    """Its name begins as the home's does."""
    (outside := home.with_name("home-2")).mkdir()
    write_bags_and_sheet(outside)
    return outside


def names(listing):
    return [entry["name"] for entry in listing["entries"]]


def test_no_path_leads_out_of_the_folder(home, outside, user):
    (home / "link").symlink_to(outside)
    (home / "inner").mkdir()
    (home / "same").symlink_to(home / "inner")
    top = user.get("folder", path="", wanted="folder")
    assert names(top) == ["inner", "same"] and top["above"] is None
    assert user.get("folder", path='"same"', wanted="folder")["path"] == str(home / "same")
    for way in (str(outside), "../home-2", "inner/../../home-2", "link", "a\0"):
        replies = [
            user.get("folder", path=way, wanted="sheet"),
            user.get("sheet", path=f"{way}/sheet.csv"),
            user.get("model", path=way),
            user.post("start/check", data=way),
            user.post("start/train", data="inner", labels=f"{way}/sheet.csv"),
            user.post("start/score", run="inner", images=way),
            user.post("start/export", run=way),
        ]
        assert all("lies outside" in reply["problem"] for reply in replies)
    assert user.get("runs")["jobs"] == []


@pytest.mark.parametrize("way", ["file", "folder", "manifest", "inner manifest"])
def test_no_command_is_led_out_of_it(home, outside, user, way):
    write_bags_and_sheet(home)
    data = "bags/manifest.csv" if way == "manifest" else "bags"
    if way == "file":
        (home / "bags" / "P29.npy").symlink_to(outside / "bags" / "P1.npy")
    elif way == "folder":
        (home / "bags" / "more").symlink_to(outside / "bags")
    else:
        (home / "bags" / "manifest.csv").write_text(f"path\nP0.npy\n{outside}/bags/P1.npy")
    for job in (user.done("check", data=data), user.done("score", run="bags", images=data)):
        assert job["status"] == "failed" and "lies outside" in job["failure"]


def test_nothing_is_written_or_served_through_a_link(home, outside, user):
    write_scores(outside, patients=2, pictures=4)
    (runs := home / folders.RUNS / "theirs").mkdir(parents=True)
    (runs / "scores.csv").write_bytes((outside / "scores.csv").read_bytes())
    (runs / "report.html").symlink_to(outside / "sheet.csv")
    (runs / "split.csv").write_text("private")
    for path in ("view/theirs/small/0", "file/theirs/report.html", "send/theirs"):
        assert "lies outside" in user.client.get(f"/key/{path}").text
    for path in ("split.csv", "pages/../split.csv", "../../../home-2/scores.csv"):
        assert user.client.get(f"/key/file/theirs/{path}").status_code == 404
    runs.parent.rename(home / "moved")
    runs.parent.symlink_to(outside)
    assert "lies outside" in user.post("start/train", data="moved")["problem"]
    assert "lies outside" in user.post("demo")["problem"]


def test_only_its_own_pages_may_ask(user):
    def status(method, path, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return user.client.open(
            path, method=method, json={"data": "."}, headers=headers
        ).status_code

    for ask in (("GET", "/key/api/runs"), ("POST", "/key/api/start/train")):
        assert status(*ask, Origin="http://localhost") == 200
        assert status(*ask, Origin="null", Sec_Fetch_Site="same-origin") == 200
        assert status(ask[0], ask[1].replace("key", "kex")) == 403
        assert status(*ask, Host="other.invalid") == 400
        for origin in ("http://other.invalid", "http://localhost:9", "null"):
            assert status(*ask, Origin=origin) == 403
        assert status(*ask, Sec_Fetch_Site="same-site") == 403
    assert status("GET", "/key/", Sec_Fetch_Site="cross-site", Sec_Fetch_Mode="navigate") == 200


def test_no_other_flag_can_be_given(user):
    for flag in ("out", "overwrite", "weights", "config"):
        form = {"data": ".", flag: "x"}
        assert user.client.post("/key/api/start/train", json=form).status_code == 400


def test_a_huge_folder_is_read_only_in_part(home, user, monkeypatch):
    for number in range(30):
        (home / f"{number}.png").touch()
    whole = user.get("folder", path="", wanted="pictures")
    assert names(whole) == [f"{number}.png" for number in range(30)] and not whole["partial"]
    monkeypatch.setattr(folders, "MOST_READ", 10)
    part = user.get("folder", path="", wanted="sheet")
    assert (names(part), part["pictures"], part["partial"]) == ([], 10, True)


def test_the_command_to_copy_says_what_the_job_does():
    keywords = {"data": "/a b/$(x)", "label_column": "It's; x", "grades": ["-", "--out", "-1"]}
    call = Call(command="train", keywords=keywords | {"skip_broken": True, "out": "o"})
    parser = build_parser(oscc_tl.train, setting_flags())
    typed = vars(parser.parse_args(shlex.split(call.line("linux"))[2:]))
    assert typed | {"grades": [grade.strip() for grade in typed["grades"]]} == call.keywords
    assert call.line("win32").startswith(
        "oscc-tl train --data '/a b/$(x)' --label-column 'It''s; x'"
    )


def test_the_first_page_needs_no_heavy_library():
    code = """
import sys, oscc_tl.app.routes
assert not {"keras", "tensorflow", "jax", "pandas", "numpy"} & set(sys.modules)
import oscc_tl.app.results, oscc_tl.app.sheets
assert not {"keras", "tensorflow", "jax"} & set(sys.modules)
"""
    assert output_of(start_python(code)) == ""
