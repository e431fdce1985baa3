"""Which method, tiling, pooling and split a command gets, and which flags it refuses."""

import random

import pandas as pd
import pytest
from PIL import Image

from oscc_tl import UserError
from oscc_tl.jobs.training.facts import plan_for
from oscc_tl.jobs.training.request import asked_for
from oscc_tl.planning.facts import Asked
from oscc_tl.planning.method import Method
from oscc_tl.recipes import resolve_settings
from oscc_tl.settings import Settings


def listed(patients, suffix=".h5", **columns):
    names = [f"p{n}" for n in range(patients)]
    table = {"path": [name + suffix for name in names], "group": names}
    return pd.DataFrame(table | {"label": ["ab"[n % 2] for n in range(patients)]} | columns)


def plan_of(table, recipe=None, **flags):
    return plan_for(
        asked_for(*resolve_settings(recipe, None, flags | {"data": "x"}), None), table, None
    )


TILES, SLIDES, BAGS = listed(30, ".png"), listed(30, ".svs"), listed(30)
MANY_SLIDES, MANY_BAGS = listed(200, ".svs"), listed(200)
HIGH_POWER = {"power": "high", "image_size": 224, "pooling": "last"}


@pytest.mark.parametrize(
    ("table", "flags", "expected"),
    [
        (listed(30), {}, {"folds": 5, "final_fit": True, "val_fraction": 0, "aggregate": "worst"}),
        (listed(7), {}, {"folds": 3}),
        (listed(200), {}, {"folds": 5, "val_fraction": 0, "aggregate": "worst"}),
        (listed(30), {"number_column": "x"}, {"aggregate": "mean"}),
        (listed(30), {"test_fraction": 0.2}, {"folds": None, "final_fit": False}),
        (listed(30), {"folds": 2, "final_fit": False}, {"folds": 2, "final_fit": False}),
        (listed(4, split=["train", "test"] * 2), {}, {"folds": None}),
        (listed(8, split="test", fold=list("01230123")), {}, {"folds": 4}),
        (listed(30, site=list("abc") * 10), {"split_by": "site"}, {"folds": 3}),
        (listed(30, ".png"), {}, {"folds": 5, "treat_as": None, "pooling": "depths"}),
        (listed(30, ".png"), {"epochs": 1}, {"folds": None}),
        (listed(30, ".png"), {"epochs": 1, "folds": 5}, {"val_fraction": 0.15, "final_fit": False}),
        (listed(30, ".svs"), {}, {"treat_as": "bags", "epochs": 0, "aggregate": "worst"}),
        (SLIDES, {}, {"power": "low", "image_size": 112, "pooling": "early"}),
        (SLIDES, {"power": "high"}, HIGH_POWER),
        (SLIDES, {"image_size": 224}, HIGH_POWER),
        (SLIDES, {"microns_per_pixel": 0.5}, HIGH_POWER),
        (SLIDES, {"model": "phikon"}, HIGH_POWER),
        (SLIDES, {"epochs": 1}, {"power": "high", "image_size": 224}),
        (listed(30, ".png"), {"treat_as": "bags"}, HIGH_POWER),
        (MANY_SLIDES, {"aggregate": "attention"}, {"epochs": 25, "freeze": 1}),
        (listed(200, ".svs"), {"epochs": 2}, {"aggregate": "worst", "freeze": 0.5, "folds": None}),
    ],
)
def test_defaults_follow_the_data_and_a_resumed_run_keeps_them(table, flags, expected):
    settings = plan_of(table, **flags).settings
    assert settings.model_dump(include=set(expected)) == expected
    resumed = plan_for(Asked(Settings(**settings.model_dump())), table, None).settings
    assert resumed.model_dump() == settings.model_dump()


