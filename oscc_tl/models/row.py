"""What must be known of a backbone in order to build, load and train it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import keras

from oscc_tl.models.architectures.transformer import Transformer
from oscc_tl.models.pretrained import timm_vit, transformers_vit
from oscc_tl.models.pretrained.sources import KerasWeights, Source
from oscc_tl.models.pretrained.tensors import Converter

Builder = Callable[[int], keras.Model]
Layout = Literal["keras", "timm", "transformers"]
# Width² × depth of ViT-B, from which a transformer counts as large.
LARGE = 768**2 * 12


@dataclass(frozen=True)
class Backbone:
    # From the image size to a model that maps scaled images to a feature map.
    build: Builder
    image_size: int
    scaling: str
    # The source that --weights imagenet tries first, and the layout of its file.
    weights: Source | None = None
    layout: Layout = "keras"
    # Loads the tensors of a file in a PyTorch layout.
    convert: Converter | None = None
    # The row for the network's other source, whose weights need their own graph or scaling.
    other: "Backbone | None" = None
    # What `build` builds, if that is a vision transformer.
    transformer: Transformer | None = None
    # Layers that the stock network's top adds to the depth.
    top_depth: int = 1
    # The oral paper's head: whether it flattens, and the widths of its hidden layers.
    paper_head: tuple[bool, tuple[int, ...]] = (False, ())
    # Whether those hidden layers start from the stock network's.
    pretrained_top: bool = False
    # Keras keeps them in a second file, which fits only its whole network.
    with_top: tuple[Callable[..., keras.Model], KerasWeights] | None = None
    # Hidden layers of the usual head.
    hidden: tuple[int, ...] = ()
    smallest_size: int = 32
    learning_rate: float = 1e-3
    # Its memory is checked before its download.
    large: bool = False
    # Its makers name the vector to use, so a probe reads that and no earlier depths.
    own_vector: bool = False
    # On long feature vectors, random logits start so wrong that they wreck the first epoch.
    logits_initializer: str = "glorot_uniform"


def transformer_row(
    transformer: Transformer,
    weights: Source,
    layout: Layout,
    scaling: str = "torch",
    image_size: int = 224,
    own_vector: bool = False,
) -> Backbone:
    large = transformer.width**2 * transformer.depth >= LARGE
    return Backbone(
        transformer.build,
        image_size,
        scaling,
        weights,
        layout,
        timm_vit.convert if layout == "timm" else transformers_vit.convert,
        transformer=transformer,
        top_depth=0,
        smallest_size=2 * transformer.patch,
        learning_rate=1e-5 if large else 3e-5,
        large=large,
        own_vector=own_vector,
        logits_initializer="zeros",
    )
