"""A clinic's risks, from the command to the saved and the exported model."""

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit, logit

import oscc_tl
from oscc_tl.predictor.export_formats import FORMATS
from tests.tiny import probabilities_in, record_of, tiny_backbone


@pytest.mark.both_backends
def test_every_model_of_a_run_gives_the_risks_of_predict(tiny_set, tmp_path):
    paths = sorted(tiny_set.glob("normal/*"))[:30] + sorted(tiny_set.glob("tumour/*"))[:10]
    data = pd.DataFrame({"path": map(str, paths), "label": [path.parent.name for path in paths]})
    run, new = tmp_path / "run", sorted(tiny_set.glob("tumour/*"))[10:14]
    flags = {"epochs": 0, "folds": 2, "final_fit": True, "report": False, "prevalence": 0.05}
    oscc_tl.train(data=data, out=run, backbone=tiny_backbone(), **flags)
    fit = record_of(run / "final")["calibration"]
    assert (fit["cohort"], fit["prevalence"]) == ([0.75, 0.25], [0.95, 0.05])

    clinic = oscc_tl.predict(run, new, out=tmp_path / "a.csv")
    batch = np.array([Image.open(path) for path in new])
    exported = FORMATS["litert"].load(oscc_tl.export(run, format="litert", out=tmp_path / "m"))
    for model in (keras.saving.load_model(run / "model.keras").predict_on_batch, exported):
        np.testing.assert_allclose(model(batch), probabilities_in(clinic), atol=1e-3)
    assert f"above a probability of {fit['cutoffs'][1]:.4g}" in (tmp_path / "m.md").read_text()

    other = oscc_tl.predict(run, new, out=tmp_path / "b.csv", prevalence=0.5)
    expected = expit(logit(clinic["p_tumour"]) - logit(0.05))
    np.testing.assert_allclose(other["p_tumour"], expected, atol=1e-4)
    assert other["predicted"].equals(clinic["predicted"])
