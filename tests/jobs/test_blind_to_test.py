"""Nothing of one test case moves another's answer."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oscc_tl
from oscc_tl.jobs.training import robustness
from tests.tasks.cohort import KINDS, train, write_cohort
from tests.tiny import probabilities_in, tiny_backbone, write_planted_set

pytestmark = pytest.mark.slow
ATTENTION = {"aggregate": "attention", "epochs": 2, "best_by": "last"}


@pytest.mark.parametrize(
    ("kind", "flags"),
    [("number", {"clinical": "age"}), ("number", ATTENTION), ("survival", {"clinical": "age"})],
)
def test_the_truth_of_a_test_fold(tmp_path, kind, flags):
    sheet = write_cohort(tmp_path, 60)
    tested = sheet.index % 3 == 0
    changed = sheet.assign(depth=sheet["depth"].mask(tested, sheet.index * 70))
    changed["months"] = sheet["months"].mask(tested, sheet["months"] + 40)
    changed.to_csv(tmp_path / "changed.csv", index=False)
    answers = []
    for name in ("sheet", "changed"):
        train(tmp_path, tmp_path / name, f"{name}.csv", **KINDS[kind], **flags)
        table = pd.read_csv(tmp_path / name / "predictions.csv").set_index("path").sort_index()
        answers.append(table[table["fold"] == 0].filter(regex="^(risk|interval_.*)$"))
    pd.testing.assert_frame_equal(*answers, rtol=1e-5)

    # A fold counts in a unit of its own, which `predict` must know.
    given = {"labels": tmp_path / "changed.csv", "out": tmp_path / "again.csv"}
    again = oscc_tl.predict(tmp_path / "changed", tmp_path / "manifest.csv", **given)
    columns = answers[0].columns
    np.testing.assert_allclose(
        again.set_index("path").sort_index()[columns], table[columns], 1e-3, 1e-3
    )


def test_the_pixels_and_labels_of_a_test_fold_in_int8(tmp_path, monkeypatch):
    monkeypatch.setattr(robustness, "RESTAINED_TILES", 12)
    files = sorted(write_planted_set(tmp_path / "in", 36).rglob("*.png"))
    rows = pd.DataFrame({"path": map(str, files), "label": [file.parent.name for file in files]})
    rows = rows.assign(group=rows.index, fold=rows.index % 3)
    changed, answers = rows.index[rows["fold"] == 0][::2], []
    for name in ("before", "after"):
        flags = {"epochs": 0, "precision": "int8", "final_fit": False, "report": False}
        oscc_tl.train(data=rows, out=tmp_path / name, backbone=tiny_backbone(), **flags)
        table = pd.read_csv(tmp_path / name / "predictions.csv").set_index("group").sort_index()
        answers.append(probabilities_in(table[table["fold"] == 0].drop(changed)))
        rows.loc[changed, "label"] = "tumour"
        for row in changed:
            Image.fromarray(255 - np.asarray(Image.open(files[row]))).save(files[row])
    np.testing.assert_allclose(*answers, atol=1e-5)
