import shutil

import pytest

from oscc_tl import UserError
from oscc_tl.outputs import adding, locks, replacing, replacing_file, updating, without_own_output
from oscc_tl.storage.files import atomic, write_text
from tests.outputs.failures import at_each_write, check_full_disks, check_kills, contents, leavings

OLD = {"manifest.csv": b"old", "tiles/a/1.png": b"old", "tiles/b/2.png": b"old"}
NEW = {"manifest.csv": b"new", "tiles/a/1.png": b"new", "tiles/c/3.png": b"new"}
MINE = {"notes.txt": b"mine", "tiles/b/mine.png": b"mine"}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def cut(out, files, overwrite=True, inputs=()):
    with replacing(out, "patches", ["tiles", "manifest.csv"], overwrite, inputs) as output:
        put(output.folder, files)


def refused_before_work(out, message, overwrite=True, inputs=()):
    guard = replacing(out, "patches", ["tiles", "manifest.csv"], overwrite, inputs)
    with pytest.raises(UserError, match=message), guard:
        pytest.fail("the work began")


@pytest.fixture
def out(tmp_path):
    cut(tmp_path / "out", OLD)
    put(tmp_path / "out", MINE)
    return tmp_path / "out"


def test_only_recorded_files_are_replaced_even_after_a_move(out, tmp_path):
    refused_before_work(out, "pass --overwrite", overwrite=False)
    moved = shutil.copytree(out, tmp_path / "moved")
    cut(moved, NEW)
    assert contents(moved) == NEW | MINE and not leavings(moved)


@pytest.mark.parametrize("name", ["manifest.csv", "tiles/mine.png"])
def test_a_users_file_of_the_same_name_is_refused(tmp_path, name):
    put(tmp_path, {name: b"mine"})
    refused_before_work(tmp_path, "never replaced")
    assert contents(tmp_path, hidden=True) == {name: b"mine"}


def test_edited_files_inputs_and_late_collisions_are_refused(out):
    refused_before_work(out, "replace the input", inputs=[None, out / "tiles" / "a"])
    refused_before_work(out, "replace the input", inputs=[out / "tiles" / ".." / "manifest.csv"])
    with pytest.raises(UserError, match=r"mine.png already exists"):
        cut(out, NEW | {"tiles/b/mine.png": b"new"})
    assert contents(out) == OLD | MINE and not leavings(out)
    put(out, {"manifest.csv": b"OLD"})
    refused_before_work(out, "manifest.csv was changed")


def test_a_place_that_cannot_be_written_is_refused(out, tmp_path):
    def read_only(number, path):
        raise PermissionError(13, "Permission denied", path)

    refused_before_work(out / "notes.txt" / "deeper", "notes.txt is a file")
    with at_each_write(tmp_path, read_only):
        for place in (out, tmp_path / "new"):
            refused_before_work(place, r"cannot be written \(Permission denied\)")


def test_a_failed_command_leaves_no_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "a" / "b", "audit", [], False):
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_failure_at_any_write_leaves_the_old_output(out):
    writes = check_kills(lambda: cut(out, NEW), out, "patches")
    assert contents(out) == NEW | MINE
    check_full_disks(lambda: cut(out, OLD), out, writes)


def test_a_part_is_made_anew_and_the_rest_stays_on_the_record(out):
    with updating(out, "patches", ["tiles"]) as output:
        put(output.folder, {"tiles/d.png": b"new"})
    assert contents(out) == MINE | {"manifest.csv": b"old", "tiles/d.png": b"new"}
    cut(out, {})
    assert contents(out) == MINE


@pytest.mark.parametrize("name", ["methods.md", "tables/tables.docx"])
def test_an_edited_part_of_a_paper_is_never_drawn_over(tmp_path, name):
    def redraw():
        with updating(tmp_path, "run", [name.partition("/")[0]]) as output:
            put(output.folder, {name: b"ours"})

    with adding(tmp_path, "run"):
        write_text(tmp_path / name, "ours")
    for _ in ("after the training", "after a redrawing"):
        (tmp_path / name).write_bytes(b"edited")
        with pytest.raises(UserError, match="was changed"):
            redraw()
        assert (tmp_path / name).read_bytes() == b"edited"
        (tmp_path / name).unlink()
        redraw()
    redraw()


@pytest.mark.slow
def test_a_kill_at_any_write_is_mended_by_the_next_command(out, tmp_path):
    copies = []

    def as_if_killed(number, path):
        copies.append(shutil.copytree(out, tmp_path / f"killed-{number}"))

    with at_each_write(out, as_if_killed):
        cut(out, NEW)
    assert len(copies) > 20
    for copy in copies:
        if "manifest.csv" in contents(copy):
            assert contents(copy) in (OLD | MINE, NEW | MINE)
        refused_before_work(copy, "pass --overwrite", overwrite=False)
        assert contents(copy) in (OLD | MINE, NEW | MINE) and not leavings(copy)
        cut(copy, {"manifest.csv": b"third"})
        assert contents(copy) == MINE | {"manifest.csv": b"third"}


def test_sharers_keep_a_lone_writer_out_and_the_reverse(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "DOOR_SECONDS", 0.01)
    with adding(tmp_path, "patches", shared=True) as output:
        refused_before_work(tmp_path, "Another process")
        with output.claim("a") as first, output.claim("a") as second, output.claim("b") as third:
            assert (first, second, third) == (True, False, True)
    with (
        adding(tmp_path, "patches"),
        pytest.raises(UserError, match="Another process"),
        adding(tmp_path, "patches", shared=True),
    ):
        pytest.fail("it came in")
    assert not leavings(tmp_path)


def test_files_added_one_by_one_are_recorded_with_inner_outputs(tmp_path):
    put(tmp_path, {"mine.txt": b"mine", "paper/mine.tex": b"mine"})
    with adding(tmp_path, "study"):
        write_text(tmp_path / "table.md", "one")
        write_text(tmp_path / "table.md", "two")
        for _ in range(2):
            with atomic(tmp_path / "tables") as folder:
                put(folder, {"a.csv": b"a"})
        with adding(tmp_path / "first", "run"):
            write_text(tmp_path / "first" / "anything.new", "")
        for name in ("mine.txt", "paper"):
            with pytest.raises(UserError, match="never replaced"):
                write_text(tmp_path / name, "ours")
    with replacing(tmp_path, "study", ["table.md"], overwrite=True):
        pass
    assert set(contents(tmp_path)) == {"mine.txt", "paper/mine.tex"}
    assert not (tmp_path / "first").exists()


def test_own_output_is_not_data(out, tmp_path):
    with replacing_file(tmp_path / "p.csv", "predict", ["p_files"], False) as output:
        put(output.folder, {"p.csv": b"", "p_files/a.png": b""})
    put(tmp_path, {"normal/a.png": b""})
    kept = without_own_output(tmp_path, sorted(tmp_path.rglob("*.png")))
    assert kept == [tmp_path / "normal/a.png", out / "tiles/b/mine.png"]
    # Output that is named as the data is meant.
    (out / "tiles/b/mine.png").unlink()
    for root in (out, out / "tiles"):
        assert len(without_own_output(root, out.rglob("*.png"))) == 2
