"""What `train` says before it starts."""

from oscc_tl.engine.advice import hardware_warnings
from oscc_tl.jobs.training.duration import estimated_seconds, time_line
from oscc_tl.jobs.training.planning import Job
from oscc_tl.settings import Settings
from oscc_tl.terminal.console import say, warn


def _data_lines(job: Job) -> dict[str, str]:
    record, bags = job.record, job.record.data.bags
    noun, sizes = "bags" if bags else "images", job.table["label"].value_counts()
    if record.settings.folds:
        folds = job.table["fold"].value_counts().sort_index()
        split = f"{len(folds)} folds of {', '.join(f'{count:,}' for count in folds)} {noun}"
    else:
        split = ", ".join(f"{s} {sum(n.values()):,}" for s, n in record.data.counts.items())
    return {
        "Data": f"{len(job.table):,} {noun}"
        + (f" of about {bags.tiles:,} vectors, {bags.width:,} wide" if bags else "")
        + (", SYNTHETIC: generated, not real tissue" if record.data.synthetic else ""),
        "Classes": ", ".join(f"{name} {sizes[name]:,}" for name in record.classes)
        + (f"; positive: {record.positive_class}" if record.positive_class else ""),
        "Split": f"{split}; groups: {record.data.grouping or 'none'}",
    }


def _course(settings: Settings) -> str:
    if not settings.epochs:
        return "the probe alone"
    start = "the probe" if settings.head_start == "probe" else "a random head"
    return (
        f"from {start}, loss {settings.loss}, up to {settings.epochs} epochs, "
        f"batch {settings.batch_size}"
    )


def _model_lines(job: Job) -> dict[str, str]:
    settings, model = job.record.settings, job.record.model
    size = f"{model.trainable_parameters:,} of {model.parameters:,} parameters train"
    weights = f"{model.weights.source}; licence: {model.weights.licence}"
    recipe = f"{job.record.recipe}: {_course(settings)}"
    if job.record.data.bags:
        pooling = "gated attention" if settings.aggregate == "attention" else "each bag's mean"
        return {"Model": f"{pooling}, {size}", "Weights": weights, "Recipe": recipe}
    depth = f"frozen depth {model.frozen_depth} of {model.depth}"
    if not settings.epochs:
        depth = "all frozen"
    return {
        "Model": f"{model.name} at {model.image_size} px, {depth}, {size}",
        "Weights": "none: training from scratch" if model.weights.source == "none" else weights,
        "Recipe": f"{recipe}, stain {settings.stain}, views {settings.views}",
    }


def _machine_lines(job: Job) -> dict[str, str]:
    settings, plan = job.record.settings, job.plan
    lines = {"Device": f"{plan.device}, {settings.backend}, {plan.precision}"}
    if job.record.data.bags:
        return lines
    if settings.epochs:
        cache = "on" if plan.trunk_cache else f"off ({plan.no_cache_because})"
        lines["Feed"] = f"{plan.feed}, {plan.stored_bytes / 1e6:,.0f} MB; trunk cache {cache}"
    sizes = len(job.table), len(job.rows("train")), len(job.rows("val"))
    return lines | {
        "Time": time_line(settings, *estimated_seconds(settings, plan, job.network, *sizes))
    }


def print_plan(job: Job) -> None:
    for heading, text in (_data_lines(job) | _model_lines(job) | _machine_lines(job)).items():
        say(f"{heading:8} {text}")
    for warning in [*job.record.warnings, *hardware_warnings()]:
        warn(warning)
