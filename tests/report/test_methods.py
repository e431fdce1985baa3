import contextlib
import re

import h5py
import numpy as np
import pytest
from scipy.special import softmax

from oscc_tl.data.revisions import REVISED
from oscc_tl.report.methods.model import MODELS
from oscc_tl.report.methods.references import WORKS, Citations
from oscc_tl.report.methods_text import methods_of
from oscc_tl.report.model_card import Usage, Written, model_card
from oscc_tl.report.run_report import write_report
from oscc_tl.report.run_view import RunView
from oscc_tl.runs.record import BagsRecord, ProbeRecord
from oscc_tl.settings.model_names import MODEL_NAMES
from tests.runs.simulated import make_held_out, make_record, write_run, write_trained_run

PROBE = ProbeRecord(
    strength=0.03, views=1, val_accuracy=0.9, val_balanced_accuracy=0.8, val_loss=0.3
)
EXPORT = Written(Usage("m.onnx", "None", "batch[:, 0, :2]"), "", "", 0, 3)


def probed(**settings):
    record = make_record(head_start="probe", **settings)
    record.training.probe, record.training.best_epoch = PROBE, 0
    record.training.epochs_run = record.settings.epochs
    return record


def test_the_methods_follow_the_settings_and_cite_what_was_used(tmp_path):
    paper = {"stain": "macenko", "median": True, "views": "paper", "schedule": "halving"}
    paper |= {"loss": "cpls", "cpls_beta": 0.3, "patience": 5, "pooling": "depths"}
    phrases = ("Macenko et al., 2009", "median filter", "five fixed views", "halved", "β = 0.3")
    phrases += ("stopping after 5", "several earlier depths", "Kuiry et al., 2024")
    phrases += ("revised after predictions had been seen",)
    for settings in (paper, {"pooling": "last", "head_start": "random"}):
        record = make_record(**settings)
        record.notices += [REVISED] * (settings is paper)
        write_run(tmp_path, record, make_held_out(images=30))
        methods = methods_of(RunView(tmp_path))
        text, bibtex = methods.text, methods.citations.bibtex()
        assert [phrase in text for phrase in phrases] == [settings is paper] * len(phrases)
        assert f"T = {record.calibration.temperature:.2f}" in text
        assert "licence: Apache-2.0" in text
        assert ("@inproceedings{macenko2009," in bibtex) == (settings is paper)
        assert len(re.findall(r"[a-z.], (?:19|20)\d\d[;)]", text)) == bibtex.count("@")


@pytest.mark.parametrize("epochs", [0, 3])
def test_stain_jitter_is_a_reference_only_where_it_augments(tmp_path, epochs):
    write_run(tmp_path, probed(epochs=epochs, stain_jitter=0.15), make_held_out(images=30))
    methods = methods_of(RunView(tmp_path))
    assert methods.as_markdown().count("Tellez") == 2 * bool(epochs)


def test_every_model_has_a_title_and_every_work_an_entry():
    assert set(MODEL_NAMES) <= set(MODELS)
    assert {work for _, work in MODELS.values()} <= {*WORKS, None}
    cite = Citations()
    assert cite("cox1958", "vickers2006") == "Cox, 1958; Vickers and Elkin, 2006"
    cite(*WORKS)
    assert len(cite.entries()) == len(WORKS)
    assert not set(cite.bibtex()) & set("%&#_–") - {"_"}


@pytest.mark.parametrize("epochs", [0, 3])
@pytest.mark.slow
def test_a_probe_that_was_kept(tmp_path, drawn, epochs):
    record = probed(epochs=epochs)
    write_trained_run(tmp_path, record, make_held_out(images=30, groups=0))
    page = write_report(tmp_path).read_text("utf-8")
    card = model_card(tmp_path, record, EXPORT)
    for text in (page, card):
        assert "class-weighted ridge regression" in text and "(0.03)" in text
        for phrase in ("The probe, epoch 0, was kept", "Kumar et al., 2022", "Adam"):
            assert (phrase in text) == bool(epochs)
    assert ("learning_curves" in drawn) == bool(epochs)
    if epochs:
        validation_loss = drawn["learning_curves"].axes[0].lines[1]
        assert validation_loss.get_xydata()[validation_loss.get_markevery()].tolist() == [[0, 0.3]]
    assert f"{record.calibration.threshold:.3f}"[:4] in card and "Apache-2.0" in card


def test_a_run_on_bags(tmp_path, drawn):
    record, held_out = probed(aggregate="attention"), make_held_out(images=30, groups=0)
    record.data.bags = BagsRecord(width=768, encoder="phikon", tiles=900)
    held_out.baseline = softmax(held_out.logits[::-1], axis=1)
    write_trained_run(tmp_path, record, held_out)
    for name in ("transforms.npz", "mistakes.npz"):
        (tmp_path / name).unlink()
    page = write_report(tmp_path).read_text("utf-8")
    for text in ("30 test slides", "Ilse et al., 2018", "from Phikon", "The probe on the tiles"):
        assert text in page
    assert "olour alone" not in page and "resized" not in page

    with h5py.File(tmp_path / "slide.h5", "w") as bag:
        bag["features"] = np.ones((5, 768), "float16")
    card = model_card(tmp_path, record, EXPORT)
    names = {}
    with contextlib.chdir(tmp_path):
        exec(re.search("```python\n(.*?)```", card, re.S)[1], names)
    assert (names["batch"].shape, names["batch"].dtype) == ((1, 5, 768), "float32")
