"""Builds the network that the settings describe: backbone, head, weights and freezing."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import keras
from keras import layers

from oscc_tl.messages.errors import UserError
from oscc_tl.models.depth import all_layers, freeze, layer_depths
from oscc_tl.models.feature_vector import pooled_as_asked
from oscc_tl.models.heads import build_head
from oscc_tl.models.initialisation import initialise_as_he
from oscc_tl.models.loading import (
    PUBLISHED,
    fetch_weights,
    load_weights,
    planned_weights,
    row_for_weights,
    unreached_source,
)
from oscc_tl.models.memory import check_memory, shapes_only
from oscc_tl.models.patch_map import by_patch
from oscc_tl.models.row import Backbone
from oscc_tl.models.table import BACKBONES
from oscc_tl.models.unlisted import unlisted_row
from oscc_tl.planning.facts import Asked, DataFacts, ModelFacts
from oscc_tl.planning.plan import make_plan
from oscc_tl.process.seeds import generators_kept
from oscc_tl.runs.record import ModelRecord, WeightsRecord
from oscc_tl.settings import Settings
from oscc_tl.settings.model_names import FOR_BAGS

# Keras's 0.99 leaves the moving statistics stale after the few hundred steps of a fine-tuning.
NORMALISATION_MOMENTUM = 0.9


@dataclass(frozen=True)
class Network:
    backbone: keras.Model
    head: keras.Model
    record: ModelRecord

    @contextmanager
    def computing_in(self, precision: str) -> Iterator[None]:
        """Switch the layers to mixed precision. Weights and logits stay in float32."""
        switched = all_layers(self.backbone) + self.head.layers[:-1]
        try:
            for layer in switched:
                layer.dtype_policy = "float32" if precision == "float32" else f"mixed_{precision}"
            yield
        finally:
            for layer in switched:
                layer.dtype_policy = "float32"

    def copy(self) -> "Network":
        return replace(self, backbone=_copy(self.backbone), head=_copy(self.head))


def _copy(model: keras.Model) -> keras.Model:
    # Through the saved form, so that a layer that could not be loaded again fails now.
    twin = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(model))
    twin.set_weights(model.get_weights())
    return twin


def _own_backbone(model: keras.Model) -> Backbone:
    """A row for the user's model, which takes RGB from 0 to 255 and is left untouched."""
    if not isinstance(model, keras.Function | keras.Sequential) or not model.built:
        raise UserError(
            "The backbone must be a functional or sequential Keras model with an Input."
        )
    if (
        len(model.inputs) != 1
        or len(model.outputs) != 1
        or len(model.outputs[0].shape) not in (2, 4)
    ):
        raise UserError("The backbone must map one image to one feature map or vector.")
    side = model.inputs[0].shape[1]

    def build(size: int) -> keras.Model:
        if side not in (None, size):
            raise UserError(f"The backbone takes {side} px images. Set image_size to {side}.")
        try:
            twin = _copy(model)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise UserError(
                "The backbone could not be loaded again once saved. Replace Lambda layers, and "
                "mark its own layers with keras.saving.register_keras_serializable."
            ) from error
        images = keras.Input((size, size, 3))
        if isinstance(twin, keras.Sequential):
            features = images
            for layer in twin.layers:
                features = layer(features)
        else:
            features = keras.models.clone_model(twin, images, lambda layer: layer).outputs[0]
        if len(features.shape) == 2:
            features = layers.Reshape((1, 1, -1), name="as_feature_map")(features)
        return keras.Model(images, features)

    return Backbone(build, side or 224, "none", smallest_size=16)


def _choose(settings: Settings, own: keras.Model | None) -> Backbone:
    if own is not None:
        row = _own_backbone(own)
    elif settings.model == "custom":
        raise UserError("The model custom is for Python: oscc_tl.train(..., backbone=your_model).")
    elif settings.model == FOR_BAGS:
        raise UserError(
            "The model attention is for bags. For pictures, pass --aggregate attention."
        )
    else:
        row = BACKBONES.get(settings.model) or unlisted_row(
            settings.model, settings.recognise_model
        )
    return row_for_weights(row, settings)


