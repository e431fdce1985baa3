"""The command `study`: its arms, its refusals and its files."""

import pandas as pd
import pytest

import oscc_tl
from oscc_tl import UserError
from oscc_tl.recipes import resolve_settings
from oscc_tl.runs.record import write_record
from oscc_tl.studies import catalogue
from oscc_tl.studies.design import Arm
from oscc_tl.studies.tables import method_note
from oscc_tl.study import main
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.predictions import Predictions
from tests.runs.simulated import make_held_out, make_record

PATIENTS = r"patient\d+"


@pytest.fixture
def plan(planned, tiny_set, tmp_path):
    def runs_of(name, **flags):
        with pytest.raises(SystemExit):
            oscc_tl.study(name, **{"data": tiny_set, "out": tmp_path / "out", "seeds": 0} | flags)
        return {run.arm.stem: run for run in planned}

    return runs_of


def differing(one, other):
    return {key for key, value in one.settings if getattr(other.settings, key) != value}


def test_a_large_model_is_fine_tuned_alike_in_every_smoothing_arm(plan):
    runs = plan("smoothing", model="dinov2-base", losses=["cpls"], betas=[0.5, 1], warmups=[5, 0])
    hard, *others = runs.values()
    assert hard.settings.loss == "hard" and hard.settings.epochs > 0
    wanted = [{"loss"}, {"loss", "cpls_beta"}, {"loss", "cpls_warmup"}]
    assert [differing(hard, run) for run in others] == wanted


def test_each_step_differs_from_nothing_in_one_setting(plan):
    nothing, *others = plan("preprocessing", model="dinov2-base").values()
    assert len(others) == 8 and nothing.settings.epochs > 0
    assert all(len(differing(nothing, run)) == 1 for run in others)


def test_a_probe_leaves_out_augmentation_and_says_so(plan, capsys):
    runs = plan("preprocessing", recipe="probe", test_views=8)
    steps = ["nothing", "reinhard", "reinhard-plain", "macenko", "median", "zoom", "stain-jitter"]
    assert list(runs) == steps
    assert {(run.settings.epochs, run.settings.test_views) for run in runs.values()} == {(0, 8)}
    assert "Left out" in capsys.readouterr().out


def test_only_the_first_leakage_arm_keeps_groups_and_all_keep_a_sheets_labels(plan, tmp_path):
    sheet = tmp_path / "patients.csv"
    rows = "".join(f"patient{n},{'AB'[n % 2]}\n" for n in range(15))
    sheet.write_text(f"patient,label\n{rows}")
    grouped, random, copies = plan("leakage", group_pattern=PATIENTS, labels=sheet).values()
    assert grouped.settings.group_pattern and not grouped.settings.ignore_groups
    assert random.settings.ignore_groups and set(random.frame["label"]) == {"A", "B"}
    assert copies.settings.data.endswith("manifest.csv") and not copies.settings.labels


def test_new_arms_are_trained_as_the_study_began(plan, tiny_set, tmp_path):
    then = {"data": tiny_set, "model": "resnet18", "freeze": 0.0, "weights": "imagenet"}
    then |= {"image_size": 64, "head_start": "random", "backend": "tensorflow"}
    settings = resolve_settings(None, None, then)[1]
    begun = make_record().model_copy(update={"settings": settings})
    write_record(tmp_path / "out/runs/resnet18_0.0_seed0", begun)
    old, new = plan("freeze", model="resnet18", fractions=[0, 0.5]).values()
    assert old.finished and not new.finished and differing(old, new) == {"freeze"}
    with pytest.raises(UserError, match="--image-size was 64 and is now 96"):
        plan("freeze", model="resnet18", image_size=96)


def test_models_from_elsewhere_get_safe_and_distinct_folders():
    models = ("hf:a/b-c", "hf:a-b/c", "hf:z/c", "/x/c", "/x/..c", "/x/" + "c" * 250)
    stems = {Arm({"model": model}).stem for model in models}
    assert len(stems) == len(models)
    assert all(stem[0].isalpha() and "/" not in stem and len(stem) < 60 for stem in stems)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("freeze --freeze 0.5", "varies --freeze,"),
        ("freeze --freeze-depth 3", "varies --freeze-depth"),
        ("freeze --seed 1", "--seeds"),
        ("freeze --fractions 0.5 1.5", "--freeze cannot be 1.5"),
        ("freeze --fractions 0.5 0.50", "One arm"),
        ("freeze --recipe probe", "needs fine-tuning"),
        ("freeze --steps zoom", "has no --steps"),
        ("freeze --jobs 0", "--jobs"),
        ("freeze --model resnet18 --models resnet50", "varies --model"),
        ("models --model resnet18", "varies --model"),
        ("models --models resnet18 resnet5", "Did you mean"),
        ("models --models resnet18 inceptionv3 --image-size 32", "inceptionv3 needs"),
        ("smoothing --loss cpls", "varies --loss"),
        ("smoothing --epochs 0", "needs fine-tuning"),
        ("smoothing --epochs 8 --warmups 5 20", "Raise --epochs"),
        ("smoothing --losses smooth --betas 0.2", "Add cpls"),
        ("preprocessing --no-median", "varies --median"),
        ("preprocessing --steps macenco", "Did you mean 'macenko'"),
        ("preprocessing --steps flips-and-turns --recipe probe", "needs fine-tuning"),
        ("leakage --ignore-groups", "varies --ignore-groups"),
        ("leakage", "--group-pattern"),
    ],
)
def test_mistakes_are_refused_before_any_run(words, message, trained, tiny_set, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*words.split(), "--data", str(tiny_set), "--out", str(tmp_path / "out")])
    assert message in capsys.readouterr().err
    assert not trained and not (tmp_path / "out").exists()


