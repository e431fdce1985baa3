import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as reference

from oscc_tl.messages.errors import UserError
from oscc_tl.messages.notices import notice
from oscc_tl.runs.comparing.comparison import compare_runs
from oscc_tl.runs.comparing.differences import difference_of, estimate_of, resampled
from oscc_tl.runs.comparing.pairing import by_file
from oscc_tl.runs.metrics import read_metrics
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.runs.record import read_record
from oscc_tl.storage.tables import read_table, write_table
from tests.runs.simulated import make_held_out, make_record, write_run


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two seeds of a good model, then two of a poor one."""
    folder = tmp_path_factory.mktemp("runs")
    for seed, skill in enumerate((2, 2, 0.3, 0.3)):
        held_out = make_held_out(images=120, groups=30, skill=skill, seed=seed)
        write_run(folder / str(seed), make_record(group_name="patient"), held_out)
    return sorted(folder.iterdir())


@pytest.mark.slow
def test_both_levels_are_tested_and_agree_with_each_runs_own_scores(runs):
    images = compare_runs([runs[0], runs[2]])
    patients, stored = images.per_group, read_metrics(runs[2])["test"]
    assert (patients.row, patients.group_name, patients.groups) == ("group", "patient", 30)
    assert [level.pairs[0]["auroc_test"] for level in (images, patients)] == ["groups", "DeLong"]
    for level, scores in ((images, stored), (patients, stored["per_group"])):
        row, pair = level.runs[1], level.pairs[0]
        assert (row["sensitivity"], row["specificity"]) == (scores["recall"], scores["specificity"])
        assert [row["auroc_low"], row["auroc_high"]] == pytest.approx(scores["intervals"]["auroc"])
        assert pair["auroc_p"] < 0.05 < pair["auroc_difference"]
        curve = level.curves["2"]
        assert reference.auc(curve["fpr"], curve["tpr"]) == pytest.approx(scores["auroc"])


def test_a_run_stands_beside_its_evaluations_but_not_beside_anothers(runs, tmp_path):
    seen = [notice("copies_of_training", count=2, total=9, names="a.png")]
    record = read_record(runs[0]).model_copy(update={"kind": "evaluation", "notices": seen})
    other = make_held_out(images=40, groups=10, prefix="other", splits=["test"])
    scores = write_run(tmp_path / "hospital", record, other)["test"]
    both = compare_runs([runs[0], tmp_path / "hospital"])
    assert not both.paired and both.pairs == []
    assert "hospital: 2 of these 9" in str(both.warnings) and "a.png" not in str(both.warnings)
    sizes = [(row["role"], row["images"], row["groups"]) for row in both.per_group.runs]
    assert sizes == [("internal", 120, 30), ("not external", 40, 10)]
    assert both.runs[1]["auroc"] == scores["auroc"]
    record.training.seconds += 1
    write_run(tmp_path / "hospital", record, other)
    with pytest.raises(UserError, match="different test sets"):
        compare_runs([runs[0], tmp_path / "hospital"])


@pytest.mark.slow
def test_an_arm_is_the_mean_of_its_seeds(runs):
    parts = [read_predictions(run).of_split("test") for run in runs]
    each = [reference.balanced_accuracy_score(p.labels, p.logits.argmax(axis=1)) for p in parts]
    shuffled = parts[3].take(np.random.default_rng(0).permutation(120))
    paired = by_file([*parts[:3], shuffled])
    good, poor = resampled(paired[:2]), resampled(paired[2:])
    first = estimate_of(good, "balanced_accuracy")
    difference, p = difference_of(good, poor, "balanced_accuracy")
    assert first.low < first.value == pytest.approx(np.mean(each[:2]))
    assert difference.value == pytest.approx(np.mean(each[:2]) - np.mean(each[2:]))
    assert difference.low > 0 and p < 0.05
    assert by_file([parts[0], shuffled.take(np.arange(100))]) is None


def changed(held_out, keep=slice(None), **columns):
    arrays = {name: value[keep] for name, value in vars(held_out).items() if name != "rows"}
    return replace(
        held_out, rows=held_out.rows.assign(**columns)[keep].reset_index(drop=True), **arrays
    )


def test_photographs_and_their_bags_are_paired_by_patient(runs, tmp_path):
    bags = make_held_out(images=30, groups=30, skill=0.5, seed=5)
    names = bags.rows["group"].str.upper()
    bags = changed(
        bags, (names != "TEST3").to_numpy(), path=names + ".h5", digest=names, group=names
    )
    write_run(tmp_path / "bags", make_record(bags=True), bags)
    both = compare_runs([runs[2], tmp_path / "bags"])
    assert (both.row, both.group_name, both.groups, both.per_group) == (
        "group",
        "patient",
        29,
        None,
    )
    assert "Only 29 of the 30 patients of 2 are compared" in " ".join(both.warnings)
    a, b = (read_table(run / "groups.csv") for run in (runs[2], tmp_path / "bags"))
    joined = a.merge(b.assign(group=b["group"].str.lower()), on="group").query("split_x == 'test'")
    sick, (pair,) = joined["label_x"] == "OSCC", both.pairs
    first, second = (reference.roc_auc_score(sick, joined[f"p_OSCC_{x}"].map(float)) for x in "xy")
    assert pair["auroc_difference"] == pytest.approx(first - second)
    right_a, right_b = (joined[f"predicted_{x}"] == joined["label_x"] for x in "xy")
    assert pair["only_a_right"] == (right_a & ~right_b).sum() > 0
    assert pair["auroc_test"] == "DeLong"


def test_without_patients_tiles_are_paired_with_their_photographs(tmp_path):
    photographs = make_held_out(images=20, groups=0, skill=0.5)
    write_run(tmp_path / "whole", make_record(), photographs)
    tiles = make_held_out(images=80, groups=20, skill=0.5, prefix="tile")
    sources = [f"tiles/{n % 20 + 20 * (n >= 80)}.png" for n in range(160)]
    stored = write_run(tmp_path / "tiles", make_record(), changed(tiles, source=sources))["test"]
    both = compare_runs([tmp_path / "whole", tmp_path / "tiles"])
    assert (both.row, both.images, both.per_group) == ("image", 20, None)
    assert both.runs[1]["auroc"] == stored["per_group"]["auroc"]


@pytest.mark.parametrize(
    ("columns", "role"),
    [
        (lambda rows: {}, "external"),
        (lambda rows: {"digest": "d" + rows.index.astype(str)}, "not external"),
        (lambda rows: {"source": "tiles/" + rows.index.astype(str) + ".png"}, "not external"),
        (lambda rows: {"group": "val" + (rows.index % 10).astype(str)}, "not external"),
        (lambda rows: {"group": "val" + (rows.index % 10 + 1).astype(str)}, "external"),
    ],
)
def test_a_run_scored_on_its_own_patients_is_not_external(runs, tmp_path, columns, role):
    own = shutil.copytree(runs[0], tmp_path / "run")
    write_table(own / "split.csv", read_predictions(own).rows)
    record = read_record(own).model_copy(update={"kind": "evaluation"})
    other = make_held_out(images=20, groups=10, prefix="other", splits=["test"])
    write_run(tmp_path / "again", record, changed(other, **columns(other.rows)))
    assert [row["role"] for row in compare_runs([own, tmp_path / "again"]).runs] == [
        "internal",
        role,
    ]
