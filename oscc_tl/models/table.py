"""The backbones and foundation models, a row each.

A revision of "main" is one that we could not fetch and pin.
"""

from dataclasses import replace
from functools import partial

import keras

from oscc_tl.models.architectures import baseline, googlenet, inception, mobilenet, resnet, stock
from oscc_tl.models.architectures.transformer import Transformer
from oscc_tl.models.pretrained import timm_convolutional as from_timm
from oscc_tl.models.pretrained.sources import HubWeights, KerasWeights
from oscc_tl.models.pretrained.tensors import Converter
from oscc_tl.models.row import Backbone, Builder, Layout, transformer_row
from oscc_tl.transforms.scaling import scaling_of

APACHE = "Apache-2.0"
NON_COMMERCIAL = "CC BY-NC-ND 4.0 (non-commercial)"
OWKIN = "Owkin non-commercial licence"


def _timm(
    row: Backbone,
    build: Builder,
    scaling: str,
    convert: Converter,
    name: str,
    revision: str,
    licence: str = APACHE,
) -> Backbone:
    """The same network with timm's weights."""
    weights = HubWeights(f"timm/{name}", revision, licence)
    changes = {"build": build, "scaling": scaling, "weights": weights, "convert": convert}
    return replace(row, layout="timm", with_top=None, **changes)  # type: ignore[arg-type]


def _keras(
    name: str, size: int, scaling: str, file: str, md5: str | None, licence: str = APACHE
) -> Backbone:
    return Backbone(partial(stock.build, name), size, scaling, KerasWeights(file, md5, licence))


def _vgg(name: str, md5: str, md5_with_top: str, revision: str) -> Backbone:
    stem = f"{name}/{name}_weights_tf_dim_ordering_tf_kernels"
    whole = getattr(keras.applications, name.upper())
    row = replace(
        _keras(name.upper(), 224, "caffe", f"{stem}_notop.h5", md5, "CC BY 4.0"),
        top_depth=3,
        learning_rate=1e-4,
        paper_head=(True, (4096, 4096)),
        pretrained_top=True,
        with_top=(whole, KerasWeights(f"{stem}.h5", md5_with_top, "CC BY 4.0")),
    )
    source = f"{name}.tv_in1k", revision, "BSD-3-Clause"
    return replace(row, other=_timm(row, row.build, "torch", from_timm.vgg, *source))


def _resnet(depth: int, revision: str, keras_md5: str | None = None) -> Backbone:
    file = f"resnet/resnet{depth}_weights_tf_dim_ordering_tf_kernels_notop.h5"
    row = _keras(f"ResNet{depth}", 224, "caffe", file, keras_md5, "MIT")
    row = replace(row, paper_head=(depth >= 50, ()))
    source = f"resnet{depth}.a1_in1k", revision
    first = _timm(row, partial(resnet.build, depth), "torch", from_timm.resnet, *source)
    return replace(first, other=row if keras_md5 else None, smallest_size=16)


def _inception() -> Backbone:
    file = "inception_v3/inception_v3_weights_tf_dim_ordering_tf_kernels_notop.h5"
    row = _keras("InceptionV3", 299, "tf", file, "bcbd6486424b2319ff4ef7d526e38f63")
    row = replace(row, paper_head=(False, (1024,)), smallest_size=75)
    source = "inception_v3.tv_in1k", "393d84cc85c467d8fbc0dc81a65c04e87a32572c"
    return replace(row, other=_timm(row, inception.build, "tf", from_timm.inception, *source))


def _mobilenet() -> Backbone:
    row = _keras("MobileNet", 224, "tf", "mobilenet/mobilenet_1_0_224_tf_no_top.h5", None)
    row = replace(row, paper_head=(False, (1024, 1024, 512)))
    source = "mobilenetv1_100.ra4_e3600_r224_in1k", "main"
    return replace(row, other=_timm(row, mobilenet.build, "tf", from_timm.mobilenet, *source))


def _densenet() -> Backbone:
    file = "densenet/densenet121_weights_tf_dim_ordering_tf_kernels_notop.h5"
    md5 = "30ee3e1110167f948a6b9946edeeb738"
    row = _keras("DenseNet121", 224, "torch", file, md5, "BSD-3-Clause")
    build = partial(stock.build, "DenseNet121", epsilon=1e-5)
    source = "densenet121.tv_in1k", "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b"
    return replace(row, other=_timm(row, build, "torch", from_timm.densenet, *source))


def _scratch(build: Builder) -> Backbone:
    hidden = (baseline.HIDDEN_WIDTH,)
    return Backbone(
        build, 256, "tf", top_depth=2, paper_head=(False, hidden), hidden=hidden, smallest_size=16
    )


