"""timm's layout of the vision transformer."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oscc_tl.messages.errors import some_of
from oscc_tl.models.architectures.transformer import Transformer
from oscc_tl.models.pretrained.positions import is_square, resized
from oscc_tl.models.pretrained.tensors import Misfit, Tensors

ARCHITECTURE = re.compile(
    r"(?:vit|deit3?)_(tiny|small|base|large|huge|giant)_patch(\d+)(?:_reg(\d+))?_(\d+|dinov2)"
)
# Width, depth, heads and the MLP's ratio.
_SIZES = {
    "tiny": (192, 12, 3, 4.0),
    "small": (384, 12, 6, 4.0),
    "base": (768, 12, 12, 4.0),
    "large": (1024, 24, 16, 4.0),
    "huge": (1280, 32, 16, 4.0),
    "giant": (1408, 40, 16, 48 / 11),
}
_DINOV2_GIANT = (1536, 40, 24, 2 * 2.66667)
# Any other argument might change the features without changing a tensor.
_KNOWN_ARGUMENTS = re.compile(
    r"embed_dim|depth|num_heads|patch_size|mlp_ratio|reg_tokens|init_values|qkv_bias|img_size"
    r"|no_embed_class|class_token|global_pool|num_classes|in_chans|dynamic_img_\w+|\w*drop\w*_rate"
)


def describe(config: Mapping[str, Any]) -> Transformer:
    """From config.json, which may leave out what `completed` finds in the tensors."""
    match = ARCHITECTURE.fullmatch(config["architecture"])
    assert match
    size, patch, registers, family = match.groups()
    given = config.get("model_args", {})
    if unknown := [name for name in given if not _KNOWN_ARGUMENTS.fullmatch(name)]:
        raise Misfit(f"its model_args have {some_of(unknown)}, of unknown effect")
    if (pool := given.get("global_pool", config.get("global_pool"))) not in (None, "", "token"):
        raise Misfit(f"it pools by {pool}, and only the class token is known")
    swiglu = (size, family) == ("giant", "dinov2")
    width, depth, heads, ratio = _DINOV2_GIANT if swiglu else _SIZES[size]
    width = given.get("embed_dim", width)
    return Transformer(
        width,
        given.get("depth", depth),
        given.get("num_heads", heads),
        given.get("patch_size", int(patch)),
        int(width * given.get("mlp_ratio", ratio)) // (1 + swiglu),
        mlp="swiglu" if swiglu else "gelu",
        registers=given.get("reg_tokens", int(registers or 0)),
        layer_scale=bool(given.get("init_values", family == "dinov2")),
        attention_bias=given.get("qkv_bias", True),
    )


def completed(described: Transformer, tensors: Tensors) -> Transformer:
    """Add what the makers pass to timm in code, and so never reaches config.json."""
    width, hidden = tensors.shape("blocks.0.mlp.fc2.weight")
    if width != described.width:
        # No tensor shows the number of heads, and a wrong one would load without complaint.
        raise Misfit(
            f"its tensors are {width} wide and config.json says {described.width}; add embed_dim, "
            "depth and num_heads to the model_args there"
        )
    return replace(
        described,
        hidden=hidden,
        mlp="swiglu" if tensors.shape("blocks.0.mlp.fc1.weight")[0] == 2 * hidden else "gelu",
        registers=tensors.shapes.get("reg_token", (1, described.registers))[1],
        layer_scale=described.layer_scale or "blocks.0.ls1.gamma" in tensors.shapes,
    )


def as_stored(described: Transformer, tensors: Tensors) -> Transformer:
    """What the tensors show, however little config.json says. They do not show the heads."""
    width, _, patch, _ = tensors.shape("patch_embed.proj.weight")
    depth = sum(name.endswith(".attn.qkv.weight") for name in tensors.shapes)
    return completed(replace(described, width=width, depth=depth, patch=patch), tensors)


def _load_tokens(tokens: Any, tensors: Tensors) -> None:
    tensors.fill(tokens.projection, "patch_embed.proj")
    leading = tensors.take("cls_token", 1, 1, tokens.width)[0]
    if tokens.registers:
        registers = tensors.take("reg_token", 1, tokens.registers, tokens.width)[0]
        leading = np.vstack([leading, registers])
    stored = tensors.take("pos_embed", 1, *tensors.shape("pos_embed")[1:2], tokens.width)[0]
    # With timm's no_embed_class, only the patches have positions.
    if len(stored) != tokens.side**2 and is_square(len(stored) - len(leading)):
        leading, stored = leading + stored[: len(leading)], stored[len(leading) :]
    tokens.positions.assign(np.vstack([leading, resized(stored, tokens.side, antialias=True)]))


def _load_block(block: Any, tensors: Tensors, at: str, width: int) -> None:
    modules = {
        "norm1": block.attention_norm,
        "attn.qkv": block.query_key_value,
        "attn.proj": block.attention_out,
        "norm2": block.mlp_norm,
        "mlp.fc1": block.mlp_in,
        "mlp.fc2": block.mlp_out,
    }
    for name, layer in modules.items():
        tensors.fill(layer, f"{at}.{name}")
    if block.layer_scale:
        scales = [tensors.take(f"{at}.ls{branch}.gamma", width) for branch in (1, 2)]
        block.branch_scales.assign(np.stack(scales))


def convert(layers: Mapping[str, Any], tensors: Tensors) -> None:
    tensors.ignore(r"head\.(weight|bias)|mask_token")
    tokens = layers["tokens"]
    _load_tokens(tokens, tensors)
    for number, name in enumerate(name for name in layers if name.startswith("block")):
        _load_block(layers[name], tensors, f"blocks.{number}", tokens.width)
    tensors.fill(layers["norm"], "norm")
