"""A finished run or its export, ready to score with its one model or the mean of its folds'."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import keras
import numpy as np

from oscc_tl.features.arithmetic import frozen_precision
from oscc_tl.features.encoder import Encoder
from oscc_tl.features.store import Encodes, Tiles
from oscc_tl.inference.encoders import SideBySide, encoder_of_bags
from oscc_tl.inference.export_file import ExportFile
from oscc_tl.inference.grad_cam import GradCam, has_map
from oscc_tl.inference.loading import Loader, Member
from oscc_tl.inference.novelty import Familiar
from oscc_tl.models.classifier import assemble, assemble_for_bags, mean_of_heads, output_layer
from oscc_tl.runs.exported import is_export, read_model_record
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.names import fold_folder
from oscc_tl.runs.results import run_calibration
from oscc_tl.terminal.console import say
from oscc_tl.terminal.errors import UserError


@dataclass
class Scores:
    """A row for each tile, or for each case."""

    # Before the run's `calibration`.
    logits: np.ndarray
    answers: np.ndarray
    # The last layer's. Those of folds that have networks of their own stand side by side.
    features: np.ndarray
    novelty: np.ndarray


class TrainedRun:
    def __init__(
        self,
        folder: Path,
        eight_views: bool = False,
        aggregate: str | None = None,
        prevalence: float | None = None,
    ) -> None:
        """An `aggregate` sums groups up in another way than the run did."""
        self.folder, self.record = folder, read_model_record(folder)
        settings = self.record.settings
        self._asked = (None if aggregate == settings.aggregate else aggregate), prevalence
        if self._asked[0] == "attention":
            raise UserError("This run learned no attention. Pass --aggregate mean or top.")
        if self._asked[0]:
            self.record.task.settled(settings.model_copy(update={"aggregate": aggregate}))
        self.views = 8 if eight_views else settings.test_views
        self._loader, self._encoders = Loader(self.record), dict[int, Encodes]()
        self._export = ExportFile(folder) if is_export(folder) else None
        # They hold what the models remember of their patients, so an export has none.
        self.folders = [] if self._export else model_folders(folder, self.record)
        if self._export:
            self.members = self._export.members(prevalence)
            self.calibration = self._export.calibration(*self._asked)
        else:
            self.members = list(map(self._member, self.folders))
            self.calibration = run_calibration(folder, *self._asked)
        self._describing = self.members
        self.record.settings = settings.model_copy(
            update={"aggregate": aggregate or settings.aggregate}
        )
        self.task = self.record.task

    def _member(self, folder: Path) -> Member:
        calibration = run_calibration(folder, None, self._asked[1])
        return Member(self._loader.scorer(folder), Familiar.load(folder), calibration)

    def through(self, fold: int) -> Self:
        """The same run, answering with the model of one fold. Its features stay the run's."""
        run, folder = copy(self), fold_folder(self.folder, fold)
        run.members, run.calibration = (
            [self._member(folder)],
            run_calibration(folder, *self._asked),
        )
        for name in ("encoder", "grad_cam", "_spans"):
            vars(run).pop(name, None)
        return run

    @cached_property
    def precision(self) -> str:
        """That in which the head was fitted, or the nearest that this hardware has."""
        fitted = self.record.training.arithmetic
        if (precision := frozen_precision(fitted)) != fitted:
            say(f"The run computed in {fitted}. This machine lacks that, and uses {precision}.")
        return precision

    def in_float32(self) -> Self:
        """As the saved model computes."""
        run = copy(self)
        run.precision, run._encoders = "float32", {}
        for name in ("encoder", "_spans"):
            vars(run).pop(name, None)
        return run

    @property
    def attends(self) -> bool:
        return any(member.scorer.attends for member in self.members)

    @property
    def explains(self) -> bool:
        """Whether there is a Grad-CAM."""
        return all(has_map(member.scorer) for member in self.members)

    @cached_property
    def grad_cam(self) -> GradCam:
        return GradCam([member.scorer for member in self.members], self.task)

    @cached_property
    def _spans(self) -> dict[int, slice]:
        """Where each network's part of a vector lies."""
        spans, start, settings = {}, 0, self.record.settings
        for member in [*self._describing, *self.members]:
            if (key := member.network_id) and key not in spans:
                if key not in self._encoders:
                    self._encoders[key] = member.scorer.encoder(settings.batch_size, self.precision)
                spans[key] = slice(start, start := start + self._encoders[key].width)
        return spans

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
        each = [self._encoders[key] for key in self._spans]
        return SideBySide(each) if len(each) > 1 else each[0]

    @property
    def sole_encoder(self) -> Encoder:
        if not isinstance(self.encoder, Encoder):
            raise UserError(
                f"Each fold of {self.folder} has an encoder of its own. Give one, such as "
                f"{self.folders[0]}, or a run trained with --final-fit."
            )
        return self.encoder

    def _own(self, member: Member, vectors: np.ndarray) -> np.ndarray:
        return vectors[:, self._spans.get(member.network_id, slice(None))]

    def _scores(self, rows: dict[Member, np.ndarray], colour: np.ndarray) -> Scores:
        features = {member: own[:, : member.scorer.feature_width] for member, own in rows.items()}
        logits = [member.scorer.logits(rows[member]) for member in self.members]
        each = zip(logits, self.members, strict=True)
        answers = np.mean(
            [self.task.answers(x, member.calibration.of_image) for x, member in each], axis=0
        )
        return Scores(
            logits[0] if len(logits) == 1 else self.task.logits_of(answers),
            answers,
            np.hstack([*{m.network_id or m: features[m] for m in self._describing}.values()]),
            np.mean([m.familiar.novelty(features[m], colour) for m in self.members], axis=0),
        )

    def means(self, tiles: Tiles) -> np.ndarray:
        """The mean vector as each model of `folders` reads it."""
        mean = tiles.vectors.mean(axis=0, keepdims=True)
        return np.concatenate([self._own(member, mean) for member in self._describing])

    def head_inputs(self, tiles: Tiles) -> list[np.ndarray]:
        """What each member's head reads: a row for each tile or, in a run that pools, one."""
        own = [(member.scorer, self._own(member, tiles.vectors)) for member in self.members]
        pools = self.record.data.pooled
        return [(scorer.weights(x) @ x)[None] if pools else x for scorer, x in own]

    def each_tile(self, tiles: Tiles) -> Scores:
        members = {*self.members, *self._describing}
        return self._scores({m: self._own(m, tiles.vectors) for m in members}, tiles.colour)

    def pooled(self, tiles: Tiles) -> tuple[Scores, np.ndarray]:
        """One row for the whole bag, and each tile's share of the attention or the evidence."""
        own = {m: self._own(m, tiles.vectors) for m in {*self.members, *self._describing}}
        weights = {member: member.scorer.weights(vectors) for member, vectors in own.items()}
        means = {member: (weights[member] @ vectors)[None] for member, vectors in own.items()}
        scores = self._scores(means, tiles.colour.mean(axis=0, keepdims=True))
        direction = self.task.direction(scores.logits)[0]
        shown = [
            weights[member] if self.attends else member.scorer.evidence(own[member], direction)
            for member in self.members
        ]
        return scores, np.array(shown, np.float64).mean(axis=0)

    @property
    def exports_pooling(self) -> bool:
        """Whether `one_model` takes bags × tiles × width, and not pixels."""
        return self.attends or bool(self.record.data.bags)

    def score(self, inputs: np.ndarray) -> np.ndarray:
        """The answers for what `one_model` takes."""
        if self.exports_pooling:
            bags = map(Tiles.without_pixels, inputs)
            return np.concatenate([self.pooled(bag)[0].answers for bag in bags])
        return self.each_tile(Tiles.of_images(inputs, self.encoder, self.views)).answers

    def one_model(self) -> keras.Model:
        """Of the image alone."""
        scorers, views = (
            [member.scorer for member in self.members],
            self.record.settings.test_views,
        )
        lasts = [output_layer(self.task, member.calibration) for member in self.members]
        if len(scorers) > 1 and len(self._spans) == 1 and not self.exports_pooling:
            assert scorers[0].network
            heads = [scorer.head for scorer in scorers]
            return mean_of_heads(scorers[0].network, scorers[0].fixed, heads, lasts, views)
        models = [
            assemble_for_bags(scorer.pooling, last)
            if scorer.pooling and self.exports_pooling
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
