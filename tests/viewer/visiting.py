"""A table of scores with pictures, and a visitor who knows the token."""

import json
import shlex
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from oscc_tl.report.cases.reading import read_results
from oscc_tl.storage.tables import write_table
from oscc_tl.viewer.cohort import Cohort
from oscc_tl.viewer.routes import routes
from oscc_tl.viewer.server import application

NO_MARK = {"mark": "", "right_label": "", "note": ""}


def write_scores(folder, patients=30, pictures=0):
    """Two files a patient, of which the first `pictures` exist."""
    random, classes = np.random.default_rng(0), np.array(["normal", "tumour"])
    patient = np.repeat(np.arange(patients), 2)
    ill = np.clip(0.35 + 0.3 * (patient % 2) + random.normal(0, 0.25, len(patient)), 0.01, 0.99)
    labels = classes[patient % 2]
    files = pd.DataFrame(
        {
            "path": [str(folder / "images" / label / f"{n}.png") for n, label in enumerate(labels)],
            "label": labels,
            "group": [f"P{number}" for number in patient],
            "site": np.array(["Leeds", "=Pune", "<i>Oslo"])[patient % 3],
            "age": np.where(patient == 3, "", (5 + 3 * patient).astype(str)),
            "sex": np.array(["female", "male"])[patient // 2 % 2],
            "stage": np.array(["I", "II", "III", "IV"])[patient % 4],
            "p_tumour": ill,
        }
    )
    groups = files.groupby("group", as_index=False).agg({"label": "first", "p_tumour": "mean"})
    for name, table in (("scores.csv", files), ("scores_files/groups.csv", groups)):
        table.insert(len(table.columns) - 1, "p_normal", 1 - table["p_tumour"])
        table["predicted"] = classes[(table["p_tumour"] > 0.5).astype(int)]
        write_table(folder / name, table)
    for number, label in enumerate(labels[:pictures]):
        (folder / "images" / label).mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(random.integers(256, size=(5, 7, 3), dtype=np.uint8))
        coarse.resize((700, 500)).save(files["path"][number], compress_level=0)
    return files


def run_printed(command, *more):
    """Returns its --out."""
    words = shlex.split(command)
    import_module(f"oscc_tl.{words[1]}").main([*words[2:], *more])
    return Path(words[words.index("--out") + 1])


class Visitor:
    def __init__(self, results, root=None, run=None, token="key"):
        self.cohort = Cohort(read_results(results, run), root)
        self.client = application(routes(self.cohort), token).test_client()
        self._api = f"/{token}/api"

    def get(self, path, **arguments):
        while "waiting" in (
            reply := self.client.get(f"{self._api}/{path}", query_string=arguments).json
        ):
            pass
        return reply

    def page(self, level="file", **query):
        page = self.get(f"cases/{level}", q=json.dumps(query))
        return page | {"table": pd.DataFrame(dict(page["cells"]), page["cases"])}

    def mark(self, level, name, seen=NO_MARK, **mark):
        case = self.cohort.levels[level].keys.get_loc(name)
        change = {"mark": NO_MARK | mark, "seen": seen}
        return self.client.post(f"{self._api}/mark/{level}/{case}", json=change).json

    def manifest(self):
        return self.client.post(f"{self._api}/manifest", json={}).json
