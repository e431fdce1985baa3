"""Everything settled before training starts: the record, the split's file and the printed plan."""

import platform
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import pandas as pd

import oscc_tl
from oscc_tl.console import say, warn
from oscc_tl.data.dataset import Dataset
from oscc_tl.engine.advice import hardware_warnings
from oscc_tl.errors import UserError, suggestion
from oscc_tl.images.reading import RESIZE_FILTER
from oscc_tl.images.tissue import TissueRule
from oscc_tl.models.network import Network
from oscc_tl.runs.groups import check_aggregate
from oscc_tl.runs.positive_class import choose_positive_class, guess_warning
from oscc_tl.runs.record import DataRecord, RunRecord, TrainingRecord, write_record
from oscc_tl.settings import Settings
from oscc_tl.tables import write_table
from oscc_tl.training.plan import Plan, make_plan

SPLITS = ("train", "val", "calibration", "test")


@dataclass
class Job:
    """One model to train. `table` is the data set's, with this model's split."""

    dataset: Dataset
    table: pd.DataFrame
    network: Network
    plan: Plan
    record: RunRecord


def check_columns(dataset: Dataset, wanted: tuple[str, ...]) -> None:
    for column in wanted:
        if column not in dataset.table:
            hint = suggestion(column, dataset.table.columns)
            raise UserError(f"--by names the column '{column}', which the data lacks. {hint}")


def class_counts(table: pd.DataFrame, classes: list[str]) -> dict[str, dict[str, int]]:
    counts = pd.crosstab(table["split"], table["label"]).reindex(columns=classes, fill_value=0)
    return {split: counts.loc[split].to_dict() for split in SPLITS if split in counts.index}


def data_record(dataset: Dataset, table: pd.DataFrame) -> DataRecord:
    return DataRecord(
        fingerprint=dataset.fingerprint,
        synthetic=dataset.synthetic,
        credit=dataset.credit,
        grouping=dataset.grouping,
        counts=class_counts(table, dataset.classes),
        found=dataset.files_found,
        left_out=dataset.files_left_out,
        groups_found=dataset.groups_found,
        groups_left_out=dataset.groups_left_out,
        field_px=dataset.field_px,
        largest_px=dataset.largest_px,
        resize_filter=RESIZE_FILTER,
        tissue_rule=str(TissueRule.commonest(table.get("tissue_rule", ()))),
        microns_per_pixel=dataset.microns_per_pixel,
    )


def plan_job(
    recipe: str, settings: Settings, dataset: Dataset, split: pd.Series, network: Network
) -> Job:
    check_columns(dataset, settings.by)
    table = dataset.table.assign(split=split)
    # Every fold's resident set is padded to the size of the whole.
    sizes = (len(split), 0) if settings.folds else (sum(split == "train"), sum(split == "val"))
    plan = make_plan(settings, network, *sizes)
    warnings = list(dataset.warnings)
    if network.record.frozen_depth and network.record.weights.source == "none":
        warnings.append(
            f"Layers up to depth {network.record.frozen_depth} are frozen at random weights. "
            "Pass --freeze 0 to train them."
        )
    if guess := guess_warning(dataset.classes, settings.positive_class):
        warnings.append(guess)
    libraries = ("keras", str(settings.backend), "numpy", "pillow", "scikit-learn")
    record = RunRecord(
        recipe=recipe,
        classes=dataset.classes,
        positive_class=choose_positive_class(dataset.classes, settings.positive_class),
        settings=settings,
        model=network.record,
        data=data_record(dataset, table),
        training=TrainingRecord(
            device=plan.device,
            feed=plan.feed,
            precision=plan.precision,
            trunk_cache=plan.trunk_cache,
        ),
        warnings=warnings,
        versions={"oscc_tl": oscc_tl.__version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in libraries},
    )
    check_aggregate(settings.aggregate, bool(record.data.bags))
    return Job(dataset, table, network, plan, record)


def write_split(folder: Path, dataset: Dataset, table: pd.DataFrame) -> None:
    first = ["path", "label", "group", "split"]
    write_table(folder / "split.csv", table[first + [c for c in table if c not in first]])
    if len(dataset.left_out):
        write_table(folder / "left_out.csv", dataset.left_out)


def write_plan(folder: Path, job: Job, dry_run: bool) -> None:
    # The record marks the folder as a run, and says "running" only once the split is there.
    write_record(folder, job.record)
    write_split(folder, job.dataset, job.table)
    if dry_run:
        (folder / "left_out.csv").unlink(missing_ok=True)
    else:
        job.record.status = "running"
        write_record(folder, job.record)


def print_plan(job: Job) -> None:
    record, plan = job.record, job.plan
    settings, model = record.settings, record.model
    sizes = job.table["label"].value_counts()
    if settings.folds:
        folds = job.table["fold"].value_counts().sort_index()
        split = f"{settings.folds} folds of {', '.join(f'{count:,}' for count in folds)} images"
    else:
        split = ", ".join(f"{s} {sum(n.values()):,}" for s, n in record.data.counts.items())
    source = f"{model.weights.source} (licence: {model.weights.licence})"
    if model.weights.source == "none":
        source = "none: training from scratch"
    cache = "on" if plan.trunk_cache else f"off ({plan.no_cache_because})"
    lines = {
        "Data": f"{len(job.table):,} images"
        + (", SYNTHETIC: generated, not real tissue" if record.data.synthetic else ""),
        "Classes": ", ".join(f"{name} {sizes[name]:,}" for name in record.classes)
        + (f"; positive: {record.positive_class}" if record.positive_class else ""),
        "Split": f"{split}; groups: {record.data.grouping or 'none'}",
        "Model": f"{model.name} at {model.image_size} px, frozen depth {model.frozen_depth} of "
        f"{model.depth}, {model.trainable_parameters:,} of {model.parameters:,} parameters train",
        "Weights": source,
        "Recipe": f"{record.recipe}: loss {settings.loss}, up to {settings.epochs} epochs, "
        f"batch {settings.batch_size}, stain {settings.stain}, views {settings.views}",
        "Device": f"{plan.device}, {settings.backend}, {plan.precision}",
        "Feed": f"{plan.feed}, {plan.stored_bytes / 1e6:,.0f} MB; trunk cache {cache}",
    }
    for heading, text in lines.items():
        say(f"{heading:8} {text}")
    for warning in [*record.warnings, *hardware_warnings()]:
        warn(warning)
