"""Writes references.json.xz: the features that timm and Transformers give.

Needs torch, timm and transformers. From the checkout: python -m tests.models.references.make
Random models are stored as their tensors' shapes, from which `random_tensor` makes them again.
"""

import json
import lzma
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from safetensors.numpy import load_file, save_file
from timm.layers import SwiGLUPacked

from tests.models.references.inputs import random_tensor, waves

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALF = (0.5,) * 3, (0.5,) * 3
HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
SCALED = {"init_values": 1e-5}

# Architecture, the arguments in config.json, those that the makers pass in code, and scaling.
TIMM_VITS = {
    "timm-plain": ("vit_base_patch16_224", {"qkv_bias": False}, {}, HALF),
    "uni": ("vit_large_patch16_224", {}, SCALED, IMAGENET),
    "uni2-h": (
        "vit_giant_patch14_224",
        {"embed_dim": 1536, "depth": 24, "num_heads": 24},
        SCALED | SWIGLU | {"mlp_ratio": 2 * 2.66667, "reg_tokens": 8, "no_embed_class": True},
        IMAGENET,
    ),
    "virchow2": (
        "vit_huge_patch14_224",
        SCALED | {"mlp_ratio": 5.3375, "reg_tokens": 4},
        SWIGLU,
        IMAGENET,
    ),
    "h-optimus-0": ("vit_giant_patch14_reg4_dinov2", {}, {}, OPTIMUS),
    "h-optimus-1": ("vit_giant_patch14_reg4_dinov2", {}, {}, OPTIMUS),
    "virchow": ("vit_huge_patch14_224", SCALED | {"mlp_ratio": 5.3375}, SWIGLU, IMAGENET),
    "kaiko-small": ("vit_small_patch16_224", {}, {}, HALF),
    "lunit-small": ("vit_small_patch16_224", {}, {}, LUNIT),
    "h0-mini": ("vit_base_patch14_reg4_dinov2", {"mlp_ratio": 5.33334}, SWIGLU, OPTIMUS),
    "gigapath": ("vit_giant_patch14_dinov2", {"patch_size": 16}, {}, IMAGENET),
}
LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16}
GIANT = {"hidden_size": 1536, "num_hidden_layers": 40, "num_attention_heads": 24}
GATED = {"use_swiglu_ffn": True, "patch_size": 14}
TRANSFORMERS_VITS = {
    "phikon": ("ViTModel", {"patch_size": 16}, IMAGENET),
    "vit-classifier": ("ViTForImageClassification", {"patch_size": 8, "qkv_bias": False}, HALF),
    "phikon-v2": ("Dinov2Model", LARGE | {"patch_size": 16}, IMAGENET),
    "midnight": ("Dinov2Model", GIANT | GATED, HALF),
    "hibou-b": ("Dinov2WithRegistersModel", GATED | {"num_register_tokens": 4}, HIBOU),
    "hibou-l": ("Dinov2WithRegistersModel", LARGE | GATED | {"num_register_tokens": 4}, HIBOU),
}
RANDOM_CONVOLUTIONAL = {
    "vgg19": "vgg19.tv_in1k",
    "mobilenet": "mobilenetv1_100.ra4_e3600_r224_in1k",
    "resnet101": "resnet101.a1_in1k",
    "resnet152": "resnet152.a1_in1k",
}
REAL_CONVOLUTIONAL = {
    "resnet18": ("resnet18.a1_in1k", 224),
    "resnet50": ("resnet50.a1_in1k", 224),
    "vgg16": ("vgg16.tv_in1k", 224),
    "inceptionv3": ("inception_v3.tv_in1k", 299),
    "densenet121": ("densenet121.tv_in1k", 224),
}
REAL_TRANSFORMERS = {
    "dinov2": ("facebook/dinov2-small", IMAGENET),
    "dinov2-base": ("facebook/dinov2-base", IMAGENET),
    "dinov2-large": ("facebook/dinov2-large", IMAGENET),
    "vit-base": ("google/vit-base-patch16-224", HALF),
}
REAL_TIMM_VIT = "timm/vit_small_patch14_reg4_dinov2.lvd142m"


def image(size, mean, deviation):
    scaled = (waves(size) / 255 - mean) / deviation
    return torch.tensor(scaled.transpose(0, 3, 1, 2), dtype=torch.float32)


def listed(tensor):
    return [float(f"{value:.7g}") for value in tensor.ravel().tolist()]


def vectors(tokens, leading):
    return {"class": listed(tokens[0, 0]), "patches": listed(tokens[0, leading:].mean(0))}


def randomise(model):
    shapes = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
    model.load_state_dict({n: torch.tensor(random_tensor(n, s)) for n, s in shapes.items()})
    return shapes


