"""Every command keeps the rule of the output guard."""

import importlib
import shutil
from functools import cache

import pytest

import oscc_tl
from oscc_tl import UserError
from oscc_tl.jobs.training import run as training
from oscc_tl.outputs import reserved
from oscc_tl.outputs.place import Place
from oscc_tl.predictor import encoders
from oscc_tl.predictor.trained_run import TrainedRun
from oscc_tl.report import comparison_report, run_report
from oscc_tl.storage.files import write_text
from tests.data.pictures import save, texture, write_pyramid, write_set
from tests.images.fake_encoder import Quarters
from tests.outputs.failures import at_each_write, check_full_disks, check_kills, contents
from tests.runs.simulated import make_held_out, make_record, write_trained_run
from tests.tiny import record_of, train_tiny

pytestmark = pytest.mark.slow
FOLDER_COMMANDS = ["patches", "audit", "embed", "compare", "report", "evaluate", "train"]
FILE_COMMANDS = {"predict": "p.csv", "export": "m.keras"}


@pytest.fixture(autouse=True)
def cheaply(monkeypatch):
    """Models load once, and figures are named but not drawn."""

    def note_figure(figure, folder, name, dpi):
        write_text(folder / f"{name}.png", str(dpi))
        return {"src": "data:,", "width": 1}

    for module in (run_report, comparison_report):
        monkeypatch.setattr(module, "save_figure", note_figure)
    monkeypatch.setattr(run_report, "_figures", lambda *_: [("confusion", "drawn")])
    monkeypatch.setattr(run_report, "render", lambda template, **_: template)
    monkeypatch.setattr(encoders, "open_encoder", lambda model, **_: Quarters(model))
    monkeypatch.setattr("oscc_tl.predictor.trained_run.TrainedRun", cache(TrainedRun))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_set(folder, ("normal", "tumour"), each=2)
    return folder


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    runs = [tmp_path_factory.mktemp(name) for name in "ab"]
    for seed, run in enumerate(runs):
        write_trained_run(run, make_record(), make_held_out(images=12, groups=0, seed=seed))
    return runs


@pytest.fixture
def call(photos, simulated, tiny_set, tiny_run):
    """Runs a command with --overwrite. Its versions 0 and 1 write different things."""

    def run(command, out, version=0):
        flags = {"out": out, "overwrite": True}
        if command == "train":
            return train_tiny(tiny_set, epochs=1, seed=version, **flags)
        first, more = {
            "patches": (photos / "normal", {"size": 32 >> version, "min_sharpness": 0}),
            "audit": (photos / ["normal", "tumour"][version], {}),
            "embed": (photos, {"model": f"model-{version}"}),
            "compare": (simulated, {"dpi": 50 + version}),
            "report": (simulated[0], {"dpi": 50 + version}),
            "evaluate": (tiny_run, {"data": photos, "group_name": f"word{version}"}),
            "predict": (tiny_run, {"images": photos, "explain": bool(version), "embeddings": True}),
            "export": (tiny_run, {"format": "keras"}),
        }[command]
        return getattr(oscc_tl, command)(first, **flags | more)

    return run


@pytest.mark.parametrize("command", [*FOLDER_COMMANDS, *FILE_COMMANDS])
def test_a_kill_or_a_full_disk_leaves_whole_output(call, command, tmp_path):
    folder, name = tmp_path / "out", FILE_COMMANDS.get(command, "")
    key = "run" if command in ("train", "evaluate") else f"{command}.{name}".rstrip(".")
    call(command, folder / name)
    (folder / "notes.txt").write_text("mine")
    writes = check_kills(lambda: call(command, folder / name, 1), folder, key)
    sample = None if command in ("patches", "audit", "embed", "predict") else 3
    check_full_disks(lambda: call(command, folder / name), folder, writes, sample)
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_report_is_redrawn_in_its_run_at_one_go(simulated, tmp_path):
    run = shutil.copytree(simulated[0], tmp_path / "run")
    oscc_tl.report(run, dpi=50)
    before = contents(run)
    check_kills(lambda: oscc_tl.report(run, dpi=60), run, "run")
    assert contents(run).keys() == before.keys() == Place(run, "run").files().keys()


@pytest.mark.parametrize("command", [*FOLDER_COMMANDS, *FILE_COMMANDS])
def test_a_place_that_cannot_be_written_is_refused_at_once(call, command, tmp_path, capsys):
    def read_only(number, path):
        raise PermissionError(13, "Permission denied", path)

    name = FILE_COMMANDS.get(command, "out")
    (tmp_path / "file").touch()
    capsys.readouterr()
    with pytest.raises(UserError, match="file is a file"):
        call(command, tmp_path / "file" / name)
    with at_each_write(tmp_path, read_only), pytest.raises(UserError, match="cannot be written"):
        call(command, tmp_path / name)
    assert capsys.readouterr().out == ""


