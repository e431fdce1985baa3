"""What `train` says before it starts."""

from oscc_tl.data.dataset import ImageSet
from oscc_tl.engine.advice import hardware_warnings
from oscc_tl.images.tiling import longest_tile
from oscc_tl.jobs.training.duration import estimated_seconds, time_line
from oscc_tl.jobs.training.planning import Job, tiles_to_tune
from oscc_tl.runs.metrics import row_kind
from oscc_tl.runs.verdict import plural
from oscc_tl.settings import Settings
from oscc_tl.targets import kind_of
from oscc_tl.terminal.console import say, warn


def _tiles_line(job: Job) -> str:
    """Which rule made tiles of the files, and the flag that overrides it."""
    data, dataset = job.record.data, job.dataset
    if not isinstance(dataset, ImageSet):
        assert data.bags
        return f"about {data.bags.tiles:,} vectors in a bag, {data.bags.width:,} wide"
    scale = f" at {data.microns_per_pixel:.3g} µm a pixel" if data.microns_per_pixel else ""
    field = "{} × {} px".format(*data.field_px) + scale
    rule = f"a picture over {longest_tile(job.record.model.image_size)} px long is cut"
    if data.cut:
        return (
            f"up to {dataset.places.sum():,} of {field}, where there is tissue; {rule}, unless "
            "you pass --treat-as tiles"
        )
    if job.record.settings.treat_as:
        return f"each picture whole, {field} at the median"
    return f"each picture is one, of {field}; {rule}, as all are with --treat-as bags"


def _data_lines(job: Job) -> dict[str, str]:
    record = job.record
    noun = plural(row_kind(record))
    if record.settings.folds:
        folds = job.table["fold"].value_counts().sort_index()
        split = f"{len(folds)} folds of {', '.join(f'{count:,}' for count in folds)} {noun}"
        split += ", then a final model on all" * record.settings.final_fit
    else:
        split = ", ".join(f"{s} {sum(n.values()):,}" for s, n in record.data.counts.items())
    return {
        "Data": f"{len(job.table):,} {noun}"
        + (", SYNTHETIC: generated, not real tissue" if record.data.synthetic else ""),
        "Tiles": _tiles_line(job),
        **record.target.plan_lines(job.table),
        "Split": f"{split}; groups: {record.data.grouping or 'none'}",
    }


def _course(settings: Settings) -> str:
    if not settings.epochs:
        return "the probe alone" + " with the stain penalty" * settings.penalises_stain
    start = "the probe" if settings.head_start == "probe" else "a random head"
    loss = f", loss {settings.loss}" * kind_of(settings).by_cross_entropy
    return f"from {start}{loss}, up to {settings.epochs} epochs, batch {settings.batch_size}"


def _model_lines(job: Job) -> dict[str, str]:
    settings, model = job.record.settings, job.record.model
    size = f"{model.trainable_parameters:,} of {model.parameters:,} parameters train"
    weights = f"{model.weights.source}; licence: {model.weights.licence}"
    recipe = f"{job.record.recipe}: {_course(settings)}"
    if settings.aggregate == "attention":
        size = f"gated attention where it beats the mean, {size}"
    elif job.record.data.pooled:
        size = f"the mean of the tiles' vectors, {size}"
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
    settings, plan = job.record.settings, job.plan
    arithmetic = job.record.training.arithmetic
    precision = arithmetic if job.network and not settings.fine_tunes else plan.precision
    if settings.precision not in ("auto", precision):
        precision += f", since this hardware lacks {settings.precision}"
    lines = {"Device": f"{plan.device}, {settings.backend}, {precision}"}
    if not (job.network and isinstance(job.dataset, ImageSet)):
        return lines
    if settings.fine_tunes:
        cache = "on" if plan.trunk_cache else f"off ({plan.no_cache_because})"
        lines["Feed"] = f"{plan.feed}, {plan.stored_bytes / 1e6:,.0f} MB; trunk cache {cache}"
    elif job.reused.scheduler:
        return lines
    tuned = tiles_to_tune(job.dataset)
    sizes = job.dataset.places.sum(), tuned[job.rows("train")].sum(), tuned[job.rows("val")].sum()
    seconds = estimated_seconds(settings, plan, job.network, *sizes)
    return lines | {"Time": time_line(settings, *seconds, arithmetic)}


def print_plan(job: Job) -> None:
    for heading, text in (_data_lines(job) | _model_lines(job) | _machine_lines(job)).items():
        say(f"{heading:8} {text}")
    for warning in [*job.record.warnings, *hardware_warnings()]:
        warn(warning)
