"""Each study runs end to end. `train` is the real one, on the tiny backbone."""

import importlib
import sys
from concurrent.futures import Future

import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl.recipes import resolve_settings
from tests.tiny import ROOT, TINY, tiny_backbone


class InProcess:
    def __init__(self, *args, **kwargs):
        pass

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future

    def shutdown(self, **kwargs):
        pass


@pytest.fixture
def study(monkeypatch, tiny_set, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    monkeypatch.setattr("runner.ProcessPoolExecutor", InProcess)

    def run(name, *flags):
        words = [name, "--data", tiny_set, "--out", tmp_path, *flags]
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        importlib.import_module(name).study()
        assert Image.open(tmp_path / f"{name}.png").width > 500
        return pd.read_csv(tmp_path / "results.csv")

    return run


def test_the_freeze_ablation_trains_and_then_skips(study, tmp_path, monkeypatch):
    train = oscc_tl.train

    def on_tiny_backbone(**flags):
        return train(backbone=tiny_backbone(), **flags | TINY)

    monkeypatch.setitem(vars(oscc_tl), "train", on_tiny_backbone)
    flags = ["--fractions", 0.25, 0.75, "--seeds", 3, "--recipe", "default"]
    results = study("freeze_ablation", *flags)
    assert list(results["frozen_depth"]) == [1, 3] and list(results["seed"]) == [3, 3]
    assert results["trainable_parameters"][0] > results["trainable_parameters"][1]
    assert f"| {100 * results['accuracy'][1]:.1f} |" in (tmp_path / "table.md").read_text()
    # Times would differ if anything trained again.
    pd.testing.assert_frame_equal(study("freeze_ablation", *flags), results)


@pytest.mark.parametrize(
    ("name", "variants"),
    [
        ("compare_models", 6),
        ("label_smoothing", 8),
        ("preprocessing", 8),
        ("leakage", 3),
        ("recipe_search", 13),
    ],
)
def test_the_other_studies_ask_for_distinct_valid_runs(
    study, tiny_run, monkeypatch, name, variants
):
    asked = set()

    def link_to_a_finished_run(out, recipe=None, config=None, resume=False, dry_run=False, **flags):
        if not dry_run:
            asked.add(resolve_settings(recipe, config, flags)[1])
        out.parent.mkdir(exist_ok=True)
        out.symlink_to(tiny_run)

    monkeypatch.setitem(vars(oscc_tl), "train", link_to_a_finished_run)
    results = study(name, "--seeds", 0, 1)
    assert len(results) == len(asked) == 2 * variants
