"""Loads a run's data once, and makes the job for each of its splits."""

import gc

import keras
import pandas as pd

from oscc_tl.data.dataset import BagSet, load_dataset
from oscc_tl.data.sources import count_bags
from oscc_tl.jobs.training.planning import Job, Reused, plan_job
from oscc_tl.models.bag_network import build_bag_network, complete_bag_settings
from oscc_tl.models.network import Network, build_network, complete_settings
from oscc_tl.runs.record import WeightsRecord
from oscc_tl.settings import Settings


def completed(
    asked: Settings, backbone: keras.Model | None, frame: pd.DataFrame | None = None
) -> Settings:
    if bags := count_bags(asked, frame):
        return complete_bag_settings(asked, bags)
    return complete_settings(asked, backbone)


class JobMaker:
    def __init__(
        self,
        recipe: str,
        settings: Settings,
        backbone: keras.Model | None,
        dry_run: bool,
        weights: WeightsRecord | None,
        frame: pd.DataFrame | None = None,
    ) -> None:
        """`weights` are those of work already begun, whose source the rest must keep."""
        self.dataset = load_dataset(settings, settings.image_size, frame)
        self._recipe, self._settings = recipe, settings
        self._backbone, self._load, self._weights = backbone, not dry_run, weights
        self._reused = Reused()
        self._network: Network | None = None

    def __call__(self, split: pd.Series) -> Job:
        # A probe changes only the head, and sets all of it, so one network serves every fold.
        if self._network is None or self._settings.epochs:
            # The last fold's model holds device memory until its cycles are collected.
            self._network = self._reused.scorer = None
            gc.collect()
            self._network = self._build()
            self._weights = self._network.record.weights
        return plan_job(
            self._recipe, self._settings, self.dataset, split, self._network, self._reused
        )

    def _build(self) -> Network:
        classes = len(self.dataset.classes)
        if isinstance(self.dataset, BagSet):
            return build_bag_network(
                self._settings, classes, self.dataset.width, self.dataset.attributes
            )
        return build_network(
            self._settings, classes, self._backbone, load=self._load, earlier=self._weights
        )