def block_parameters(model, marks):
    return sum(p.numel() for name, p in model.named_parameters() if name.startswith(marks))


def tiny_timm(name):
    architecture, stored, in_code, scaling = TIMM_VITS[name]
    with torch.device("meta"):
        whole = timm.create_model(architecture, **stored | in_code)
    patch = whole.patch_embed.patch_size[0]
    stored = stored | {"embed_dim": 24, "depth": 2, "num_heads": 3, "img_size": 4 * patch}
    model = timm.create_model(architecture, **stored | in_code, dynamic_img_size=True).eval()
    config = {"architecture": architecture, "model_args": stored}
    config["pretrained_cfg"] = {"mean": scaling[0], "std": scaling[1]}
    shapes = randomise(model)
    features = {
        side * patch: vectors(
            model.forward_features(image(side * patch, *scaling)), model.num_prefix_tokens
        )
        for side in (3, 4)
    }
    full = {"heads": whole.blocks[0].attn.num_heads, "blocks": block_parameters(whole, "blocks.")}
    return {"files": {"config.json": config}, "shapes": shapes, "features": features, "full": full}


def tiny_transformers(name):
    class_name, options, scaling = TRANSFORMERS_VITS[name]
    kind, patch = getattr(transformers, class_name), options["patch_size"]
    with torch.device("meta"):
        whole = kind(kind.config_class(**options))
    small = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3}
    small |= {"image_size": 4 * patch, "layer_norm_eps": 1e-3}
    plain = class_name.startswith("ViT")
    small |= {"intermediate_size": 96} if plain else {}
    with tempfile.TemporaryDirectory() as folder:
        # Through the files, whose names are not those of the modules.
        kind(kind.config_class(**options | small)).save_pretrained(folder)
        file = Path(folder, "model.safetensors")
        shapes = {name: list(tensor.shape) for name, tensor in load_file(file).items()}
        save_file({n: random_tensor(n, s) for n, s in shapes.items()}, file, {"format": "pt"})
        model = kind.from_pretrained(folder).base_model.eval()
        files = {"config.json": json.loads(Path(folder, "config.json").read_text())}
    files["preprocessor_config.json"] = {"image_mean": scaling[0], "image_std": scaling[1]}
    resizing = {"interpolate_pos_encoding": True} if plain else {}
    features = {
        side * patch: vectors(
            model(image(side * patch, *scaling), **resizing).last_hidden_state,
            1 + options.get("num_register_tokens", 0),
        )
        for side in (3, 4)
    }
    blocks = block_parameters(whole.base_model, ("encoder.layer", "layers."))
    full = {"heads": whole.config.num_attention_heads, "blocks": blocks}
    return {"files": files, "shapes": shapes, "features": features, "full": full}


def convolutional(model, size):
    config = model.pretrained_cfg
    feature_map = model.eval().forward_features(image(size, config["mean"], config["std"]))
    found = {"size": size, "vector": listed(feature_map.mean((2, 3)))}
    if size == 224 and hasattr(model, "pre_logits"):
        found["fc2"] = listed(model.pre_logits(feature_map))
    return found


def random_convolutional(name):
    model = timm.create_model(RANDOM_CONVOLUTIONAL[name], num_classes=2)
    if hasattr(model, "pre_logits"):
        del model.pre_logits
    return {"shapes": randomise(model)} | convolutional(model, 64)


def real():
    found = {
        name: convolutional(timm.create_model(tag, pretrained=True), size)
        for name, (tag, size) in REAL_CONVOLUTIONAL.items()
    }
    for name, (repository, scaling) in REAL_TRANSFORMERS.items():
        model = transformers.AutoModel.from_pretrained(repository).eval()
        parts = vectors(model(image(224, *scaling)).last_hidden_state, 1)
        vector = parts["class"] + (parts["patches"] if "dinov2" in name else [])
        found[name] = {"size": 224, "vector": vector}
    model = timm.create_model(f"hf-hub:{REAL_TIMM_VIT}", pretrained=True, dynamic_img_size=True)
    vector = listed(model.eval()(image(224, *IMAGENET)))
    return found | {f"hf:{REAL_TIMM_VIT}": {"size": 224, "vector": vector}}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    references = {
        "versions": {m.__name__: str(m.__version__) for m in (np, torch, timm, transformers)},
        "tiny": {name: tiny_timm(name) for name in TIMM_VITS}
        | {name: tiny_transformers(name) for name in TRANSFORMERS_VITS},
        "random": {name: random_convolutional(name) for name in RANDOM_CONVOLUTIONAL},
        "real": real(),
    }
    content = lzma.compress(json.dumps(references).encode())
    Path(__file__).with_name("references.json.xz").write_bytes(content)
