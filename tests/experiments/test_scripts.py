"""The script of the oral paper's ablation."""

import pandas as pd
import pytest
from PIL import Image

from experiments.freeze_ablation import main

COLUMNS = """seed accuracy balanced_accuracy precision recall f1 ece ece_before_temperature
ece_floor test_images val_accuracy val_balanced_accuracy parameters trainable_parameters
frozen_depth epochs_run best_epoch device training_seconds prediction_ms run"""


@pytest.fixture
def script(tiny_set, tmp_path):
    return lambda *flags: main([*map(str, ["--data", tiny_set, "--out", tmp_path, *flags])])


def test_the_default_runs_are_distinct_and_keep_their_names(script, planned):
    with pytest.raises(SystemExit):
        script()
    names = [f"resnet50_{share}_seed{seed}" for seed in range(3) for share in (0.25, 0.5, 0.75)]
    assert [run.folder.name for run in planned] == names
    assert len({run.settings for run in planned}) == len(names)


@pytest.mark.slow
def test_a_study_goes_on_with_more_arms(script, trained, tmp_path):
    script("--fractions", 0.25, "--seeds", 0)
    script("--fractions", 0.25, 0.75, "--seeds", 0)
    assert [settings.freeze for settings in trained] == [0.25, 0.75]
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results)[:23] == ["model", "fraction", *COLUMNS.split()]
    header, _, _, last = (tmp_path / "table.md").read_text("utf-8").splitlines()
    assert header.startswith("| model | fraction | runs | balanced_accuracy | accuracy | train")
    assert last.startswith(f"| resnet50 | 0.75 | 1 | {100 * results.balanced_accuracy[1]:.1f} |")
    assert Image.open(tmp_path / "freeze_ablation.png").width > 500
