"""Chooses the source of a backbone's weights, and loads them whole or not at all."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import keras

from oscc_tl.messages.errors import UserError
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.models.pretrained import timm_vit
from oscc_tl.models.pretrained.repositories import read_config
from oscc_tl.models.pretrained.sources import FolderWeights, HubWeights, KerasWeights, Source
from oscc_tl.models.pretrained.tensors import SUFFIXES, Misfit, Tensors, files_of
from oscc_tl.models.row import Backbone
from oscc_tl.runs.record import WeightsRecord
from oscc_tl.settings import Settings
from oscc_tl.settings.model_names import MODEL_NAMES

PUBLISHED = ("imagenet", "timm", "keras")


def row_for_weights(row: Backbone, settings: Settings) -> Backbone:
    """Of a network's rows, the one whose graph and scaling --weights needs."""
    weights = settings.weights or "none"
    rows = [row, row.other] if row.other else [row]
    if weights in PUBLISHED:
        for candidate in rows:
            if candidate.weights and weights in ("imagenet", candidate.layout):
                return candidate
        raise UserError(
            f"There are no {weights} weights for {settings.model}. Leave --weights out, or pass a "
            "file."
        )
    if weights == "none":
        return row
    if not Path(weights).exists():
        raise UserError(
            f"--weights takes imagenet, timm, keras, none or a path; {weights} is no file."
        )
    from_pytorch = Path(weights).is_dir() or weights.endswith(SUFFIXES)
    return next((each for each in rows if (each.layout != "keras") == from_pytorch), row)


def _published(row: Backbone, settings: Settings) -> Source:
    assert row.weights
    return row.with_top[1] if row.with_top and settings.head == "paper" else row.weights


def unreached_source(
    row: Backbone, settings: Settings, earlier: WeightsRecord | None
) -> str | None:
    """The first source's address, if --weights imagenet must take the other one in its place.

    Work that has begun keeps to the source of its `earlier` record.
    """
    if settings.weights != "imagenet" or row.other is None:
        return None
    if earlier:
        return earlier.instead_of
    first, second = _published(row, settings), _published(row.other, settings)
    if first.reachable():
        return None
    if not second.reachable():
        raise UserError(
            f"Neither source of the weights can be reached. Fetch {first.address} or "
            f"{second.address} on another machine, and pass it as --weights FILE. On a slow "
            f"connection, --weights {row.layout} waits longer."
        )
    announce(
        notice("other_weights", first=first.address, second=second.address, layout=row.other.layout)
    )
    return first.address


def planned_weights(row: Backbone, settings: Settings) -> WeightsRecord:
    """Where the weights will come from."""
    if settings.weights == "none":
        source = "the user's backbone" if settings.model == "custom" else "none"
        return WeightsRecord(source=source, licence="not applicable")
    if settings.weights in PUBLISHED:
        published = _published(row, settings)
        return WeightsRecord(source=published.address, licence=published.licence)
    # A copy of a pathology encoder is still bound by its makers' terms.
    licence = row.weights.licence if row.own_vector and row.weights else "not known"
    return WeightsRecord(source=str(settings.weights), licence=licence)


def fetch_weights(row: Backbone, settings: Settings) -> tuple[Backbone, Path, WeightsRecord]:
    """The row, corrected by what only its files say, then the file and its record."""
    record, path = planned_weights(row, settings), Path(str(settings.weights))
    source: Source
    if settings.weights in PUBLISHED:
        source = _published(row, settings)
        file = source.fetch()
        record.source = source.address_of(file)
    else:
        source = FolderWeights(path if path.is_dir() else path.parent)
        file = source.fetch() if path.is_dir() else path
    digest = hashlib.sha256()
    for shard in files_of(file):
        if not shard.is_file():
            raise UserError(f"{shard} is missing, though {file.name} lists it. Put it there.")
        with shard.open("rb") as content:
            hashlib.file_digest(content, lambda: digest)
    record.sha256 = digest.hexdigest()

    transformer = row.transformer
    if transformer is None or isinstance(source, KerasWeights):
        return row, file, record
    if row.layout == "timm" and not row.own_vector and file.suffix in SUFFIXES:
        with _explained(file, row, settings):
            transformer = timm_vit.completed(transformer, Tensors(file))
    elif row.layout == "transformers" and _unconfirmed(row):
        # No tensor shows it, and we have not seen this model's files.
        epsilon = read_config(source).get("layer_norm_eps", transformer.epsilon)
        transformer = replace(transformer, epsilon=epsilon)
    return replace(row, build=transformer.build, transformer=transformer), file, record


def _unconfirmed(row: Backbone) -> bool:
    return isinstance(row.weights, HubWeights) and row.weights.revision == "main"


def load_weights(
    row: Backbone, settings: Settings, file: Path, backbone: keras.Model, head: keras.Model
) -> None:
    top = head.layers[:-1] if row.pretrained_top and settings.head == "paper" else []
    layers = {layer.name: layer for layer in backbone.layers + top}
    with _explained(file, row, settings):
        if row.convert and file.suffix in SUFFIXES:
            tensors = Tensors(file)
            row.convert(layers, tensors)
            tensors.refuse_surplus()
            return
        target = row.with_top[0](weights=None) if top and row.with_top else backbone
        # A file of another network warns a hundred times before it fails.
        with warnings.catch_warnings(action="ignore"):
            target.load_weights(file)
    if target is not backbone:
        for name, layer in layers.items():
            if layer.weights:
                layer.set_weights(target.get_layer(name).get_weights())


@contextmanager
def _explained(file: Path, row: Backbone, settings: Settings) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, IndexError, OSError, TypeError) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        if not isinstance(error, Misfit):
            reason = f"{type(error).__name__}: {reason}"
        kinds = ".safetensors, .bin, " if row.convert or row.other else ""
        cure = f"Give a {kinds}.h5 or .weights.h5 file of the same network, or change --model."
        if settings.model not in MODEL_NAMES:
            cure = "For a copy of a named model, pass --model NAME --weights FOLDER."
        raise UserError(
            f"{file} does not hold weights for this model ({reason}). {cure}"
        ) from error
