"""The Methods: a short paragraph under each of a paper's usual headings."""

from collections.abc import Collection
from dataclasses import dataclass

from oscc_tl.data.revisions import REVISED
from oscc_tl.messages.words import capital, counted, listed, plural
from oscc_tl.report.cohorts import cohort_phrase, external_phrase, group_count
from oscc_tl.report.methods.adaptation import adaptation_sentences
from oscc_tl.report.methods.model import fitting_sentences, input_sentences
from oscc_tl.report.methods.pooling import picture_sentences
from oscc_tl.report.methods.references import WORKS, Citations
from oscc_tl.report.run_view import RunView
from oscc_tl.report.tables.cohort import stages
from oscc_tl.report.tables.table import markdown_text
from oscc_tl.report.tasks.base import pages_of
from oscc_tl.runs.groups import SUMMED_UP
from oscc_tl.runs.sites import FOLDS
from oscc_tl.tasks.clinical.columns import FEWEST_WITH_A_VALUE

_PUBLIC_SETS = ("kather2016", "rahman2020")
# The tables that give a difference between models with its interval.
_OF_DIFFERENCES = ("added", "adapted", "shifts")


@dataclass
class Methods:
    # By heading.
    paragraphs: dict[str, str]
    citations: Citations

    @property
    def text(self) -> str:
        return " ".join(self.paragraphs.values())

    def as_markdown(self) -> str:
        parts = {heading: markdown_text(text) for heading, text in self.paragraphs.items()}
        parts["References"] = "\n".join(f"- {markdown_text(e)}" for e in self.citations.entries())
        return "# Methods\n" + "".join(f"\n## {name}\n\n{text}\n" for name, text in parts.items())


def methods_of(run: RunView, tables: Collection[str] = ()) -> Methods:
    """`tables` names those of the report, so that only what it shows is described."""
    cite, record, pages = Citations(), run.record, pages_of(run.task)
    earlier = [] if run.members else ["This and the next paragraph describe the model's own run."]
    sections = {
        "Participants and data": _data(run, cite),
        "Outcome": [run.wording.outcome_sentence()],
        "Images": earlier + input_sentences(record, cite, run.origins if run.members else None),
        "Model": fitting_sentences(record, [*run.members.values()], cite)
        + picture_sentences(record, SUMMED_UP in run.rows),
        "Clinical variables": _clinical(run, cite),
        "Calibration and calls": [*pages.calibration_methods(run, cite)],
        "Adaptation": adaptation_sentences(record),
        "Validation": _validation(run),
        "Statistical analysis": [*pages.statistics_methods(run, cite), *_analyses(run, tables)],
        "Software": _software(run, cite),
    }
    methods = Methods({name: " ".join(own) for name, own in sections.items() if own}, cite)
    cite.keep_those_in(methods.text)
    return methods


def _data(run: RunView, cite: Citations) -> list[str]:
    record, data, sample = run.record, run.record.data, cohort_phrase(run)
    for key in _PUBLIC_SETS:
        if WORKS[key]["title"] in (data.credit or ""):
            sample += f" of a public set ({cite(key)})"
    opening = "A trained model was evaluated on" if record.kind == "evaluation" else "We used"
    if record.kind == "adaptation" and record.adaptation and record.adaptation.labelled:
        opening = "A trained model was adapted to"
    sentences = [f"{opening} {sample}."]
    if run.external:
        sentences = [
            f"The development cohort had {sample}.",
            f"The external cohort ({external_phrase(run)}) had {cohort_phrase(run.external)}.",
        ]
    word = record.settings.group_name
    for stage in stages(run):
        lost = [f"{stage.counted(*n, word)} ({why})" for why, n in stage.lost.items()]
        sentences += [f"Beyond these, we left out {'; '.join(lost)}."] if lost else []
    sentences += [str(each) for each in record.notices if each.code == REVISED.code]
    how = f"grouped by {data.grouping}" if data.grouping else "not grouped by patient or slide"
    return [*sentences, f"{capital(plural(run.noun))} were {how}."]


