"""Would another default score more? Each candidate is judged inside the training folds alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from oscc_tl.process.backend import backend_name, start_backend
from oscc_tl.settings import setting_flags
from oscc_tl.stats.bootstrap import bootstrap
from oscc_tl.stats.scores import Tally, unit_numbers
from oscc_tl.terminal.command_line import run_command

if TYPE_CHECKING:
    from oscc_tl.jobs.training.job import Job

SCORES = ("balanced_accuracy", "auroc")
ADAPTER_RANK = 8
ADAPTER_TRAINING = {"epochs": 3, "freeze": 0.7, "learning_rate": 1e-3, "best_by": "last"}


def _jobs(flags: dict[str, Any], views: int = 1) -> Iterator["Job"]:
    """One for each fold, as `train` would make them."""
    from oscc_tl.data.splitting.splits import split_for_fold
    from oscc_tl.jobs.training.facts import plan_for
    from oscc_tl.jobs.training.job_maker import JobMaker
    from oscc_tl.jobs.training.request import Request, asked_for, settings_and_frame
    from oscc_tl.tasks import task_type

    fixed = {"report": False, "folds": 5, "val_fraction": 0.0}
    recipe, asked, _ = settings_and_frame(None, None, fixed | flags, None)
    asked = asked.model_copy(update={"backend": backend_name(asked.backend)})
    listing = task_type(asked).listed(asked, None)
    plan = plan_for(asked_for(recipe, asked, None), listing.table, None)
    # `train` offers one view or eight.
    settings = plan.settings.model_copy(update={"test_views": views})
    request = Request(Path(), None, resume=False, overwrite=False, dry_run=False)
    job_for = JobMaker(recipe, settings, listing, None, request, None)
    for fold in range(settings.folds or 0):
        yield job_for(split_for_fold(job_for.dataset.table, fold, settings))


def _answers(job: "Job", rows: np.ndarray, logits: np.ndarray) -> pd.DataFrame:
    truth = job.record.task.truth(job.table)
    units = unit_numbers(job.table["group"].to_numpy(str))
    index = pd.MultiIndex.from_arrays([rows, truth[rows], units[rows]])
    return pd.DataFrame(softmax(logits, axis=1), index)


def out_of_fold(flags: dict[str, Any], views: int = 1) -> pd.DataFrame:
    """The probabilities of every fold's inner folds, by fold, row, label and group."""
    from oscc_tl.jobs.training.inputs import Inputs
    from oscc_tl.jobs.training.probe_step import probe_for

    parts = []
    for job in _jobs(flags, views):
        probe = probe_for(job, Inputs(job).untrained(job).means)
        parts.append(_answers(job, probe.out_of_fold_rows, probe.out_of_fold_logits))
    return pd.concat(parts, keys=range(len(parts)))


def with_adapters(flags: dict[str, Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """On the first fold's validation split: the plain probe's probabilities, then the adapters'."""
    import keras

    from oscc_tl.jobs.training.inputs import Inputs
    from oscc_tl.jobs.training.probe_step import start_from_probe
    from oscc_tl.models.depth import all_layers
    from oscc_tl.runs.checkpoint import FitState
    from oscc_tl.training.fit import fit

    job = next(_jobs(ADAPTER_TRAINING | {"val_fraction": 0.25, "views": "none"} | flags))
    task, network, inputs = job.record.task, job.trained, Inputs(job)
    train, val, vectors = job.rows("train"), job.rows("val"), inputs.untrained(job).means
    start_from_probe(job, inputs.untrained(job))
    before = inputs.scorer().logits(vectors[val])
    for weight in network.backbone.trainable_weights:
        weight.trainable = False
    for layer in all_layers(network.backbone):
        if isinstance(layer, keras.layers.Dense) and layer.trainable:
            layer.enable_lora(ADAPTER_RANK)
    prepared, truth = inputs.prepared(job), task.truth(job.table)
    fit(
        task,
        job.resources,
        network,
        prepared,
        (train, val),
        truth,
        FitState(),
        lambda state: None,
    )
    after = inputs.scorer().logits(inputs.current(val).means[val])
    return _answers(job, val, before), _answers(job, val, after)


def _line(name: str, ours: pd.DataFrame, usual: pd.DataFrame) -> str:
    ours, usual = ours.align(usual, join="inner", axis=0)
    labels, groups = (usual.index.get_level_values(level).to_numpy() for level in (-2, -1))
    units = np.unique(groups, return_inverse=True)[1]
    first, second = (bootstrap(Tally(labels, p.to_numpy(), units, None)) for p in (ours, usual))
    cells = [
        "{:.1f} | {:+.1f} ({:.1f} to {:.1f})".format(
            *100 * np.array([second.observed[score], *first.difference(second, score)])
        )
        for score in SCORES
    ]
    return f"| {name} | {' | '.join(cells)} |"


def candidates(
    *,
    adapters: Annotated[bool, "try low-rank adapters, and none of the frozen candidates"] = False,
    second_model: Annotated[str, "the one to average with"] = "resnet50",
    second_size: Annotated[int, "the other scale, in px"] = 112,
    **flags: Any,
) -> None:
    """Print the default's scores in per cent, and what each candidate adds to them."""
    start_backend(backend_name(flags.get("backend")))
    print("| Candidate | Balanced accuracy | Gain | AUROC | Gain |")
    if adapters:
        before, after = with_adapters(flags)
        print(_line("Low-rank adapters", after, before))
        return
    usual = out_of_fold(flags)
    others: dict[str, dict[str, Any]] = {
        "Two models": {"model": second_model, "epochs": 0},
        "Two scales": {"image_size": second_size},
    }
    for name, changes in others.items():
        both = (usual + out_of_fold(flags | changes)).dropna() / 2
        print(_line(name, both, usual), flush=True)
    print(_line("Two views", out_of_fold(flags, views=2), usual))


def main(arguments: Sequence[str] | None = None) -> None:
    run_command(candidates, arguments, setting_flags())


if __name__ == "__main__":
    main()
