"""What `train` says before it starts."""

from oscc_tl.engine.advice import hardware_warnings
from oscc_tl.jobs.training.duration import estimated_seconds, time_line
from oscc_tl.jobs.training.job import Job, tiles_to_tune
from oscc_tl.messages.events import announce
from oscc_tl.messages.notices import notice
from oscc_tl.messages.words import plural
from oscc_tl.planning.plan import Plan
from oscc_tl.report.wording.base import wording_of
from oscc_tl.runs.metrics import row_noun
from oscc_tl.settings import Settings
from oscc_tl.tasks import task_type
from oscc_tl.terminal.console import warn


def _tiles_line(plan: Plan, job: Job) -> str:
    data, dataset = job.record.data, job.dataset
    if data.bags:
        return f"about {data.bags.tiles:,} vectors in a bag, {data.bags.width:,} wide"
    field = "{} × {} px".format(*data.field_px)
    if data.microns_per_pixel:
        field += f" at {data.microns_per_pixel:.3g} µm a pixel"
    if plan.tiling.value:
        tiles = f"up to {dataset.places.sum():,} of {field}, cut where there is tissue"
    else:
        tiles = f"each picture whole, {field} at the median"
    return f"{tiles}, {plan.tiling.reason}"


def _data_lines(plan: Plan, job: Job) -> dict[str, str]:
    record = job.record
    noun = plural(row_noun(record))
    data = f"{len(job.table):,} {noun}"
    if record.data.synthetic:
        data += ", SYNTHETIC: generated, not real tissue"
    if plan.split.value:
        folds = job.table["fold"].value_counts().sort_index()
        split = f"{len(folds)} folds of {', '.join(f'{count:,}' for count in folds)} {noun}"
    else:
        split = ", ".join(f"{s} {sum(n.values()):,}" for s, n in record.data.counts.items())
    split += f", {plan.split.reason}"
    if record.settings.final_fit:
        split += "; then a final model on all"
    return {
        "Data": data,
        "Tiles": _tiles_line(plan, job),
        **wording_of(record.task).plan_lines(job.table),
        "Split": f"{split}; groups: {record.data.grouping or 'none'}",
    }


def _method_lines(plan: Plan) -> dict[str, str]:
    lines = {"Method": f"{plan.method.value}, {plan.method.reason}"}
    if plan.power:
        read = "half of the network" if plan.settings.pooling == "early" else "the whole network"
        lines["Power"] = f"{plan.power.value}, through {read}, {plan.power.reason}"
    if plan.pooling:
        lines["Pooling"] = f"{plan.pooling.value}, {plan.pooling.reason}"
    return lines


def _course(settings: Settings) -> str:
    if not settings.epochs:
        return "the probe with the stain penalty" if settings.penalises_stain else "the plain probe"
    start = "the probe" if settings.head_start == "probe" else "a random head"
    loss = f", loss {settings.loss}" if task_type(settings).by_cross_entropy else ""
    return f"from {start}{loss}, up to {settings.epochs} epochs, batch {settings.batch_size}"


def _model_lines(job: Job) -> dict[str, str]:
    settings, model = job.record.settings, job.record.model
    size = f"{model.trainable_parameters:,} of {model.parameters:,} parameters train"
    weights = f"{model.weights.source}; licence: {model.weights.licence}"
    recipe = f"{job.record.recipe}: {_course(settings)}"
    if not job.network:
        return {"Model": size, "Weights": weights, "Recipe": recipe}
    depth = f"frozen depth {model.frozen_depth} of {model.depth}"
    if not settings.fine_tunes:
        depth = "all frozen"
    return {
        "Model": f"{model.name} at {model.image_size} px, {depth}, {size}",
        "Weights": "none: they start at random" if model.weights.source == "none" else weights,
        "Recipe": f"{recipe}, stain {settings.stain}, views {settings.views}",
    }


def _machine_lines(job: Job) -> dict[str, str]:
    settings, resources = job.record.settings, job.resources
    frozen = job.record.training.arithmetic
    precision = frozen if job.network and not settings.fine_tunes else resources.precision
    if settings.precision not in ("auto", precision):
        precision += f", since this hardware lacks {settings.precision}"
    lines = {"Device": f"{resources.device}, {settings.backend}, {precision}"}
    if not job.network:
        return lines
    if settings.fine_tunes:
        cache = "on" if resources.trunk_cache else f"off ({resources.no_cache_because})"
        lines["Feed"] = (
            f"{resources.feed}, {resources.stored_bytes / 1e6:,.0f} MB; trunk cache {cache}"
        )
    elif job.reused.scheduler:
        return lines
    tuned = tiles_to_tune(job.dataset)
    sizes = job.dataset.places.sum(), tuned[job.rows("train")].sum(), tuned[job.rows("val")].sum()
    seconds = estimated_seconds(settings, resources, job.network, *sizes)
    return lines | {"Time": time_line(settings, *seconds, frozen)}


def print_plan(plan: Plan, job: Job) -> None:
    lines = _data_lines(plan, job) | _method_lines(plan) | _model_lines(job) | _machine_lines(job)
    announce(*(notice("plan_line", heading=name, words=text) for name, text in lines.items()))
    announce(*job.record.notices)
    for warning in hardware_warnings():
        warn(warning)
