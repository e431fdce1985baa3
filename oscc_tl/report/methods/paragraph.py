"""The whole paragraph: the data, then the model, then its calibration and the statistics."""

from dataclasses import dataclass

from oscc_tl.report.methods.model import model_sentences
from oscc_tl.report.methods.references import WORKS, Citations
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.cohort import group_count
from oscc_tl.report.tables.table import markdown_text
from oscc_tl.runs.record import RunRecord
from oscc_tl.runs.verdict import SPLIT_NAMES, counted, plural, sample_phrase
from oscc_tl.stats.aggregation import TOP_SHARE
from oscc_tl.stats.bootstrap import RESAMPLES
from oscc_tl.stats.calibration import BINS

_PUBLIC_SETS = ("kather2016", "rahman2020")


@dataclass
class Methods:
    paragraph: str
    citations: Citations

    def as_markdown(self) -> str:
        entries = "\n".join(f"- {markdown_text(entry)}" for entry in self.citations.entries())
        return f"# Methods\n\n{markdown_text(self.paragraph)}\n\n## References\n\n{entries}\n"


def methods_of(run: RunView) -> Methods:
    cite = Citations()
    sentences = _data(run, cite) + model_sentences(run.record, [*run.members.values()], cite)
    sentences += _calibration(run, cite) + _statistics(run, cite)
    return Methods(" ".join(sentences), cite)


