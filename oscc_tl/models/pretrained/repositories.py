"""What a repository's small files say of its model: the network, the scaling and the licence."""

import json
import re
from typing import Any

from oscc_tl.messages.errors import UserError
from oscc_tl.models.pretrained.sources import Repository
from oscc_tl.transforms.scaling import scaling_of


def read_config(repository: Repository, name: str = "config.json") -> dict[str, Any]:
    """Empty where there is no such file."""
    file = repository.small_file(name)
    try:
        return dict(json.loads(file.read_bytes())) if file else {}
    except (ValueError, TypeError) as error:
        raise UserError(f"{file} is damaged ({error}). Download it again.") from error


def read_scaling(repository: Repository, config: dict[str, Any]) -> str | None:
    timm = config.get("pretrained_cfg", config)
    if "mean" in timm and "std" in timm:
        return scaling_of(timm["mean"], timm["std"])
    processor = read_config(repository, "preprocessor_config.json")
    if not processor.get("do_normalize", True):
        return scaling_of(0, 1)
    if "image_mean" in processor and "image_std" in processor:
        return scaling_of(processor["image_mean"], processor["image_std"])
    return None


def read_input_size(repository: Repository, config: dict[str, Any]) -> int | None:
    """The side of the pictures that the model's own library would hand it."""
    if "architecture" in config:
        size = config.get("model_args", {}).get("img_size")
        size = size or config.get("pretrained_cfg", config).get("input_size")
    else:
        processor = read_config(repository, "preprocessor_config.json")
        crop = processor.get("crop_size") if processor.get("do_center_crop", True) else None
        size = crop or processor.get("size")
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    return int(size[-1] if isinstance(size, list) else size) if size else None


def read_licence(repository: Repository, config: dict[str, Any]) -> str:
    """From the header of the model's card, or else from timm's config.json."""
    card = repository.small_file("README.md")
    header = card.read_text("utf-8-sig", "replace").partition("\n---")[0] if card else ""
    fields = dict(re.findall(r"^(license|license_name):[\s'\"-]*([\w.+-]+)", header, re.MULTILINE))
    in_config = config.get("pretrained_cfg", config).get("license")
    return str(fields.get("license_name") or fields.get("license") or in_config or "not known")
