"""The command `predict`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from oscc_tl.backend import start_backend
from oscc_tl.command_line import BackendFlag, Overwrite, RunFolder, run_command
from oscc_tl.console import say, warn
from oscc_tl.errors import UserError, some_of
from oscc_tl.outputs import replacing_file, without_own_output

if TYPE_CHECKING:
    import pandas as pd


def predict(
    run: RunFolder,
    images: Annotated[Sequence[str | Path], "tiles, photographs, slides, or folders of them"],
    *,
    out: Annotated[str | Path, "the CSV file to write; NAME.csv puts other files in NAME_files"],
    microns_per_pixel: Annotated[float | None, "these images' scale; beats a slide's own"] = None,
    training_microns_per_pixel: Annotated[float | None, "the training images' scale"] = None,
    tile_size: Annotated[int | None, "instead of scales: a training field's width in px"] = None,
    eight_views: Annotated[bool, "average all flips and turns of each image"] = False,
    embeddings: Annotated[bool, "save each image's features"] = False,
    explain: Annotated[bool, "save a Grad-CAM overlay of each image or tile"] = False,
    backend: BackendFlag = None,
    overwrite: Overwrite = False,
) -> "pd.DataFrame":
    """Score tiles, photographs and whole slides with a trained run.

    Returns the table that it writes, with a row for each image that could be scored.
    """
    from oscc_tl.runs.record import read_finished_record

    run, out = Path(run), Path(out)
    details = out.with_name(f"{out.stem}_files")
    if out.is_dir():
        raise UserError(f"{out} is a folder. Give a file such as predictions.csv as --out.")
    for size in (microns_per_pixel, training_microns_per_pixel, tile_size):
        if size is not None and not 0 < size < math.inf:
            raise UserError(f"A scale or a tile size must be above 0, and {size} is not.")
    record = read_finished_record(run)
    paths = _find([images] if isinstance(images, str | Path) else images)

    with replacing_file(out, "predict", [details.name], overwrite, paths) as output:
        start_backend(backend)
        from oscc_tl.engine.hardware import memory_advice
        from oscc_tl.inference.tiling import Scale
        from oscc_tl.inference.trained_run import TrainedRun
        from oscc_tl.jobs.prediction import Prediction

        with memory_advice("Close other programs that use it."):
            trained = TrainedRun(run, eight_views)
            if explain and not trained.explains:
                raise UserError(
                    "This model's feature map is one cell, so --explain has nothing to show."
                )
            scale = Scale(record.data, training_microns_per_pixel, tile_size)
            job = Prediction(
                trained,
                paths,
                output.folder / details.name,
                scale,
                microns_per_pixel,
                embeddings,
                explain,
            )
            job.run()
        table = job.write(output.folder / out.name)
    if job.failures:
        named = some_of(list(job.failures.values()), 10, "\n  ")
        warn(f"{len(job.failures)} of {len(paths)} files were not scored:\n  {named}")
    if unfamiliar := table["unfamiliar"].sum():
        warn(f"{unfamiliar} of {len(table)} images are unlike the training data; see 'unfamiliar'.")
    counts = ", ".join(f"{name} {n:,}" for name, n in table["predicted"].value_counts().items())
    say(f"Scored {len(table):,} images: {counts}")
    say(f"Wrote {out}" + (f", and more in {details}" if details.exists() else ""))
    return table


def _find(given: Sequence[str | Path]) -> list[Path]:
    from oscc_tl.data.listing import absolute
    from oscc_tl.images.reading import find_images

    paths: list[Path] = []
    for path in map(absolute, given):
        if not path.exists():
            raise UserError(f"{path} does not exist. Give image files or folders.")
        if path.is_dir():
            paths += without_own_output(path, find_images(path, include_slides=True))
        else:
            paths.append(path)
    paths = list(dict.fromkeys(paths))
    if not paths:
        raise UserError(f"There are no images in {some_of(given)}.")
    return paths


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(predict, arguments)


if __name__ == "__main__":
    main()
