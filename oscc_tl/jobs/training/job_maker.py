"""Loads a run's data once, and makes the job for each of its splits."""

import gc
from pathlib import Path

import keras
import pandas as pd

from oscc_tl.data.dataset import Dataset
from oscc_tl.data.listing import Listing
from oscc_tl.data.loading import load_dataset
from oscc_tl.embeddings.precision import planned_precision
from oscc_tl.engine.distribution import pick_devices
from oscc_tl.engine.quantisation import Ranges
from oscc_tl.jobs.training.job import Job, Reused, plan_job
from oscc_tl.jobs.training.request import Request
from oscc_tl.models.multiple_instance import build_bag_network
from oscc_tl.models.network import Network, build_network
from oscc_tl.runs.arrays import read_arrays
from oscc_tl.runs.names import RANGES
from oscc_tl.runs.record import RunRecord
from oscc_tl.settings import Settings
from oscc_tl.tasks import task_type


class JobMaker:
    def __init__(
        self,
        recipe: str,
        settings: Settings,
        listing: Listing,
        backbone: keras.Model | None,
        request: Request,
        begun: RunRecord | None,
    ) -> None:
        """The rest of work that is `begun` keeps its weights' source and its precision."""
        if not request.scheduler:
            pick_devices(settings.devices)
        self.dataset = load_dataset(settings, settings.image_size, listing=listing)
        self.task = task_type(settings).of(settings, self.dataset.classes, self.dataset.table)
        self.task.state |= listing.task_state
        if begun and begun.resumes_from_split:
            self.task.state |= begun.target_state
        self._recipe, self._settings = recipe, settings
        self._backbone, self._load, self._begun = backbone, not request.dry_run, begun
        self._weights = begun.model.weights if begun else None
        self._reused = Reused(scheduler=request.scheduler)
        self._reused.ranges = _ranges_beside(self.dataset)
        self._network: Network | None = None

    def __call__(self, split: pd.Series) -> Job:
        settings, dataset, classes = self._settings, self.dataset, self.task.width
        if stored := dataset.stored:
            network = None
            pooling = build_bag_network(settings, classes, stored.width, stored.attributes)
        else:
            network, pooling = self._for_pixels(classes), None
            if settings.trains_pooling:
                width = sum(output.shape[-1] for output in network.backbone.outputs)
                pooling = build_bag_network(settings, classes, width, {})
        return plan_job(self._recipe, self.task, dataset, split, network, pooling, self._reused)

    def _for_pixels(self, classes: int) -> Network:
        # A probe changes only the head, and sets all of it, so one network serves every fold.
        if self._network is None or self._settings.fine_tunes:
            # The last fold's model holds device memory until its cycles are collected.
            self._network = None
            gc.collect()
            self._network = build_network(
                self._settings, classes, self._backbone, load=self._load, earlier=self._weights
            )
            self._weights = self._network.record.weights
            self._reused.frozen_precision = self._frozen_precision(self._network)
        return self._network

    def _frozen_precision(self, network: Network) -> str:
        if self._begun:
            return self._begun.training.arithmetic
        asked: str = self._settings.precision
        if self._settings.fine_tunes and asked != "float32":
            # The half precision that trains best is not the one that scores best.
            asked = "auto"
        return planned_precision(asked, network, bool(self._reused.scheduler))


def _ranges_beside(dataset: Dataset) -> Ranges:
    """`embed` leaves int8's above its bags, and `predict` needs them to make more."""
    file = Path(dataset.table["path"].iat[0]).parent.parent / RANGES
    ours = dataset.stored and "encoder_source" in dataset.stored.attributes
    return read_arrays(file) if ours and file.exists() else {}
