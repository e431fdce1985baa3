"""A user who knows the token, and whose jobs may run in the test's own process."""

import numpy as np

from oscc_tl.app.folders import Home
from oscc_tl.app.queue import Queue
from oscc_tl.app.routes import routes
from oscc_tl.app.runner import run_job
from oscc_tl.viewer.server import application


class HeldQueue(Queue):
    """It starts no process, which spares each job the import of TensorFlow."""

    def _submit(self, job):
        pass

    def work(self, name):
        with self.journal.changing(name) as job:
            job.status = "running"
        run_job(self.journal, name)


class User:
    def __init__(self, folder, queue=HeldQueue, token="key"):
        self.queue = queue(Home(folder))
        self.client = application(routes(self.queue), token).test_client()
        self._api = f"/{token}/api"

    def get(self, route, **arguments):
        return self.client.get(f"{self._api}/{route}", query_string=arguments).json

    def post(self, route, /, **form):
        return self.client.post(f"{self._api}/{route}", json=form).json

    def done(self, kind, **form):
        """The job, once it has ended."""
        name = self.post(f"start/{kind}", **form)["name"]
        self.queue.work(name)
        return self.get(f"job/{name}")


def write_bags_and_sheet(folder):
    """P29 has no bag, and P30 no row. The heading Status does not say whether 1 is the event."""
    random, lines = np.random.default_rng(0), ["Patient ID,<i>Grade,Months,Status,Age,Site"]
    (folder / "bags").mkdir()
    for n in range(31):
        if n != 29:
            np.save(folder / "bags" / f"P{n}.npy", random.normal(n % 3, 1, (4, 8)).astype("f4"))
        grade = ["mild", "<img src=x>", "--overwrite", "Severe"][n % 4]
        lines.append(f"P{n},{grade},{3 + 2 * n},{int(n % 3 > 0)},{40 + n},{'ABCDE'[n % 5]}")
    (folder / "sheet.csv").write_text("\n".join(lines[:-1]))
