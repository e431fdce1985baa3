"""A finished run or its export, opened: its predictor, and the encoder that feeds that."""

from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Self

import keras
import numpy as np

from oscc_tl.embeddings.encoder import Encoder
from oscc_tl.embeddings.precision import frozen_precision
from oscc_tl.embeddings.store import Embeddings, Encodes
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.models.classifier import assemble, assemble_for_bags, mean_of_heads, output_layer
from oscc_tl.models.multiple_instance import build_bag_network
from oscc_tl.models.network import Network
from oscc_tl.predictor.encoders import SideBySide, encoder_of_bags
from oscc_tl.predictor.ensemble import Member
from oscc_tl.predictor.export_file import ExportFile
from oscc_tl.predictor.grad_cam import GradCam, has_map
from oscc_tl.predictor.loading import Loader
from oscc_tl.predictor.out_of_distribution import OutOfDistributionDetector
from oscc_tl.predictor.outlining import TILES_AT_ONCE
from oscc_tl.predictor.pooling import needs_tiles
from oscc_tl.predictor.predictor import Predictor
from oscc_tl.predictor.scorer import Scorer
from oscc_tl.runs.calibration import run_calibration
from oscc_tl.runs.exported import is_export, read_model_record
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.names import fold_folder


class TrainedRun(Predictor):
    def __init__(
        self,
        folder: Path,
        eight_views: bool = False,
        aggregate: str | None = None,
        prevalence: float | None = None,
    ) -> None:
        """An `aggregate` sums groups up in another way than the run did."""
        self.folder, record = folder, read_model_record(folder)
        settings = record.settings
        self._asked = (None if aggregate == settings.aggregate else aggregate), prevalence
        if self._asked[0] == "attention":
            raise UserError("This run learned no attention. Pass --aggregate worst, mean or top.")
        asked = settings.model_copy(update={"aggregate": aggregate or settings.aggregate})
        if self._asked[0]:
            record.task.settled(asked)
        if eight_views and record.task.by_patch:
            raise UserError("--eight-views does not go with a run that outlines. Leave it out.")
        self.views = 8 if eight_views else settings.test_views
        self._loader, self._encoders = Loader(record), dict[int, Encodes]()
        self._patch_encoders: dict[int, Encoder] = {}
        self._export = ExportFile(folder) if is_export(folder) else None
        # They hold what the models remember of their patients, so an export has none.
        self.folders = [] if self._export else model_folders(folder, record)
        if self._export:
            members = self._export.members(prevalence)
            calibration = self._export.calibration(*self._asked)
        else:
            members = list(map(self._member, self.folders))
            calibration = run_calibration(folder, *self._asked)
        record.settings = asked
        super().__init__(record, members, calibration)

    def _member(self, folder: Path) -> Member:
        calibration = run_calibration(folder, None, self._asked[1])
        return Member(
            self._loader.scorer(folder), OutOfDistributionDetector.load(folder), calibration
        )

    def through(self, fold: int) -> Self:
        """The same run, answering with the model of one fold. Its features stay the run's."""
        run, folder = copy(self), fold_folder(self.folder, fold)
        run.members, run.calibration = (
            [self._member(folder)],
            run_calibration(folder, *self._asked),
        )
        for name in ("encoder", "grad_cam"):
            vars(run).pop(name, None)
        return run

    @cached_property
    def precision(self) -> str:
        """That in which the head was fitted, or the nearest that this hardware has."""
        fitted = self.record.training.arithmetic
        if (precision := frozen_precision(fitted)) != fitted:
            announce(notice("other_precision", fitted=fitted, used=precision))
        return precision

    def in_float32(self) -> Self:
        """As the saved model computes."""
        run = copy(self)
        run.precision, run._encoders, run._patch_encoders = "float32", {}, {}
        vars(run).pop("encoder", None)
        return run

    @property
    def explains(self) -> bool:
        """Whether there is a Grad-CAM."""
        return not self.task.by_patch and all(has_map(member.scorer) for member in self.members)

    @cached_property
    def grad_cam(self) -> GradCam:
        return GradCam([member.scorer for member in self.members], self.task)

    @cached_property
    def encoder(self) -> Encodes:
        """From pixels to the vectors that this run reads."""
        if bags := self.record.data.bags:
            scorer = self.members[0].scorer
            self._encoders[0] = self._encoders.get(0) or (
                self._export.encoder_of_bags(scorer)
                if self._export
                else encoder_of_bags(bags.attributes, scorer.ranges)
            )
            return self._encoders[0]
        for key, scorer in self.networks.items():
            if key not in self._encoders:
                batch_size = self.record.settings.batch_size
                self._encoders[key] = scorer.encoder(batch_size, self.precision)
        each = [self._encoders[key] for key in self.networks]
        return SideBySide(each) if len(each) > 1 else each[0]

    def patch_vectors(self, images: np.ndarray) -> np.ndarray:
        """Of a run that outlines: images × rows × columns × features."""
        for key, scorer in self.networks.items():
            if key not in self._patch_encoders:
                self._patch_encoders[key] = scorer.encoder(
                    TILES_AT_ONCE, self.precision, by_patch=True
                )
        each = [self._patch_encoders[key].patches(images) for key in self.networks]
        return np.concatenate(each, axis=-1) if len(each) > 1 else each[0]

    @property
    def sole_encoder(self) -> Encoder:
        if not isinstance(self.encoder, Encoder):
            raise UserError(
                f"Each fold of {self.folder} has an encoder of its own. Give one, such as "
                f"{self.folders[0]}, or a run trained with --final-fit."
            )
        return self.encoder

    @property
    def exports_pooling(self) -> bool:
        """Whether `one_model` takes bags × tiles × width, and not pixels."""
        return any(needs_tiles(m.scorer) for m in self.members) or bool(self.record.data.bags)

    def answers_for(self, inputs: np.ndarray) -> np.ndarray:
        """The answers for what `one_model` takes."""
        if self.task.by_patch:
            return self.patch_answers(self.patch_vectors(inputs))
        if self.exports_pooling:
            return self.score(map(Embeddings.without_pixels, inputs)).answers
        return self.score_tiles(Embeddings.of_images(inputs, self.encoder, self.views)).answers

    def _for_bags(self, scorer: Scorer) -> Network:
        """A model of pictures that trained no attention has its head on pixels alone."""
        if scorer.pooling:
            return scorer.pooling
        settings = self.record.settings.model_copy(update={"aggregate": "mean"})
        network = build_bag_network(settings, self.task.width, scorer.width, {})
        network.head.set_weights(scorer.head.get_weights())
        return network

    def one_model(self) -> keras.Model:
        """Of the image alone."""
        scorers, views = (
            [member.scorer for member in self.members],
            self.record.settings.test_views,
        )
        lasts = [output_layer(self.task, member.calibration) for member in self.members]
        if len(scorers) > 1 and len(self.networks) == 1 and not self.exports_pooling:
            assert scorers[0].network
            heads = [scorer.head for scorer in scorers]
            return mean_of_heads(scorers[0].network, scorers[0].fixed, heads, lasts, views)
        models = [
            assemble_for_bags(self._for_bags(scorer), last, scorer.lesion)
            if self.exports_pooling
            else assemble(scorer.network or scorer.last, scorer.fixed, views, last)
            for scorer, last in zip(scorers, lasts, strict=True)
        ]
        if len(models) == 1:
            return models[0]
        first = models[0].input
        inputs = keras.Input(first.shape[1:], dtype=first.dtype, name=first.name)
        for fold, model in enumerate(models):
            model.name = f"fold_{fold}"
        return keras.Model(inputs, keras.layers.Average()([model(inputs) for model in models]))
