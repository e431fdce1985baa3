"""Where a run answers each item of TRIPOD+AI, and what is left to the author."""

import tomllib
from collections.abc import Collection
from fnmatch import fnmatch
from importlib.resources import files

from oscc_tl.messages.words import capital, listed, plural
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.table import Table


def checklist_table(run: RunView, written: Collection[str]) -> Table:
    """`written` has the paths of the report's tables and figures."""
    items = tomllib.loads(files(__package__).joinpath("checklist.toml").read_text("utf-8"))
    settings, weighted = run.record.settings, run.wording.weighs_classes
    words = {
        "outcome": capital(run.wording.end_point),
        "inputs": listed([f"the {plural(run.noun)}", *settings.clinical]),
        "imbalance": "Each class weighed the same in training" if weighted else "There was none",
    }
    variant = (
        "adapted" if run.record.kind == "adaptation" else "external" if run.external else "run"
    )
    rows = []
    for number, item in items.items():
        patterns = [pattern.format(level=run.levels[0].prefix) for pattern in item.get("files", ())]
        found = [path for pattern in patterns for path in written if fnmatch(path, pattern)]
        said = item.get(variant, item.get("run", "")).format(**words)
        where = ", ".join(filter(None, [said, *found]))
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
