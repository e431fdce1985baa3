"""The table of what a run trained."""

from oscc_tl.report.methods.model import model_title, starts_from_probe
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.table import Table
from oscc_tl.report.wording.scores import shown


def model_table(run: RunView) -> Table:
    model, fits = run.record.model, [record.training for record in run.members.values()]
    rows = {
        "Network": model_title(run.record, run.models),
        "Parameters": f"{model.parameters:,}, of which {model.trainable_parameters:,} were trained",
    }
    if bags := run.record.data.bags:
        rows["Vectors"] = (
            f"{bags.width:,} numbers a tile, from {bags.encoder or 'an unnamed encoder'}"
        )
        rows["Its licence"] = str(bags.attributes.get("licence", "not recorded in the bags"))
    else:
        rows["Frozen depth"] = f"{model.frozen_depth} of {model.depth}"
        rows["First weights"] = model.weights.source
        if model.weights.sha256:
            rows["Their SHA-256"] = f"{model.weights.sha256[:16]}…"
        if model.weights.source != "none":
            rows["Their licence"] = model.weights.licence
        if first := model.weights.instead_of:
            rows["Taken instead of"] = f"{first}, which could not be reached"
    if probes := [fit.probe for fit in fits if fit.probe]:
        rows["Ridge strength of the probe"] = ", ".join(f"{probe.strength:.2g}" for probe in probes)
    if shares := [fit.lesion_share for fit in fits if fit.lesion_share is not None]:
        rows["Parameters"] = f"{model.parameters:,}, and a lesion head"
        rows["The lesion head's share of the weight"] = ", ".join(f"{s:.0%}" for s in shares)
    if probes and probes[0].val_balanced_accuracy is not None:
        rows["Its balanced accuracy in validation"] = ", ".join(
            shown(probe.val_balanced_accuracy) for probe in probes
        )
    if fits and run.record.settings.epochs:
        kept = ", ".join(f"{fit.best_epoch} of {fit.epochs_run}" for fit in fits)
        rows["Epoch kept"] = kept + (" (0 is the probe)" if starts_from_probe(run.record) else "")
    if fits:
        folds = " for all folds" if len(fits) > 1 else ""
        cached = any(fit.vectors_cached for fit in fits)
        rows["Training time"] = (
            f"{sum(fit.seconds for fit in fits):,.0f} s{folds}, with preparation"
            + (", but without the vectors that were cached" if cached else "")
        )
        rows["Trained on"] = f"{fits[0].device}, {fits[0].precision}"
    if seconds := run.record.training.prediction_seconds:
        rows["One prediction"] = f"{1000 * seconds:,.2f} ms, within a batch"
    cells = [[*row] for row in rows.items()]
    return Table("model", "The model", ["Property", "Value"], cells, text_columns=2)
