"""Loads a run's data once, and makes the job for each of its splits."""

import gc

import keras
import pandas as pd

from oscc_tl.data.dataset import BagSet, load_dataset
from oscc_tl.data.listing import Listing
from oscc_tl.jobs.training.planning import Job, Reused, plan_job
from oscc_tl.models.bag_network import build_bag_network
from oscc_tl.models.network import Network, build_network
from oscc_tl.runs.record import WeightsRecord
from oscc_tl.settings import Settings
from oscc_tl.targets import kind_of


class JobMaker:
    def __init__(
        self,
        recipe: str,
        settings: Settings,
        listing: Listing,
        backbone: keras.Model | None,
        dry_run: bool,
        weights: WeightsRecord | None,
    ) -> None:
        """`weights` are those of work already begun, whose source the rest must keep."""
        self.dataset = load_dataset(settings, settings.image_size, listing=listing)
        self._target = kind_of(settings).of(settings, self.dataset.classes, self.dataset.table)
        self._recipe, self._settings = recipe, settings
        self._backbone, self._load, self._weights = backbone, not dry_run, weights
        self._reused = Reused()
        self._network: Network | None = None

    def __call__(self, split: pd.Series) -> Job:
        settings, dataset, classes = self._settings, self.dataset, self._target.width
        if isinstance(dataset, BagSet):
            width = dataset.bags.means.shape[1]
            network, pooling = None, build_bag_network(settings, classes, width, dataset.attributes)
        else:
            network, pooling = self._for_pixels(classes), None
            if settings.trains_pooling:
                width = sum(output.shape[-1] for output in network.backbone.outputs)
                pooling = build_bag_network(settings, classes, width, {})
        return plan_job(self._recipe, settings, dataset, split, network, pooling, self._reused)

    def _for_pixels(self, classes: int) -> Network:
        # A probe changes only the head, and sets all of it, so one network serves every fold.
        if self._network is None or self._settings.fine_tunes:
            # The last fold's model holds device memory until its cycles are collected.
            self._network = self._reused.grad_cam = None
            gc.collect()
            self._network = build_network(
                self._settings, classes, self._backbone, load=self._load, earlier=self._weights
            )
            self._weights = self._network.record.weights
        return self._network
