"""The names of a run folder's files. docs/run-folder.md says what each holds."""

from pathlib import Path

RECORD = "run.json"
SPLIT = "split.csv"
FITTED_ON = "fitted_on.csv"
LEFT_OUT = "left_out.csv"
HISTORY = "history.csv"
PREDICTIONS = "predictions.csv"
GROUPS = "groups.csv"
METRICS = "metrics.json"
MODEL = "model.keras"
FROZEN = "frozen.keras"
HEAD = "head.keras"
ATTENTION = "attention.keras"
LESION = "lesion.npz"
VECTORS = "vectors.npz"
RANGES = "ranges.npz"
SCORED_BY = "scored_by.json"
CHECKPOINT = "checkpoint.npz"
DETAILS = "details.npz"
FAMILIAR = "familiar.npz"
SEEN = "seen.npz"
OUTLINES = "model-outlines"
MISTAKES = "mistakes.npz"
TRANSFORMS = "transforms.npz"
TARGETS = "targets.npy"
KEY = "key.csv"
REPORT = "report.html"
FIGURES = "figures"
TABLES = "tables"
METHODS = "methods.md"
REFERENCES = "references.bib"
FINAL = "final"

# So that a user's file of one of these names is found before training, not after it.
EVERY_NAME = tuple(name for key, name in dict(globals()).items() if key.isupper())


def fold_folder(run: Path, fold: int) -> Path:
    return run / f"fold-{fold}"


def external_folder(run: Path) -> Path:
    """The evaluation of a run's model on the patients that --external kept from it."""
    return run / "external"
