"""The settings and the network that pool a bag's vectors."""

import math
from collections.abc import Mapping, Set
from typing import Any

from oscc_tl.models import attention
from oscc_tl.models.defaults import checked_for_epochs, probe_alone
from oscc_tl.models.heads import build_head
from oscc_tl.models.network import Network
from oscc_tl.process.seeds import generators_kept
from oscc_tl.runs.record import ModelRecord, WeightsRecord
from oscc_tl.settings import Settings, flag_of
from oscc_tl.settings.model_names import FOR_BAGS
from oscc_tl.terminal.errors import UserError

# A bag has no pixels left for these to act on.
_FOR_IMAGES = (
    *("model", "weights", "freeze_depth", "head", "pooling", "image_size", "stain", "median"),
    *("zoom", "stain_jitter", "test_views", "min_tissue", "min_sharpness"),
)
_USUAL = {
    "aggregate": "attention",
    "batch_size": 16,
    "learning_rate": 2e-3,
    # A few dozen validation bags give most epochs the same accuracy.
    "best_by": "loss",
}
# Attention needs a few hundred steps to find a small lesion, so a small set gets more epochs.
BAGS_TO_SEE, FEWEST_EPOCHS, MOST_EPOCHS = 5000, 10, 40


def complete_bag_settings(settings: Settings, bags: int) -> Settings:
    for name in _FOR_IMAGES:
        if getattr(settings, name) not in (Settings.model_fields[name].default, FOR_BAGS):
            raise UserError(
                f"{flag_of(name)} acts on images, and {settings.data} holds bags of vectors. "
                "Leave it out, or its recipe. The network is chosen in oscc-tl embed."
            )
    given = settings.model_fields_set
    fixed = {"model": FOR_BAGS, "freeze": 0.0, "views": "none"}
    if settings.precision == "int8":
        raise UserError("--precision int8 acts on images. For bags, give it to oscc-tl embed.")
    settings = with_attention(settings.model_copy(update=fixed), given, bags)
    return settings if settings.epochs else probe_alone(settings)


def with_attention(settings: Settings, given: Set[str], bags: int) -> Settings:
    """The usual training of attention, in all that was not `given`."""
    plain_mean = "aggregate" in given and settings.aggregate != "attention"
    epochs = min(max(BAGS_TO_SEE // bags, FEWEST_EPOCHS), MOST_EPOCHS)
    usual = _USUAL | {"epochs": 0 if plain_mean and settings.loss == "hard" else epochs}
    changes = {name: value for name, value in usual.items() if name not in given}
    settings = settings.model_copy(update=changes | {"feed": "stream"})
    if settings.epochs:
        return checked_for_epochs(settings)
    return settings if plain_mean else settings.model_copy(update={"aggregate": "mean"})


def build_bag_network(
    settings: Settings, classes: int, width: int, attributes: Mapping[str, Any]
) -> Network:
    """`attributes` are the bags' own, and name the encoder whose licence binds the model."""
    with generators_kept(settings.seed):
        backbone = attention.build(width, learns=settings.aggregate == "attention")
        head = build_head(settings, backbone, classes)
    trainable = backbone.trainable_weights + head.trainable_weights
    encoder = attributes.get("encoder", "an unnamed encoder")
    record = ModelRecord(
        name=FOR_BAGS,
        parameters=backbone.count_params() + head.count_params(),
        trainable_parameters=sum(math.prod(weight.shape) for weight in trainable),
        depth=attention.GatedAttention.depth_added + 1,
        frozen_depth=0,
        image_size=0,
        scaling="none",
        weights=WeightsRecord(
            source=f"vectors of {encoder}", licence=str(attributes.get("licence", "not known"))
        ),
    )
    return Network(backbone, head, record)