def model_facts(settings: Settings, own: keras.Model | None = None) -> ModelFacts:
    """Refuses what the model cannot do."""
    row = _choose(settings, own)
    weights = settings.weights or ("imagenet" if row.weights else "none")
    size = settings.image_size or row.image_size
    if size < row.smallest_size:
        raise UserError(f"{settings.model} needs an --image-size of {row.smallest_size} or more.")
    loads_top = row.pretrained_top and settings.head == "paper" and weights != "none"
    if loads_top and size != row.image_size:
        raise UserError(
            f"The paper's head for {settings.model} has weights for {row.image_size} px only. "
            "Leave --image-size out, or pass --head pool."
        )
    pretrained = weights != "none" or own is not None
    return ModelFacts(
        weights=weights,
        image_size=size,
        pretrained=pretrained,
        transformer=row.transformer is not None,
        allows_probe=settings.head == "pool" or row.paper_head == (False, ()),
        suits_probe=pretrained and settings.head == "pool" and not row.hidden,
        reads_depths=not row.own_vector and settings.model != "custom",
        learning_rate=row.learning_rate,
    )


def planned_for_tiles(settings: Settings, own: keras.Model | None = None) -> Settings:
    """With the defaults filled in, to build a network that belongs to no run."""
    tiles = DataFacts("tiles", cases=1, patients=1, folds=2, has_split=True)
    return make_plan(Asked(settings), tiles, model_facts(settings, own)).settings


def build_network(
    settings: Settings,
    classes: int,
    own: keras.Model | None = None,
    *,
    load: bool = True,
    earlier: WeightsRecord | None = None,
) -> Network:
    """Build from a plan's settings. A run that will not train needs no `load`.

    A resumed run or a later fold gives the `earlier` weights' record, and keeps to their source.
    """
    row = _choose(settings, own)
    if row.large and row.transformer and not (load and earlier):
        with shapes_only():
            planned = _build(row, settings, classes, planned_weights(row, settings))
        check_memory(row.transformer, planned.record, settings)
        if not load:
            return planned
    if settings.weights == "none" or (settings.weights in PUBLISHED and not load):
        return _build(row, settings, classes, planned_weights(row, settings))
    unreached = unreached_source(row, settings, earlier)
    row, file, weights = fetch_weights(row.other if unreached and row.other else row, settings)
    weights.instead_of = unreached
    return _build(row, settings, classes, weights, file)


def _build(
    row: Backbone,
    settings: Settings,
    classes: int,
    weights: WeightsRecord,
    file: Path | None = None,
) -> Network:
    assert settings.image_size is not None
    with generators_kept(settings.seed):
        stock = row.build(settings.image_size)
        backbone = (by_patch if settings.outlines else pooled_as_asked)(stock, settings)
        backbone.name = "backbone"
        head = build_head(settings, backbone, classes, row)
    if file:
        load_weights(row, settings, file, stock, head)
    elif settings.initialisation == "he" and settings.weights == "none" and not row.transformer:
        initialise_as_he(stock, settings.seed)

    depth = max(layer_depths(backbone).values()) + row.top_depth
    frozen_depth = settings.freeze_depth
    if frozen_depth is None:
        # The nudge keeps 0.58 × 50 from rounding down to 28.
        frozen_depth = math.floor((settings.freeze or 0) * depth + 1e-9)
    if frozen_depth > depth:
        raise UserError(
            f"{settings.model} has depth {depth}. Lower --freeze-depth to that or less."
        )
    freeze(backbone, frozen_depth)
    for layer in all_layers(backbone):
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = NORMALISATION_MOMENTUM
            # A batch's own statistics would give other features than those that the probe read.
            if settings.head_start == "probe" and settings.freeze_normalisation:
                layer.trainable = False

    trainable = backbone.trainable_weights + head.trainable_weights
    record = ModelRecord(
        name=settings.model,
        parameters=backbone.count_params() + head.count_params(),
        trainable_parameters=sum(math.prod(weight.shape) for weight in trainable),
        depth=depth,
        frozen_depth=frozen_depth,
        image_size=settings.image_size,
        scaling=row.scaling,
        weights=weights,
    )
    return Network(backbone, head, record)
