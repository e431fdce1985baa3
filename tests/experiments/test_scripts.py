"""The scripts that run studies."""

import importlib
import sys

import pandas as pd
import pytest
from PIL import Image

from tests.tiny import ROOT

COLUMNS = """seed accuracy balanced_accuracy precision recall f1 ece ece_before_temperature
ece_floor test_images val_accuracy val_balanced_accuracy parameters trainable_parameters
frozen_depth epochs_run best_epoch device training_seconds prediction_ms run"""
STEMS = {
    "freeze_ablation": "resnet50_0.25 resnet50_0.5 resnet50_0.75",
    "recipe_search": "start resnet50 resnet18 freeze-0.25 freeze-0.75 freeze-0-with-layer-rates "
    "rate-1e-4 halving-schedule weight-averaging reinhard stain-jitter zoom eight-test-views",
}


@pytest.fixture
def script(monkeypatch, tiny_set, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "experiments")

    def run(name, *flags):
        words = [name, "--data", tiny_set, "--out", tmp_path, *flags]
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        importlib.import_module(name).study()

    return run


@pytest.mark.parametrize("name", STEMS)
def test_the_default_runs_are_distinct_and_keep_their_names(script, planned, name):
    with pytest.raises(SystemExit):
        script(name)
    names = [f"{stem}_seed{seed}" for seed in range(3) for stem in STEMS[name].split()]
    assert [run.folder.name for run in planned] == names
    assert len({run.settings for run in planned}) == len(names)


@pytest.mark.slow
def test_a_study_goes_on_with_more_arms(script, trained, tmp_path):
    script("freeze_ablation", "--fractions", 0.25, "--seeds", 0)
    script("freeze_ablation", "--fractions", 0.25, 0.75, "--seeds", 0)
    assert [settings.freeze for settings in trained] == [0.25, 0.75]
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results)[:23] == ["model", "fraction", *COLUMNS.split()]
    header, _, _, last = (tmp_path / "table.md").read_text("utf-8").splitlines()
    assert header.startswith("| model | fraction | runs | balanced_accuracy | accuracy | train")
    assert last.startswith(f"| resnet50 | 0.75 | 1 | {100 * results.balanced_accuracy[1]:.1f} |")
    assert Image.open(tmp_path / "freeze_ablation.png").width > 500