def test_a_varied_setting_is_refused_in_a_config_file_too(plan, tmp_path):
    (tmp_path / "my.toml").write_text("[models.resnet18]\nfreeze = 0.1\n")
    with pytest.raises(UserError, match="varies --freeze"):
        plan("freeze", config=tmp_path / "my.toml")


def test_a_users_file_is_never_replaced(plan, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/results.csv").write_text("mine\n")
    with pytest.raises(UserError, match="never replaced"):
        plan("freeze")
    assert (tmp_path / "out/results.csv").read_text() == "mine\n"


@pytest.mark.slow
def test_a_study_decides_writes_its_files_and_trains_nothing_twice(trained, tiny_set, tmp_path):
    flags = {"data": tiny_set, "out": tmp_path, "seeds": [0, 1], "dpi": 50}
    oscc_tl.study("freeze", fractions=[0, 0.5], **flags)
    found = oscc_tl.study("freeze", fractions=[0, 0.5, 0.75], **flags)
    assert len(trained) == 6
    assert list(found["verdict"]) == ["reference", "no difference shown", "harms"]
    means = pd.read_csv(tmp_path / "results.csv").groupby("fraction")["balanced_accuracy"].mean()
    assert list(found["value"]) == pytest.approx(list(means))
    assert found["difference"][2] == pytest.approx(means[0.75] - means[0])
    assert "mean of 2 seeds, on 60 images of 20 groups" in (tmp_path / "summary.md").read_text(
        "utf-8"
    )
    summary = (tmp_path / "summary.md").read_text("utf-8")
    assert "a term of its own, 4(d²" in summary
    (doubt,) = (line for line in summary.splitlines() if "than colour alone" in line)
    assert "0.75 seed 0" in doubt and "0.75 seed 1" in doubt and "0.0 seed" not in doubt
    for name in ("freeze.pdf", "freeze.svg", "freeze.png", "tables/tables.docx"):
        assert (tmp_path / name).stat().st_size


@pytest.mark.slow
def test_the_leakage_study_with_real_training(tiny_set, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OSCC_TL_CACHE", str(tmp_path_factory.mktemp("empty")))
    flags = {"model": "baseline", "recipe": "probe", "image_size": 32, "dpi": 50}
    found = oscc_tl.study(
        "leakage", data=tiny_set, out=tmp_path, seeds=0, folds=2, group_pattern=PATIENTS, **flags
    )
    results = pd.read_csv(tmp_path / "results.csv")
    assert list(results["test_images"]) == [75, 75, 300]
    # The second arm reads the first's vectors, so its times would leave out the network.
    times = results[["training_seconds", "prediction_ms"]]
    assert (times.iloc[0] > 0).all() and times.iloc[1].isna().all()
    assert not found["paired"].any() and found["difference_low"][1:].notna().all()
    assert "unpaired" in (tmp_path / "summary.md").read_text("utf-8")


def test_the_oral_papers_recipe_brings_its_six_networks(plan):
    runs = plan("models", recipe="oral-paper")
    assert list(runs) == ["resnet50", "vgg16", "vgg19", "inceptionv3", "mobilenet", "baseline"]
    assert [run.settings.freeze_depth for run in runs.values()] == [26, 8, 9, 24, 15, None]


def test_a_source_of_weights_leaves_the_baseline_from_scratch(plan):
    runs = plan("models", models=["resnet50", "baseline"], weights="timm")
    assert [run.settings.weights for run in runs.values()] == ["timm", "none"]


@pytest.mark.slow
def test_the_papers_tables_and_diagrams(trained, tiny_set, tmp_path):
    flags = {"data": tiny_set, "seeds": 0, "dpi": 50}
    oscc_tl.study(
        "models", models=["resnet18", "resnet50"], out=tmp_path / "models", freeze=0.75, **flags
    )
    calls = pd.read_csv(tmp_path / "models/runs/resnet18_seed0/predictions.csv").query(
        "split == 'test'"
    )
    positives, negatives = (
        calls["label"][calls["label"] != calls["predicted"]].value_counts().sort_index()
    )
    row = pd.read_csv(tmp_path / "models/tables/mcnemar.csv").iloc[0]
    assert (row["False positives"], row["False negatives"]) == (positives, negatives)
    assert row["χ²"] == pytest.approx((positives - negatives) ** 2 / (positives + negatives), 0.05)
    assert (tmp_path / "models/tables/scores.csv").exists()

    oscc_tl.study("smoothing", model="resnet18", losses=["cpls"], out=tmp_path / "losses", **flags)
    assert (tmp_path / "losses/diagrams.png").stat().st_size


def test_an_image_without_a_group_counts_as_one():
    record, held_out = make_record(), make_held_out(images=10, groups=5)
    rows = held_out.rows.assign(group=["a copy"] * 2 + [""] * 18)
    part = Predictions.of(record.task, rows, held_out.logits, Calibration())
    note = method_note(catalogue.models(["resnet18", "resnet50"]), record, [part])
    assert "on 20 images of 19 groups" in note
