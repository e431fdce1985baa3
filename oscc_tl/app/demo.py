"""The synthetic patients with whom a first-time user can try every step."""

from pathlib import Path
from typing import Any

from oscc_tl.app.folders import RUNS, Home
from oscc_tl.outputs import replacing

FOLDER = "demo-patients"
PATIENTS, NEW_PATIENTS = 48, 3
# As in `make demo`: a small network with random weights, so that nothing is downloaded.
SETTINGS = {"model": "baseline", "image_size": 64, "epochs": 0}


def demo_form(home: Home) -> dict[str, Any]:
    """What the page fills its form with. The patients are drawn on first use."""
    from oscc_tl.data.named.demo import write_cohort

    folder = home.inside(home.runs / FOLDER)
    if not (folder / "patients.csv").exists():
        with replacing(folder, "app", ["photographs", "new"], overwrite=False) as output:
            write_cohort(output.folder, PATIENTS)
            write_cohort(output.folder / "new", NEW_PATIENTS, first=101)
    files = {"data": str(folder / "photographs"), "labels": str(folder / "patients.csv")}
    return files | {"label_column": "Diagnosis", "name": "demo"}


def is_demo(home: Home, data: str) -> bool:
    return Path(data).is_relative_to(home.folder / RUNS / FOLDER)


def new_patients(home: Home, trained_on: str) -> str:
    """Some that a run on the demo's patients has not seen."""
    folder = home.runs / FOLDER / "new" / "photographs"
    return str(folder) if is_demo(home, trained_on) else ""
