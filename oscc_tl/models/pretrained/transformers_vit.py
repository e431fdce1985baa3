"""Transformers' layout: ViTModel, Dinov2Model and Dinov2WithRegistersModel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oscc_tl.models.architectures.transformer import Transformer
from oscc_tl.models.pretrained.positions import resized
from oscc_tl.models.pretrained.tensors import Misfit, Tensors

MODEL_TYPES = ("vit", "dinov2", "dinov2_with_registers")
# What a block's two normalisations and the MLP's two layers are called.
_VIT = ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense")
_DINOV2 = {
    "gelu": ("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
    "swiglu": ("norm1", "norm2", "mlp.weights_in", "mlp.weights_out"),
}


def describe(config: Mapping[str, Any]) -> Transformer:
    """From config.json, with Transformers' defaults for what it leaves out."""
    width, plain = config.get("hidden_size", 768), config["model_type"] == "vit"
    swiglu = config.get("use_swiglu_ffn", False)
    if not swiglu and config.get("hidden_act", "gelu") != "gelu":
        raise Misfit(f"its activation is {config['hidden_act']}, and only gelu is known")
    hidden = int(width * config.get("mlp_ratio", 4))
    if swiglu:
        hidden = -(-int(hidden * 2 / 3) // 8) * 8
    registers = 4 if config["model_type"] == "dinov2_with_registers" else 0
    return Transformer(
        width,
        config.get("num_hidden_layers", 12),
        config.get("num_attention_heads", 12),
        config.get("patch_size", 14 if config["model_type"] == "dinov2" else 16),
        config.get("intermediate_size", 3072) if plain else hidden,
        mlp="swiglu" if swiglu else "gelu",
        registers=config.get("num_register_tokens", registers),
        layer_scale=not plain,
        attention_bias=config.get("qkv_bias", True),
        epsilon=config.get("layer_norm_eps", 1e-12 if plain else 1e-6),
        # What each one's classifier in Transformers reads.
        pooling="class" if plain else "class and patches",
    )


def _load_tokens(tokens: Any, tensors: Tensors, at: str) -> None:
    tensors.fill(tokens.projection, f"{at}.patch_embeddings.projection")
    name, width = f"{at}.position_embeddings", tokens.width
    stored = tensors.take(name, 1, *tensors.shape(name)[1:2], width)[0]
    rows = [tensors.take(f"{at}.cls_token", 1, 1, width)[0] + stored[:1]]
    if tokens.registers:
        rows.append(tensors.take(f"{at}.register_tokens", 1, tokens.registers, width)[0])
    rows.append(resized(stored[1:], tokens.side, antialias=tokens.registers > 0))
    tokens.positions.assign(np.vstack(rows))


def _load_block(block: Any, tensors: Tensors, at: str, width: int) -> None:
    parts = (f"{at}.attention.attention.{part}" for part in ("query", "key", "value"))
    tensors.fill(block.query_key_value, *parts)
    tensors.fill(block.attention_out, f"{at}.attention.output.dense")
    layers = (block.attention_norm, block.mlp_norm, block.mlp_in, block.mlp_out)
    for layer, name in zip(layers, _DINOV2[block.mlp] if block.layer_scale else _VIT, strict=True):
        tensors.fill(layer, f"{at}.{name}")
    if block.layer_scale:
        scales = [tensors.take(f"{at}.layer_scale{branch}.lambda1", width) for branch in (1, 2)]
        block.branch_scales.assign(np.stack(scales))


def convert(layers: Mapping[str, Any], tensors: Tensors) -> None:
    # A model that was saved with a classifier keeps the network under its own name.
    inside = [f"{name}." for name in MODEL_TYPES if f"{name}.layernorm.weight" in tensors.shapes]
    at = "".join(inside)
    tensors.ignore(rf"(classifier|{at}pooler\.dense)\.(weight|bias)|{at}embeddings\.mask_token")
    tokens = layers["tokens"]
    _load_tokens(tokens, tensors, f"{at}embeddings")
    for number, name in enumerate(name for name in layers if name.startswith("block")):
        _load_block(layers[name], tensors, f"{at}encoder.layer.{number}", tokens.width)
    tensors.fill(layers["norm"], f"{at}layernorm")
