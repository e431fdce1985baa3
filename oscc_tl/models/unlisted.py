"""Rows for what the table lacks: hf:OWNER/NAME, and the user's folder of the same files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce_once
from oscc_tl.messages.notices import notice
from oscc_tl.models.architectures.transformer import Transformer
from oscc_tl.models.known_copies import Likeness, recognised
from oscc_tl.models.pretrained import timm_vit, transformers_vit
from oscc_tl.models.pretrained.repositories import (
    read_config,
    read_input_size,
    read_licence,
    read_scaling,
)
from oscc_tl.models.pretrained.sources import FolderWeights, HubWeights, Repository
from oscc_tl.models.pretrained.tensors import Misfit
from oscc_tl.models.row import Backbone, Layout, transformer_row
from oscc_tl.models.table import BACKBONES
from oscc_tl.settings.model_names import HUB_PREFIX

USUAL_SIZE = 224
_VECTORS = {"class": "the class token", "class and patches": "the class token and patches' mean"}
_BY_REPOSITORY = {
    row.weights.repository.lower(): replace(row, other=None)
    for first in BACKBONES.values()
    for row in (first, first.other)
    if row and isinstance(row.weights, HubWeights)
}
# timm calls a repository ARCHITECTURE.TAG.
_BY_TIMM_ARCHITECTURE = {
    name.removeprefix("timm/").partition(".")[0]: row
    for name, row in _BY_REPOSITORY.items()
    if name.startswith("timm/")
}


def unlisted_row(model: str, recognise: bool = True) -> Backbone:
    """Reads the small files that describe the model, and not its weights."""
    repository: Repository
    if model.startswith(HUB_PREFIX):
        name = model.removeprefix(HUB_PREFIX)
        if name.lower() in _BY_REPOSITORY:
            return _BY_REPOSITORY[name.lower()]
        repository = HubWeights(name, "main", "not known")
    elif Path(model).is_dir():
        repository = FolderWeights(Path(model))
    else:
        raise UserError(f"--model names the folder {model}, which does not exist. Check the path.")
    instead = "For a copy of a named model, pass --model NAME --weights FOLDER."
    config = read_config(repository)
    if not config:
        raise UserError(f"{model} has no config.json. Check the name. {instead}")
    try:
        licensed = replace(repository, licence=read_licence(repository, config))
        return _described(model, licensed, config, recognise)
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{model} cannot be used: {error}. {instead}") from error


def _described(
    model: str, repository: Repository, config: dict[str, Any], recognise: bool
) -> Backbone:
    kind = str(config.get("architecture") or config.get("model_type"))
    layout: Layout
    if kind in _BY_TIMM_ARCHITECTURE and not config.get("model_args"):
        row, scaling = _BY_TIMM_ARCHITECTURE[kind], _scaling(repository, config)
        size = _input_size(model, repository, config, row.image_size)
        return replace(row, weights=repository, scaling=scaling, image_size=size)
    if timm_vit.ARCHITECTURE.fullmatch(kind):
        layout, transformer = "timm", timm_vit.describe(config)
    elif kind in transformers_vit.MODEL_TYPES:
        layout, transformer = "transformers", transformers_vit.describe(config)
    else:
        raise Misfit(
            f"it is of the kind {kind}, and the known ones are Transformers' "
            f"{', '.join(transformers_vit.MODEL_TYPES)}, and timm's vision transformers, "
            f"{', '.join(_BY_TIMM_ARCHITECTURE)}"
        )
    _check(transformer)
    if recognise and (likeness := recognised(repository, config, layout, transformer)):
        return _copy_of(likeness, model, repository, transformer)
    # DINOv2 and its kin hold positions for 518 px, and are used at the usual size.
    usual = config.get("image_size", USUAL_SIZE)
    size = _input_size(model, repository, config, USUAL_SIZE if usual == 518 else usual)
    announce_once(notice("unlisted_model", model=model, vector=_VECTORS[transformer.pooling]))
    return transformer_row(transformer, repository, layout, _scaling(repository, config), size)


def _copy_of(
    likeness: Likeness, model: str, repository: Repository, described: Transformer
) -> Backbone:
    name, row, named = likeness
    assert row.transformer and row.weights
    if named:  # A copy is still bound by its makers' terms.
        repository = replace(repository, licence=row.weights.licence)
    announce_once(
        notice(
            "recognised_model",
            model=model,
            relation="is a copy of" if named else "has the network of",
            name=name,
            size=row.image_size,
            vector=_VECTORS[row.transformer.pooling],
        )
    )
    transformer = replace(row.transformer, epsilon=described.epsilon)
    return replace(row, weights=repository, transformer=transformer, build=transformer.build)


def _input_size(model: str, repository: Repository, config: dict[str, Any], usual: int) -> int:
    stated = read_input_size(repository, config)
    announce_once(
        notice("stated_input_size", model=model, size=stated)
        if stated
        else notice("assumed_input_size", model=model, size=usual)
    )
    return stated or int(usual)


def _check(transformer: Transformer) -> None:
    sizes = [getattr(transformer, name) for name in ("width", "depth", "heads", "patch", "hidden")]
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise Misfit("its width, depth, heads and patch are not all positive whole numbers")
    if transformer.width % transformer.heads:
        raise Misfit(f"{transformer.heads} heads do not divide its width of {transformer.width}")


def _scaling(repository: Repository, config: dict[str, Any]) -> str:
    if scaling := read_scaling(repository, config):
        return scaling
    # What timm and Transformers take where the files do not say.
    plain_vit = config.get("model_type") == "vit" or str(config.get("architecture")).startswith(
        ("vit", "inception", "mobilenet")
    )
    dinov2 = str(config.get("architecture")).endswith("dinov2")
    scaling, usual = ("tf", "0.5 and 0.5") if plain_vit and not dinov2 else ("torch", "ImageNet's")
    announce_once(notice("assumed_scaling", usual=usual))
    return scaling
