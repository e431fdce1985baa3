"""The stain penalty and the report's trials, from the pictures to the tables."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl.images.shifts import TRIALS, Restaining
from oscc_tl.report import run_report
from oscc_tl.runs.predictions import read_predictions
from tests.data.pictures import save
from tests.tiny import planted, probabilities_in, tiny_backbone, tissue


def tile(seed):
    return tissue(np.random.default_rng(seed)).astype("uint8")


@pytest.mark.parametrize("seed", range(3))
def test_restaining_repeats_itself_and_grows_with_its_strength(seed):
    tiles = [tile(10 * seed + number) for number in range(10)]
    np.testing.assert_array_equal(Restaining(0.15, 0.5)(tiles[0]), Restaining(0.15, 0.5)(tiles[0]))
    changes = [
        np.mean([np.abs(Restaining(jitter)(x).astype(int) - x).mean() for x in tiles])
        for jitter in (0, 0.05, 0.15, 0.5)
    ]
    assert changes[0] == 0 and changes == sorted(set(changes))


def test_the_trials_do_what_the_report_says():
    flat = np.full((32, 32, 3), (200, 100, 160), "uint8")
    assert TRIALS["white_balance"](flat)[0, 0].tolist() == [200, 90, 120]
    before, after = (Image.fromarray(x).convert("HSV") for x in (flat, TRIALS["stain"](flat)))
    turned = (after.getpixel((0, 0))[0] - before.getpixel((0, 0))[0]) * 360 / 255
    assert turned == pytest.approx(20, abs=3)
    flat[10:22, 10:22] = 0
    assert (TRIALS["magnification"](flat)[16, :, 0] < 100).sum() == 18


@pytest.fixture(scope="module")
def two_hospitals(tmp_path_factory):
    """One stains darker. Nothing tells the two scanners apart."""
    folder, random, rows = tmp_path_factory.mktemp("hospitals"), np.random.default_rng(0), []
    for number in range(96):
        ill, patient = number % 2, number // 4
        pixels = planted(random, *random.integers(0, 22, 2)) if ill else tissue(random)
        # Smaller than the network's input, which a shift must come before.
        pixels = (pixels[2:-2, 2:-2] * (1 - patient % 2 / 4)).astype("uint8")
        save(path := folder / f"{number}.png", pixels)
        where = "AB"[patient % 2], "XY"[patient // 12]
        rows.append((str(path), ("normal", "tumour")[ill], f"p{patient}", *where))
    data = pd.DataFrame(rows, columns=["path", "label", "group", "hospital", "scanner"])
    probe = {"backbone": tiny_backbone(), "epochs": 0, "precision": "float32"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_report, "save_figure", lambda *_: {"src": "", "width": 0})
        oscc_tl.train(data=data, out=folder / "run", folds=2, final_fit=False, **probe)
    return folder / "run"


@pytest.mark.slow
def test_a_trial_is_what_predict_makes_of_the_shifted_picture(two_hospitals, tmp_path):
    part = read_predictions(two_hospitals / "fold-1")
    tried = part.take(np.isfinite(part.shifted["blur"][:, 0]))
    pictures = [np.asarray(Image.open(path)) for path in tried.column("path")]
    shifted = [TRIALS[name](x) for name in TRIALS for x in pictures]
    found = oscc_tl.predict(two_hospitals / "fold-1", shifted, out=tmp_path / "p.csv")
    logits = np.concatenate([tried.shifted[name] for name in TRIALS])
    expected = tried.task.answers(logits, tried.calibrations[0])
    assert len(pictures) > 20
    np.testing.assert_allclose(probabilities_in(found), expected, atol=1e-3)


@pytest.mark.slow
def test_the_report_counts_changed_calls_and_finds_the_hospital(two_hospitals):
    part = read_predictions(two_hospitals)
    tried = part.take(np.isfinite(part.shifted["blur"][:, 0]))
    assert tried.rows["label"].value_counts().tolist() == [32, 32]
    shifts, sites = (
        pd.read_csv(two_hospitals / "tables" / f"{n}.csv") for n in ("shifts", "sites")
    )
    before = tried.calls
    for name, cell in zip(TRIALS, shifts["Calls that change"][1:], strict=True):
        tried.logits = tried.shifted[name]
        after = tried.take(np.arange(64)).calls
        assert cell.startswith(f"{np.sum(after != before)} (")
    revealed = sites.set_index("Column")["Balanced accuracy"].str.rstrip("%").astype(float)
    assert revealed["hospital"] > 90 and revealed["scanner"] < 70
    assert "a penalty of this software's own" in (two_hospitals / "methods.md").read_text("utf-8")
