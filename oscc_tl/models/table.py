"""The backbones, a row each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import keras

from oscc_tl.models import baseline, dinov2, googlenet, resnet
from oscc_tl.models.weights import HubWeights, KerasWeights, TensorLoader

Builder = Callable[[int], keras.Model]


@dataclass(frozen=True)
class Backbone:
    # From the image size to a model that maps scaled images to a feature map.
    build: Builder
    image_size: int
    scaling: str
    # The one source that --weights imagenet means.
    weights: HubWeights | KerasWeights | None = None
    # Reads a safetensors file in the Hugging Face source's layout.
    load_tensors: TensorLoader | None = None
    # Where the weights that Keras publishes need another graph, the row for those.
    keras_variant: "Backbone | None" = None
    # Layers that the stock network's top adds to the depth.
    top_depth: int = 1
    # The oral paper's head: whether it flattens, and the widths of its hidden layers.
    paper_head: tuple[bool, tuple[int, ...]] = (False, ())
    # Hidden layers of the usual head.
    hidden: tuple[int, ...] = ()
    # The whole stock network and its weights, where the paper's head starts from those.
    with_top: tuple[Callable[..., keras.Model], KerasWeights] | None = None
    smallest_size: int = 32
    learning_rate: float = 1e-3
    # Too large to fine-tune unless that is asked for, so it defaults to the probe.
    large: bool = False
    # Its makers name the vector to use, so a probe reads that and no earlier depths.
    own_vector: bool = False
    # On long feature vectors, random logits start so wrong that they wreck the first epoch.
    logits_initializer: str = "glorot_uniform"


def _application(name: str, **options: object) -> Builder:
    return lambda size: getattr(keras.applications, name)(
        include_top=False, weights=None, input_shape=(size, size, 3), **options
    )


def _vgg(name: str, md5: str, md5_with_top: str) -> Backbone:
    stem = f"{name}/{name}_weights_tf_dim_ordering_tf_kernels"
    whole = getattr(keras.applications, name.upper())
    return Backbone(
        _application(name.upper()),
        224,
        "caffe",
        KerasWeights(f"{stem}_notop.h5", md5, "CC BY 4.0"),
        top_depth=3,
        learning_rate=1e-4,
        paper_head=(True, (4096, 4096)),
        with_top=(whole, KerasWeights(f"{stem}.h5", md5_with_top, "CC BY 4.0")),
    )


def _resnet(depth: int, revision: str, keras_md5: str | None = None) -> Backbone:
    flatten = (depth >= 50, ())
    stock = None
    if keras_md5:
        file = f"resnet/resnet{depth}_weights_tf_dim_ordering_tf_kernels_notop.h5"
        weights = KerasWeights(file, keras_md5, "MIT")
        stock = Backbone(_application(f"ResNet{depth}"), 224, "caffe", weights, paper_head=flatten)
    return Backbone(
        partial(resnet.build, depth),
        224,
        "torch",
        HubWeights(f"timm/resnet{depth}.a1_in1k", revision, "Apache-2.0"),
        resnet.load_tensors,
        keras_variant=stock,
        paper_head=flatten,
        smallest_size=16,
    )


def _scratch(build: Builder) -> Backbone:
    hidden = (baseline.HIDDEN_WIDTH,)
    return Backbone(
        build, 256, "tf", top_depth=2, paper_head=(False, hidden), hidden=hidden, smallest_size=16
    )


BACKBONES = {
    "vgg16": _vgg("vgg16", "6d6bbae143d832006294945121d1f1fc", "64373286793e3c8b2b4e3219cbf3544b"),
    "vgg19": _vgg("vgg19", "253f8cb515780f3b799900260a226db6", "cbe5617147190e668d6c5d5026f83318"),
    "resnet18": _resnet(18, "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50": _resnet(
        50, "767268603ca0cb0bfe326fa87277f19c419566ef", "4d473c1dd8becc155b73f8504c6f6626"
    ),
    "resnet101": _resnet(101, "main", "88cf7a10940856eca736dc7b7e228a21"),
    "resnet152": _resnet(152, "main", "ee4c566cf9a93f14d82f913c2dc6dd0c"),
    "inceptionv3": Backbone(
        _application("InceptionV3"),
        299,
        "tf",
        KerasWeights(
            "inception_v3/inception_v3_weights_tf_dim_ordering_tf_kernels_notop.h5",
            "bcbd6486424b2319ff4ef7d526e38f63",
            "Apache-2.0",
        ),
        paper_head=(False, (1024,)),
        smallest_size=75,
    ),
    "mobilenet": Backbone(
        _application("MobileNet"),
        224,
        "tf",
        KerasWeights("mobilenet/mobilenet_1_0_224_tf_no_top.h5", None, "Apache-2.0"),
        paper_head=(False, (1024, 1024, 512)),
    ),
    "densenet121": Backbone(
        _application("DenseNet121"),
        224,
        "torch",
        KerasWeights(
            "densenet/densenet121_weights_tf_dim_ordering_tf_kernels_notop.h5",
            "30ee3e1110167f948a6b9946edeeb738",
            "BSD-3-Clause",
        ),
    ),
    "efficientnetv2b0": Backbone(
        _application("EfficientNetV2B0"),
        224,
        "none",  # The stock network scales its own input.
        KerasWeights(
            "efficientnet_v2/efficientnetv2-b0_notop.h5",
            "893217f2bb855e2983157299931e43ff",
            "Apache-2.0",
        ),
    ),
    "googlenet": Backbone(googlenet.build, 224, "tf"),
    "dinov2": Backbone(
        dinov2.build,
        224,
        "torch",
        HubWeights(
            "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "Apache-2.0"
        ),
        dinov2.load_tensors,
        top_depth=0,
        smallest_size=28,
        learning_rate=3e-5,
        logits_initializer="zeros",
    ),
    "baseline": _scratch(baseline.build),
    "residual-baseline": _scratch(partial(baseline.build, residual=True)),
}
