"""Everything settled before training starts: the job, its record and its split's file."""

import platform
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd

import oscc_tl
from oscc_tl.data.dataset import BagSet, Dataset, ImageSet
from oscc_tl.features.probe import Probe
from oscc_tl.images.reading import RESIZE_FILTER
from oscc_tl.images.tissue import TissueRule
from oscc_tl.inference.scorer import Scorer
from oscc_tl.models.network import Network
from oscc_tl.runs.groups import check_aggregate
from oscc_tl.runs.names import LEFT_OUT, SPLIT
from oscc_tl.runs.record import BagsRecord, DataRecord, RunRecord, TrainingRecord, write_record
from oscc_tl.settings import Settings
from oscc_tl.storage.tables import write_table
from oscc_tl.targets import kind_of
from oscc_tl.terminal.errors import UserError, suggestion
from oscc_tl.training.plan import Plan, make_plan

SPLITS = ("train", "val", "calibration", "test")


@dataclass
class Reused:
    """What one fold leaves for the next."""

    vectors: np.ndarray | None = None
    seconds_an_image: float = 0.0
    scorer: Scorer | None = None


@dataclass
class Job:
    """One model to train. `table` is the data set's, with this model's split."""

    dataset: ImageSet | BagSet
    table: pd.DataFrame
    network: Network
    plan: Plan
    record: RunRecord
    reused: Reused = field(default_factory=Reused)
    probe: Probe | None = None

    def rows(self, *splits: str) -> np.ndarray:
        return np.flatnonzero(self.table["split"].isin(splits))


def check_columns(dataset: Dataset, wanted: tuple[str, ...]) -> None:
    for column in wanted:
        if column not in dataset.table:
            hint = suggestion(column, dataset.table.columns)
            raise UserError(f"--by names the column '{column}', which the data lacks. {hint}")


def class_counts(table: pd.DataFrame, classes: list[str]) -> dict[str, dict[str, int]]:
    counts = pd.crosstab(table["split"], table["label"]).reindex(columns=classes, fill_value=0)
    return {split: counts.loc[split].to_dict() for split in SPLITS if split in counts.index}


def _bags_record(dataset: BagSet) -> BagsRecord:
    encoder = dataset.attributes.get("encoder")
    return BagsRecord(
        width=dataset.width,
        encoder=None if encoder is None else str(encoder),
        tiles=int(np.median(dataset.tile_counts)),
        attributes=dataset.attributes,
    )


def data_record(dataset: ImageSet | BagSet, table: pd.DataFrame) -> DataRecord:
    images = dataset if isinstance(dataset, ImageSet) else None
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
        field_px=images.field_px if images else (0, 0),
        largest_px=images.largest_px if images else (0, 0),
        bags=_bags_record(dataset) if isinstance(dataset, BagSet) else None,
        resize_filter=RESIZE_FILTER,
        tissue_rule=str(TissueRule.commonest(table.get("tissue_rule", ()))),
        microns_per_pixel=dataset.microns_per_pixel,
    )


def plan_job(
    recipe: str,
    settings: Settings,
    dataset: ImageSet | BagSet,
    split: pd.Series,
    network: Network,
    reused: Reused,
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
    target = kind_of(settings).of(settings, dataset.classes, dataset.table)
    warnings += target.check(table)
    libraries = ("keras", str(settings.backend), "numpy", "pillow", "scikit-learn")
    record = RunRecord(
        recipe=recipe,
        classes=dataset.classes,
        positive_class=target.positive_class,
        target_state=target.state,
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
    return Job(dataset, table, network, plan, record, reused)


def write_split(folder: Path, dataset: Dataset, table: pd.DataFrame) -> None:
    first = ["path", "label", "group", "split"]
    write_table(folder / SPLIT, table[first + [c for c in table if c not in first]])
    if len(dataset.left_out):
        write_table(folder / LEFT_OUT, dataset.left_out)


def write_plan(folder: Path, job: Job, dry_run: bool) -> None:
    # The record marks the folder as a run, and says "running" only once the split is there.
    write_record(folder, job.record)
    write_split(folder, job.dataset, job.table)
    if dry_run:
        (folder / LEFT_OUT).unlink(missing_ok=True)
    else:
        job.record.status = "running"
        write_record(folder, job.record)
