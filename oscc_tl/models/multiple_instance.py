"""Multiple-instance learning (MIL): the network that pools a bag's embeddings."""

import math
from collections.abc import Mapping
from typing import Any

from oscc_tl.models import attention
from oscc_tl.models.heads import build_head
from oscc_tl.models.network import Network
from oscc_tl.process.seeds import generators_kept
from oscc_tl.runs.record import ModelRecord, WeightsRecord
from oscc_tl.settings import Settings
from oscc_tl.settings.model_names import FOR_BAGS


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
