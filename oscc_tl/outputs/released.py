"""Version 0.1 kept no list of what it wrote. Its output is known by what the files say."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

_PLAN = ("run.json", "split.csv")
_RUN = (
    *_PLAN,
    *("left_out.csv", "history.csv", "predictions.csv", "metrics.json", "model.keras"),
    *("checkpoint.npz", "details.npz", "familiar.npz", "seen.npz", "mistakes.npz"),
    *("transforms.npz", "targets.npy", "report.html", ".lock"),
)
_FIGURES = (
    *("confusion", "roc_pr", "reliability", "referral", "tsne"),
    *("learning_curves", "transforms", "targets"),
)
_STUDIES = (
    *("freeze_ablation", "compare_models", "label_smoothing"),
    *("preprocessing", "leakage", "recipe_search"),
)
_IMAGE_FILES = (
    r"(\.\d+)?\.(tiles\.csv|geojson|heatmap\.png|embeddings\.npy|(x\d+_y\d+\.)?gradcam\.png)"
)


def _start(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(20_000)


def _rows(path: Path, columns: set[str]) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, restval="")
        return list(reader) if columns <= set(reader.fieldnames or ()) else []


def _run(folder: Path, _: str = "") -> Iterator[str]:
    record = json.loads((folder / "run.json").read_bytes())
    if "format_version" not in record:
        return
    # A dry run still writes no list: its run.json says all.
    if record["status"] == "planned":
        yield from _PLAN
        return
    yield from _RUN
    yield from (f"figures/{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf"))
    if record["kind"] == "cross-validation":
        for inner in ["final", *(f"fold-{n}" for n in range(record["settings"]["folds"]))]:
            yield from (f"{inner}/{name}" for name in released_files(folder / inner, "run"))


def _patches(folder: Path, _: str) -> Iterator[str]:
    rows = _rows(folder / "manifest.csv", {"path", "source", "x", "y", "side", "tissue"})
    tiles = [re.fullmatch(r"tiles/[^/]+/([^/]+)/\1_x\d+_y\d+\.png", row["path"]) for row in rows]
    if tiles and all(tiles):
        yield "manifest.csv"
        for tile in filter(None, tiles):
            yield from (tile[0], f"tiles/{tile[1]}.jpg")


def _audit(folder: Path, _: str) -> Iterator[str]:
    if "<title>Audit of " in _start(folder / "audit.html"):
        yield from ("audit.html", "duplicates.csv", "problems.csv", "manifest.csv")


def _compare(folder: Path, _: str) -> Iterator[str]:
    if {"runs", "pairs", "cochran_q"} <= set(json.loads((folder / "comparison.json").read_bytes())):
        yield from ("pairs.csv", "runs.csv", "comparison.json", "comparison.md", "comparison.tex")


def _predict(folder: Path, name: str) -> Iterator[str]:
    rows = _rows(folder / name, {"path", "predicted", "novelty", "unfamiliar", "tiles"})
    if not rows:
        return
    yield name
    details, images = f"{Path(name).stem}_files", {Path(row["path"]).name for row in rows}
    yield from (f"{details}/failed.csv", f"{details}/embeddings.npz")
    for file in (folder / details).glob("*"):
        # A number at the end is either the image's own or was added to tell namesakes apart.
        found = re.fullmatch(f"(.+?){_IMAGE_FILES}", file.name)
        if found and images & {found[1], found[1] + (found[2] or "")}:
            yield f"{details}/{file.name}"


def _export(folder: Path, name: str) -> Iterator[str]:
    card = _start(folder / f"{name}.md")
    if card.startswith("# Model card: ") and "made with oscc_tl" in card:
        yield from (name, f"{name}.md", f"{name}/saved_model.pb", f"{name}/fingerprint.pb")
        yield from (f"{name}/variables/variables.{end}" for end in ("index", "data-00000-of-00001"))


def _study(folder: Path, _: str) -> Iterator[str]:
    if (folder / "copies/listing/run.json").exists():
        copies = (folder / "copies").glob("[0-9]*_[0-2].png")
        yield from (f"copies/{file.name}" for file in copies)
    results = folder / "results.csv"
    if results.exists() and _rows(results, {"seed", "ece_floor", "prediction_ms", "run"}):
        yield from ("results.csv", "table.md", *(f"{name}.png" for name in _STUDIES))
    yield from (f"runs/{file.name}" for file in folder.glob("runs/*_seed[0-9]*.untimed"))


_READERS: dict[str, Callable[[Path, str], Iterator[str]]] = {
    "run": _run,
    "patches": _patches,
    "audit": _audit,
    "compare": _compare,
    "predict": _predict,
    "export": _export,
    "study": _study,
}
# The file that speaks for each kind of folder.
TELLTALES = {
    "run.json": "run",
    "manifest.csv": "patches",
    "audit.html": "audit",
    "comparison.json": "compare",
}


def released_files(folder: Path, key: str) -> list[str]:
    """The names that such output may have in `folder`, or none if there is no such output."""
    command, _, name = key.partition(".")
    try:
        return list(_READERS[command](folder, name))
    except (OSError, ValueError, KeyError, TypeError, csv.Error):
        return []
