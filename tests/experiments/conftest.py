import pandas as pd
import pytest

from oscc_tl.recipes import resolve_settings
from oscc_tl.runs.record import read_record
from oscc_tl.studies import job, running
from tests.runs.simulated import make_held_out, make_record, write_run


@pytest.fixture
def trained(monkeypatch):
    """Puts simulated runs in the place of training, and lists the settings of each new one."""
    asked = []

    def train(out, recipe, resume, **given):
        if (out / "run.json").exists():
            assert read_record(out).status == "finished"
            return
        given = given | ({"data": "DataFrame"} if isinstance(given["data"], pd.DataFrame) else {})
        settings = resolve_settings(recipe, None, given)[1]
        asked.append(settings)
        record = make_record().model_copy(update={"settings": settings, "recipe": recipe})
        skill = 0 if settings.freeze == 0.75 else 4
        write_run(out, record, make_held_out(images=60, groups=20, skill=skill, seed=len(asked)))

    monkeypatch.setattr(running, "train", train)
    return asked


@pytest.fixture
def planned(monkeypatch):
    """Lists the runs of each study, and stops there."""
    runs = []
    plan = job.plan_runs

    def plan_only(*arguments):
        runs[:] = plan(*arguments)
        raise SystemExit(0)

    monkeypatch.setattr(job, "plan_runs", plan_only)
    return runs
