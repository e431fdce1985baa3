"""Converters from timm's layout for the convolutional networks."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from oscc_tl.models.pretrained.tensors import Converter, Tensors


def _by_name(module_of: Callable[[str], str], classifier: str) -> Converter:
    def convert(layers: Mapping[str, Any], tensors: Tensors) -> None:
        tensors.ignore(rf"{classifier}|.*\.num_batches_tracked")
        for name, layer in layers.items():
            if name.endswith("_conv"):
                # Our deep ResNets have biases that timm's lack. Those stay zero.
                tensors.fill(layer, module_of(name), weights=[layer.kernel])
            elif layer.weights:
                tensors.fill(layer, module_of(name))

    return convert


def _resnet_module(layer: str) -> str:
    if match := re.fullmatch(r"conv(\d)_block(\d+)_(\d)_(conv|bn)", layer):
        stage, block, step, kind = match.groups()
        part = f"downsample.{int(kind == 'bn')}" if step == "0" else f"{kind}{step}"
        return f"layer{int(stage) - 1}.{int(block) - 1}.{part}"
    return {"conv1_conv": "conv1", "conv1_bn": "bn1"}[layer]


def _densenet_module(layer: str) -> str:
    kind = "norm" if layer.endswith("bn") else "conv"
    if match := re.fullmatch(r"conv(\d)_block(\d+)_(\d)_(conv|bn)", layer):
        stage, block, step = map(int, match.groups()[:3])
        # Keras numbers a normalisation after the convolution before it, and timm after the next.
        return f"features.denseblock{stage - 1}.denselayer{block}.{kind}{step + (kind == 'norm')}"
    if match := re.fullmatch(r"pool(\d)_(conv|bn)", layer):
        return f"features.transition{int(match[1]) - 1}.{kind}"
    return "features.norm5" if layer == "bn" else f"features.{kind}0"


def _inception_module(layer: str) -> str:
    return re.sub(r"_(?=branch|conv$|bn$)", ".", layer)


def _mobilenet_module(layer: str) -> str:
    if match := re.fullmatch(r"stage(\d)_block(\d)_(dw|pw)_(conv|bn)", layer):
        stage, block, step, kind = match.groups()
        part = f"conv_{step}" if kind == "conv" else f"bn{1 + (step == 'pw')}"
        return f"blocks.{stage}.{block}.{part}"
    return {"stem_conv": "conv_stem", "stem_bn": "bn1"}[layer]


densenet = _by_name(_densenet_module, r"classifier\.(weight|bias)")
inception = _by_name(_inception_module, r"fc\.(weight|bias)|AuxLogits\..*")
mobilenet = _by_name(_mobilenet_module, r"classifier\.(weight|bias)")
resnet = _by_name(_resnet_module, r"fc\.(weight|bias)")


def vgg(layers: Mapping[str, Any], tensors: Tensors) -> None:
    tensors.ignore(r"(head\.fc|pre_logits\.fc[12])\.(weight|bias)")
    # timm numbers every module, and each convolution's ReLU is one.
    module = 0
    for name, layer in layers.items():
        if re.fullmatch(r"block\d_conv\d", name):
            tensors.fill(layer, f"features.{module}")
            module += 2
        elif re.fullmatch(r"block\d_pool", name):
            module += 1
        elif name in ("fc1", "fc2"):
            # timm holds the dense layers as convolutions over the whole map.
            shape = (4096, 512, 7, 7) if name == "fc1" else (4096, 4096, 1, 1)
            kernel = tensors.take(f"pre_logits.{name}.weight", *shape)
            layer.kernel.assign(kernel.transpose(2, 3, 1, 0).reshape(-1, 4096))
            layer.bias.assign(tensors.take(f"pre_logits.{name}.bias", 4096))
