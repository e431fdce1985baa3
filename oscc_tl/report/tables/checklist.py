"""Where a run answers each item of TRIPOD+AI, and what is left to the author."""

import tomllib
from importlib.resources import files

from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.table import Table


def checklist_table(run: RunView) -> Table:
    items = tomllib.loads(files(__package__).joinpath("checklist.toml").read_text("utf-8"))
    subgroups = [
        f", tables/{level.prefix}subgroups.csv" for level in run.levels if level.scores["by"]
    ]
    rows = []
    for number, item in items.items():
        where = item.get("run", "").format(level=run.levels[0].prefix, subgroups="".join(subgroups))
        if run.record.kind == "adaptation":
            where = item.get("adapted", where)
        if where and item.get("only") == "development" and not run.members:
            where = "See the report of the training run"
        rows.append([number, item["asks"], where or "–", item.get("author", "–")])
    return Table(
        "tripod_ai",
        "TRIPOD+AI checklist",
        ["Item", "What it asks", "Where the run answers it", "What only the author can give"],
        rows,
        "The numbers are those of Collins et al. (2024), BMJ 385:e078378, and the wording is "
        "oscc_tl's. A journal will want the official form, with your manuscript's page numbers.",
        text_columns=4,
    )
