"""Opens the frozen network that `embed` is asked for: a model by its name, or a run's."""

from pathlib import Path

from oscc_tl.features.encoder import Encoder
from oscc_tl.inference.loading import load_network
from oscc_tl.models.network import build_network, complete_settings
from oscc_tl.recipes import resolve_settings
from oscc_tl.runs.folder import model_folders
from oscc_tl.runs.names import HEAD, RECORD
from oscc_tl.runs.record import read_finished_record
from oscc_tl.terminal.errors import UserError


def open_encoder(
    model: str | Path,
    *,
    weights: str | None = None,
    image_size: int | None = None,
    batch_size: int = 32,
    precision: str = "float32",
) -> Encoder:
    """Its vectors are the ones that `predict --embeddings` gives: the last layer's."""
    if (Path(model) / RECORD).is_file():
        if weights or image_size:
            raise UserError(f"{model} is a run, which has its own weights and image size.")
        return _of_run(Path(model).resolve(), batch_size, precision)
    flags = {"model": str(model), "weights": weights, "image_size": image_size}
    asked = resolve_settings("probe", None, flags | {"data": "demo", "pooling": "last"})[1]
    settings = complete_settings(asked)
    if settings.weights == "none" and weights != "none":
        raise UserError(f"{model} has no published weights. Give another model, or a run of it.")
    source = {name: getattr(settings, name) for name in flags} | {"precision": precision}
    return Encoder(build_network(settings, 2), batch_size, precision=precision, source=source)


def _of_run(run: Path, batch_size: int, precision: str) -> Encoder:
    record = read_finished_record(run)
    first, *others = model_folders(run, record)
    if record.data.bags:
        raise UserError(f"{run} was trained on bags, so it has no network for pixels.")
    if others and not (first / HEAD).exists():
        raise UserError(
            f"Each fold of {run} has a network of its own. Give one, such as {first}, or a run "
            "trained with --final-fit."
        )
    network, fixed = load_network(first, record.model)
    source = {"model": str(run), "precision": precision}
    return Encoder(network, batch_size, fixed, precision, depths=False, source=source)
