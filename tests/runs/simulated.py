"""Run folders made from simulated logits, so that results and reports are tested without Keras."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oscc_tl.messages.notices import notice
from oscc_tl.runs.calibration import calibrate
from oscc_tl.runs.predictions import read_predictions
from oscc_tl.runs.record import RunRecord, write_record
from oscc_tl.runs.results import join_folds, write_results
from oscc_tl.storage.tables import write_table
from oscc_tl.tasks.classification.names import choose_positive_class
from oscc_tl.tasks.predictions import Predictions

TWO = ["Normal", "OSCC"]


@dataclass
class HeldOut:
    rows: pd.DataFrame
    logits: np.ndarray
    features: np.ndarray
    baseline: np.ndarray
    majority_baseline: np.ndarray


def make_record(classes=TWO, kind="single", bags=False, **settings):
    return RunRecord(
        kind=kind,
        status="finished",
        recipe="default",
        classes=classes,
        positive_class=choose_positive_class(classes, None),
        settings={"data": "tiles", "epochs": 8} | settings,
        model={
            "name": "resnet50",
            "parameters": 23_591_810,
            "trainable_parameters": 22_000_000,
            "depth": 50,
            "frozen_depth": 25,
            "image_size": 150,
            "scaling": "torch",
            "weights": {"source": "timm/resnet50.a1_in1k", "licence": "Apache-2.0"},
        },
        data={
            "fingerprint": "0123abcd",
            "synthetic": True,
            "grouped_by": notice("by_manifest_groups"),
            "counts": {split: dict.fromkeys(classes, 50) for split in ("train", "val", "test")},
            "field_px": (150, 150),
            "largest_px": (150, 150),
            "resize_filter": "area",
            "bags": {"width": 192, "encoder": "phikon", "tiles": 40} if bags else None,
        },
        training={
            "device": "CPU",
            "feed": "resident",
            "precision": "float32",
            "trunk_cache": True,
            "epochs_run": 8,
            "best_epoch": 7,
            "seconds": 95.0,
            "prediction_seconds": 0.02,
        },
        versions={"oscc_tl": "0.1.0", "keras": "3.16.0"},
    )


def make_held_out(classes=TWO, images=300, groups=24, skill=2.5, seed=0, prefix="", splits=None):
    """The images depend only on the prefix, the model's output also on the seed."""
    splits = splits or ("val", "test")
    random, count = np.random.default_rng([seed, *prefix.encode()]), len(classes)
    numbers = np.arange(images * len(splits))
    group = numbers % (groups or images)
    labels = group % count
    split = np.repeat(splits, images)
    rows = pd.DataFrame(
        {
            "path": [f"tiles/{prefix}{number}.png" for number in numbers],
            "label": np.array(classes)[labels],
            "group": [
                f"{prefix}{s}{g}" if groups else "" for s, g in zip(split, group, strict=True)
            ],
            "split": split,
            "digest": [f"d{prefix}{number}" for number in numbers],
            "magnification": np.where(numbers % 7 < 3, "40x", "100x"),
        }
    )
    ease = skill + random.normal(0, 0.5, group.max() + 1)[group]
    logits = 3 * (np.eye(count)[labels] * ease[:, None] + random.normal(size=(len(rows), count)))
    features = logits @ random.normal(size=(count, 64)) + random.normal(size=(len(rows), 64))
    colour = np.where(
        random.random(len(rows)) < 0.3, labels, random.integers(count, size=len(rows))
    )
    return HeldOut(rows, logits.astype(np.float32), features, colour, np.zeros(len(rows), int))


def write_run(folder, record, held_out):
    """Fit on the validation rows and write the results, as training does. Returns the metrics."""
    if record.calibration is None:
        val = np.flatnonzero(held_out.rows["split"] == "val")
        record.calibration = calibrate(record, held_out.rows, val, held_out.logits[val])
    write_split(folder, record, held_out.rows)
    baselines = {"majority": held_out.majority_baseline}
    baselines["probe" if held_out.baseline.ndim == 2 else "colour"] = held_out.baseline
    part = Predictions.of(
        record.task, held_out.rows, held_out.logits, record.calibration, baselines
    )
    metrics = write_results(folder, record, part, held_out.features)
    write_record(folder, record)
    return metrics


def write_split(folder, record, rows):
    counts = pd.crosstab(rows["split"], rows["label"]).reindex(columns=record.classes, fill_value=0)
    record.data.counts = counts.to_dict("index")
    write_table(folder / "split.csv", rows.drop(columns="digest"))


def write_training_files(folder, record, held_out):
    random, count = np.random.default_rng(list(folder.name.encode())), len(record.classes)
    epoch = np.arange(1, record.training.epochs_run + 1)
    loss, val_loss = 1 / epoch, 0.2 + 0.7 / epoch + random.normal(0, 0.03, len(epoch))
    history = {"epoch": epoch, "loss": loss, "accuracy": 1 - loss / 3, "val_loss": val_loss}
    history |= {"val_accuracy": 1 - val_loss / 3, "val_balanced_accuracy": 1 - val_loss / 2.8}
    history |= {"learning_rate": 1e-3 / epoch, "seconds": 10.0, "images_per_second": 70.0}
    write_table(folder / "history.csv", pd.DataFrame(history))
    if record.settings.loss in ("cpls", "online"):
        spread = 0.2 * (epoch >= record.settings.first_eligible_epoch)[:, None, None]
        confused = random.dirichlet(np.ones(count), (len(epoch), count))
        np.save(folder / "targets.npy", (1 - spread) * np.eye(count) + spread * confused)
    tiles = random.integers(120, 240, (12, 32, 32, 3), dtype=np.uint8)
    np.savez(folder / "transforms.npz", **{"Resized": tiles[:4], "Flip or turn": tiles[:4, ::-1]})
    rows = held_out.rows
    wrong = np.array(record.classes)[held_out.logits.argmax(axis=1)] != rows["label"]
    paths = rows["path"][wrong & (rows["split"] == rows["split"].iloc[-1])].to_numpy(dtype=str)[:12]
    shown = tiles[: len(paths)]
    np.savez(folder / "mistakes.npz", paths=paths, images=shown, overlays=255 - shown)


def write_trained_run(folder, record, held_out):
    metrics = write_run(folder, record, held_out)
    write_training_files(folder, record, held_out)
    return metrics


def write_cross_validation(folder, classes=TWO, folds=3, seed=0, **settings):
    fold_folders = [folder / f"fold-{number}" for number in range(folds)]
    for fold in fold_folders:
        held_out = make_held_out(classes, 100, 8, seed=seed, prefix=fold.name)
        write_trained_run(fold, make_record(classes, folds=folds, **settings), held_out)
    record = make_record(classes, "cross-validation", folds=folds, **settings)
    metrics = join_folds(folder, record, fold_folders)
    write_record(folder, record)
    write_split(folder, record, read_predictions(folder).rows)
    write_record(folder, record)
    return metrics
