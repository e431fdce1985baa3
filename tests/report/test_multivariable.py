import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.multivariable import image_alone, multivariable_table
from oscc_tl.report.tasks.base import pages_of
from oscc_tl.runs.predictions import read_predictions
from tests.tasks.cohort import KINDS, train, write_cohort


@pytest.mark.slow
@pytest.mark.parametrize("survival", [True, False])
def test_the_table_is_statsmodels_on_the_held_out_image_scores(tmp_path, survival):
    sheet = write_cohort(tmp_path, 54).set_index("patient")
    sheet["sex"] = sheet["sex"].mask(np.arange(54) % 9 == 0, "").replace({"F": "f"})
    sheet.to_csv(tmp_path / "sheet.csv")
    pd.read_csv(files := tmp_path / "manifest.csv").drop(columns="fold").to_csv(files, index=False)
    flags = KINDS["survival"] if survival else {"label_column": "status", "positive_class": "Dead"}
    train(tmp_path, tmp_path / "run", clinical=["age", "sex"], folds=2, **flags)
    run = RunView(tmp_path / "run")
    image = image_alone(run)
    table = multivariable_table(run, image, pages_of(run.task).regressions(image))

    names = run.key.table().set_index("shown_as")["value"][image.rows["path"]]
    sheet, dead = sheet.loc[names], sheet.loc[names, "status"] == "Dead"
    score = image.answers[:, 0] if survival else np.log(image.answers[:, 1] / image.answers[:, 0])
    if survival:
        slides = read_predictions(tmp_path / "run").by_part("image")
        means = pd.Series(slides.answers[:, 0]).groupby(slides.column("group")).mean()
        np.testing.assert_allclose(score, means[names], atol=1e-5)
    x = np.column_stack(
        [score / score.std(), sheet["age"], sheet["sex"] == "M", sheet["sex"] == ""]
    )
    if survival:
        theirs = sm.PHReg(sheet["months"], x, dead, ties="efron").fit()
    else:
        theirs = sm.Logit(dead.to_numpy(), sm.add_constant(x, prepend=False)).fit(disp=False)
    ratios = np.exp(np.column_stack([theirs.params, theirs.conf_int()]))[:4]
    cells = ["{:#.3g} ({:#.3g} to {:#.3g})".format(*row) for row in ratios]
    assert table.header[2] == ("Hazard ratio" if survival else "Odds ratio of Dead")
    assert [(row[0], row[2]) for row in table.rows] == [
        ("Image score, per SD", cells[0]),
        ("age, per 1", cells[1]),
        ("sex: f", "reference"),
        ("sex: M", cells[2]),
        ("sex: missing", cells[3]),
    ]
