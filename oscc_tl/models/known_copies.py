"""Which row of the table a user's folder, or a repository of another name, is a copy of."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from oscc_tl.messages.errors import UserError
from oscc_tl.models.architectures.transformer import Transformer
from oscc_tl.models.pretrained import timm_vit
from oscc_tl.models.pretrained.repositories import read_scaling
from oscc_tl.models.pretrained.sources import FolderWeights, HubWeights, Repository
from oscc_tl.models.pretrained.tensors import Misfit, Tensors
from oscc_tl.models.row import Backbone, Layout
from oscc_tl.models.table import BACKBONES


class Likeness(NamedTuple):
    name: str
    row: Backbone
    # Whether the copy bears the row's name, and is not merely the same network.
    named: bool


def recognised(
    repository: Repository, config: dict[str, Any], layout: Layout, described: Transformer
) -> Likeness | None:
    """The pathology encoder that has this network, and this name or at least this scaling."""
    # timm's config.json leaves out what the makers pass in code.
    seen, complete = described, layout == "transformers"
    if not complete and isinstance(repository, FolderWeights):
        with suppress(Misfit, UserError):  # Loading names the fault.
            seen, complete = timm_vit.as_stored(described, Tensors(repository.fetch())), True
    parts = ["width", "depth", "patch"]
    if seen.width == described.width:
        parts.append("heads")
    if seen.registers:
        parts.append("registers")
    scaling, names = read_scaling(repository, config), _names_of(repository, config)

    def agrees(row: Backbone, *parts: str) -> bool:
        return all(getattr(row.transformer, part) == getattr(seen, part) for part in parts)

    found = []
    for name, row in BACKBONES.items():
        if not (row.own_vector and row.layout == layout and agrees(row, *parts)):
            continue
        if complete and not agrees(row, "registers", "layer_scale", "mlp", "hidden"):
            continue
        assert isinstance(row.weights, HubWeights)
        named = _letters(row.weights.repository.partition("/")[2]) in names
        # Without LayerScale it is the plain ViT, which is as likely to be ImageNet's.
        telling = seen.layer_scale and agrees(row, "registers") and scaling in (None, row.scaling)
        if named or telling:
            found.append(Likeness(name, row, named))
    # Virchow2 bears Virchow's name too.
    return max(found, key=lambda each: (each.named, each.named * len(each.name)), default=None)


def _letters(text: str) -> str:
    return re.sub(r"[^a-z0-9 ]", "", text.lower())


def _names_of(repository: Repository, config: dict[str, Any]) -> str:
    if isinstance(repository, HubWeights):
        own = repository.repository
    else:
        # Hugging Face's cache keeps a model in models--OWNER--NAME/snapshots/COMMIT.
        folder = repository.folder
        own = (folder.parent.parent if folder.parent.name == "snapshots" else folder).name
    tagged = f"{config.get('architecture')}.{config.get('pretrained_cfg', {}).get('tag')}"
    return _letters(f"{own} {config.get('_name_or_path')} {tagged}")
