"""What a colleague gets from a run's Keras export, and what they must not."""

import io
import json
from unittest.mock import patch
from zipfile import ZipFile

import h5py
import numpy as np
import pandas as pd

import oscc_tl
from oscc_tl.runs.exported import read_export


def assert_predicts_as_the_run(export, run, images, **flags):
    """Every column but novelty's, for cases and for groups. Returns the export's table."""
    tables = []
    for name, model in (("theirs", export), ("ours", run)):
        # The run would give its own cases their held-out answers.
        with patch("oscc_tl.jobs.predicting.training_overlap.cohort_of", lambda *_: None):
            found = [oscc_tl.predict(model, images, out=export.with_name(f"{name}.csv"), **flags)]
        found += map(pd.read_csv, export.parent.glob(f"{name}_files/groups.csv"))
        tables.append(found)
    for theirs, ours in zip(*tables, strict=True):
        both = (t.drop(columns=["novelty", "unfamiliar"], errors="ignore") for t in (theirs, ours))
        pd.testing.assert_frame_equal(*both, atol=1e-5)
    return tables[0][0]


def numbers_in(export):
    """Every number of the weights and of what the file says of its run, in order."""
    with ZipFile(export) as archive:
        assert sorted(archive.namelist()) == ["config.json", "metadata.json", "model.weights.h5"]
        weights = h5py.File(io.BytesIO(archive.read("model.weights.h5")))
    names, written = [], []
    weights.visit(names.append)
    arrays = [np.ravel(weights[n]) for n in names if isinstance(weights[n], h5py.Dataset)]
    json.loads(read_export(export).model_dump_json(), parse_float=written.append)
    return np.concatenate([*arrays, np.array(written, float)]).astype("float32")


def cases_in(export, run):
    """The names of the run's arrays of which the export holds a case's row, or the start of one."""
    content, numbers, found = export.read_bytes(), numbers_in(export).tobytes(), set()
    for file in run.rglob("*.npz"):
        for name, array in np.load(file).items():
            if array.ndim > 1 and array.size and name not in ("kernel", "limits"):
                for row in array.reshape(len(array), -1)[:, :32]:
                    exact, rounded = row.tobytes(), row.astype("float32").tobytes()
                    if len(set(row)) > 3 and (exact in content or rounded in numbers):
                        found.add(f"{file.stem}.{name}")
    return found
