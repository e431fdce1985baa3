"""The model that is saved: uint8 RGB in, calibrated probabilities out."""

from typing import Any, Self

import keras
from keras import layers, ops
from keras.tree import flatten

from oscc_tl.models.feature_vector import vector_of
from oscc_tl.models.lesion_head import LesionHead
from oscc_tl.models.network import Network
from oscc_tl.settings import Settings
from oscc_tl.tasks import task_key, task_type_of_key
from oscc_tl.tasks.calibration import Calibration
from oscc_tl.tasks.joint_model import joint_answers
from oscc_tl.tasks.task import Task
from oscc_tl.transforms.base import Tensor, saved_in_models
from oscc_tl.transforms.median import Median
from oscc_tl.transforms.scaling import Scaling
from oscc_tl.transforms.stains import STAINS


@saved_in_models
class EightViews(layers.Layer):
    """Stacks the batch in all its flips and turns, the unchanged one first."""

    def call(self, images: Tensor) -> Tensor:
        x = ops.concatenate([images, ops.flip(images, axis=2)], axis=0)
        x = ops.concatenate([x, ops.flip(x, axis=1)], axis=0)
        return ops.concatenate([x, ops.transpose(x, (0, 2, 1, 3))], axis=0)


@saved_in_models
class MeanOfViews(layers.Layer):
    def call(self, values: Tensor) -> Tensor:
        return ops.mean(ops.reshape(values, (8, -1, values.shape[-1])), axis=0)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


@saved_in_models
class CalibratedSoftmax(layers.Layer):
    """The last layer of models that were saved in formats 1 and 2."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.temperature = self.add_weight(
            name="temperature", shape=(), initializer="ones", trainable=False
        )

    def call(self, logits: Tensor) -> Tensor:
        return ops.softmax(logits / self.temperature)


@saved_in_models
class Answers(layers.Layer):
    """From logits to a task's calibrated answers. It holds nothing of the data."""

    def __init__(self, kind: str, calibration: str, **kwargs: Any) -> None:
        """`calibration` is JSON."""
        super().__init__(**kwargs)
        self.kind, self.calibration = kind, calibration

    def call(self, logits: Tensor) -> Tensor:
        calibration = Calibration.model_validate_json(self.calibration)
        return task_type_of_key(self.kind).answers(logits, calibration, ops)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"kind": self.kind, "calibration": self.calibration}


def output_layer(task: Task, calibration: Calibration) -> Answers:
    fitted = calibration.of_image.model_dump_json()
    return Answers(task_key(task.settings), fitted, name="probabilities")


@saved_in_models
class JointAnswers(Answers):
    """From the image's answers and the codes of the clinical columns to the answers of both."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        fit = Calibration.model_validate_json(self.calibration)
        task = task_type_of_key(self.kind)(Settings.model_construct(), [], state=fit.more)
        return joint_answers(task, fit, inputs[0], inputs[1], ops)


@saved_in_models
class Carrier(layers.Layer):
    """Ends an export. It holds JSON `about` the run, and any `encoder` of the model's vectors."""

    def __init__(self, about: str, encoder: keras.Model | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.about, self.encoder = about, encoder

    def call(self, answers: Tensor) -> Tensor:
        return answers

    def get_config(self) -> dict[str, Any]:
        encoder = keras.saving.serialize_keras_object(self.encoder)
        return super().get_config() | {"about": self.about, "encoder": encoder}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"encoder": keras.saving.deserialize_keras_object(config["encoder"])})


def with_columns(model: keras.Model, task: Task, calibration: Calibration) -> keras.Model:
    """With a second input, if the calibration has clinical columns."""
    if not calibration.clinical:
        return model
    codes = keras.Input((len(calibration.clinical.columns),), name="clinical")
    fitted = calibration.anonymous().model_dump_json(exclude={"alone"})
    last = JointAnswers(task_key(task.settings), fitted, name="joint")
    return keras.Model([model.input, codes], last([model.output, codes]))


def fixed_transforms(settings: Settings) -> list[layers.Layer]:
    """The transforms that every image gets, in training and ever after."""
    steps: list[layers.Layer] = []
    if settings.stain != "none":
        steps.append(STAINS[settings.stain]())
    if settings.median:
        steps.append(Median(name="median"))
    return steps


def through(steps: list[layers.Layer], images: Tensor) -> Tensor:
    for step in steps:
        images = step(images)
    return images


def _up_to_head(network: Network, fixed: list[layers.Layer], views: int) -> tuple[Tensor, Tensor]:
    """A new input of images, and the backbone's outputs for their views."""
    size = network.record.image_size
    images = keras.Input((size, size, 3), dtype="uint8", name="image")
    steps = [*fixed, Scaling(network.record.scaling, name="scaling")]
    if views == 8:
        steps.append(EightViews(name="views"))
    return images, network.backbone(through(steps, images))


def _over_views(values: Tensor, views: int) -> Tensor:
    return MeanOfViews()(values) if views == 8 else values


def frozen_part(network: Network, fixed: list[layers.Layer]) -> keras.Model:
    """All that comes before the head."""
    return keras.Model(*_up_to_head(network, fixed, 1), name="frozen")


def fixed_transforms_in(model: keras.Model) -> list[layers.Layer]:
    """Those of any model of images that is assembled here."""
    return model.layers[1 : model.layers.index(model.get_layer("scaling"))]


def assemble(
    network: Network,
    fixed: list[layers.Layer],
    test_views: int,
    output: Answers | None = None,
    lesion: LesionHead | None = None,
) -> keras.Model:
    """Without an `output`, the model ends at its logits. To a `lesion`, a tile is a bag of one."""
    images, outputs = _up_to_head(network, fixed, test_views)
    logits = _over_views(network.head(outputs), test_views)
    if lesion:
        vectors = _over_views(vector_of(flatten(outputs)), test_views)
        logits += lesion.as_layer()(ops.expand_dims(vectors, 1))
    return keras.Model(images, output(logits) if output else logits, name="classifier")


def assemble_encoder(
    network: Network, fixed: list[layers.Layer], test_views: int, depths: bool
) -> keras.Model:
    """From images to the vectors that an `Encoder` gives."""
    images, outputs = _up_to_head(network, fixed, test_views)
    vectors = vector_of(flatten(outputs)[: None if depths else 1])
    return keras.Model(images, _over_views(vectors, test_views), name="encoder")


def assemble_for_bags(
    network: Network, output: Answers | None = None, lesion: LesionHead | None = None
) -> keras.Model:
    bags = keras.Input(network.backbone.input.shape[1:], name="bag")
    logits = network.head(network.backbone(bags))
    if lesion:
        logits += lesion.as_layer()(bags)
    return keras.Model(bags, output(logits) if output else logits, name="classifier")


def mean_of_heads(
    network: Network,
    fixed: list[layers.Layer],
    heads: list[keras.Model],
    lasts: list[Answers],
    test_views: int,
) -> keras.Model:
    """The mean answers of several heads, with one pass of the frozen part."""
    (images, outputs), each = _up_to_head(network, fixed, test_views), []
    for fold, (head, last) in enumerate(zip(heads, lasts, strict=True)):
        head.name, last.name = f"head_{fold}", f"answers_{fold}"
        each.append(last(_over_views(head(outputs), test_views)))
    return keras.Model(images, layers.Average()(each))
