"""The whole paragraph: the data, then the model, then its calibration and the statistics."""

from dataclasses import dataclass

from oscc_tl.data.revisions import REVISED
from oscc_tl.messages.words import counted, plural
from oscc_tl.report.methods.adaptation import adaptation_sentences
from oscc_tl.report.methods.model import model_sentences
from oscc_tl.report.methods.references import WORKS, Citations
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.cohort import group_count, stages
from oscc_tl.report.tables.table import markdown_text
from oscc_tl.report.tasks.base import pages_of
from oscc_tl.tasks.clinical.columns import FEWEST_WITH_A_VALUE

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
    sentences, origins = _data(run, cite), run.origins
    if not run.members:
        sentences, origins = [*sentences, "The model had been made as follows."], None
    sentences += model_sentences(run.record, [*run.members.values()], cite, origins)
    sentences += _clinical(run, cite)
    sentences += [
        *pages_of(run.task).methods(run, cite),
        *adaptation_sentences(run.record),
        *_software(run, cite),
    ]
    cite.keep_those_in(paragraph := " ".join(sentences))
    return Methods(paragraph, cite)


def _listed(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def _data(run: RunView, cite: Citations) -> list[str]:
    record, data, settings = run.record, run.record.data, run.record.settings
    word, sizes = settings.group_name, run.rows["label"].value_counts()
    sample = counted(len(run.rows), f"synthetic {run.noun}" if data.synthetic else run.noun)
    sample += f" ({'; '.join(f'{name}, {sizes.get(name, 0):,}' for name in record.classes)})"
    sample += f" of {counted(run.origins.used, run.origins.noun)}" if run.origins else ""
    sample += f" from {counted(group_count(run.rows), word)}" if run.grouped else ""
    for key in _PUBLIC_SETS:
        if WORKS[key]["title"] in (data.credit or ""):
            sample += f" of a public set ({cite(key)})"
    opening = "A trained model was evaluated on" if record.kind == "evaluation" else "We used"
    if record.kind == "adaptation" and record.adaptation and record.adaptation.labelled:
        opening = "A trained model was adapted to"
    sentences = [f"{opening} {sample}."]
    for stage in stages(run):
        if files := {reason: number for reason, (number, _) in stage.lost.items() if number}:
            reasons = "; ".join(f"{reason}, {number:,}" for reason, number in files.items())
            more = counted(sum(files.values()), f"more {stage.noun}")
            sentences.append(f"We left out {more} ({reasons}).")
    if lost := data.groups_left_out:
        reasons = "; ".join(f"{reason}, {number:,}" for reason, number in lost.items())
        sentences.append(f"We lost {counted(sum(lost.values()), word)} altogether ({reasons}).")
    sentences += [str(each) for each in record.notices if each.code == REVISED.code]
    if record.kind == "cross-validation":
        took = f", took each fold's validation {plural(run.noun)} from its training side,"
        sentences.append(
            f"We ran {settings.folds}-fold cross-validation{took if settings.val_fraction else ''} "
            "and pooled the out-of-fold predictions."
            + (
                " A final model, which has no test set, was then fitted on all."
                if settings.final_fit
                else ""
            )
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
    if run.unfamiliar is not None:
        sentences.append(
            f"Of the {plural(run.noun)}, {len(run.unfamiliar):,} lay far from the training data in "
            "features or colour; the scores include any such."
        )
    if settings.split_by and record.kind != "evaluation":
        sentences.append(f"Each value of {settings.split_by} lay on one side of the split.")
    return sentences


def _clinical(run: RunView, cite: Citations) -> list[str]:
    if not (columns := list(run.record.settings.clinical)):
        return []
    return [
        f"The clinical variables were {_listed(columns)}. Numbers were scaled, and a missing one "
        "took the median; categories were indicators. All this was fitted on training patients, "
        f"and a category or a gap had its own term if {FEWEST_WITH_A_VALUE} of them shared it.",
        "A linear model of the same likelihood joined them to the image model's output for "
        f"patients whom that had not seen (pre-validation; {cite('tibshirani2002')}), with a "
        "standard normal prior on each term. The same model without the image was the comparator, "
        "and their difference has a paired bootstrap interval.",
    ]


def _software(run: RunView, cite: Citations) -> list[str]:
    works = {"keras": "chollet2015", "scikit-learn": "pedregosa2011"}
    versions = [
        f"{name} {version}" + (f" ({cite(works[name])})" if name in works else "")
        for name, version in run.record.versions.items()
    ]
    return [
        f"The reporting checklist was TRIPOD+AI ({cite('collins2024')}).",
        f"Software: {', '.join(versions)}.",
    ]