@pytest.mark.parametrize(
    ("table", "flags", "method", "reason"),
    [
        (TILES, {}, Method.LINEAR_PROBE, "transformer"),
        (TILES, {"model": "resnet18"}, Method.FINE_TUNING, "convolutional"),
        (TILES, {"weights": "none"}, Method.FINE_TUNING, "without weights"),
        (TILES, {"freeze": 0.5, "patience": 3}, Method.FINE_TUNING, "--freeze"),
        (TILES, {"loss": "smooth", "smoothing": 0.2}, Method.FINE_TUNING, "--loss"),
        (TILES, {"recipe": "oral-paper"}, Method.FINE_TUNING, "recipe oral-paper"),
        (
            TILES,
            {"recipe": "oral-paper", "epochs": 0, "head": "pool", "head_start": "probe"},
            Method.LINEAR_PROBE,
            "--epochs",
        ),
        (SLIDES, {}, Method.LINEAR_PROBE, "the default"),
        (SLIDES, {"best_by": "last"}, Method.ATTENTION, "--best-by"),
        (MANY_SLIDES, {}, Method.LINEAR_PROBE, "the default"),
        (MANY_SLIDES, {"aggregate": "attention", "patience": 3}, Method.ATTENTION, "--aggregate"),
        (SLIDES, {"aggregate": "top"}, Method.LINEAR_PROBE, "the default"),
        (BAGS, {"epochs": 3}, Method.ATTENTION, "--epochs"),
        (BAGS, {"epochs": 3, "aggregate": "mean"}, Method.HEAD_ON_MEAN, "--epochs"),
    ],
)
def test_the_method_and_its_reason(table, flags, method, reason):
    chosen = plan_of(table, **flags).method
    assert chosen.value is method and reason in chosen.reason


@pytest.mark.parametrize(
    ("table", "flags", "cure"),
    [
        (TILES, {"patience": 3}, "--patience .* --epochs 15"),
        (TILES, {"learning_rate": 0.01}, "--learning-rate .* --epochs 15"),
        (TILES, {"best_by": "last"}, "--best-by .* --epochs 15"),
        (TILES, {"views": "paper"}, "--views .* --epochs 15"),
        (TILES, {"epochs": 0, "freeze": 0.5}, "--freeze .* --epochs 1 or more"),
        (TILES, {"smoothing": 0.2}, "--loss smooth"),
        (TILES, {"epochs": 9, "cpls_beta": 0.2}, "--loss cpls"),
        (TILES, {"power": "low"}, "not all of the files are slides"),
        (SLIDES, {"power": "low", "model": "phikon"}, "its own scale and depth"),
        (TILES, {"pooling": "early", "model": "resnet18"}, "blocks of a transformer"),
        (SLIDES, {"aggregate": "attention", "recipe": "probe"}, "needs epochs"),
        (MANY_SLIDES, {"views": "paper", "aggregate": "attention"}, "stays frozen"),
        (BAGS, {"patience": 3}, "--aggregate attention"),
        (MANY_BAGS, {"freeze": 0.5}, "acts on images"),
    ],
)
def test_a_flag_that_the_method_would_pass_over_is_refused(table, flags, cure):
    with pytest.raises(UserError, match=cure):
        plan_of(table, **flags)


@pytest.mark.parametrize(("count", "epochs"), [(30, 40), (200, 25), (500, 10), (9000, 10)])
def test_attention_gets_more_epochs_on_a_small_set(count, epochs):
    assert plan_of(listed(count), aggregate="attention").settings.epochs == epochs


def test_any_plan_is_its_own_plan_as_a_study_repeats_it():
    options = {"epochs": [0, 9], "freeze": [0.3], "loss": ["hard", "smooth"], "folds": [3]}
    options |= {"aggregate": ["mean", "attention"], "model": ["resnet18"], "patience": [3]}
    options |= {"best_by": ["last"], "number_column": ["x"], "recipe": ["probe", "oral-paper"]}
    draw, planned = random.Random(0), 0
    for _ in range(150):
        table = draw.choice([TILES, SLIDES, BAGS, MANY_SLIDES, MANY_BAGS])
        flags = {name: draw.choice(options[name]) for name in draw.sample([*options], 2)}
        try:
            first = plan_of(table, **flags)
        except UserError:
            continue
        repeated = first.settings.model_dump(exclude_unset=True)
        again = plan_of(table, flags.get("recipe"), **repeated)
        assert again.method.value is first.method.value
        assert again.settings.model_dump() == first.settings.model_dump()
        planned += 1
    assert planned > 60


def test_a_damaged_slide_does_not_change_the_power_and_a_photograph_does(tmp_path):
    table = SLIDES.copy()
    table.loc[3, "path"] = str(odd := tmp_path / "odd.tif")
    odd.write_bytes(b"II*\0")
    assert plan_of(table).settings.power == "low"
    Image.new("RGB", (600, 600)).save(odd)
    assert plan_of(table).settings.power == "high"
