"""Everything settled before training starts: the job, its record and its split's file."""

import platform
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd

from oscc_tl.data.dataset import TUNED_TILES, Bags, Dataset, ImageSet
from oscc_tl.embeddings.kept_patches import KeptPatches
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.engine.quantisation import Ranges
from oscc_tl.jobs.run_files import check_columns, write_split
from oscc_tl.messages.notices import Notice, notice
from oscc_tl.models.lesion_head import LesionHead
from oscc_tl.models.network import Network
from oscc_tl.runs.data_record import data_record
from oscc_tl.runs.names import LEFT_OUT
from oscc_tl.runs.record import (
    RunRecord,
    TrainingRecord,
    write_record,
)
from oscc_tl.tasks.clinical.columns import clinical_warnings
from oscc_tl.tasks.task import Task
from oscc_tl.training.linear_probe import Probe
from oscc_tl.training.patch_sample import PatchSample
from oscc_tl.training.resources import Resources, choose_resources
from oscc_tl.training.stain_penalty import Differences
from oscc_tl.version import __version__


@dataclass
class Reused:
    """What one fold leaves for the next."""

    # How the network's passes are made: in which numbers, and on which cluster.
    frozen_precision: str = "float32"
    ranges: Ranges = field(default_factory=dict)
    scheduler: str | None = None
    bags: Bags | None = None
    # What restaining adds to those vectors and, by row, what the report's trials add.
    restained: Differences | None = None
    tried: dict[int, np.ndarray] = field(default_factory=dict)
    # For outlines: what the probe learns from, and the vectors of the tiles that it was taken from.
    patches: PatchSample | None = None
    kept_patches: KeptPatches | None = None
    seconds_a_case: float = 0.0
    clinical_warnings: list[Notice] | None = None


@dataclass
class Job:
    """One model to train. `table` is the data set's, with this model's split."""

    dataset: Dataset
    table: pd.DataFrame
    # From pixels, and from a bag of vectors. A job has either or both, and the last one trains.
    network: Network | None
    pooling: Network | None
    resources: Resources
    record: RunRecord
    reused: Reused = field(default_factory=Reused)
    # As fitted, and as the head has it: beside a lesion head, it is scaled by its weight.
    probe_on_mean: Probe | None = None
    probe: Probe | None = None
    lesion: LesionHead | None = None

    def rows(self, *splits: str) -> np.ndarray:
        return np.flatnonzero(self.table["split"].isin(splits))

    @property
    def trained(self) -> Network:
        last = self.pooling or self.network
        assert last
        return last

    @property
    def shares_network(self) -> bool:
        """Whether folds differ in nothing but what follows the vectors."""
        settings = self.record.settings
        return bool(self.network) and not settings.fine_tunes and settings.stain == "none"

    @property
    def pictures(self) -> ImageSet:
        """The data of a job that has a `network`."""
        assert isinstance(self.dataset, ImageSet)
        return self.dataset

    @property
    def scored_by_tile(self) -> Collection[int]:
        """The rows of large pictures among tiles, whose answers sum up those of their tiles."""
        return () if self.record.data.learned_from_bags else self.dataset.cut_rows

    @property
    def fits_lesion_head(self) -> bool:
        return self.record.data.learned_from_bags and self.record.settings.wants_lesion_head

    @property
    def is_final(self) -> bool:
        return not len(self.rows("test"))

    def as_tuned(self) -> "Job":
        """A network is fine-tuned on single tiles, each with its case's label and split."""
        if not self.record.settings.fine_tunes:
            return self
        tiles, owners = self.dataset.tiles
        table = self.table.iloc[owners].reset_index(drop=True)
        return self if tiles is self.dataset else replace(self, dataset=tiles, table=table)


def tiles_to_tune(dataset: Dataset) -> np.ndarray:
    """How many of each case's tiles an epoch of fine-tuning sees, at most."""
    return np.minimum(dataset.places, TUNED_TILES)


def plan_job(
    recipe: str,
    task: Task,
    dataset: Dataset,
    split: pd.Series,
    network: Network | None,
    pooling: Network | None,
    reused: Reused,
) -> Job:
    settings, table = task.settings, dataset.table.assign(split=split)
    check_columns(dataset, settings.by)
    first, last = network or pooling, pooling or network
    assert first and last
    model, tiles = first.record, tiles_to_tune(dataset)
    if pooling and network:
        added = pooling.backbone.count_params()
        counts = {"parameters": model.parameters + added}
        counts["trainable_parameters"] = pooling.record.trainable_parameters
        model = model.model_copy(update=counts)
    # Every fold's resident set is padded to the size of the whole.
    train, val = (int(tiles[split == name].sum()) for name in ("train", "val"))
    resources = choose_resources(
        settings, last, *((int(tiles.sum()), 0) if settings.folds else (train, val))
    )
    if network and not settings.fine_tunes and reused.scheduler:
        resources = replace(resources, device="a Dask cluster")
    elif reused.frozen_precision == "int8" and current_hardware().accelerated:
        resources = replace(resources, device="CPU")
    warnings = list(dataset.warnings)
    if model.frozen_depth and model.weights.source == "none":
        cure = "Pass --freeze 0 to train them" if settings.fine_tunes else "Use published ones"
        warnings.append(notice("frozen_at_random", depth=model.frozen_depth, cure=cure))
    warnings += task.check(table)
    if settings.blind_to_test:
        task = task.fitted_on(table[table["split"] != "test"])
    if reused.clinical_warnings is None:
        reused.clinical_warnings = clinical_warnings(settings.clinical, table, task.truth(table))
    warnings += reused.clinical_warnings
    libraries = ("keras", str(settings.backend), "numpy", "pillow", "scikit-learn")
    record = RunRecord(
        recipe=recipe,
        classes=dataset.classes,
        positive_class=task.positive_class,
        target_state=task.state,
        settings=settings,
        model=model,
        data=data_record(dataset, table, settings.treat_as == "bags"),
        training=TrainingRecord(
            device=resources.device,
            feed=resources.feed,
            precision=resources.precision if settings.epochs else reused.frozen_precision,
            arithmetic=reused.frozen_precision,
            trunk_cache=resources.trunk_cache,
        ),
        notices=warnings,
        versions={"oscc_tl": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in libraries},
    )
    if task.by_patch and record.data.cut:
        record.data.cut.patches_across = first.backbone.output.shape[1]
    return Job(dataset, table, network, pooling, resources, record, reused)


def write_plan(folder: Path, job: Job, dry_run: bool) -> None:
    # The record marks the folder as a run, and says "running" only once the split is there.
    write_record(folder, job.record)
    write_split(folder, job.dataset, job.table)
    if dry_run:
        (folder / LEFT_OUT).unlink(missing_ok=True)
    else:
        job.record.status = "running"
        write_record(folder, job.record)
