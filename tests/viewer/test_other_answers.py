import numpy as np
import pandas as pd
import pytest

import oscc_tl
from oscc_tl.data.bags import read_bag, write_bag
from oscc_tl.report.cases.columns import Column
from oscc_tl.report.cases.survival import SurvivalCases
from tests.tasks.cohort import GRADES, KINDS, train, write_cohort
from tests.viewer.visiting import Visitor, run_printed


def test_a_survivors_surprise_by_hand():
    table = {"name": "abcd", "time": "1234", "event": "1101", "risk": "1432"}
    columns = {name: Column(pd.Series([*cells])) for name, cells in table.items()}
    # Kaplan–Meier gives 3/4, 1/2, 1/2 and 0; the censored one outlives half of the last half.
    outlived, by_risk = np.array([1 / 4, 1 / 2, 3 / 4, 1]), np.array([1, 1 / 4, 1 / 2, 3 / 4])
    np.testing.assert_allclose(SurvivalCases("t", "e").wrongness(columns), abs(outlived - by_risk))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_listed_mapped_and_trained_again(kind, tmp_path):
    write_cohort(tmp_path, patients=30)
    bag = tmp_path / "1.h5"
    write_bag(bag, read_bag(bag).features, np.arange(12) // 2 * 9, {"patch_size_level0": 9})
    train(tmp_path, tmp_path / "run", **KINDS[kind])
    visitor = Visitor(tmp_path / "run")
    page = visitor.page("group", by="predicted")
    table = page["table"]
    assert visitor.get("tiles/1")["layers"][0]["range"] == [0, 1]
    if kind == "survival":
        events = table["event"].astype(int).groupby(table["predicted"]).agg(["size", "mean"])
        assert page["subgroups"]["rows"] == [[g, n, f"{m:.0%}"] for g, n, m in events.itertuples()]
    else:
        truth, read = ("number", float) if kind == "number" else ("label", GRADES.index)
        assert (table[truth].map(read) - table["predicted"].map(read)).abs().is_monotonic_decreasing

    oscc_tl.predict(tmp_path / "run", bag, out=tmp_path / "s.csv")
    scored = Visitor(tmp_path / "s.csv")
    assert (
        scored.page()["found"] == 1
        and scored.get("tiles/0")["layers"] == visitor.get("tiles/1")["layers"]
    )

    visitor.mark("group", "ZQ0-001", mark="unusable")
    old = pd.read_csv(tmp_path / "run" / "split.csv")
    column, right = {"survival": ("time", 7), "number": ("number", 7)}.get(kind, ("label", "mild"))
    # A slide has no time of its own, and this one's patient has two.
    corrected = old["group"] == "ZQ0-010" if kind == "survival" else old.index == 10
    visitor.mark(
        "file", old["path"][10], mark="wrongly labelled", **{f"right_{column}": str(right)}
    )
    old.loc[corrected, column] = right
    new = pd.read_csv(run_printed(visitor.manifest()["command"], "--dry-run") / "split.csv")
    same = list(old.filter(dict.fromkeys(["path", "fold", "time", "event", "age", column])))
    assert new[same].equals(old[same].drop(index=1).reset_index(drop=True))


@pytest.mark.slow
def test_a_revised_study_keeps_its_external_cohort(tmp_path):
    sheet, run = write_cohort(tmp_path, patients=40), tmp_path / "run"
    sheet.assign(site=np.where(sheet.index < 30, "A", "B")).to_csv(
        tmp_path / "sheet.csv", index=False
    )
    train(tmp_path, run, **KINDS["number"], external=["site=B"])
    Visitor(run / "external").mark("group", "ZQ0-031", mark="unusable")
    new = run_printed(Visitor(run).manifest()["command"])
    old, theirs = (set(pd.read_csv(f / "external" / "split.csv")["group"]) for f in (run, new))
    assert theirs == old - {"ZQ0-031"}
    folds = [pd.read_csv(folder / "split.csv")[["path", "fold"]] for folder in (run, new)]
    assert folds[0].equals(folds[1])