def _validation(run: RunView) -> list[str]:
    record, settings, sentences = run.record, run.record.settings, []
    if record.kind == "cross-validation":
        took = f", took each fold's validation {plural(run.unit)} from its training side,"
        sentences.append(
            f"We ran {settings.folds}-fold cross-validation{took if settings.val_fraction else ''} "
            "and pooled the out-of-fold predictions."
        )
    elif record.kind == "single":
        shares = [f"{group_count(rows):,} {title.lower()}" for title, rows in run.parts().items()]
        sentences.append(f"The split had {listed(shares)} {plural(run.unit)}.")
    elif record.kind == "evaluation":
        sentences.append(f"Nothing was fitted on these {plural(run.unit)} for this evaluation.")
    if run.members and record.data.grouping:
        spanned = f"{capital(plural(run.unit))} could span splits."
        sentences.append(spanned if settings.allow_leaks else f"No {run.unit} spanned splits.")
    if run.members and settings.split_by:
        sentences.append(f"Each value of {settings.split_by} lay on one side of the split.")
    if run.final:
        epoch = run.final.training.best_epoch
        kept = f", and kept {f'epoch {epoch}' if epoch else 'its probe'}" if settings.epochs else ""
        sentences.append(f"A final model was then made from all these {plural(run.unit)}{kept}.")
        sentences += [] if run.external else ["It has no test set of its own."]
    if run.external:
        model = "the mean of the folds' models" if settings.folds else "the model"
        sentences.append(
            "The external cohort had no part in any fitting, calibration or choice of a cut-off, "
            f"and was scored once, by {'the final model' if run.final else model}."
        )
    if (scored := run.cohorts[-1]).unfamiliar is not None:
        cases = counted(len(scored.rows), f"external {run.noun}" if run.external else run.noun)
        sentences.append(
            f"Of the {cases}, {len(scored.unfamiliar):,} lay far from the training data; the "
            "scores include any such."
        )
    return sentences


def _clinical(run: RunView, cite: Citations) -> list[str]:
    if not (columns := run.record.settings.clinical):
        return []
    return [
        f"The model also took {listed(columns)}. Numbers were scaled, and a missing one took the "
        "median; categories were indicators. All this was fitted on training patients, and a "
        f"category or a gap had its own term if {FEWEST_WITH_A_VALUE} of them shared it.",
        "A linear model of the same likelihood joined them to the image model's output for "
        f"patients whom that had not seen (pre-validation; {cite('tibshirani2002')}), with a "
        "standard normal prior on each term. Results are of this joint model unless they say "
        "otherwise, and the same model without the image was its comparator.",
    ]


def _analyses(run: RunView, tables: Collection[str]) -> list[str]:
    """Those that only some reports hold."""
    sentences = []
    if any(name.endswith(_OF_DIFFERENCES) for name in tables):
        sentences.append(run.scoring.difference_words.format(plural(run.unit)))
    if any(name.endswith("multivariable") for name in tables):
        sentences.append(
            f"Adjusted effects came from {pages_of(run.task).regression_words} on the held-out "
            "image score and the clinical variables, without a penalty."
        )
    if "shifts" in tables:
        sentences.append(
            f"A sample of held-out {plural(run.noun)} was scored again under simulated changes of "
            "stain, white balance, focus, compression and magnification."
        )
    if "sites" in tables:
        columns = listed([site.column for site in run.sites])
        sentences.append(
            f"A ridge classifier tried to tell the {columns} from the vectors, over {FOLDS} folds."
        )
    return sentences


def _software(run: RunView, cite: Citations) -> list[str]:
    works = {"keras": "chollet2015", "scikit-learn": "pedregosa2011"}
    versions = [
        f"{name} {version}" + (f" ({cite(works[name])})" if name in works else "")
        for name, version in run.record.versions.items()
    ]
    return [
        f"We used {listed(versions)}.",
        *([f"The checklist was TRIPOD+AI ({cite('collins2024')})."] if run.for_paper else []),
    ]
