"""A synthetic cohort of bags, in which one direction of the vectors drives every outcome."""

import numpy as np
import pandas as pd

import oscc_tl
from oscc_tl.data.bags import write_bag
from oscc_tl.runs.metrics import read_metrics

GRADES = ["mild", "moderate", "severe"]
KINDS = {
    "survival": {"time_column": "months", "event_column": "status"},
    "grades": {"grades": GRADES, "label_column": "grade"},
    "number": {"number_column": "depth"},
}
LEADING = {"survival": "c_index", "grades": "quadratic_kappa", "number": "spearman"}
CHANCE = {"survival": 0.5, "grades": 0, "number": 0}


def write_cohort(folder, patients=150, seed=0):
    """Age acts too, and the vectors know nothing of it. Every tenth patient has two slides."""
    random = np.random.default_rng(seed)
    seen, aged, noise = random.normal(size=(3, patients))
    load = seen + 0.8 * aged
    ends, lost = random.exponential(30 * np.exp(-load)), random.uniform(10, 100, patients)
    sheet = pd.DataFrame(
        {
            "patient": [f"ZQ{seed}-{number:03}" for number in range(patients)],
            "months": np.ceil(np.minimum(ends, lost)).astype(int),
            "status": np.where(ends <= lost, "Dead", "Alive"),
            "grade": np.take(GRADES, np.digitize(load + 0.3 * noise, [-0.7, 0.7])),
            "depth": [
                f"{value:.1f}".replace(".", ",") for value in 500 + 90 * (load + 0.3 * noise)
            ],
            "age": np.round(60 + 10 * aged).astype(int),
            "sex": random.choice(["F", "M"], patients),
        }
    )
    files = []
    for number in [*range(patients), *range(0, patients, 10)]:
        vectors = random.normal(size=(6, 8)) + 2 * seen[number] * np.eye(8)[0]
        files.append({"path": f"{len(files)}.h5", "group": sheet["patient"][number]})
        files[-1]["fold"] = number % 3
        write_bag(folder / files[-1]["path"], vectors.astype("float32"), np.zeros((6, 2)), {})
    pd.DataFrame(files).to_csv(folder / "manifest.csv", index=False)
    sheet.to_csv(folder / "sheet.csv", index=False)
    return sheet


def train(folder, out, labels="sheet.csv", **settings):
    usual = {"aggregate": "mean", "folds": 3, "final_fit": False, "report": False}
    given = {"data": folder / "manifest.csv", "labels": folder / labels, "out": out}
    oscc_tl.train(**given, **usual | settings)
    return read_metrics(out / "fold-0" if "fold" in settings else out)["test"]["per_group"]