def _listed(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def _data(run: RunView, cite: Citations) -> list[str]:
    record, data, settings = run.record, run.record.data, run.record.settings
    word, sizes = settings.group_name, run.rows["label"].value_counts()
    sample = counted(len(run.rows), f"synthetic {run.noun}" if data.synthetic else run.noun)
    sample += f" ({'; '.join(f'{name}, {sizes.get(name, 0):,}' for name in record.classes)})"
    sample += f" from {counted(group_count(run.rows), word)}" if run.grouped else ""
    for key in _PUBLIC_SETS:
        if WORKS[key]["title"] in (data.credit or ""):
            sample += f" of a public set ({cite(key)})"
    opening = "A trained model was evaluated on" if record.kind == "evaluation" else "We used"
    sentences = [f"{opening} {sample}."]
    if data.left_out:
        reasons = "; ".join(f"{reason}, {number:,}" for reason, number in data.left_out.items())
        sentences.append(f"We left out {sum(data.left_out.values()):,} more ({reasons}).")
    if lost := data.groups_left_out:
        reasons = "; ".join(f"{reason}, {number:,}" for reason, number in lost.items())
        sentences.append(f"We lost {counted(sum(lost.values()), word)} altogether ({reasons}).")
    if record.kind == "cross-validation":
        took = f", took each fold's validation {plural(run.noun)} from its training side,"
        sentences.append(
            f"We ran {settings.folds}-fold cross-validation{took if settings.val_fraction else ''} "
            "and pooled the out-of-fold predictions."
        )
    elif record.kind == "single":
        shares = [f"{len(rows):,} {title.lower()}" for title, rows in run.parts().items()]
        sentences.append(f"The split had {_listed(shares)} {plural(run.noun)}.")
    grouped = f"{plural(run.noun).capitalize()} were grouped by {data.grouping}"
    if not data.grouping:
        sentences.append(f"{plural(run.noun).capitalize()} were not grouped by patient or slide.")
    elif record.kind == "evaluation":
        sentences.append(f"{grouped}.")
    elif settings.allow_leaks:
        sentences.append(f"{grouped}; {plural(word)} could span splits.")
    else:
        sentences.append(f"{grouped}, and no {word} spanned splits.")
    if settings.split_by and record.kind != "evaluation":
        sentences.append(f"Each value of {settings.split_by} lay on one side of the split.")
    return sentences


def calibration_source(record: RunRecord) -> str | None:
    """What the temperature, threshold and conformal quantile were fitted on.

    None for the mean of a cross-validation's models, which gets no temperature of its own.
    """
    if record.kind == "cross-validation":
        whose, settings = "each fold's", record.settings
        split = "val" if settings.val_fraction else "train"
        split = "calibration" if settings.calibration_fraction else split
    elif record.calibration is None or record.calibration.split not in SPLIT_NAMES:
        return None
    else:
        whose = "the training run's" if record.kind == "evaluation" else "the"
        split = record.calibration.split
    inner = ", as scored by the inner folds that had left them out" if split == "train" else ""
    return f"{whose} {SPLIT_NAMES[split]} {'data' if inner else 'split'}{inner}"


def _calibration(run: RunView, cite: Citations) -> list[str]:
    record, settings = run.record, run.record.settings
    if source := calibration_source(record):
        fitted = [r.calibration for r in run.members.values() or [record] if r.calibration]
        value = f"T = {fitted[0].temperature:.2f}; " if len(fitted) == 1 else ""
        if settings.val_fraction and any(calibration.rehearsed for calibration in fitted):
            source += (
                f", joined, where the probe was kept, by training {plural(run.noun)} that were "
                "scored in the inner folds that had left them out"
            )
        method = f"temperature scaling ({value}{cite('guo2017')})"
        sentences = [f"Probabilities were calibrated by {method} on {source}."]
        same = "the same data"
    else:
        sentences = ["Probabilities were the mean of the folds' calibrated models."]
        same = "the training run's out-of-fold predictions"
    lead = run.levels[0]
    sentences += filter(None, [aggregation(run)])
    if lead.scores["at_threshold"]:
        aim = f"{100 * settings.sensitivity:g}% sensitivity"
        sentences.append(f"A threshold for {aim} was fitted on {same}.")
    if lead.scores["conformal"]:
        aim = f"{100 * settings.coverage:g}% coverage ({cite('sadinle2019')})"
        sentences.append(f"Conformal sets for {aim} were fitted on {same}.")
    return sentences


def aggregation(run: RunView) -> str | None:
    """How a group's rows make its verdict, where it has more than one."""
    groups = next((level for level in run.levels if level.of_groups), None)
    if groups is None or len(run.levels) == 1:
        return None
    word, rows = run.record.settings.group_name, plural(run.noun)
    if run.record.settings.aggregate == "top":
        rows = f"the {TOP_SHARE:.0%} of its {rows} that were least likely to be healthy"
    else:
        rows = f"its {rows}"
    again = (
        ", calibrated again at that level" if (groups.part.fitted("temperature") != 1).any() else ""
    )
    return f"Each {word}'s probability was the mean over {rows}{again}."


def _statistics(run: RunView, cite: Citations) -> list[str]:
    record, scores = run.record, run.levels[0].scores
    averaged = "averaged over the classes"
    if record.positive_class:
        averaged = f"given for the positive class, {record.positive_class}"
    units = plural(record.settings.group_name if run.grouped else run.noun)
    samples = sample_phrase(record, scores, run.split)
    sentences = [
        f"Scores were computed on {samples}, for the most probable class; sensitivity, specificity "
        f"and predictive values are {averaged}. Their 95% intervals come from {RESAMPLES:,} draws "
        f"of a Bayesian bootstrap over {units} ({cite('rubin1981')}), with one worst or best case "
        f"added at each end ({cite('gaffke2005', 'learnedmiller2019')}).",
        f"Expected calibration error used the top label and {BINS} bins of equal width.",
    ]
    if scores["risk"]:
        sentences.append(
            "Calibration slope and intercept came from logistic recalibration "
            f"({cite('cox1958', 'vancalster2016')}), and net benefit from decision curve analysis "
            f"({cite('vickers2006')})."
        )
    works = {"keras": "chollet2015", "scikit-learn": "pedregosa2011"}
    versions = [
        f"{name} {version}" + (f" ({cite(works[name])})" if name in works else "")
        for name, version in record.versions.items()
    ]
    return [
        *sentences,
        f"The reporting checklist was TRIPOD+AI ({cite('collins2024')}).",
        f"Software: {', '.join(versions)}.",
    ]
