import numpy as np
import pytest
from sklearn import metrics as reference

from oscc_tl.runs.arms import arm_score, compare_arms
from oscc_tl.runs.comparison import compare_runs
from oscc_tl.runs.metrics import read_metrics
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.runs.record import read_record
from oscc_tl.terminal.errors import UserError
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
    seen = ["2 of these 9 images are, or are copies of, images that the run trained on (a.png)."]
    record = read_record(runs[0]).model_copy(update={"kind": "evaluation", "warnings": seen})
    other = make_held_out(images=40, groups=10, prefix="other", splits=["test"])
    scores = write_run(tmp_path / "hospital", record, other)["test"]
    both = compare_runs([runs[0], tmp_path / "hospital"])
    assert not both.paired and both.pairs == []
    assert "hospital: 2 of these 9" in str(both.warnings) and "a.png" not in str(both.warnings)
    sizes = [(row["role"], row["images"], row["groups"]) for row in both.per_group.runs]
    assert sizes == [("internal", 120, 30), ("external", 40, 10)]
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
    result = compare_arms(parts[:2], [parts[2], shuffled], 1)
    assert result.first_seeds + result.second_seeds == pytest.approx(each)
    assert result.first == arm_score(parts[:2], 1)
    assert result.first.low < result.first.value == pytest.approx(np.mean(each[:2]))
    assert result.difference.value == pytest.approx(np.mean(each[:2]) - np.mean(each[2:]))
    assert result.difference.low > 0 and result.p < 0.05
    # One seed each is what `compare` does.
    (pair,) = compare_runs([runs[0], runs[2]]).pairs
    alone = compare_arms(parts[:1], parts[2:3], 1, "auroc").difference
    assert alone.low == pytest.approx(pair["auroc_difference_low"])
    with pytest.raises(UserError, match="same images"):
        compare_arms(parts[:1], [shuffled.take(np.arange(100))], 1)