def _dinov2(size: str, width: int, depth: int, revision: str) -> Backbone:
    transformer = Transformer(width, depth, width // 64, 14, 4 * width, pooling="class and patches")
    weights = HubWeights(f"facebook/dinov2-{size}", revision, APACHE)
    return transformer_row(transformer, weights, "transformers")


def _pathology(
    repository: str,
    licence: str,
    layout: Layout,
    transformer: Transformer,
    scaling: str = "torch",
    image_size: int = 224,
) -> Backbone:
    weights = HubWeights(repository, "main", licence)
    return transformer_row(transformer, weights, layout, scaling, image_size, own_vector=True)


_VIT_BASE = Transformer(768, 12, 12, 16, 3072, layer_scale=False, epsilon=1e-12)
_VIT_LARGE = Transformer(1024, 24, 16, 16, 4096)
_GIANT = Transformer(1536, 40, 24, 14, 4096, "swiglu")
_BASE_WITH_REGISTERS = Transformer(768, 12, 12, 14, 2048, "swiglu", registers=4)
_VIT_SMALL = Transformer(384, 12, 6, 16, 1536, layer_scale=False)
_VIRCHOW = Transformer(1280, 32, 16, 14, 3416, "swiglu", pooling="class and patches")
_HIBOU = scaling_of((0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816))
_OPTIMUS = scaling_of((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517))

BACKBONES = {
    "vgg16": _vgg(
        "vgg16",
        "6d6bbae143d832006294945121d1f1fc",
        "64373286793e3c8b2b4e3219cbf3544b",
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    ),
    "vgg19": _vgg(
        "vgg19", "253f8cb515780f3b799900260a226db6", "cbe5617147190e668d6c5d5026f83318", "main"
    ),
    "resnet18": _resnet(18, "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50": _resnet(
        50, "767268603ca0cb0bfe326fa87277f19c419566ef", "4d473c1dd8becc155b73f8504c6f6626"
    ),
    "resnet101": _resnet(101, "main", "88cf7a10940856eca736dc7b7e228a21"),
    "resnet152": _resnet(152, "main", "ee4c566cf9a93f14d82f913c2dc6dd0c"),
    "inceptionv3": _inception(),
    "mobilenet": _mobilenet(),
    "densenet121": _densenet(),
    "efficientnetv2b0": _keras(
        "EfficientNetV2B0",
        224,
        "none",  # The stock network scales its own input.
        "efficientnet_v2/efficientnetv2-b0_notop.h5",
        "893217f2bb855e2983157299931e43ff",
    ),
    "googlenet": Backbone(googlenet.build, 224, "tf"),
    "baseline": _scratch(baseline.build),
    "residual-baseline": _scratch(partial(baseline.build, residual=True)),
    "dinov2": _dinov2("small", 384, 12, "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "dinov2-base": _dinov2("base", 768, 12, "f9e44c814b77203eaa57a6bdbbd535f21ede1415"),
    "dinov2-large": _dinov2("large", 1024, 24, "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c"),
    "vit-base": transformer_row(
        _VIT_BASE,
        HubWeights(
            "google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3", APACHE
        ),
        "transformers",
        "tf",
    ),
    "phikon": _pathology("owkin/phikon", OWKIN, "transformers", _VIT_BASE),
    "phikon-v2": _pathology("owkin/phikon-v2", OWKIN, "transformers", _VIT_LARGE),
    "midnight": _pathology(
        "kaiko-ai/midnight",
        "MIT",
        "transformers",
        replace(_GIANT, pooling="class and patches"),
        "tf",
    ),
    "hibou-b": _pathology("histai/hibou-b", APACHE, "transformers", _BASE_WITH_REGISTERS, _HIBOU),
    "hibou-l": _pathology(
        "histai/hibou-L",
        APACHE,
        "transformers",
        Transformer(1024, 24, 16, 14, 2736, "swiglu", registers=4),
        _HIBOU,
    ),
    "kaiko-small": _pathology(
        "1aurent/vit_small_patch16_224.kaiko_ai_towards_large_pathology_fms",
        "Kaiko non-commercial licence",
        "timm",
        _VIT_SMALL,
        "tf",
    ),
    "lunit-small": _pathology(
        "1aurent/vit_small_patch16_224.lunit_dino",
        "Lunit non-commercial licence",
        "timm",
        _VIT_SMALL,
        scaling_of((0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)),
    ),
    "uni": _pathology("MahmoodLab/UNI", NON_COMMERCIAL, "timm", _VIT_LARGE),
    "uni2-h": _pathology(
        "MahmoodLab/UNI2-h", NON_COMMERCIAL, "timm", replace(_GIANT, depth=24, registers=8)
    ),
    "virchow": _pathology("paige-ai/Virchow", APACHE, "timm", _VIRCHOW),
    "virchow2": _pathology(
        "paige-ai/Virchow2", NON_COMMERCIAL, "timm", replace(_VIRCHOW, registers=4)
    ),
    "h-optimus-0": _pathology(
        "bioptimus/H-optimus-0", APACHE, "timm", replace(_GIANT, registers=4), _OPTIMUS
    ),
    "h-optimus-1": _pathology(
        "bioptimus/H-optimus-1", NON_COMMERCIAL, "timm", replace(_GIANT, registers=4), _OPTIMUS
    ),
    "h0-mini": _pathology(
        "bioptimus/H0-mini", NON_COMMERCIAL, "timm", _BASE_WITH_REGISTERS, _OPTIMUS
    ),
    "gigapath": _pathology(
        "prov-gigapath/prov-gigapath",
        f"{APACHE}, for research only",
        "timm",
        replace(_GIANT, patch=16, margin=1 / 16),
        image_size=256,
    ),
}
