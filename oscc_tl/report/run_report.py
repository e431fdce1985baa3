"""report.html and its figures, from a run folder alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oscc_tl.files import write_text
from oscc_tl.report import score_figures, training_figures
from oscc_tl.report.methods import calibration_source, methods_paragraph, model_title
from oscc_tl.report.pages import data_uri, render
from oscc_tl.report.style import figure_names, figure_style, save_figure
from oscc_tl.runs import verdict
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.folder import fold_folder
from oscc_tl.runs.metrics import Metrics, main_split, read_metrics
from oscc_tl.runs.predictions import Predictions, read_feature_sample, read_predictions
from oscc_tl.runs.record import RunRecord, read_record
from oscc_tl.tables import read_table

_MOST_MISTAKES = 12


def write_report(folder: Path) -> Path:
    """Write report.html and figures/, and return the page's path."""
    record, metrics = read_record(folder), read_metrics(folder)
    split = main_split(metrics)
    part = read_predictions(folder, record.classes).of_split(split)
    # The folders that each hold one model's files: the run's own, or its folds'.
    members = [folder]
    if record.kind == "cross-validation":
        members = [fold_folder(folder, number) for number in range(record.settings.folds or 0)]
    records = [read_record(member) for member in members]
    names = figure_names(record.classes)
    with figure_style():
        drawn = dict(_score_figures(folder, record, part, metrics[split], names))
        if record.kind != "evaluation":
            drawn |= _training_figures(members, records, names)
        figures = {
            name: save_figure(figure, folder / "figures", name, record.settings.dpi)
            for name, figure in drawn.items()
            if figure is not None
        }
    rows = read_table(folder / "split.csv") if record.kind == "single" else part.rows
    class_sizes = {name: int((rows["label"] == name).sum()) for name in record.classes}
    page = render(
        "report.html.j2",
        name=folder.resolve().name,
        record=record,
        members=records,
        model_title=model_title(record),
        metrics=metrics,
        split=split,
        scores=metrics[split],
        warnings=list(dict.fromkeys(record.warnings + verdict.result_warnings(record, metrics))),
        figures=figures,
        figure_names=dict(zip(record.classes, names, strict=True)),
        parts=_parts(rows, record),
        mistakes=_mistakes(members, part, record.classes),
        calibration_source=calibration_source(record),
        methods=methods_paragraph(record, metrics, class_sizes),
        words=verdict,
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _score_figures(
    folder: Path, record: RunRecord, part: Predictions, scores: Metrics, names: list[str]
) -> Iterator[tuple[str, Figure | None]]:
    yield "confusion", score_figures.confusion_figure(np.array(scores["confusion_matrix"]), names)
    yield "roc_pr", score_figures.curves_figure(part, names, record.positive_number)
    yield "reliability", score_figures.reliability_figure(part, scores)
    yield "referral", score_figures.referral_figure(part)
    yield "tsne", score_figures.tsne_figure(read_feature_sample(folder), names)


def _training_figures(
    members: list[Path], records: list[RunRecord], names: list[str]
) -> Iterator[tuple[str, Figure]]:
    histories = [pd.read_csv(member / "history.csv") for member in members]
    best_epochs = [record.training.best_epoch for record in records]
    yield "learning_curves", training_figures.learning_figure(histories, best_epochs)
    if stages := _arrays(members[0] / "transforms.npz"):
        yield "transforms", training_figures.transforms_figure(stages)
    if records[0].settings.loss in ("cpls", "online"):
        yield "targets", training_figures.targets_figure(np.load(members[0] / "targets.npy"), names)


def _arrays(path: Path) -> dict[str, np.ndarray]:
    """A report needs no pictures, so a run can be shared without patients' tissue."""
    return read_arrays(path) if path.exists() else {}


def _parts(rows: pd.DataFrame, record: RunRecord) -> dict[str, dict[str, Any]]:
    """The size of each split, or of each fold's test images."""
    if record.kind == "cross-validation":
        parts = {f"Fold {fold}": part for fold, part in rows.groupby("fold", sort=False)}
    else:
        titles = verdict.SPLIT_NAMES.items()
        parts = {title.capitalize(): rows[rows["split"] == split] for split, title in titles}
    return {
        title: {
            "classes": part["label"].value_counts().to_dict(),
            "images": len(part),
            "groups": len(set(part["group"]) - {""}),
        }
        for title, part in parts.items()
        if len(part)
    }


def _mistakes(members: list[Path], part: Predictions, classes: list[str]) -> list[dict[str, Any]]:
    pictures = {}
    for member in members:
        saved = _arrays(member / "mistakes.npz")
        for number, path in enumerate(saved.get("paths", [])):
            pictures[str(path)] = [saved[k][number] for k in ("images", "overlays") if k in saved]
    shown = part.take(part.rows["path"].isin(pictures).to_numpy() & ~part.right)
    confidence = shown.probabilities.max(axis=1)
    return [
        shown.rows.iloc[row][["path", "label", "group"]].to_dict()
        | {
            "predicted": classes[shown.probabilities[row].argmax()],
            "confidence": float(confidence[row]),
            "pictures": [data_uri(picture) for picture in pictures[shown.rows["path"][row]]],
        }
        for row in np.argsort(-confidence, kind="stable")[:_MOST_MISTAKES]
    ]