def test_a_users_own_tiles_and_manifest_are_never_replaced(call, tmp_path):
    save(tmp_path / "tiles" / "mine.png", texture(0))
    (tmp_path / "manifest.csv").write_text("path,label\ntiles/mine.png,a\n")
    before = contents(tmp_path, hidden=True)
    for command in ("patches", "audit", "embed"):
        with pytest.raises(UserError, match="never replaced"):
            call(command, tmp_path)
    with pytest.raises(UserError, match="never replaced"):
        oscc_tl.audit(tmp_path, out=tmp_path, overwrite=True)
    assert contents(tmp_path, hidden=True) == before


def test_a_refused_prediction_keeps_the_earlier_one(call, tiny_run, tmp_path):
    slide = write_pyramid(tmp_path / "bare.tif", texture(0, 256))
    call("predict", tmp_path / "p.csv", 1)
    before = contents(tmp_path, hidden=True)
    with pytest.raises(UserError, match="does not state its scale"):
        oscc_tl.predict(tiny_run, slide, out=tmp_path / "p.csv", overwrite=True)
    assert contents(tmp_path, hidden=True) == before


def test_no_other_command_replaces_a_file_of_a_run(call, tiny_set, tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    train_tiny(tiny_set, tmp_path / "plan", dry_run=True)
    before = contents(tmp_path, hidden=True)
    for command, out in (
        *(("evaluate", tmp_path / "plan"), ("evaluate", run), ("report", run), ("compare", run)),
        *(("predict", run / "predictions.csv"), ("export", run / "model.keras")),
    ):
        with pytest.raises(UserError, match="another --out"):
            call(command, out)
    with pytest.raises(UserError, match="would replace the input"):
        train_tiny(run / "split.csv", run, overwrite=True)
    assert contents(tmp_path, hidden=True) == before


def test_a_run_inside_its_data_is_no_class(tiny_set, tiny_run, tmp_path):
    data = shutil.copytree(tiny_set, tmp_path / "images")
    shutil.copytree(tiny_run, data / "run1")
    assert list(data.glob("run1/figures/*.png"))
    train_tiny(data, data / "run2", dry_run=True)
    # Resuming compares this, too.
    assert len({record_of(run)["data"]["fingerprint"] for run in (data / "run2", tiny_run)}) == 1


def test_a_replacement_holds_the_lock_between_folds_and_resumes(
    tiny_set, tiny_folds, tmp_path, monkeypatch
):
    run, split_for_fold = shutil.copytree(tiny_folds, tmp_path / "run"), training.split_for_fold
    (run / "fold-1" / "notes.txt").write_text("mine")
    before = contents(run)

    def between_folds(table, fold, settings):
        if fold == 1:
            with pytest.raises(UserError, match="Another process"):
                train_tiny(tiny_set, run, folds=2, seed=2, overwrite=True)
            raise KeyboardInterrupt
        return split_for_fold(table, fold, settings)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "split_for_fold", between_folds)
        train_tiny(tiny_set, run, folds=2, seed=1, epochs=1, overwrite=True)
    assert contents(run) == before
    train_tiny(tiny_set, run, epochs=1, resume=True)
    seeds = {record_of(run / name)["settings"]["seed"] for name in ("", "fold-0", "fold-1")}
    assert seeds == {1} and not (run / "groups.csv").exists()
    train_tiny(tiny_set, run, folds=2, fold=1, seed=1, epochs=1, overwrite=True)
    assert set(contents(run)) - Place(run, "run").files().keys() == {"fold-1/notes.txt"}
    with reserved(run, "run", shared=True), pytest.raises(UserError, match="Another process"):
        train_tiny(tiny_set, run, folds=2, overwrite=True)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("metrics.json", "export RUN --format keras --out OUT.keras"),
        ("metrics.json", "report RUN"),
        ("predictions.csv", "compare RUN RUN2 --out OUT"),
        ("split.csv", "evaluate RUN --data DATA --out OUT"),
    ],
)
def test_a_cut_file_is_named(tiny_run, photos, tmp_path, capsys, share, name, words):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    content = (run / name).read_bytes()
    (run / name).write_bytes(content[: int(share * len(content))])
    places = {"RUN": run, "RUN2": tiny_run, "DATA": photos, "OUT": tmp_path / "out"}
    command, *words = (
        str((places | {"OUT.keras": tmp_path / "m.keras"}).get(w, w)) for w in words.split()
    )
    with pytest.raises(SystemExit, match="2"):
        importlib.import_module(f"oscc_tl.{command}").main(words)
    assert str(run / name) in capsys.readouterr().err


def test_a_full_disk_under_tensorflow_is_one_message(tiny_run, tmp_path, monkeypatch, capsys):
    import keras
    import tensorflow as tf

    def full(*_, **__):
        raise tf.errors.ResourceExhaustedError(None, None, "variables; No space left on device")

    monkeypatch.setattr(type(keras.export.ExportArchive()), "write_out", full)
    with pytest.raises(SystemExit, match="2"):
        importlib.import_module("oscc_tl.export").main(
            [str(tiny_run), "--format", "savedmodel", "--out", str(tmp_path / "m")]
        )
    assert f"{tmp_path / 'm'} could not be written: the disk is full" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
