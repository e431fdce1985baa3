"""Saves one member of a predictor, for `train` and `adapt` alike. `loading.py` reads it back."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import keras

from oscc_tl.models.classifier import assemble, assemble_for_bags, frozen_part, output_layer
from oscc_tl.predictor.ensemble import Member
from oscc_tl.runs.arrays import write_arrays
from oscc_tl.runs.names import ATTENTION, FROZEN, HEAD, LESION, MODEL, RANGES
from oscc_tl.runs.record import RunRecord
from oscc_tl.storage.files import atomic


@contextmanager
def saving(
    member: Member,
    record: RunRecord,
    folder: Path,
    shared_in: Path | None = None,
    copy_in: Path | None = None,
) -> Iterator[None]:
    """The models are written while the block runs, which must leave their weights alone.

    A fold keeps only its head where the encoder is `shared_in` the run's folder. The final model
    has a whole `copy_in` that folder.
    """
    files = _model_files(member, record, folder, shared_in, copy_in)
    with ThreadPoolExecutor(1) as background:
        written = background.submit(_write, files)
        member.detector.save(folder)
        if member.scorer.ranges:
            write_arrays(folder / RANGES, member.scorer.ranges)
        if member.scorer.lesion:
            write_arrays(folder / LESION, vars(member.scorer.lesion))
        yield
        written.result()


def _model_files(
    member: Member, record: RunRecord, folder: Path, shared_in: Path | None, copy_in: Path | None
) -> dict[Path, keras.Model]:
    scorer, files = member.scorer, {}
    network, output = scorer.network, output_layer(record.task, member.calibration)
    if network is None:
        whole = assemble_for_bags(scorer.last, output, scorer.lesion)
    else:
        whole = assemble(network, scorer.fixed, record.settings.test_views, output, scorer.lesion)
        if scorer.pooling:
            files[folder / ATTENTION] = assemble_for_bags(scorer.pooling, output)
    if copy_in:
        files[copy_in / MODEL] = whole
    if not (shared_in and network):
        return files | {folder / MODEL: whole}
    if not (shared_in / FROZEN).exists():
        files[shared_in / FROZEN] = frozen_part(network, scorer.fixed)
    return files | {folder / HEAD: network.head}


def _write(files: dict[Path, keras.Model]) -> None:
    for path, model in files.items():
        with atomic(path) as partial:
            model.save(partial)
