"""A dry run, and a run of format 1, keep no list of their files. Their run.json says all."""

import json
from pathlib import Path

_PLAN = ("run.json", "split.csv", "left_out.csv")
_FIGURES = (
    *("confusion", "roc_pr", "reliability", "referral", "tsne"),
    *("learning_curves", "transforms", "targets"),
)
_RUN = (
    *_PLAN,
    *("history.csv", "predictions.csv", "metrics.json", "model.keras"),
    *("checkpoint.npz", "details.npz", "familiar.npz", "seen.npz", "mistakes.npz"),
    *("transforms.npz", "targets.npy", "report.html", ".lock"),
    *(f"figures/{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf")),
)


def files_of_run(folder: Path) -> list[str]:
    """The names that such a run may have in `folder`, or none if there is no such run."""
    try:
        record = json.loads((folder / "run.json").read_bytes())
        if "format_version" not in record:
            return []
        if record["status"] == "planned":
            return list(_PLAN)
        folds = range(record["settings"]["folds"]) if record["kind"] == "cross-validation" else []
    except (OSError, ValueError, KeyError, TypeError):
        return []
    members = ["final", *(f"fold-{n}" for n in folds)] if folds else []
    return [*_RUN, *(f"{m}/{name}" for m in members for name in files_of_run(folder / m))]
